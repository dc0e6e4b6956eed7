"""A backtest's scores, as the pools that they made at any period."""

import numpy as np

from covercast.calibration.strata import Strata
from covercast.core.arrays import Floats, Ints, run_order
from covercast.core.pools import GRID, ScorePools
from covercast.core.weights import Weights, weights_at

# Small enough to stay in the processor's cache, large enough that a lone series is not a Python loop.
_BATCH_VALUES = 200_000


class ScoreTable:
    """Scores sorted once, from which the pools as they stood at any period are cheap to take."""

    def __init__(
        self,
        scores: Floats,
        pool: Ints,
        origin: Ints,
        strata: Strata,
        n_groups: int,
        window: int,
        weights: Weights | None,
        mirror: bool,
        centre: bool,
    ) -> None:
        """
        Args:
            scores: (pairs, horizon) signed scores, NaN where there is none.
            pool: (pairs, horizon) the pool of each.
            origin: the origin of each pair.
            strata: how pools make up groups.
            n_groups: the number of groups, some of which may have no scores.
            window: how many of the latest origins each step keeps.
            weights: the weight of a score by its age, or None for all alike.
            mirror: whether to rank absolute scores and use them for both tails.
            centre: whether signed pools lose their bias.
        """
        self._origins, rank = np.unique(origin, return_inverse=True)
        self._steps = np.arange(1, scores.shape[1] + 1)
        self._window, self._weights, self._mirror, self._centre = window, weights, mirror, centre
        pair, step = np.nonzero(~np.isnan(scores))
        values, pools = np.abs(scores[pair, step]) if mirror else scores[pair, step], pool[pair, step]
        self.n_pools = n_groups * strata.pools_in_group
        # Each tier is wider than the last: pools, whole groups, the panel.
        widths = sorted({1, strata.pools_in_group, self.n_pools}) if strata.borrows else [1]
        self._pool_values = min(len(values), len(values) * window // len(self._origins)) + len(GRID) * self.n_pools
        self._tiers = []
        for width in widths:
            order = run_order(pools // width, values)
            self._tiers.append(
                (width, values[order], pools[order] // width, (rank[pair] * len(self._steps) + step)[order])
            )

    def batches(self, periods: Ints) -> list[Ints]:
        """Runs of these rising periods whose pools can be held at once."""
        size = max(1, _BATCH_VALUES // self._pool_values)
        return [periods[start : start + size] for start in range(0, len(periods), size)]

    def own_pools(self, periods: Ints, tier: int = 0) -> ScorePools:
        """For each rising period in turn, the pools of the outcomes known by then, not borrowed or mirrored."""
        width, values, pool, cell = self._tiers[tier]
        horizon, n_pools = len(self._steps), self.n_pools // width
        known = np.searchsorted(self._origins, periods[:, None] - self._steps, side="right")
        first, stop = max(0, int(known.min()) - self._window), int(known.max())
        near = np.flatnonzero((cell >= first * horizon) & (cell < stop * horizon))
        age = known[:, None] - np.arange(first, stop)[:, None]
        member = ((age > 0) & (age <= self._window)).reshape(len(periods), -1)
        when, kept = np.nonzero(member[:, cell[near] - first * horizon])
        kept = near[kept]
        weights = None
        if self._weights is not None:
            due = (self._origins[:, None] + self._steps).ravel()[cell[kept]]
            weights = weights_at(self._weights, periods[when] + 1 - due)
        sizes = np.bincount(when * n_pools + pool[kept], minlength=len(periods) * n_pools)
        return ScorePools.from_sorted(values[kept], sizes, weights)

    def pools(self, periods: Ints) -> ScorePools:
        """For each rising period in turn, the `n_pools` pools that serve forecasts issued then."""
        tiers = [self.own_pools(periods, tier) for tier in range(len(self._tiers))]
        pools, *wider = [
            tier.mirrored() if self._mirror else tier.centred() if self._centre else tier for tier in tiers
        ]
        for (width, *_), tier in zip(self._tiers[1:], wider, strict=True):
            pools = pools.extended(tier.thinned(), np.arange(len(pools)) // width)
        return pools
