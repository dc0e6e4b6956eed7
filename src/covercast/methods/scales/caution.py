"""Allowances for what a backtest cannot show. Each only widens intervals."""

import numpy as np

from covercast.core.arrays import Floats
from covercast.methods.scales.cases import Shape

_LEAST_COUNT_SCALE = 0.1
_CHANCE_OF_WAKING = 1 / 300
_MARGIN = 0.5
_BLUR = 0.015


def floored(shape: Shape, discrete: bool) -> Shape:
    """The shape with a scale at which a quiet count can still move by a whole unit."""
    if not discrete:
        return shape
    return Shape(shape.location, np.maximum(shape.scale, _LEAST_COUNT_SCALE), shape.kind)


def blurred(location: Floats, unit: Floats, rng: np.random.Generator) -> Floats:
    """Held-out centres, moved at random by a sliver of their unit.

    On a near-exact series, a stale learner's bias can cancel the baselines' to the last digit, and will not once
    it is refitted. On noisy series this changes next to nothing.
    """
    return location + _BLUR * unit * rng.standard_normal(unit.shape)


def for_scoring(shape: Shape, discrete: bool, paths: float, rng: np.random.Generator) -> Shape:
    """The shape by which to score the backtest's own cells.

    Scores from few independent `paths` understate the next error, so they are enlarged. And a few quiet counts
    are scored as if they had sold one more, since a dormant item can sell even if none did in the backtest.
    """
    shape = floored(shape, discrete)
    woken = discrete & (shape.scale <= _LEAST_COUNT_SCALE) & (rng.random(shape.scale.shape) < _CHANCE_OF_WAKING)
    return Shape(shape.location - woken, shape.scale / (1 + _MARGIN / max(paths, 1)), shape.kind)
