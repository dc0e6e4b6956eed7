"""Which scores calibrate which forecasts."""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen
from covercast.methods.recipe import Recipe
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.evidence import independent_paths

_BAND_SIZE, _MOST_BANDS = 2_000, 6
# The scale already grows with the step, so steps are told apart only where scores are plentiful.
_BLOCK_SIZE = 4_000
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


def choose_layout(recipe: Recipe, cases: Cases, shape: Shape, group: Ints) -> Layout:
    """As fine a layout as keeps the pools large. Raw errors are only comparable within a step."""
    scored = ~np.isnan(cases.actual + cases.point)
    horizon = scored.shape[1]
    if recipe.scale is None:
        return Layout(np.arange(horizon), np.zeros(0), recipe.symmetric is True, borrows=False)
    n_groups = len(np.unique(group))
    by_step = scored.sum(axis=0) / n_groups
    bands = _bands(shape.kind[scored], min(_MOST_BANDS, int(by_step.sum() // _BAND_SIZE)))
    n_blocks = int(np.clip(by_step.sum() // (_BLOCK_SIZE * (len(bands) + 1)), 1, horizon))
    middle = (np.cumsum(by_step) - by_step / 2) / max(by_step.sum(), 1)
    block = np.unique(np.minimum((middle * n_blocks).astype(np.int64), n_blocks - 1), return_inverse=True)[1]
    few = independent_paths(cases, shape, n_groups) < _PATHS_FOR_SIGNS
    return Layout(block, bands, bool(few if recipe.symmetric == "auto" else recipe.symmetric), borrows=True)


def _bands(kind: Floats, count: int) -> Floats:
    """Edges that cut `kind` into at most `count` bands, none of which ties have left thin."""
    if count < 2:
        return np.zeros(0)
    edges = np.unique(np.quantile(kind, np.arange(1, count) / count))
    sizes = np.bincount(np.searchsorted(edges, kind), minlength=len(edges) + 1)
    return edges[sizes[1:] >= len(kind) / count / 2]
