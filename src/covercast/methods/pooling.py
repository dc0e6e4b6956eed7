"""Which scores calibrate which forecasts."""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints, run_order
from covercast.core.frozen import Frozen
from covercast.core.pools import ScorePools
from covercast.methods.recipe import Recipe

_POOL_SIZE = 1_500
_MOST_BANDS = 6
# With fewer independent paths than this, the skew of the scores is mostly luck.
_PATHS_FOR_SIGNS = 100


@dataclass(frozen=True, eq=False)
class Layout(Frozen):
    """A group's scores are split by blocks of steps, and by bands of the scale model's `kind`.

    Attributes:
        block: the block of each step.
        bands: the values of `kind` between one band and the next.
        symmetric: whether absolute scores serve both tails.
        borrows: whether a pool takes the tails that it lacks from its whole group, and then from the panel.
    """

    block: Ints
    bands: Floats
    symmetric: bool
    borrows: bool

    @property
    def pools_in_group(self) -> int:
        return int(self.block[-1] + 1) * (len(self.bands) + 1)

    def pool(self, group: Ints, step: Ints, kind: Floats) -> Ints:
        """The pool of each forecast; `step` counts from 0."""
        band = np.searchsorted(self.bands, np.nan_to_num(kind))
        return group * self.pools_in_group + self.block[step] * (len(self.bands) + 1) + band


def choose_layout(recipe: Recipe, scored: Bools, kind: Floats, group: Ints, origin: Ints) -> Layout:
    """As fine a layout as keeps the pools large. Raw errors are only comparable within a step."""
    horizon = scored.shape[1]
    if recipe.scale is None:
        return Layout(np.arange(horizon), np.zeros(0), recipe.symmetric is True, borrows=False)
    n_groups = len(np.unique(group))
    by_step = scored.sum(axis=0) / n_groups
    n_pools = max(1, int(by_step.sum() // _POOL_SIZE))
    n_bands = min(_MOST_BANDS, max(1, n_pools // 2))
    bands = np.unique(np.quantile(kind[scored], np.arange(1, n_bands) / n_bands)) if n_bands > 1 else np.zeros(0)
    n_blocks = min(horizon, n_pools // (len(bands) + 1))
    middle = (np.cumsum(by_step) - by_step / 2) / max(by_step.sum(), 1)
    block = np.unique(np.minimum((middle * n_blocks).astype(np.int64), n_blocks - 1), return_inverse=True)[1]
    origins = np.unique(origin)
    overlap = min(1.0, (np.ptp(origins) + horizon) / (horizon * len(origins)))
    few = len(origin) / n_groups * overlap < _PATHS_FOR_SIGNS
    return Layout(block, bands, bool(few if recipe.symmetric == "auto" else recipe.symmetric), borrows=True)


class ScoreTable:
    """Scores sorted once, from which the pools as they stood at any period are cheap to take."""

    def __init__(
        self,
        scores: Floats,
        pool: Ints,
        origin: Ints,
        layout: Layout,
        n_groups: int,
        window: int,
        decay: float | None,
        mirror: bool,
    ) -> None:
        """
        Args:
            scores: (pairs, horizon) signed scores, NaN where there is none.
            pool: (pairs, horizon) the pool of each.
            origin: the origin of each pair.
            layout: how pools make up groups.
            n_groups: the number of groups, some of which may have no scores.
            window: how many of the latest origins each step keeps.
            decay: the weight of a score relative to one a period newer, or None for equal weights.
            mirror: whether to rank absolute scores and use them for both tails.
        """
        self._origins, rank = np.unique(origin, return_inverse=True)
        self._steps = np.arange(1, scores.shape[1] + 1)
        self._window, self._decay, self._mirror = window, decay, mirror
        pair, step = np.nonzero(~np.isnan(scores))
        values, pools = np.abs(scores[pair, step]) if mirror else scores[pair, step], pool[pair, step]
        self._n_pools = n_groups * layout.pools_in_group
        # Each tier is wider than the last: pools, whole groups, the panel.
        widths = sorted({1, layout.pools_in_group, self._n_pools}) if layout.borrows else [1]
        self._tiers = []
        for width in widths:
            order = run_order(pools // width, values)
            self._tiers.append(
                (width, values[order], pools[order] // width, (rank[pair] * len(self._steps) + step)[order])
            )

    def own_pools(self, now: int, tier: int = 0) -> ScorePools:
        """The pools of the scores whose outcomes were known at `now`, without borrowing or mirroring."""
        width, values, pool, cell = self._tiers[tier]
        known = np.searchsorted(self._origins, now - self._steps, side="right")
        age = known - np.arange(len(self._origins))[:, None]
        kept = np.flatnonzero(((age > 0) & (age <= self._window)).ravel()[cell])
        weights = None
        if self._decay is not None:
            periods = np.maximum(now + 1 - self._origins[:, None] - self._steps, 0)
            weights = (self._decay**periods).ravel()[cell[kept]]
        sizes = np.bincount(pool[kept], minlength=self._n_pools // width)
        return ScorePools.from_sorted(values[kept], sizes, weights)

    def pools(self, now: int) -> ScorePools:
        """The pools that serve forecasts issued at `now`."""
        tiers = [self.own_pools(now, tier) for tier in range(len(self._tiers))]
        pools, *wider = [tier.mirrored() for tier in tiers] if self._mirror else tiers
        for (width, *_), tier in zip(self._tiers[1:], wider, strict=True):
            pools = pools.extended(tier.thinned(), np.arange(self._n_pools) // width)
        return pools
