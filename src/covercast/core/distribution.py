"""A batch of conformal predictive distributions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints, ranges, run_index
from covercast.core.intervals import central, narrowest
from covercast.core.metrics import pinball
from covercast.core.pools import ScorePools

# Just over a half, so that rounding never hinges on the last bit of a value such as 2.5.
_HALF = 0.5 + 1e-7
_EXACT_TERMS = 2_000_000
_CRPS_QUANTILES = 200


def two_piece(values: Floats, skew: Floats | float) -> Floats:
    """Positive values times `skew`, and negative ones over it."""
    return np.maximum(values, 0) * skew + np.minimum(values, 0) / skew


@dataclass(frozen=True)
class Distribution:
    """One distribution a row: `location + scale * two_piece(S, skew)` within its limits, with `S` from a shared pool.

    Counts are rounded to the nearest whole number. Memory is rows plus scores. A quantile beyond what
    the pool supports is infinite; `cdf`, means and draws put that mass on the pool's extreme scores.

    Attributes:
        pools: the sorted scores.
        pool: (n,) which pool each row draws on.
        location: (n,) each row's centre.
        scale: (n,) each row's spread, above zero.
        minimum: (n,) each row's floor, or minus infinity.
        discrete: (n,) or one for all: whether outcomes are whole numbers.
        narrowest: whether intervals may split their miss rate unevenly to be narrower.
        skew: (n,) or one for all: how far each row leans upwards.
        maximum: (n,) or one for all: each row's ceiling.
    """

    pools: ScorePools
    pool: Ints
    location: Floats
    scale: Floats
    minimum: Floats
    discrete: Bools | bool = False
    narrowest: bool = False
    skew: Floats | float = 1.0
    maximum: Floats | float = np.inf

    def __len__(self) -> int:
        return len(self.pool)

    def take(self, rows: Ints) -> Self:
        """These rows, in this order; rows may repeat."""
        by_row = ("pool", "location", "scale", "minimum", "skew", "maximum")
        taken: dict[str, Any] = {name: np.broadcast_to(getattr(self, name), len(self))[rows] for name in by_row}
        return replace(
            self, **taken, discrete=self.discrete if isinstance(self.discrete, bool) else self.discrete[rows]
        )

    def outcome(self, scores: Floats) -> Floats:
        """The outcome that a score stands for in each row."""
        return self.settled(self.location + self.scale * two_piece(scores, self.skew))

    def settled(self, values: Floats) -> Floats:
        """A value for each row, rounded if it is a count, and held within its limits."""
        if np.any(self.discrete):
            whole = np.ceil(values - _HALF) + 0.0
            values = whole if np.all(self.discrete) else np.where(self.discrete, whole, values)
        return np.minimum(np.maximum(values, self.minimum), self.maximum)

    def ppf(self, q: Floats | float) -> Floats:
        """The quantile at one probability, or at one for each row."""
        return self.outcome(self.pools.quantile(self.pool, q))

    def finite_ppf(self, q: Floats | float) -> Floats:
        """As `ppf`, but stopping at the extreme scores. For draws, not bounds."""
        return self.outcome(self.pools.finite_quantile(self.pool, q))

    def drawn(self, uniform: Floats) -> Floats:
        """`finite_ppf` for (draws, n) numbers from 0 to 1, at a cost that does not grow with the pools."""
        return self.outcome(self.pools.drawn(self.pool, uniform))

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """The closed interval at a level, in percent: central, or the narrowest if that was asked for."""
        low, high = narrowest(self.pools, level) if self.narrowest else central(self.pools, level)
        return self.outcome(low[self.pool]), self.outcome(high[self.pool])

    def highest_probability(self) -> Floats:
        """The highest probability at which each row's quantile is finite."""
        return self.pools.support()[1][self.pool]

    def cdf(self, x: Floats | float) -> Floats:
        """P(Y <= x)."""
        edge = np.floor(x) + _HALF
        if not np.all(self.discrete):
            # The slack absorbs rounding, so that cdf(ppf(q)) is never under q.
            size = np.abs(np.nan_to_num(x, posinf=0.0, neginf=0.0)) + np.abs(self.location)
            edge = np.where(self.discrete, edge, x + 4 * np.finfo(float).eps * size)
        inside = self.pools.cdf(self.pool, self._score(edge))
        return np.where(x < self.minimum, 0.0, np.where(x >= self.maximum, 1.0, inside))

    def below(self, x: Floats | float) -> Floats:
        """P(Y < x)."""
        if np.all(self.discrete):
            return self.cdf(np.ceil(x) - 1)
        return self.cdf(np.where(self.discrete, np.ceil(x) - 1, x - 16 * np.spacing(np.abs(x) + np.abs(self.location))))

    def pmf(self, x: Floats | float) -> Floats:
        """P(Y = x)."""
        return self.cdf(x) - self.below(x)

    def mean(self) -> Floats:
        """E[Y]."""
        smallest = self._range()[0]
        return smallest + self.shortage(smallest)

    def shortage(self, stock: Floats) -> Floats:
        """E[max(Y - stock, 0)].

        For counts this sums the survival function unit by unit. Past two million terms in one call, each
        row's far tail is integrated without rounding, which moves the answer by a small part of a unit.
        """
        if not isinstance(self.discrete, bool):
            out = np.empty(len(self))
            for kind in (False, True):
                rows = np.flatnonzero(self.discrete == kind)
                out[rows] = replace(self.take(rows), discrete=kind).shortage(np.broadcast_to(stock, len(self))[rows])
            return out
        smallest, largest = self._range()
        start = np.maximum(stock, smallest)
        if not self.discrete:
            return start - stock + self._unrounded_shortage(start)
        whole = np.ceil(start)
        needed = np.nan_to_num(np.clip(largest - whole, 0, _EXACT_TERMS + 1)).astype(np.int64)
        terms = needed if needed.sum() <= _EXACT_TERMS else np.minimum(needed, max(2, _EXACT_TERMS // len(self)))
        row = run_index(terms)
        survival = 1 - self.take(row).cdf(whole[row] + ranges(np.zeros_like(terms), terms))
        out = start - stock + np.bincount(row, survival, len(self))
        cut = np.flatnonzero(terms < needed)
        out[cut] += self.take(cut)._unrounded_shortage(whole[cut] + terms[cut].astype(float))
        part = np.flatnonzero(whole > start)
        out[part] += (whole - start)[part] * (1 - self.take(part).cdf(start[part]))
        return out

    def crps(self, actual: Floats) -> Floats:
        """The continuous ranked probability score: twice the mean pinball loss over 200 quantiles."""
        total = np.zeros(len(self))
        for q in (np.arange(_CRPS_QUANTILES) + 0.5) / _CRPS_QUANTILES:
            total += pinball(actual, self.finite_ppf(q), q)
        return 2 * total / _CRPS_QUANTILES

    def _score(self, values: Floats | float) -> Floats:
        return two_piece((values - self.location) / self.scale, 1 / self.skew)

    def _range(self) -> tuple[Floats, Floats]:
        smallest, largest = self.pools.extremes(np.nan)
        return self.outcome(smallest[self.pool]), self.outcome(largest[self.pool])

    def _unrounded_shortage(self, stock: Floats) -> Floats:
        top = replace(self, discrete=False)._range()[1]
        return self._excess(np.minimum(stock, top)) - self._excess(top)

    def _excess(self, stock: Floats) -> Floats:
        """The mean of `max(Y - stock, 0)`, were there no limits and no rounding."""
        score = self._score(stock)
        whole = self.pools.excess(self.pool, score)
        above_zero = self.pools.excess(np.arange(len(self.pools)), np.zeros(len(self.pools)))
        positive = np.where(score > 0, whole, above_zero[self.pool])
        return self.scale * (positive * self.skew + (whole - positive) / self.skew)
