"""What an item with no history can be expected to sell: as much as its predecessor, or as items like it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints, in_chunks, row_mean

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True)
class Likeness:
    """What a panel's items say about new ones.

    Attributes:
        established: the series that are selling now or, if none is, that ever were.
        levels: for every series, the level that the others' static columns suggest. Its own sales have no part in it.
    """

    established: Ints
    levels: Floats

    @classmethod
    def of(cls, panel: Panel) -> Self:
        established = _established(panel)
        return cls(established, _like_levels(panel, established))


def level_at(panel: Panel, series: Ints, last: Ints) -> Floats:
    """Each series' mean demand over the months up to a period."""
    length = max(tuning.PERSISTENCE, panel.keys.calendar.periods_in(tuning.LIKE_DAYS))
    return in_chunks(lambda at: row_mean(panel.knowledge.recent(series[at], last[at], length)), len(series), length)


def last_sale(panel: Panel, series: Ints, at: Ints) -> Ints:
    """The latest period up to `at` in which each series sold, or `at` itself if there is none."""
    count = panel.count(panel.nonzero, series, at)
    row = np.append(panel.nonzero, 0)[np.searchsorted(panel.nonzero, panel.offsets[series]) + count - 1]
    return np.where(count > 0, panel.period_of(row, series), at)


def _established(panel: Panel) -> Ints:
    every = panel.keys.training_order
    every = every[panel.launch[every] <= panel.end[every]]
    current = ~panel.knowledge.silences.has_stopped(every, panel.end[every]) & (
        level_at(panel, every, panel.end[every]) != 0
    )
    current &= panel.end.max() - panel.end[every] < panel.keys.calendar.periods_in(tuning.ENDED)
    return every[current] if current.any() else every


def _like_levels(panel: Panel, known: Ints) -> Floats:
    level = np.abs(level_at(panel, known, panel.end[known]))
    offset = tuning.LIKE_OFFSET * np.median(level) or 1.0
    logs, design = np.log(level + offset), _indicators(panel)
    fold = np.full(len(panel.keys), -1)
    if len(known) > 1:
        fold[known] = np.arange(len(known)) % tuning.LIKE_FOLDS
    levels = np.empty(len(fold))
    for each in np.unique(fold):
        train = (fold[known] != each) | (each < 0)
        centre = logs[train].mean()
        effects = lsqr(design[known[train]], logs[train] - centre, damp=tuning.LIKE_RIDGE)[0]
        levels[fold == each] = np.exp(centre + design[np.flatnonzero(fold == each)] @ effects)
    return np.maximum(levels - offset, offset)


def predecessors_of(panel: Panel, series: Ints) -> Ints:
    """The series that each replaces, or -1."""
    return pd.Series(series).map(panel.keys.predecessors).fillna(-1).to_numpy(np.int64)


def launch_levels(panel: Panel, series: Ints) -> Floats:
    """What each of these series was, or is, expected to sell in a period when it goes on sale."""
    levels, old = panel.likeness.levels[series], predecessors_of(panel, series)
    named = old >= 0
    last = last_sale(panel, old[named], np.minimum(panel.launch[series[named]] - 1, panel.end[old[named]]))
    inherited = level_at(panel, old[named], last)
    levels[named] = np.where(inherited > 0, inherited, levels[named])
    return levels


def is_launching(panel: Panel) -> Bools:
    """The series that have not been on sale, and those that were added as new and are in their first week."""
    added = np.isin(np.arange(len(panel.keys)), list(panel.keys.predecessors))
    return panel.is_new | (added & (panel.end - panel.launch + 1 < _launch_span(panel)))


def launch_forecasts(panel: Panel, series: Ints) -> Floats:
    """The `launch_levels`, moved by any first sales. A predecessor is worth half a launch, and like items a period."""
    first = panel.knowledge.recent(series, panel.end[series], _launch_span(panel))
    prior = np.where(predecessors_of(panel, series) >= 0, _launch_span(panel) / 2, 1)
    sold = np.nansum(first.clip(0), axis=1)
    return (prior * launch_levels(panel, series) + sold) / (prior + np.isfinite(first).sum(axis=1))


def _launch_span(panel: Panel) -> int:
    return max(tuning.LAUNCH_PERIODS, panel.keys.calendar.periods_in(tuning.SHORTEST_SILENCE))


def _indicators(panel: Panel) -> sparse.csr_array:
    """A column for each label of each static column, and for each band of a numeric one with many values."""
    n_series = len(panel.keys)
    parts = [sparse.csr_array((n_series, 1))]
    for _, values in panel.keys.statics.items():
        if pd.api.types.is_float_dtype(values) and values.nunique() > tuning.LIKE_BINS:
            values = pd.qcut(values, tuning.LIKE_BINS, duplicates="drop")
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        parts.append(sparse.csr_array((np.ones(n_series), (np.arange(n_series), codes))))
    return sparse.hstack(parts, format="csr")
