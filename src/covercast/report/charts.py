"""The report's charts, as images that live inside the page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from covercast.core.arrays import Floats
from covercast.inventory.simulation import Simulation
from covercast.panel.panel import Panel
from covercast.plot import coverage, fan, policies, style
from covercast.report.evidence import Evidence

_SIZE = (5.0, 3.0)
_FANS, _WORST_FANS = 6, 2
# Text stays text, which keeps the page small, and a fixed salt makes equal reports equal bytes.
_SVG = {
    "svg.fonttype": "none",
    "svg.hashsalt": "covercast",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
}


@dataclass(frozen=True)
class Picture:
    """A chart as a data address. Its title is set by the page, so no image holds users' text."""

    title: str
    note: str
    source: str


def coverage_charts(evidence: Evidence, levels: list[float]) -> list[Picture]:
    record = evidence.record
    pictures = [
        _picture(
            "Asked for and achieved",
            "Under the dashed line is too narrow. Bars are confidence limits. Hollow points, if any, take away the "
            "lift from outcomes that land exactly on a bound.",
            partial(coverage.draw_by_level, record),
        ),
        _picture(
            "Further ahead",
            "Each line should keep to its dashed target, or above it. Shading shows confidence limits.",
            partial(coverage.draw_by_step, record, levels),
        ),
        _picture(
            "Through time",
            "A short dip is a surprise that many items shared. A lasting one calls for retraining.",
            partial(coverage.draw_rolling, record, levels, None),
        ),
    ]
    if record.pit is not None:
        note = "Flat is right. Tall ends mean too narrow, and a slope means forecasts lean one way."
        pictures.append(_picture("Where outcomes fell", note, partial(coverage.draw_pit, record, 10)))
    return pictures


def fan_charts(
    evidence: Evidence, panel: Panel, volume: Floats, levels: list[float], worst: list[Any]
) -> list[Picture]:
    """The largest series and the worst covered: their next intervals, or without those their latest past ones."""
    intervals = evidence.coming or replace(evidence.record.intervals, levels=levels)
    ids = pd.Series(np.asarray(intervals.table["id"].unique()))
    series = panel.keys.find(ids)
    ids, series = ids[series >= 0], series[series >= 0]
    notes = dict.fromkeys(ids[ids.isin(worst[:_WORST_FANS])], "Among the worst covered")
    largest = [name for name in ids.iloc[np.argsort(-volume[series], kind="stable")[:_FANS]] if name not in notes]
    notes = dict.fromkeys(largest[: _FANS - len(notes)], "Among the largest" if len(ids) > _FANS else "") | notes
    if not notes:
        return []
    history = fan.stored_history(panel, list(notes))

    def draw(name: Any, ax: Axes) -> None:
        fan.draw_fan(style.canvas(ax)[1], intervals, history, name, None)
        style.legend_above(ax)

    return [_picture(str(name), note, partial(draw, name)) for name, note in notes.items()]


def simulation_charts(result: Simulation) -> list[Picture]:
    curves = {
        "fill_rate": "Lower and further right is better. Lines show each policy as it is set to hold more and more.",
        "service_level": "The same, against the share of review cycles with no shortage.",
    }
    return [
        *(
            _picture(f"Stock against {policies.RATES[rate].lower()}", note, partial(policies.draw_curve, result, rate))
            for rate, note in curves.items()
        ),
        _picture("Stock through time", "All items, at each period's end.", partial(policies.draw_stock, result)),
        _picture("Shortages through time", "A steep stretch is a bad spell.", partial(policies.draw_shortages, result)),
    ]


def _picture(title: str, note: str, draw: Callable[[Axes], object]) -> Picture:
    image = io.BytesIO()
    with matplotlib.style.context(["default", _SVG]):
        figure = style.new_figure(*_SIZE)
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Picture(title, note, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
