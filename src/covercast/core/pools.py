"""Sorted pools of conformity scores and their exact quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from covercast.core.arrays import (
    Bools,
    Floats,
    Ints,
    offsets_of,
    ranges,
    run_cumsum,
    run_index,
    run_keys,
    run_order,
)
from covercast.core.frozen import Frozen
from covercast.core.ranks import TOLERANCE

_FAR_TAIL = np.outer(10.0 ** np.arange(-6, -2), [1, 1.5, 2, 2.5, 3, 4, 5, 7]).ravel()
# Where a pool is kept as a table of quantiles: every half percent, and finer in the tails.
GRID: Floats = np.unique(np.round([*_FAR_TAIL, *np.arange(1, 200) / 200, *(1 - _FAR_TAIL)], 12))

_BORROWED_TAIL = 0.001


@dataclass(frozen=True, eq=False)
class ScorePools(Frozen):
    """Many sorted pools of scores, stored end to end.

    With `n` unweighted scores, the `k`-th smallest has `upper = lower = k / (n + 1)`.

    Attributes:
        values: the scores, rising within each pool.
        offsets: where each pool starts, followed by the total size.
        upper: the highest probability at which each score is a valid upper bound.
        lower: the lowest probability at which each score is a valid lower bound.
        reach: (2, pools) the values at which means and draws stop, or None for the extreme scores.
    """

    values: Floats
    offsets: Ints
    upper: Floats
    lower: Floats
    reach: Floats | None = None

    @classmethod
    def from_scores(
        cls, scores: Floats, pool: Ints | None = None, n_pools: int = 1, weights: Floats | None = None
    ) -> Self:
        """Sort scores into pools.

        The test point has weight 1 and sits at infinity (Barber et al., 2023), so `weights` must not be
        normalised. Without weights this is the rank of `conformal_rank`.
        """
        pool = np.zeros(len(scores), np.int64) if pool is None else pool
        order = run_order(pool, scores)
        sizes = np.bincount(pool, minlength=n_pools)
        return cls.from_sorted(scores[order], sizes, None if weights is None else weights[order])

    @classmethod
    def from_sorted(cls, scores: Floats, sizes: Ints, weights: Floats | None = None) -> Self:
        """As `from_scores`, for scores that are already in order of pool and value."""
        offsets = offsets_of(sizes)
        weights = np.ones(len(scores)) if weights is None else weights
        below = run_cumsum(weights, offsets)
        total = below[np.repeat(offsets[1:] - 1, sizes)] + 1
        return cls(scores, offsets, below / total, (below - weights + 1) / total)

    @classmethod
    def from_quantiles(cls, probabilities: Floats, values: Floats) -> Self:
        """One pool for each row of `values` (pools by probabilities); other quantiles round outwards."""
        finite = np.isfinite(values)
        reach = np.broadcast_to(probabilities, values.shape)[finite]
        return cls(values[finite], offsets_of(finite.sum(axis=1)), reach, reach)

    @classmethod
    def joined(cls, parts: Sequence[ScorePools]) -> Self:
        """The pools of each part in turn."""
        values, upper, lower, sizes = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "upper", "lower", "sizes")
        )
        return cls(values, offsets_of(sizes), upper, lower, np.hstack([part.extremes(np.nan) for part in parts]))

    @cached_property
    def sizes(self) -> Ints:
        """The number of scores in each pool."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def mirrored(self) -> Self:
        """Pools of absolute scores as symmetric signed pools, whose central intervals are `+-quantile`."""
        sizes = np.repeat(self.sizes, 2)
        starts = np.column_stack([1 - self.offsets[1:], self.offsets[:-1]]).ravel()
        # Counting up from a negative start walks a pool backwards.
        source = np.abs(ranges(starts, sizes))
        sign = np.repeat(np.tile([-1.0, 1.0], len(self)), sizes)
        reach = (1 + sign * self.upper[source]) / 2
        return type(self)(sign * self.values[source], 2 * self.offsets, reach, reach)

    def centred(self) -> Self:
        """Each pool without its bias, which is any distance from zero that its mean and its median agree on.

        The bias may last or not, so both outer quarters end at least as far out as they would with it or without it.
        """
        every, sizes = np.arange(len(self)), np.maximum(self.sizes, 1)
        mean, median = np.bincount(self._pool, self.values, len(self)) / sizes, self.finite_quantile(every, 0.5)
        bias = np.nan_to_num(np.median([mean, median, 0 * mean], axis=0))[self._pool]
        outwards = np.sign(bias) * ((self.upper + self.lower) / 2 - 0.5)
        return replace(self, values=self.values - bias * (1 - np.clip(4 * outwards, 0, 1)))

    def holding_zero(self) -> Self:
        """Each pool with its outer quarters moved out as far as zero."""
        low, high = np.where(self.upper >= 0.75, 0, -np.inf), np.where(self.lower <= 0.25, 0, np.inf)
        return replace(self, values=self.values.clip(low, high))

    def trimmed_means(self) -> Floats:
        """Each pool's mean without its outermost percents, or zero if it is empty."""
        quantiles = self.finite_quantile(np.arange(len(self))[:, None], (np.arange(50) + 0.5) / 50)
        return np.nan_to_num(quantiles.mean(axis=1))

    def thinned(self) -> Self:
        """Each pool as its quantiles on `GRID`."""
        return self.from_quantiles(GRID, self.quantile(np.arange(len(self))[:, None], GRID))

    def extended(self, wider: ScorePools, parent: Ints) -> Self:
        """Each pool with the tails of `wider[parent]` added, for levels that it cannot support alone."""
        lowest, highest = self.support()
        first, last = self._first(self.values, np.inf), self._last(self.values, -np.inf)
        start, stop = wider.offsets[parent], wider.offsets[parent + 1]
        n_low = np.searchsorted(wider._lower_keys, run_keys(parent, lowest - TOLERANCE)) - start
        n_high = stop - np.searchsorted(wider._upper_keys, run_keys(parent, highest + TOLERANCE))
        n_high[self.sizes == 0] = 0
        shift = len(self.values)
        starts = np.column_stack([shift + start, self.offsets[:-1], shift + stop - n_high]).ravel()
        sizes = np.column_stack([n_low, self.sizes, n_high])
        source = ranges(starts, sizes.ravel())
        pool, part = np.divmod(run_index(sizes.ravel()), 3)
        values, upper, lower = (
            np.concatenate([getattr(self, name), getattr(wider, name)])[source] for name in ("values", "upper", "lower")
        )
        below, above = part == 0, part == 2
        values[below] = np.minimum(values[below], first[pool[below]])
        values[above] = np.maximum(values[above], last[pool[above]])
        # A borrowed score serves its own tail only, which keeps both reaches in order.
        upper[below] = np.where(self.sizes[pool[below]] > 0, 0.0, upper[below])
        lower[above] = 1.0
        # One wild score elsewhere would otherwise move every pool's mean.
        far = [wider.finite_quantile(parent, q) for q in (_BORROWED_TAIL, 1 - _BORROWED_TAIL)]
        reach = np.array([np.fmin(self.extremes(np.nan)[0], far[0]), np.fmax(self.extremes(np.nan)[1], far[1])])
        return type(self)(values, offsets_of(sizes.sum(axis=1)), upper, lower, reach)

    def support(self) -> tuple[Floats, Floats]:
        """The lowest and highest probability at which each pool has a finite bound."""
        return self._first(self.lower, 1.0), self._last(self.upper, 0.0)

    def extremes(self, empty: float = 0.0) -> tuple[Floats, Floats]:
        """Each pool's smallest and largest score, within its reach."""
        first, last = self._first(self.values, empty), self._last(self.values, empty)
        return (first, last) if self.reach is None else (np.fmax(first, self.reach[0]), np.fmin(last, self.reach[1]))

    def upper_bound(self, pool: Ints, probability: Floats | float) -> Floats:
        """The smallest score that a new one stays at or under with this probability, or infinity."""
        at = np.searchsorted(self._upper_keys, run_keys(pool, probability - TOLERANCE))
        return np.where(at < self.offsets[pool + 1], self._padded[at], np.inf)

    def lower_bound(self, pool: Ints, probability: Floats | float) -> Floats:
        """The largest score that a new one falls under with at most this probability, or minus infinity."""
        at = np.searchsorted(self._lower_keys, run_keys(pool, probability + TOLERANCE)) - 1
        return np.where(at >= self.offsets[pool], self._padded[at], -np.inf)

    def bound(self, pool: Ints, probability: Floats | float, side: int) -> Floats:
        """`upper_bound` on side 1, and `lower_bound` on side -1."""
        return self.upper_bound(pool, probability) if side > 0 else self.lower_bound(pool, probability)

    def quantile(self, pool: Ints, probability: Floats | float) -> Floats:
        """A lower bound below the median and an upper bound from it on, so both tails err outwards."""
        if np.ndim(probability) == 0:
            return self.bound(np.arange(len(self)), probability, -1 if probability < 0.5 else 1)[pool]
        pool, probability = np.broadcast_arrays(pool, probability)
        low: Bools = probability < 0.5
        out = np.empty(pool.shape)
        out[low] = self.lower_bound(pool[low], probability[low])
        out[~low] = self.upper_bound(pool[~low], probability[~low])
        return out

    def finite_quantile(self, pool: Ints, probability: Floats | float) -> Floats:
        """The inverse of `cdf`: as `quantile`, but stopping at the extreme scores. For draws, not bounds."""
        smallest, largest = self.extremes(np.nan)
        return np.clip(self.quantile(pool, probability), smallest[pool], largest[pool])

    def drawn(self, pool: Ints, uniform: Floats) -> Floats:
        """`finite_quantile` at many probabilities under 1, each found from a guide table (Chen and Asau, 1974)."""
        sizes, flat = self.sizes[pool], uniform.ravel()
        at = self._guide[self.offsets[pool] + (uniform * sizes).astype(np.int64)].ravel()
        behind = np.flatnonzero(self._cumulative[at] < flat)
        while len(behind):
            at[behind] += 1
            behind = behind[self._cumulative[at[behind]] < flat[behind]]
        smallest, largest = self.extremes(np.nan)
        return np.clip(self._padded[at].reshape(uniform.shape), smallest[pool], largest[pool])

    def p_values(self, pool: Ints, scores: Floats) -> tuple[Floats, Floats]:
        """The conformal p-values of scores: how unusually low, and how unusually high, each one is.

        A score is beyond the bound of tail probability `a` exactly when that tail's p-value is at most `a`.
        """
        keys = run_keys(pool, scores)
        above = np.searchsorted(self._value_keys, keys, side="right")
        below = np.searchsorted(self._value_keys, keys, side="left") - 1
        low = np.where(above < self.offsets[pool + 1], np.append(self.lower, 1.0)[above], 1.0)
        high = 1 - np.where(below >= self.offsets[pool], np.append(self.upper, 0.0)[below], 0.0)
        return low, high

    def cdf(self, pool: Ints, scores: Floats) -> Floats:
        """The inverse of `quantile`; the mass beyond the pool's range sits on its two extreme scores."""
        return self._cdf_at(pool, self._position(pool, scores))

    def excess(self, pool: Ints, scores: Floats) -> Floats:
        """The mean of `max(S - score, 0)` under `cdf`."""
        at = self._position(pool, scores)
        beyond = at < self.offsets[pool + 1]
        excess = self._tail_sums[at] - scores * (1 - self._cdf_at(pool, at))
        return np.where(beyond, np.maximum(excess, 0.0), np.where(self.sizes[pool] > 0, 0.0, np.nan))

    def _position(self, pool: Ints, scores: Floats) -> Ints:
        return np.searchsorted(self._value_keys, run_keys(pool, scores), side="right")

    def _cdf_at(self, pool: Ints, at: Ints) -> Floats:
        none_below = np.where(self.sizes > 0, 0.0, np.nan)[pool]
        return np.where(at > self.offsets[pool], self._cumulative[at - 1], none_below)

    def _first(self, values: Floats, empty: float) -> Floats:
        return self._each(values, self.offsets[:-1], empty)

    def _last(self, values: Floats, empty: float) -> Floats:
        return self._each(values, self.offsets[1:] - 1, empty)

    def _each(self, values: Floats, at: Ints, empty: float) -> Floats:
        return np.where(self.sizes > 0, values.take(at, mode="clip") if len(values) else empty, empty)

    @cached_property
    def _pool(self) -> Ints:
        return run_index(self.sizes)

    @cached_property
    def _padded(self) -> Floats:
        return np.append(self.values, np.nan)

    @cached_property
    def _value_keys(self) -> NDArray[np.complex128]:
        return run_keys(self._pool, self.values)

    @cached_property
    def _upper_keys(self) -> NDArray[np.complex128]:
        return run_keys(self._pool, self.upper)

    @cached_property
    def _lower_keys(self) -> NDArray[np.complex128]:
        return run_keys(self._pool, self.lower)

    @cached_property
    def _cumulative(self) -> Floats:
        # A score is the quantile up to the next one's lower reach below the median, and its own upper above.
        next_lower = np.append(self.lower[1:], 1.0)
        cumulative = np.maximum(self.upper, np.minimum(next_lower, 0.5) - TOLERANCE)
        cumulative[self.offsets[1:][self.sizes > 0] - 1] = 1.0
        return np.append(cumulative, np.nan)

    @cached_property
    def _guide(self) -> Ints:
        """For each of as many equal slices of probability as a pool has scores, the first score that reaches it."""
        pool = self._pool
        starts = (np.arange(len(pool)) - self.offsets[pool]) / self.sizes[pool]
        return np.append(np.searchsorted(run_keys(pool, self._cumulative[:-1]), run_keys(pool, starts)), len(pool))

    @cached_property
    def _tail_sums(self) -> Floats:
        """The sum of mass times score from each position to the end of its pool."""
        mass = np.diff(self._cumulative[:-1], prepend=0.0)
        starts = self.offsets[:-1][self.sizes > 0]
        mass[starts] = self._cumulative[starts]
        # Each pool is summed in its own unit, so that a large one cannot swamp a small one's digits.
        unit = np.abs(self.extremes()).max(axis=0)[self._pool] + np.finfo(float).tiny
        terms = mass * self.values / unit
        running = run_cumsum(terms, self.offsets)
        return np.append((running[self.offsets[self._pool + 1] - 1] - running + terms) * unit, 0.0)
