"""What a planner should look at in a history."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import NEVER, Ints
from covercast.errors import DataWarning, caller_stacklevel
from covercast.panel.assemble import first_changes
from covercast.panel.knowledge.cells import Cell
from covercast.panel.knowledge.endings import periods_behind
from covercast.panel.knowledge.kinds import is_count, is_signed
from covercast.panel.knowledge.likeness import is_launching, launch_forecasts, level_at
from covercast.panel.marks import STOCKOUT
from covercast.panel.panel import Panel

EXCEPTION_COLUMNS = ("reason", "periods", "sales", "expected", "units")

Found = tuple[Any, ...]
"""The reason, the position of the first cell, the periods, the sales and the demand that was expected."""


def exceptions_in(panel: Panel) -> pd.DataFrame:
    """The table of `exceptions`."""
    parts = [np.broadcast_arrays(*part) for find in (_set_aside, _life_cycle, _odd_values) for part in find(panel)]
    reason, rows, periods, sales, expected = (np.concatenate(column) for column in zip(*parts, strict=True))
    series, units = panel.series_of(rows), np.abs(np.nan_to_num(sales) - expected)
    answers = reason.astype(object), periods, sales, expected.round(2), units.round(2)
    table = panel.keys.table(series, panel.period_of(rows, series), dict(zip(EXCEPTION_COLUMNS, answers, strict=True)))
    return table.iloc[
        np.lexsort((rows - panel.offsets[series], panel.keys.order.argsort()[series], -units))
    ].reset_index(drop=True)


def warn_of_gross(panel: Panel, before: Panel | None = None) -> None:
    if notice := gross_notice(panel, before):
        warnings.warn(notice, DataWarning, stacklevel=caller_stacklevel())


def gross_notice(panel: Panel, before: Panel | None = None) -> str:
    """What to say of the gross values and the silent items that were not there `before`, if anything."""
    spikes, silences = panel.knowledge.spikes, panel.knowledge.silences
    if not len(spikes.rows) + len(silences.rows):
        return ""
    news = panel.start.copy()
    if before is not None:
        n_old = len(before.keys)
        news[:n_old] = np.minimum(before.end + 1, first_changes(before, panel)[:n_old])
    size, noticed = np.abs(panel.y[spikes.rows]), np.minimum(silences.noticed, silences.stopped)
    gross = spikes.stands & (size > tuning.GROSS_RATIO * spikes.high)
    gross &= np.where(spikes.again < NEVER, spikes.again, spikes.since) >= news[panel.series_of(spikes.rows)]
    silent = silences.goes_on & (noticed < NEVER) & (noticed >= news[panel.series_of(silences.rows)])
    found = spikes.rows[gross][np.argsort(-size[gross])], silences.rows[silent][np.argsort(-silences.level[silent])]
    texts = (
        ("gross value was set aside, at", "gross values were set aside, at"),
        ("item has sold nothing since", "items have sold nothing since"),
    )
    said = [
        f"{len(rows):,} {text[len(rows) > 1]} {_described(panel, rows)}."
        for rows, text in zip(found, texts, strict=True)
        if len(rows)
    ]
    return " ".join([*said, "See the exceptions."]) if said else ""


def _described(panel: Panel, rows: Ints) -> str:
    series = panel.series_of(rows)
    return panel.keys.describe(series, panel.period_of(rows, series))


def _set_aside(panel: Panel) -> Iterator[Found]:
    knowledge = panel.knowledge
    rows, status, series = knowledge.rows, knowledge.status, knowledge.series
    sales, expected = panel.y[rows], knowledge.estimates.mean
    spike = np.isin(rows, knowledge.spikes.rows[knowledge.spikes.stands])
    yield "spike", rows[spike], 1, sales[spike], expected[spike]
    sold = (status == Cell.CLOSED) & (np.abs(sales) > 0)
    yield "sold while closed", rows[sold], 1, sales[sold], 0 * sales[sold]

    behind = periods_behind(panel)[0][series]
    current = (behind < panel.keys.calendar.periods_in(tuning.ENDED)) | (
        knowledge.periods <= panel.end[series] - behind
    )
    declared = (status <= Cell.AT_LEAST) & (knowledge.periods >= panel.launch[series]) & current
    flagged = panel.marked(STOCKOUT)[rows]
    for reason, cells in (("stock-out", declared & flagged), ("not recorded", declared & ~flagged)):
        at = np.flatnonzero(cells)
        begins = (np.diff(rows[at], prepend=-2) > 1) | (np.diff(series[at], prepend=-1) != 0)
        run = np.cumsum(begins) - 1
        yield (
            reason,
            rows[at[begins]],
            np.bincount(run),
            *(np.bincount(run, each[at]) * 1.0 for each in (sales, expected)),
        )


def _life_cycle(panel: Panel) -> Iterator[Found]:
    silences = panel.knowledge.silences
    owner = panel.series_of(silences.rows)
    stopped = silences.goes_on & silences.has_stopped(owner, panel.end[owner])
    silent = ~stopped & ((silences.noticed < NEVER) | (silences.goes_on & (silences.stopped < NEVER)))
    for reason, runs in (("discontinued", stopped), ("no sales", silent)):
        sizes = silences.sizes[runs]
        yield reason, silences.rows[runs], sizes, 0.0 * sizes, silences.level[runs] * sizes

    behind, today = periods_behind(panel)
    series = np.flatnonzero(
        behind >= np.where(panel.end < panel.end.max(), 1, panel.keys.calendar.periods_in(tuning.ENDED))
    )
    last = today - behind[series]
    rows = panel.row_of(series, last)
    yield "rows end", rows, behind[series], np.full(len(series), np.nan), level_at(panel, series, last) * behind[series]
    if len(new := np.flatnonzero(is_launching(panel))):
        yield "new item", panel.offsets[new + 1] - 1, 1, np.full(len(new), np.nan), launch_forecasts(panel, new)


def _odd_values(panel: Panel) -> Iterator[Found]:
    every, spikes = np.arange(len(panel.keys)), panel.knowledge.spikes
    for reason, rows, is_odd in (
        ("return", panel.negatives, ~is_signed(panel, every, panel.end)),
        ("fraction", panel.fractions, is_count(panel, every, panel.end)),
    ):
        rows = rows[np.repeat(is_odd, np.diff(np.searchsorted(rows, panel.offsets)))]
        rows = np.setdiff1d(rows, spikes.rows[spikes.stands])
        yield reason, rows, 1, panel.y[rows], np.rint(panel.y[rows]) * (reason == "fraction")
