"""Values that are far beyond anything else that their series has shown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import NEVER, Bools, Floats, Ints, in_chunks, ranges
from covercast.panel.knowledge.kinds import is_signed
from covercast.panel.knowledge.windows import around, has_new_features, in_the_panel, memory, short_spell

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True)
class Spikes:
    """Cells that are set aside from one origin until a like value is accepted, which makes them a level or a habit.

    Attributes:
        rows: their rising positions in the panel.
        again: the origin from which each is set aside once more, as the level that it began did not last.
        high: the size that their series otherwise reaches.
        outcome: what each counts as in the scores.
    """

    rows: Ints
    since: Ints
    until: Ints
    again: Ints
    high: Floats
    outcome: Floats

    @classmethod
    def find(cls, panel: Panel) -> Self:
        none = cls(*np.zeros((4, 0), np.int64), *np.zeros((2, 0)))
        if not panel.cleans:
            return none
        size = np.abs(panel.y, where=panel.is_known, out=np.zeros(len(panel.y)))
        if not len(rows := _jumps(panel, size)):
            return none
        periods, length = panel.period_of(rows, panel.series_of(rows)), memory(panel)
        shared = _is_shared(panel, periods)
        verdicts = in_chunks(lambda at: _verdicts(panel, size, rows[at], shared[at]), len(rows), length)
        verdicts[0] = np.minimum(verdicts[0], cancelled := _cancellations(panel, rows))
        delay, high = verdicts[:, found := np.isfinite(verdicts[0])]
        if not found.any():
            return none
        rows, periods = rows[found], periods[found]
        size[rows] = 0
        wait = in_chunks(lambda at: _wait_for_like(panel, size, rows[at]), len(rows), length)
        taken_back = np.isfinite(cancelled[found]) & (panel.y[rows] > 0)
        until = np.where(wait > 0, periods + wait, NEVER)
        until[taken_back & (wait >= delay)] = NEVER
        high, since = np.minimum(high, np.abs(panel.y[rows])), periods + delay.astype(np.int64)
        slips, usual, over = _slips(panel, rows[until < NEVER], high[until < NEVER])
        table = pd.DataFrame({"since": since, "until": until, "high": high}, rows)
        table = table.reindex(table.index.union(slips), fill_value=0).assign(again=NEVER)
        table.loc[slips, "high"], table.loc[slips, "again"] = usual, over
        rows, (since, until, high, again) = table.index.to_numpy(), (column.to_numpy() for _, column in table.items())
        return cls(
            rows, since, until, again, high, _outcomes(panel, size, rows, high, (until < NEVER) & (again == NEVER))
        )

    @property
    def stands(self) -> Bools:
        """Whether each is set aside today."""
        return (self.until == NEVER) | (self.again < NEVER)


def _jumps(panel: Panel, size: Floats) -> Ints:
    """The cells well above all but one of the periods just before them: few, and they hold every spike."""
    before = np.zeros(len(size))
    np.minimum(size[1:-1], size[:-2], out=before[2:])
    before[np.minimum([panel.offsets[:-1], panel.offsets[:-1] + 1], len(size) - 1)] = 0
    rows = np.flatnonzero(size > np.multiply(before, 2, out=before))
    rows = rows[size[rows] > _slack(size[rows])]

    def stands_out(at: slice) -> Bools:
        recent = around(panel, size, rows[at], -tuning.RECENT_PERIODS, tuning.RECENT_PERIODS)
        return size[rows[at]] > 2 * np.partition(recent, -2, axis=1)[:, -2]

    return rows[in_chunks(stands_out, len(rows), tuning.RECENT_PERIODS)]


def _slack(size: Floats) -> Floats:
    """A few units are never gross, however quiet a count has been."""
    return np.where(size % 1 == 0, float(tuning.SPIKE_UNITS), 0.0)


def _is_shared(panel: Panel, periods: Ints) -> Bools:
    """Whether so many series jumped on the same date that it was an event."""
    dates, date, n_jumps = np.unique(periods, return_inverse=True, return_counts=True)
    return ((n_jumps >= tuning.PERSISTENCE) & (n_jumps > tuning.EVENT_SHARE * in_the_panel(panel, dates)[0]))[date]


def _verdicts(panel: Panel, size: Floats, rows: Ints, shared: Bools) -> Floats:
    """(2, n) after how many periods each cell proves gross, or infinity; and the size that is usual for it."""
    length, own, year = memory(panel), size[rows], panel.keys.calendar.periods_in(tuning.YEAR)
    past = around(panel, size, rows, -length, length)
    high, limit, n_sales = _limits(past, own)
    # With no past, a series may be of any size.
    limit[(n_sales == 0) & (panel.count_before(rows) < tuning.RECENT_PERIODS)] = np.inf
    # With a like value just before it, a third is the new level.
    recent = np.partition(past[:, -tuning.RECENT_PERIODS :], -2, axis=1)[:, -2]
    limit = np.maximum(limit, tuning.SPIKE_RATIO * recent)
    if len(over := np.flatnonzero(own > limit)):
        explained = shared[over] | has_new_features(panel, rows[over])
        explained |= around(panel, panel.y, rows[over], -1, 1)[:, 0] / panel.y[rows[over]] > 1 / tuning.SPIKE_RATIO
        if year > 1:
            # Feasts move by a few days.
            reach = panel.keys.calendar.periods_in(tuning.FEAST_DRIFT)
            explained |= around(panel, size, rows[over], -year - reach, 2 * reach + 1).max(axis=1) > own[over] / 2
        limit[over[explained]] *= tuning.EVENT_RATIO
    delay = np.where(own > limit, 0, np.inf)

    # The first sales of a series can only be judged by those that follow.
    ahead = tuning.RECENT_PERIODS // 2
    early = np.flatnonzero((delay > 0) & (n_sales < 2) & (panel.count_after(rows) >= ahead))
    later, limit, _ = _limits(np.hstack([past[early], around(panel, size, rows[early], 1, ahead)]), own[early])
    gross = own[early] > limit
    delay[early[gross]], high[early[gross]] = ahead, later[gross]
    return np.array([delay, high])


def _cancellations(panel: Panel, rows: Ints) -> Floats:
    """After how many periods each jump proves to be a large return, or the order that one takes back; or infinity."""
    y, series = panel.y[rows], panel.series_of(rows)
    periods, delay = panel.period_of(rows, series), np.full(len(rows), np.inf)
    returns = np.flatnonzero(y < 0)
    returns = returns[~is_signed(panel, series[returns], periods[returns])]
    returns = returns[panel.count_before(rows[returns]) >= tuning.RECENT_PERIODS // 2]
    delay[returns] = 0
    orders, wait = returns - 1, rows[returns] - rows[returns - 1]
    matches = (returns > 0) & (series[orders] == series[returns]) & (wait <= tuning.RECENT_PERIODS)
    matches &= (y[orders] > -y[returns] / 2) & (y[orders] < -2 * y[returns])
    delay[orders[matches]] = wait[matches]
    return delay


def _limits(others: Floats, own: Floats) -> tuple[Floats, Floats, Ints]:
    """The size that each row of other values reaches, the size past which one more is gross, and how many sold."""
    ordered, n_sales = np.sort(others, axis=1), np.count_nonzero(others, axis=1)

    def largest(rank: Ints) -> Floats:
        return ordered[np.arange(len(own)), -np.clip(rank, 1, np.maximum(n_sales, 1))]

    # The largest may be a spike itself. Even so, vast values that come more often than that are no habit.
    usual = largest(np.maximum((tuning.HABIT_SHARE * n_sales).astype(np.int64), 2))
    high = np.minimum(largest(np.full(len(own), 2)), tuning.EVENT_RATIO * usual)
    high = np.where(n_sales > 0, high, np.where(_slack(own) > 0, 1, np.inf))
    doubt = 1 + tuning.SPIKE_DOUBT / np.maximum(n_sales, tuning.NO_SALES)
    return high, tuning.SPIKE_RATIO * doubt * high + _slack(own), n_sales


def _wait_for_like(panel: Panel, accepted: Floats, rows: Ints) -> Ints:
    """The periods until an accepted value of the same sign comes near each cell, or zero if none does."""
    length, own = memory(panel), panel.y[rows, None]
    like = around(panel, accepted, rows, 1, length) > np.abs(own) / tuning.SPIKE_RATIO
    like &= around(panel, panel.y, rows, 1, length) * own > 0
    return np.where(like.any(axis=1), like.argmax(axis=1) + 1, 0)


def _slips(panel: Panel, rows: Ints, high: Floats) -> tuple[Ints, Floats, Ints]:
    """The cells of the vast new levels from these rows on that soon ended, as a few days in the wrong unit do.

    Returns:
        Their positions, the size that is usual for them, and the period by which it was back.
    """
    # Only a steady seller cannot have had a real season of that size.
    steady = (around(panel, panel.y, rows, -tuning.RECENT_PERIODS, tuning.RECENT_PERIODS) > 0).mean(axis=1) > 0.5
    vast = steady & (high > _slack(high)) & (panel.y[rows] > tuning.SLIP_RATIO * high)
    rows, high = rows[vast], high[vast]
    later = around(panel, panel.y, rows, 0, short_spell(panel) + 2, np.nan)
    usual = later <= tuning.SPIKE_RATIO * high[:, None]
    back = usual[:, :-1] & usual[:, 1:]
    sizes = back.argmax(axis=1)
    cells, owner = ranges(rows, sizes), np.repeat(np.arange(len(rows)), sizes)
    gross = panel.y[cells] > tuning.SPIKE_RATIO * high[owner]
    cells, first = np.unique(cells[gross], return_index=True)
    owner = owner[gross][first]
    return cells, high[owner], (panel.period_of(rows, panel.series_of(rows)) + sizes + 1)[owner]


def _outcomes(panel: Panel, accepted: Floats, rows: Ints, high: Floats, is_real: Bools) -> Floats:
    """Large orders count as far as the panel often shows them, so lumpy demand keeps its tail and a typo adds none."""
    y, span = panel.y[rows], tuning.RECENT_PERIODS
    cancelled = (around(panel, panel.y, rows, 1, span) < -np.abs(y[:, None]) / 2).any(axis=1)
    is_order = ~cancelled & (y > 0) & (y < tuning.MISTYPED_RATIO * high)
    ratios, rank = np.sort((y / high)[is_order]), max(tuning.FEWEST_LUMPS, int(tuning.LUMP_SHARE * len(panel.y)))
    lump = high * is_order * (ratios[-rank] if len(ratios) >= rank else 0)
    # Failing that, each counts as the highest of the values just before it, and a return as the lowest.
    recent = around(panel, accepted, rows, -span, span)
    highest, lowest = recent.max(axis=1), np.where(recent > 0, recent, np.inf).min(axis=1)
    capped = np.minimum(y, np.maximum(lump, np.where(highest > 0, np.minimum(highest, high), high)))
    outcome = np.where(y > 0, np.where(y % 1 == 0, np.ceil(capped), capped), np.where(highest > 0, lowest, 0))
    return np.where(is_real, y, outcome)
