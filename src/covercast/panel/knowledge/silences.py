"""Runs without a sale that a series' own rate makes absurd: a stock-out that nobody flagged, a launch, or the end."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import (
    NEVER,
    Bools,
    Floats,
    Ints,
    in_chunks,
    offsets_of,
    ranges,
    row_mean,
    run_cumsum,
    run_index,
)
from covercast.panel.knowledge.spikes import Spikes
from covercast.panel.knowledge.windows import around, has_new_features, in_the_panel, memory, short_spell
from covercast.panel.marks import CLOSED, IN_STOCK, STOCKOUT

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True)
class Silences:
    """Such runs, in the panel's order. A period that never comes is `NEVER`.

    Attributes:
        rows: the position of each one's first cell.
        level: the sales in a period before it or, if the series begins with it, after it.
        noticed: the period by which its unflagged zeros had become absurd.
        stopped: the period from which the item counts as discontinued.
        resumed: the period by which sales were back at about their level, or a shutdown was noticed.
        shutdown: whether the whole panel was silent with it.
        second_season: (2, runs) the origins from and until which it may be about to sell as it did a year before.
    """

    panel: Panel
    rows: Ints
    sizes: Ints
    level: Floats
    noticed: Ints
    stopped: Ints
    resumed: Ints
    shutdown: Bools
    second_season: Ints

    @classmethod
    def find(cls, panel: Panel, spikes: Spikes) -> Self:
        empty = np.zeros(0, np.int64)
        none = cls(panel, empty, empty, np.zeros(0), empty, empty, empty, empty > 0, np.array([empty, empty]))
        if not panel.cleans:
            return none
        sold = np.flatnonzero((panel.y > 0) & panel.is_known)
        rows, sizes = _runs(panel, sold)
        if not (doubtful := _may_be_absurd(panel, sold, rows, sizes)).any():
            return none
        rows, sizes = rows[doubtful], sizes[doubtful]
        demand = np.where(panel.is_known, panel.y, np.nan)
        demand[spikes.rows] = np.minimum(demand[spikes.rows], spikes.high)
        level, needed = in_chunks(lambda at: _record(panel, demand, rows[at], sizes[at]), len(rows), memory(panel))
        kept = (sizes >= needed) & (level > 0)
        rows, sizes, level, needed = rows[kept], sizes[kept], level[kept], needed[kept]

        cells, calendar = ranges(rows, sizes), panel.keys.calendar
        flagged = panel.marked(STOCKOUT)[cells]
        zero = ((panel.y[cells] == 0) | flagged) & ~panel.marked(CLOSED)[cells]
        series, leads = panel.series_of(rows), _leads(panel, rows)
        first = panel.period_of(rows, series)

        def reached(counted: Bools, days: float = 0) -> Ints:
            """The period at which each run holds enough of such zeros."""
            offsets, enough = offsets_of(sizes), np.maximum(needed, calendar.periods_in(days))
            short = run_cumsum(1.0 * (zero & counted), offsets) < np.repeat(enough, sizes)
            waited = np.bincount(run_index(sizes), short, len(sizes)).astype(np.int64)
            return np.where(waited < sizes, first + waited, NEVER)

        noticed = reached(~flagged)
        shutdown = ~leads & _nothing_sold(panel, noticed)
        in_stock = np.where(shutdown, NEVER, reached(panel.marked(IN_STOCK)[cells], tuning.STOPPED_IN_STOCK))
        stopped = np.where(leads, NEVER, np.minimum(in_stock, reached(zero, tuning.STOPPED)))

        since = np.nancumsum(around(panel, demand, rows + sizes - 1, 1, tuning.RECENT_PERIODS // 2), axis=1)
        back = since >= tuning.PERSISTENCE * level[:, None] / 2
        wait = np.where(leads, tuning.LAUNCH_PERIODS - 1, back.argmax(axis=1))
        resumed = np.where(back.any(axis=1) & (noticed < NEVER) & (stopped == NEVER), first + sizes + wait, NEVER)
        resumed[shutdown] = noticed[shutdown]

        # An item that sold for only part of one year may be seasonal, which the same part of the next will show.
        year, began = calendar.periods_in(tuning.YEAR), sold[np.searchsorted(sold, panel.offsets[series])]
        doubt = panel.period_of(began, series) + year - calendar.periods_in(tuning.SEASON_NOTICE)
        second_season = np.where(doubt > first, [doubt, first + year], NEVER).astype(np.int64)
        return cls(
            panel, rows, sizes, level, np.where(leads, NEVER, noticed), stopped, resumed, shutdown, second_season
        )

    @cached_property
    def passed(self) -> tuple[Ints, Ints, Ints]:
        """The cells that are best left out once sales are back, and the origins from and until which they are.

        Later they count again, for a learner that looks a year back may be right to expect them.
        """
        over = self.resumed < NEVER
        cells, since = ranges(self.rows[over], self.sizes[over]), np.repeat(self.resumed[over], self.sizes[over])
        doubtful = ~self.panel.marked(IN_STOCK)[cells] | np.repeat(self.shutdown[over], self.sizes[over])
        return cells[doubtful], since[doubtful], since[doubtful] + self.panel.keys.calendar.periods_in(tuning.STOPPED)

    @property
    def shut(self) -> Ints:
        """The cells of shutdowns, which are no outcomes."""
        return ranges(self.rows[self.shutdown], self.sizes[self.shutdown])

    @property
    def goes_on(self) -> Bools:
        return self.panel.count_after(self.rows) < self.sizes

    def holds(self, series: Ints, last: int, length: int) -> Bools:
        """(n, length) which of the periods up to `last` are in a run that was known by then."""
        panel, known = self.panel, np.minimum(self.noticed, self.resumed) <= last
        owner, first = panel.series_of(self.rows[known]), last - length + 1
        place = np.full(len(panel.keys), -1)
        place[series] = np.arange(len(series))
        row = np.repeat(place[owner], self.sizes[known])
        column = ranges(panel.period_of(self.rows[known], owner) - first, self.sizes[known])
        inside, held = (row >= 0) & (column >= 0) & (column < length), np.zeros((len(series), length), bool)
        held[row[inside], column[inside]] = True
        return held

    def has_stopped(self, series: Ints, origin: Ints) -> Bools:
        return np.append(self.stopped, NEVER)[self._at(series, origin)] <= origin

    def former_level(self, series: Ints, origin: Ints) -> Floats:
        """What each series sold before a silence that it is in at its origin; infinity if it is in none."""
        run = self._at(series, origin)
        return np.where(
            np.append(np.where(self.shutdown, NEVER, self.noticed), NEVER)[run] <= origin,
            np.append(self.level, 0)[run],
            np.inf,
        )

    def level_before(self, series: Ints, origin: Ints) -> Floats:
        return np.append(self.level, 0)[self._at(series, origin)]

    def _at(self, series: Ints, origin: Ints) -> Ints:
        """The run that each origin is in, or -1. In a second season it is for the learner to say what will sell."""
        row = self.panel.row_of(series, origin)
        if not len(self.rows):
            return np.full(row.shape, -1)
        run = np.searchsorted(self.rows, row, side="right") - 1
        begins, ends = np.pad(self.second_season, ((0, 0), (0, 1)))[:, run]
        inside = self.panel.holds(series, origin) & ((origin < begins) | (origin >= ends))
        return np.where(inside & (row < np.append(self.rows + self.sizes, 0)[run]), run, -1)


def _leads(panel: Panel, rows: Ints) -> Bools:
    return rows == panel.offsets[panel.series_of(rows)]


def _nothing_sold(panel: Panel, periods: Ints) -> Bools:
    """Whether a panel of several series sold nothing at all in each period."""
    dates, date = np.unique(periods, return_inverse=True)
    n_selling, n_series = in_the_panel(panel, dates)
    return ((n_selling == 0) & (n_series >= tuning.FEWEST_FOR_SHUTDOWN))[date]


def _runs(panel: Panel, sold: Ints) -> tuple[Ints, Ints]:
    """The first cell and the length of each long run without a sale, in series that have sold."""
    first, stop = np.searchsorted(sold, [panel.offsets[:-1], panel.offsets[1:]])
    series = np.flatnonzero(stop > first)
    gaps = np.diff(sold, append=len(panel.y)) - 1
    gaps[stop[series] - 1] = panel.offsets[series + 1] - sold[stop[series] - 1] - 1
    long = np.flatnonzero(gaps >= short_spell(panel))
    rows = np.append(sold[long] + 1, panel.offsets[series])
    sizes = np.append(gaps[long], sold[first[series]] - panel.offsets[series])
    order = np.argsort(rows)
    order = order[sizes[order] >= short_spell(panel)]
    return rows[order], sizes[order]


def _rate_periods(panel: Panel) -> int:
    return max(tuning.RATE_PERIODS, panel.keys.calendar.periods_in(tuning.STOPPED))


def _absurd_length(panel: Panel, n_sold: Ints, n_known: Ints, variation: Floats | float) -> Floats:
    """How many zeros in a row would be absurd. Steady sales have less than the usual one unseen zero to allow for."""
    unseen = np.clip(variation, tuning.STEADIEST, 1)
    chance = (n_known - n_sold + unseen) / (n_known + 2 * unseen)
    return np.maximum(np.ceil(np.log(tuning.ABSURD_CHANCE) / np.log(chance)), short_spell(panel))


def _may_be_absurd(panel: Panel, sold: Ints, rows: Ints, sizes: Ints) -> Bools:
    """A quick count of the periods that sold before each run rules most out."""
    first_sale = sold[np.searchsorted(sold, panel.offsets[panel.series_of(rows)])]
    first = np.clip(rows - _rate_periods(panel), first_sale, None)
    n_sold, n_unknown = (
        np.searchsorted(each, rows) - np.searchsorted(each, first) for each in (sold, np.flatnonzero(~panel.is_known))
    )
    before = first < rows
    return ~before | (sizes >= _absurd_length(panel, n_sold * before, (rows - first - n_unknown) * before, 0))


def _record(panel: Panel, demand: Floats, rows: Ints, sizes: Ints) -> Floats:
    """(2, n) each run's level, and its absurd length by the sales before it or, if it leads, by the first ones."""
    length, leads = memory(panel), _leads(panel, rows)
    last = rows - 1 + leads * (np.minimum(sizes + tuning.LAUNCH_PERIODS, panel.count_after(rows) + 1))
    past = around(panel, demand, last, 1 - length, length, np.nan)
    on_sale = np.logical_or.accumulate(past > 0, axis=1)
    sales = np.where(on_sale[:, -(span := _rate_periods(panel)) :], past[:, -span:].clip(0), np.nan)
    level = row_mean(sales)
    variation = row_mean((sales / np.where(level > 0, level, 1)[:, None] - 1) ** 2)
    # A count's own noise is there, however steady a few values look.
    variation = np.maximum(variation, (np.nan_to_num(sales) % 1 == 0).all(axis=1) / np.maximum(level, 1))
    n_sold = (sales > 0).sum(axis=1)
    needed = _absurd_length(panel, n_sold, np.isfinite(sales).sum(axis=1), variation)
    needed[n_sold < np.where(leads, tuning.LAUNCH_PERIODS, tuning.RECENT_PERIODS // 2)] = np.inf

    zeros = (on_sale & (past == 0)).cumsum(axis=1, dtype=np.int16)
    longest = (zeros - np.maximum.accumulate(zeros * (past > 0), axis=1)).max(axis=1, initial=0)
    needed = np.maximum(needed, 2 * longest + 1)
    explained = has_new_features(panel, rows)
    if (year := panel.keys.calendar.periods_in(tuning.YEAR)) <= length:
        # An item that was as quiet at this time last year is out of season.
        same_dates = np.arange(year) < 2 * needed[:, None]
        explained |= ((past[:, length - year :] == 0) & same_dates).sum(axis=1) >= np.minimum(needed, year)
    needed[explained & ~leads] = np.inf
    return np.array([np.minimum(level, row_mean(sales[:, -tuning.RECENT_PERIODS :])), needed])
