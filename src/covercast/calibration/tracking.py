"""Feed a backtest's outcomes to a tracker in time order, and apply what it has learned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast.calibration.score_table import ScoreTable
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.frozen import Frozen
from covercast.core.pools import GRID, ScorePools
from covercast.core.trackers import State, Tracker
from covercast.errors import InputError
from covercast.limits import MAX_VALUES

# Late or restated outcomes from this many periods back count as if they had been right on the night.
_CHECKPOINTS = 14


@dataclass(frozen=True)
class Tail:
    """One end of an interval: which scores bound it, on which side (-1 or 1), and its miss rate."""

    channel: int
    side: int
    alpha: float

    @property
    def probability(self) -> float:
        return 1 - self.alpha if self.side > 0 else self.alpha


@dataclass(frozen=True)
class Outcomes:
    """A backtest's scores as a tracker needs them; arrays are (pairs, horizon) unless they are per pair.

    The `tables` take a sort of all scores, so they are asked for only if there is news.
    """

    origin: Ints
    slot: Ints
    n_slots: int
    pool: Ints
    scores: Sequence[Floats]
    tables: Callable[[], Sequence[ScoreTable]]


@dataclass(frozen=True, eq=False)
class Tracking(Frozen):
    """A tracker's state, and its record of what it issued.

    Attributes:
        origins: the origins that it has issued at.
        issued: (origins, slots, tails, notes) what it issued at each.
        fed: (pairs, horizon) the outcomes that it has seen.
        clock: the last period that it has reached.
        checkpoints: its state just before each of the latest periods.
    """

    tracker: Tracker
    tails: tuple[Tail, ...]
    state: State
    origins: Ints
    issued: Floats
    fed: Bools
    clock: int
    checkpoints: dict[int, State]

    @classmethod
    def start(cls, tracker: Tracker, tails: Sequence[Tail], outcomes: Outcomes) -> Self:
        """A tracker warmed up on a backtest."""
        tails = tuple(sorted(tails, key=lambda tail: tail.probability))
        alpha = np.array([tail.alpha for tail in tails])
        state = tracker.initial(np.zeros(0, np.int64), alpha)
        issued = tracker.issue(state, alpha)[None][:0]
        fed = np.zeros(outcomes.slot.shape, bool)
        start = cls(tracker, tails, state, np.zeros(0, np.int64), issued, fed, int(outcomes.origin.min()), {})
        return start.advanced(outcomes)

    @property
    def alpha(self) -> Floats:
        return np.array([tail.alpha for tail in self.tails])

    def advanced(self, outcomes: Outcomes, restated: Bools | None = None) -> Self:
        """Feed the outcomes not yet seen. If some are late or `restated`, go back to before them first."""
        due = outcomes.origin[:, None] + np.arange(1, outcomes.slot.shape[1] + 1)
        missed = ~np.isnan(outcomes.scores[0]) & ~self.fed
        if restated is not None:
            missed |= restated & (due >= min(self.checkpoints, default=0))
        if (
            not missed.any()
            and self.issued.shape[1] == outcomes.n_slots
            and np.isin(outcomes.origin, self.origins).all()
        ):
            return self
        earliest = due[missed].min(initial=self.clock + 1)
        back_to = min((period for period in self.checkpoints if period >= earliest), default=None)
        if back_to is None:
            return self._fed_with(outcomes)
        kept = self.origins < back_to
        return replace(
            self,
            state=self.checkpoints[back_to],
            origins=self.origins[kept],
            issued=self.issued[kept],
            fed=self.fed & (due < back_to),
            clock=back_to,
            checkpoints={period: state for period, state in self.checkpoints.items() if period < back_to},
        )._fed_with(outcomes)

    def _fed_with(self, outcomes: Outcomes) -> Self:
        """Take each period in turn: observe what fell due, and then issue."""
        tracker, alpha, horizon = self.tracker, self.alpha, outcomes.slot.shape[1]
        origins = np.union1d(self.origins, outcomes.origin)
        if len(origins) * outcomes.n_slots * int(np.prod(self.issued.shape[2:])) > MAX_VALUES:
            raise InputError(
                f'Adaptive states for this many series would pass {MAX_VALUES:,} numbers: share them with state="pool".'
            )
        state = tracker.initial(np.arange(outcomes.n_slots) % horizon + 1, alpha)
        issued = np.repeat(tracker.issue(state, alpha)[None], len(origins), axis=0)
        for name, values in self.state.items():
            state[name][: len(values)] = values
        recorded = np.isin(origins, self.origins)
        issued[recorded, : self.issued.shape[1]] = self.issued
        issued[~recorded & (origins < self.clock)] = tracker.issue(state, alpha)

        known = ~np.isnan(outcomes.scores[0])
        pair, step = np.nonzero(known & ~self.fed)
        evidence, usable = self._evidence(outcomes, pair, step)
        # An outcome from before the oldest checkpoint counts at that checkpoint.
        when = np.maximum(outcomes.origin[pair] + 1 + step, self.clock)
        slot, issue = outcomes.slot[pair, step], np.searchsorted(origins, outcomes.origin[pair])
        order = np.lexsort((slot, when))
        order = order[usable[order].any(axis=1)]
        waiting = {int(origins[i]): i for i in np.flatnonzero(~recorded & (origins >= self.clock))}
        periods = np.union1d(when, list(waiting)).astype(np.int64)
        stops = np.searchsorted(when[order], periods, side="right")
        clock, checkpoints = int(periods.max(initial=self.clock)), dict(self.checkpoints)
        for period, start, stop in zip(periods.tolist(), [0, *stops], stops, strict=False):
            if period > clock - _CHECKPOINTS:
                checkpoints.setdefault(period, {name: values.copy() for name, values in state.items()})
            if stop > start:
                due = order[start:stop]
                self._observe(state, alpha, slot[due], issued[issue[due], slot[due]], evidence[due], usable[due])
            if period in waiting:
                issued[waiting[period]] = tracker.issue(state, alpha)
        checkpoints = {period: each for period, each in checkpoints.items() if period > clock - _CHECKPOINTS}
        return type(self)(tracker, self.tails, state, origins, issued, self.fed | known, clock, checkpoints)

    def moves(self, origin: Ints | None, slot: Ints) -> Floats:
        """(slots, tails) the signed moves issued at each origin, or now. A slot not yet seen has none."""
        seen = slot < self.issued.shape[1]
        if origin is None:
            moves = self.tracker.issue(self.state, self.alpha)[slot * seen, :, 0]
        else:
            moves = self.issued[np.searchsorted(self.origins, origin), slot * seen, :, 0]
        return moves * [tail.side for tail in self.tails] * seen[:, None]

    def bounds(self, pools: ScorePools, pool: Ints, moves: Floats, p: Floats, side: int) -> Floats:
        """(pools, p) adapted bounds on one side."""
        knots = np.array([tail.probability for tail in self.tails])
        return self.tracker.bound(pools, pool, p, side, knots, moves)

    def adapted(self, pools: ScorePools, pool: Ints, slot: Ints, origin: Ints | None) -> tuple[ScorePools, Ints]:
        """A table of adapted quantiles for each slot and pool in use, and each row's place among them."""
        _, first, place = np.unique(slot * len(pools) + pool, return_index=True, return_inverse=True)
        pool, moves = pool[first], self.moves(None if origin is None else origin[first], slot[first])
        grid = np.union1d(GRID, np.round([tail.probability for tail in self.tails], 12))
        low = self.bounds(pools, pool, moves, grid[grid < 0.5], -1)
        high = self.bounds(pools, pool, moves, grid[grid >= 0.5], 1)
        # Where states have crossed, quantiles give way outwards from the median, so intervals still nest.
        median = np.where(np.isfinite(high[:, 0]), high[:, 0], pools.finite_quantile(pool, 0.5))
        median = np.nan_to_num(median)[:, None]
        low = np.minimum.accumulate(np.minimum(low, median)[:, ::-1], axis=1)[:, ::-1]
        high = np.maximum.accumulate(np.maximum(high, median), axis=1)
        return ScorePools.from_quantiles(grid, np.hstack([low, high])), place

    def following(self, source: Ints, origin: Ints) -> Self:
        """The record for a backtest whose pairs were at `source` (-1 if new), without dropped origins."""
        kept = np.isin(self.origins, origin)
        fed = self.fed[source] & (source >= 0)[:, None]
        return replace(self, origins=self.origins[kept], issued=self.issued[kept], fed=fed)

    def _evidence(self, outcomes: Outcomes, pair: Ints, step: Ints) -> tuple[Floats, Bools]:
        """(outcomes, tails, facts), and whether each tail's pool could support its level at the time."""
        facts, usable = [], []
        origin, tables = outcomes.origin[pair], outcomes.tables()
        for periods in tables[0].batches(np.unique(origin)):
            cells = slice(*np.searchsorted(origin, [periods[0], periods[-1] + 1]))
            at = pair[cells], step[cells]
            pool = np.searchsorted(periods, origin[cells]) * tables[0].n_pools + outcomes.pool[at]
            channels = {tail.channel for tail in self.tails}
            pools = {channel: tables[channel].pools(periods) for channel in channels}
            reach = {channel: pools[channel].support()[1][pool] for channel in channels}
            usable.append(np.array([reach[tail.channel] >= 1 - tail.alpha - 1e-9 for tail in self.tails]).T)
            with np.errstate(invalid="ignore"):
                found = [
                    self.tracker.evidence(
                        pools[tail.channel], pool, outcomes.scores[tail.channel][at], tail.side, tail.alpha
                    )
                    for tail in self.tails
                ]
            facts.append(np.array(found).swapaxes(0, 1))
        if not facts:
            return np.zeros((0, len(self.tails), 1)), np.zeros((0, len(self.tails)), bool)
        return np.nan_to_num(np.concatenate(facts), posinf=0, neginf=0), np.concatenate(usable)

    def _observe(
        self, state: State, alpha: Floats, slot: Ints, issued: Floats, evidence: Floats, usable: Bools
    ) -> None:
        """Update the working copy of the state with one period's outcomes, which are in order of slot."""
        starts = np.flatnonzero(np.concatenate([[True], slot[1:] != slot[:-1]]))
        slots, share = slot[starts], usable.astype(float)
        counts = np.add.reduceat(share, starts)

        def widen(values: Floats, like: Floats | Bools) -> Floats:
            return values if like.ndim == 2 else values[..., None]

        def average(values: Floats | Bools) -> Floats:
            return np.add.reduceat(values * widen(share, values), starts) / widen(np.maximum(counts, 1), values)

        before = {name: values[slots] for name, values in state.items()}
        for name, values in self.tracker.observe(before, alpha, issued, evidence, average).items():
            state[name][slots] = np.where(widen(counts, values) > 0, values, before[name])
