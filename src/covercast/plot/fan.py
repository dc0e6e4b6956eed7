"""The fan chart."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from covercast import tuning
from covercast.core.levels import check_count, label
from covercast.errors import InputError
from covercast.evaluation.intervals import Intervals, read_intervals, read_targets
from covercast.forecast.forecast import Forecast
from covercast.panel.frames import Columns, Frame, a_few
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.panel.panel import Panel
from covercast.plot import style

_DEFAULT_SERIES, _MOST_SERIES = 4, 24
_FEWEST_PAST = 28


def fan_chart(
    predictions: Frame | Forecast,
    history: Frame | None = None,
    actuals: Frame | None = None,
    *,
    series: Any = None,
    last: int | None = None,
    level: ArrayLike | None = None,
    model: str | None = None,
    ax: Axes | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Figure:
    """A panel for each series: its recent history, its forecast and intervals, and what then happened.

    An infinite bound runs to the edge of its panel. Of a frame with several cutoffs, each series' latest
    longest window is drawn.

    Args:
        predictions: a `Forecast`, or a frame with `{model}-lo-{level}` and `{model}-hi-{level}` columns.
        history: a long frame of the past. A `Forecast` brings its own.
        actuals: a long frame of what happened, whole or in part.
        series: an id, or a list of up to 24. By default the first four, or with `ax` the first.
        last: how many periods of history to draw; by default three horizons, and at least 28.
        level: the levels to draw: by default all in a frame, or 80 and 95 for a `Forecast`.
        model: which model, if the frame has several.
        ax: axes to draw one series on; by default those of a new figure.
        id_col: the id column of a frame.
        time_col: the time column of a frame.
        target_col: the target column of a frame.

    Returns:
        The figure.

    Raises:
        InputError: `predictions` is a total over steps or lacks the model or a level, or `series` is unknown or too
            long.

    Warns:
        TooFewScoresWarning: a bound of a `Forecast` is infinite.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> sales = load_grocery().head(730)
        >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
        >>> len(plot.fan_chart(model.predict_distribution(), actuals=sales).axes)
        2
    """
    if isinstance(predictions, Forecast) and predictions.points.pairs.is_total:
        raise InputError("A total over steps has no path to draw. Pass the forecast that it came from.")
    intervals = read_intervals(predictions, actuals, model, level, Columns(id_col, time_col, target_col))
    ids = chosen_series(intervals.table["id"], series, _DEFAULT_SERIES if ax is None else 1)
    if len(ids) > (most := _MOST_SERIES if ax is None else 1):
        raise InputError(f"series names {len(ids)} ids, and there is room for {most}.")
    last = None if last is None else check_count(last, "last")
    past = None
    if history is not None:
        past = read_targets(history, intervals.columns, "history", ids)
    elif isinstance(predictions, Forecast):
        past = stored_history(predictions.points.pairs.panel, ids)

    n_columns = min(len(ids), 2)
    n_rows = -(-len(ids) // n_columns)
    own = style.new_figure(9 + n_columns, 1.2 + 2.5 * n_rows) if ax is None else None
    for i, name in enumerate(ids):
        figure, panel = style.canvas(ax if own is None else own.add_subplot(n_rows, n_columns, i + 1))
        draw_fan(panel, intervals, past, name, last)
        style.set_title(panel, name)
    entries = {
        text: handle
        for each in (figure.axes if ax is None else [ax])
        for handle, text in zip(*each.get_legend_handles_labels(), strict=True)
    }
    place: dict[str, Any] = (
        {"loc": "outside lower center", "ncols": 8} if ax is None else {"loc": "upper left", "ncols": 3}
    )
    (figure if ax is None else ax).legend(list(entries.values()), list(entries), **place, **style.LEGEND)
    return figure


def chosen_series(ids: pd.Series, series: Any, n_default: int) -> list[Any]:
    """The ids asked for, which must be among `ids`; by default the first few."""
    known = pd.Index(np.asarray(ids.unique()))
    if series is None:
        return list(known[:n_default])
    wanted = list(series) if pd.api.types.is_list_like(series) else [series]
    unknown = [repr(name) for name in wanted if name not in known]
    if unknown or not wanted:
        examples = a_few([repr(name) for name in known[:5].tolist()], len(known))
        raise InputError(f"There is no forecast for the series [{a_few(unknown)}]. The ids are {examples}.")
    return wanted


def stored_history(panel: Panel, ids: list[Any]) -> pd.DataFrame:
    """A few series of a model's own history, as `read_targets` gives them."""
    series = np.unique(panel.keys.find(pd.Series(ids)))
    table = panel.table(series, panel.start[series], panel.end[series])
    return read_targets(table, panel.keys.columns, "history") if len(table) else table.reindex(columns=["id"])


