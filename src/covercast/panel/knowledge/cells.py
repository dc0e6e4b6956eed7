"""The one record of the cells whose sales are not simply demand, and the views that the rest of the code takes of it.

Nothing in it owes anything to later dates. Where those change a verdict, as when a jump proves to be a new level, the
cell is set aside only for forecasts from a range of origins.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import NEVER, Bools, Floats, Ints, hashed_uniform, ranges
from covercast.panel.knowledge.kinds import is_count
from covercast.panel.knowledge.shut_days import ShutDays
from covercast.panel.knowledge.silences import Silences
from covercast.panel.knowledge.spikes import Spikes
from covercast.panel.knowledge.stand_ins import Estimates
from covercast.panel.marks import CLOSED, STOCKOUT

if TYPE_CHECKING:
    from covercast.panel.panel import Panel

_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Cell(IntEnum):
    """Why a cell is not taken as observed demand. The first three are declared, and the others are found."""

    UNKNOWN = 0
    AT_LEAST = 1
    CLOSED = 2
    SPIKE = 3
    SILENT = 4


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A panel's irregular cells. All others are observed.

    Attributes:
        rows: their rising positions in the panel.
        since: the first origin for which each is set aside.
        until: the first for which it no longer is.
        again: the first for which it is once more.
    """

    panel: Panel
    rows: Ints
    status: Ints
    since: Ints
    until: Ints
    again: Ints
    spikes: Spikes
    silences: Silences

    @classmethod
    def of(cls, panel: Panel) -> Self:
        spikes = Spikes.find(panel)
        silences = Silences.find(panel, spikes)
        declared = np.flatnonzero(~panel.is_known | panel.marked(STOCKOUT))
        status = np.where(panel.is_known[declared], Cell.AT_LEAST, Cell.UNKNOWN)
        status[panel.marked(CLOSED)[declared]] = Cell.CLOSED
        # A cell that is in two parts takes the first.
        parts: list[tuple[Any, ...]] = [
            (spikes.rows, Cell.SPIKE, spikes.since, spikes.until, spikes.again),
            (declared, status, -NEVER, NEVER, NEVER),
            (silences.passed[0], Cell.SILENT, *silences.passed[1:], NEVER),
        ]
        columns = [np.concatenate(each) for each in zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)]
        rows, first = np.unique(columns[0], return_index=True)
        status, since, until, again = (column[first] for column in columns[1:])
        return cls(panel, rows, status, since, until, again, spikes, silences)

    @cached_property
    def series(self) -> Ints:
        return self.panel.series_of(self.rows)

    @cached_property
    def periods(self) -> Ints:
        return self.panel.period_of(self.rows, self.series)

    @cached_property
    def estimates(self) -> Estimates:
        """The demand of each cell, given its series' past and whatever it sold before running out."""
        least = np.where(self.status == Cell.AT_LEAST, self.panel.y[self.rows], np.nan)
        return Estimates.of(self.panel, self.rows, least, self._is_count)

    @cached_property
    def shut_days(self) -> ShutDays:
        """Only forecasts with drivers leave these out, as only they can expect them again."""
        return ShutDays.find(self.panel)

    def history(self, series: Ints, first: Ints, last: Ints) -> Floats:
        """What a learner is shown of each series from `first` to its origin, end to end. Nothing is missing."""
        sizes = np.maximum(last - first + 1, 0)
        return self._with(self._stand_ins, self.panel.rows(series, first, sizes), sizes, last)

    def is_trained_on(self, series: Ints, first: Ints, last: Ints) -> Bools | None:
        """Which values of `history` rest on sales of their own, or None if all do."""
        if not len(self.rows):
            return None
        sizes = np.maximum(last - first + 1, 0)
        positions = self.panel.rows(series, first, sizes)
        at, cell = self._set_aside(positions, sizes, last)
        trained = np.ones(len(positions), bool)
        trained[at] = ((self.status == Cell.AT_LEAST) | self._is_shown)[cell]
        return None if trained.all() else trained

    def recent(self, series: Ints, last: Ints, length: int) -> Floats:
        """(n, length) the end of `history`, NaN before each series was on sale."""
        values = self._grid(self._stand_ins, series, last - length + 1, length, last)
        values[np.arange(length) < (self.panel.launch[series] - last + length - 1)[:, None]] = np.nan
        return values

    def evidence(self, series: Ints, last: Ints, length: int, if_open: bool = False) -> Floats:
        """(n, length) demand up to each origin for those who can take gaps. A series that has stopped is all zero."""
        values = self._grid(self._evidence, series, last - length + 1, length, last)
        if if_open:
            values[self.shut_days.holds(series, last, length)] = np.nan
        values[self.silences.has_stopped(series, last)] = 0
        return values

    def outcomes(self, series: Ints, first: Ints, length: int, in_sums: bool = False) -> Floats:
        """(n, length) what forecasts from `first` on are scored against; NaN where they are not."""
        return self._grid(self._summands if in_sums else self._outcomes, series, first, length, None)

    def completed(self) -> Floats:
        """A value for every cell of the panel, to add up over series."""
        values = self.panel.y.copy()
        values[self.rows] = np.where(self.status == Cell.UNKNOWN, self._draws, self._summands)
        values[ranges(self.panel.offsets[:-1], self.panel.launch - self.panel.start)] = 0
        return values

    @cached_property
    def _is_listed(self) -> Bools:
        listed = np.zeros(len(self.panel.y), bool)
        listed[self.rows] = True
        return listed

    @cached_property
    def _is_count(self) -> Bools:
        return is_count(self.panel, self.series, self.periods)

    @cached_property
    def _is_shown(self) -> Bools:
        """A learner that has closures as a feature of its own gets their sales as they are."""
        closed = (self.status == Cell.CLOSED) & self.panel.keys.columns.shows_closures
        return closed & ~np.isnan(self.panel.y[self.rows])

    @cached_property
    def _stand_ins(self) -> Floats:
        # A fraction among counts would mislead trees. This rounding keeps the mean over a few periods.
        chance = (self._uniform(0 * self.periods) + self.periods * _GOLDEN_RATIO) % 1
        mean = np.where(self._is_count, np.floor(self.estimates.mean + chance), self.estimates.mean)
        return np.where(self._is_shown, self.panel.y[self.rows], mean)

    @cached_property
    def _draws(self) -> Floats:
        """A mean in their place would shrink every spread, and lose the tail that short shelves hide."""
        draws = self.estimates.quantile(self._uniform(self.periods))
        return np.where(self._is_count, np.floor(draws + 0.5) + 0.0, draws)

    @cached_property
    def _evidence(self) -> Floats:
        if not (cut_off := self.status == Cell.AT_LEAST).any():
            return np.full(len(self.rows), np.nan)
        # A shelf that was sure to run out says nothing, and a draw would only add the stand-in's own error.
        return np.where(cut_off & (self.estimates.news > tuning.LEAST_NEWS), self._draws, np.nan)

    @cached_property
    def _outcomes(self) -> Floats:
        outcomes = np.where(self.status == Cell.SILENT, self.panel.y[self.rows], self._evidence)
        outcomes[np.isin(self.rows, self.silences.shut)] = np.nan
        outcomes[np.searchsorted(self.rows, self.spikes.rows)] = self.spikes.outcome
        return outcomes

    @cached_property
    def _summands(self) -> Floats:
        """A closed day adds nothing. Short holes are bridged, or a weekly one would leave no total to score."""
        summands = np.where(self.status == Cell.CLOSED, 0.0, self._outcomes)
        holes = np.flatnonzero(np.isnan(summands))
        begins = np.diff(self.rows[holes], prepend=-2) > 1
        depth = np.arange(len(holes)) - np.flatnonzero(begins)[np.cumsum(begins) - 1]
        bridged = holes[depth < tuning.BRIDGED_PERIODS]
        summands[bridged] = self._draws[bridged] if len(bridged) else 0
        return summands

    def _uniform(self, salt: Ints) -> Floats:
        return hashed_uniform(self.panel.keys.hashes[self.series] ^ np.uint64(1), salt)

    def _grid(self, table: Floats, series: Ints, first: Ints, length: int, last: Ints | None) -> Floats:
        positions, real = self.panel.grid(series, first, length)
        values = self._with(table, positions.ravel(), np.full(len(series), length), last)
        return np.where(real, values.reshape(real.shape), np.nan)

    def _with(self, table: Floats, positions: Ints, sizes: Ints, last: Ints | None) -> Floats:
        values = self.panel.y[positions]
        if len(self.rows):
            at, cell = self._set_aside(positions, sizes, last)
            values[at] = table[cell]
        return values

    def _set_aside(self, positions: Ints, sizes: Ints, last: Ints | None) -> tuple[Ints, Ints]:
        """Which of some runs of positions are set aside at each run's origin, or ever; and which cells those are."""
        at = np.flatnonzero(self._is_listed[positions])
        cell = np.searchsorted(self.rows, positions[at])
        if last is None:
            return at, cell
        origin = last[np.searchsorted(np.cumsum(sizes), at, side="right")]
        aside = (self.since[cell] <= origin) & (origin < self.until[cell]) | (origin >= self.again[cell])
        return at[aside], cell[aside]
