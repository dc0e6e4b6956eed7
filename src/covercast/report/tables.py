"""The report's tables. Each has a bounded number of rows, whatever the size of the panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.arrays import Floats, Ints, run_index
from covercast.evaluation.coverage import CoverageRecord, binomial_limits
from covercast.evaluation.intervals import as_times
from covercast.evaluation.verdict import judge, tolerance
from covercast.panel.frames import Columns, Frame, to_pandas
from covercast.panel.knowledge.exceptions import EXCEPTION_COLUMNS
from covercast.panel.panel import Panel
from covercast.report import words

Rows = list[dict[str, Any]]
_STEP_BANDS, _VOLUME_BANDS = 7, 5
_FEWEST_FORECASTS = 3
_MOST_COLUMNS, _MOST_GROUPS, _MOST_ITEMS = 4, 20, 10


@dataclass(frozen=True)
class Slices:
    """Coverage by one way of splitting the record.

    Attributes:
        n_groups: how many rows there are, shown or not.
        n_narrow: how many of those are too narrow.
    """

    title: str
    heading: str
    rows: Rows
    n_groups: int
    n_narrow: int


def volumes(panel: Panel) -> Floats:
    """Each series' mean size over its history."""
    every, sizes = np.arange(len(panel.keys)), panel.end - panel.launch + 1
    demand = panel.knowledge.history(every, panel.launch, panel.end)
    return np.bincount(run_index(sizes), np.abs(demand), len(every)) / np.maximum(sizes, 1)


def slices(record: CoverageRecord, panel: Panel, volume: Floats, level: float) -> list[Slices]:
    """Coverage by step, by volume, and by each static column that groups the series."""
    horizon = int(record.step.max())
    length = -(-horizon // _STEP_BANDS)
    names = [words.span(first, min(first + length - 1, horizon)) for first in range(1, horizon + 1, length)]
    found = [_slices("By steps ahead", "Steps", record, level, (record.step - 1) // length, names)]
    series = panel.keys.find(pd.Series(record.ids))[record.series]
    band = pd.factorize((pd.Series(volume).rank(method="min") - 1) * _VOLUME_BANDS // len(volume), sort=True)[0]
    ranges = pd.Series(volume).groupby(band).agg(["min", "max"]).to_numpy()
    names = [words.span(*each) for each in ranges]
    found.append(_slices("By volume", "Mean per period", record, level, band[series], names))
    statics = {column: pd.factorize(panel.keys.static(column), use_na_sentinel=False) for column in panel.keys.statics}
    grouping = [name for name, (_, values) in statics.items() if 1 < len(values) <= max(_MOST_GROUPS, len(volume) / 5)]
    for column in sorted(grouping, key=lambda name: len(statics[name][1]))[:_MOST_COLUMNS]:
        codes, values = statics[column]
        names = ["(none)" if pd.isna(value) else str(value) for value in values]
        found.append(_slices(f"By {column}", str(column), record, level, codes[series], names, ranked=True))
    return [each for each in found if each.n_groups > 1]


def _slices(
    title: str, heading: str, record: CoverageRecord, level: float, group: Ints, names: list[str], ranked: bool = False
) -> Slices:
    table = record.coverage(level, group).assign(name=lambda rows: names[: len(rows)]).query("n > 0")
    rows = [{**row, "status": judge(level, row)} for row in table.to_dict("records")]
    if ranked:
        rows.sort(key=lambda row: (row["status"].tone != "bad", -row["n"]))
    return Slices(title, heading, rows[:_MOST_GROUPS], len(rows), sum(row["status"].tone == "bad" for row in rows))


def worst_items(record: CoverageRecord, level: float) -> Rows:
    """The series that fell short, by their upper confidence limit, so that one unlucky forecast tops no list.

    A series has too few dates for blocks of its own. Its distinct dates are instead discounted by how much misses
    cluster within a window across the panel.
    """
    table = record.coverage(level, record.series).assign(id=np.asarray(record.ids))
    short = table[(table["coverage"] < level / 100 - tolerance(level)) & (table["n"] >= _FEWEST_FORECASTS)]
    size = np.maximum(short["n_dates"].to_numpy() / record.clustering(level), 1)
    short = short.assign(high=binomial_limits(short["coverage"].to_numpy(), size)[1])
    return short.nsmallest(_MOST_ITEMS, "high").to_dict("records")


def exception_table(exceptions: Frame, columns: Columns) -> dict[str, Any]:
    """The largest exceptions as `rows`, and how many there are of each reason."""
    table = to_pandas(exceptions, "exceptions")
    shown = table.head(_MOST_ITEMS)
    rows = shown[list(EXCEPTION_COLUMNS)].assign(id=shown[columns.id].astype(object))
    rows["time"] = words.times(as_times(shown[columns.time])) if len(shown) else []
    return {"rows": rows.to_dict("records"), "n_rows": len(table), "counts": table["reason"].value_counts().to_dict()}


def calibration_table(summary: Frame) -> Rows:
    """A row for each model of `summary()`: its pools, their sizes, the highest level that all support, its score."""
    table = to_pandas(summary, "summary")
    figures = table.groupby("model", sort=False).agg(
        smallest=("n_scores", "min"),
        typical=("n_scores", "median"),
        largest=("n_scores", "max"),
        max_level=("max_level", "min"),
        score=("score", "first"),
    )
    return figures.reset_index().to_dict("records")