def draw_fan(ax: Axes, intervals: Intervals, history: pd.DataFrame | None, name: Any, last: int | None) -> None:
    """Draw one series, with labelled artists but no legend or title."""
    rows = intervals.table[intervals.table["id"] == name]
    if "cutoff" in rows:
        rows = rows[rows["cutoff"] == rows["cutoff"].value_counts().sort_index(ascending=False).idxmax()]
    rows = rows.sort_values("time")
    intervals, x = replace(intervals, table=rows), style.positions(rows["time"])
    drawn = rows.select_dtypes(float).drop(columns=["pit", STOCKOUT_COLUMN], errors="ignore")
    shown, gap = [drawn.to_numpy().ravel()], 1.0
    past = None if history is None else history[history["id"] == name]
    if past is not None and len(past):
        past = past.assign(x=style.positions(past["time"])).sort_values("x")
        past = past[past["x"] < x[0]].tail(last or max(3 * len(rows), _FEWEST_PAST))
        if len(past):
            ax.plot(past["x"], past["y"], color=style.INK, linewidth=1.2, label="History")
            gap = x[0] - past["x"].iloc[-1]
            ax.axvline(x[0] - gap / 2, color=style.MUTED, linewidth=0.8, linestyle=(0, (2, 3)))
            # One gross value may leave the chart, or it would flatten all the rest.
            size = past["y"].abs()
            usual = max(size.nlargest(2).min(), np.abs(shown[0][np.isfinite(shown[0])]).max(initial=0))
            shown.append(past["y"][size <= tuning.GROSS_RATIO * (usual or np.inf)].to_numpy())
    if "point" in rows:
        marker = "_" if len(rows) == 1 else ""
        ax.plot(x, rows["point"], color=style.BLUE, linewidth=1.8, marker=marker, label="Forecast")

    values = np.concatenate(shown)
    bottom, top = _limits(values[np.isfinite(values)], bool(np.isinf(values).any()))
    # A lone step would have no width.
    edges = x if len(x) > 1 else x + gap * np.array([-0.4, 0.4])
    strengths = np.linspace(0.16, min(0.16 * len(intervals.levels) + 0.04, 0.5), len(intervals.levels))
    for level, strength in zip(intervals.levels[::-1], strengths, strict=True):
        bounds = intervals.bounds(level)
        low, high = (np.broadcast_to(np.clip(bound, bottom, top), edges.shape) for bound in bounds)
        text = f"{label(level)}%" + ", unbounded" * bool(np.isinf(np.array(bounds)).any())
        ax.fill_between(edges, low, high, color=style.tint(style.BLUE, strength), linewidth=0, label=text)
    if rows["y"].notna().any():
        dots: dict[str, Any] = {"markersize": 5.5 if len(rows) <= 31 else 3.5, "markeredgewidth": 0.7}
        ax.plot(x, rows["y"], "o", color=style.ORANGE, markeredgecolor="white", label="Actual", **dots)
    ax.set_ylim(bottom, top)
    ax.margins(x=0.015)
    whole = bool((np.nan_to_num(intervals.bounds(intervals.levels[0])[1], posinf=0) % 1 == 0).all())
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
    ax.yaxis.set_major_formatter("{x:,.12g}")
    style.time_axis(ax, rows["time"])


def _limits(values: Any, unbounded: bool) -> tuple[float, float]:
    """The y range: from zero if the data comes near it, and with room to see an infinite band leave."""
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    low = 0.0 if 0 < low < high / 2 else low
    span = high - low or max(abs(high), 1.0)
    return low - 0.04 * span, high + (0.25 if unbounded else 0.06) * span
