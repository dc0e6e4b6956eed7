"""Days on which a whole shop sold next to nothing, although nobody said that it was closed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import NEVER, Bools, Ints, in_chunks, row_mean
from covercast.panel.knowledge.windows import short_spell

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True)
class ShutDays:
    """Such days. A weekday that is usually so quiet is a season, and a week of them is a silence.

    Attributes:
        periods: the rising periods of those days.
        until: the first origin for which each has become part of a silence.
        is_shut: (series, days) whether each series sold next to nothing then. Some stores may have been open.
        telling: the rising periods that were shut, or that would have shown it.
    """

    periods: Ints
    until: Ints
    is_shut: Bools
    telling: Ints

    @classmethod
    def find(cls, panel: Panel) -> Self:
        calendar = panel.keys.calendar
        is_daily = calendar.cycle == "week" and (calendar.days or 0) < 2
        if not (panel.cleans and is_daily) or len(panel.keys) < tuning.FEWEST_FOR_SHUTDOWN:
            none = np.zeros(0, np.int64)
            return cls(none, none, np.zeros((len(panel.keys), 0), bool), none)
        last, week = int(panel.end.max()), calendar.season
        dates = np.arange(max(int(panel.start.min()), last - 2 * tuning.DRIVER_DAYS), last + 1)
        n_selling, n_known = counts = _sellers(panel, dates)
        earlier = np.pad(counts, ((0, 0), (tuning.SHUT_WEEKS * week, 0)))
        sold, known = np.sum([earlier[:, k * week :][:, : len(dates)] for k in range(tuning.SHUT_WEEKS)], axis=0)
        is_empty = n_selling * known <= tuning.STOPPED_SHARE * sold * n_known
        chance = ((known - sold + 1) / (known + 2)) ** n_known
        is_telling = (sold > 0) & (chance < tuning.ABSURD_CHANCE)
        before = np.pad(is_empty, ((tuning.PERSISTENCE - 1) * week, 0))
        is_telling &= ~np.all([before[k * week :][: len(dates)] for k in range(tuning.PERSISTENCE - 1)], axis=0)

        days, spell = np.flatnonzero(is_empty & is_telling), short_spell(panel)
        busy = np.concatenate([[-1], np.flatnonzero(~is_empty), [len(dates)]])
        after = np.searchsorted(busy, days)
        until = np.where(np.diff(busy)[after - 1] > spell, dates[0] + busy[after - 1] + spell, NEVER)
        periods, until = dates[days][kept := dates[days] < until], until[kept]
        return cls(periods, until, _sold_little(panel, periods), dates[is_telling])

    def holds(self, series: Ints, last: Ints, length: int) -> tuple[Ints, Ints]:
        """The rows and columns of the shut cells among the (n, length) periods up to each origin."""
        origin = last[:, None]
        row, day = np.nonzero((origin - length < self.periods) & self.is_known(series, origin))
        return row, self.periods[day] - last[row] + length - 1

    def is_known(self, series: Ints, origin: Ints) -> Bools:
        """(n, days) whether each series counts as shut on each day, from an (n, 1) origin."""
        return self.is_shut[series] & (self.periods <= origin) & (origin < self.until)


def _sellers(panel: Panel, dates: Ints) -> Ints:
    """(2, dates) how many of a sample of series sold in earnest, and how many have a value."""
    series = panel.keys.training_order[:: 1 + len(panel.keys) // tuning.PANEL_SAMPLE]
    rows, real = panel.grid(series, np.full(len(series), dates[0]), len(dates))
    known, span = real & panel.is_known[rows], tuning.RECENT_PERIODS
    sales = np.where(known, np.abs(panel.y[rows]), 0)
    sums = np.pad(sales, ((0, 0), (span, 0))).cumsum(axis=1)
    level = (sums[:, span:] - sums[:, :-span]) / span
    return np.sum([sales > tuning.STOPPED_SHARE * level, known], axis=1)


def _sold_little(panel: Panel, periods: Ints) -> Bools:
    """(series, periods) as `_sellers` judges it. A series with no value then goes with the others."""
    span, n_series = tuning.RECENT_PERIODS, len(panel.keys)
    series, first = np.repeat(np.arange(n_series), len(periods)), np.tile(periods - span + 1, n_series)

    def sold(at: slice) -> Bools:
        sales = np.abs(panel.targets(series[at], first[at], span))
        return sales[:, -1] > tuning.STOPPED_SHARE * row_mean(sales)

    return ~in_chunks(sold, len(series), span).reshape(n_series, len(periods))
