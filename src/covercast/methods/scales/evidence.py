"""How much a backtest can prove, given that its windows overlap and its series share dates."""

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.methods.scales.cases import Shape

# With this many independent paths, hindsight alone is taken to halve the loss.
_HINDSIGHT = 2.0


def independent_paths(series: Ints, origin: Ints, known: Bools) -> float:
    """How many disjoint windows the known (pairs, horizon) outcomes would fill."""
    horizon = known.shape[1]
    ids, code = np.unique(series, return_inverse=True)
    outcome = (origin[:, None] + np.arange(horizon)) * len(ids) + code[:, None]
    return len(np.unique(outcome[known])) / horizon


def date_spans(origin: Ints, known: Bools, count: int) -> Ints:
    """(pairs, horizon) which of `count` runs of dates, with about as many outcomes each, a cell falls in."""
    dates = origin[:, None] + np.arange(known.shape[1])
    distinct, sizes = np.unique(dates[known], return_counts=True)
    middle = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    span = np.unique((middle * count).astype(np.int64), return_inverse=True)[1]
    return span[np.minimum(np.searchsorted(distinct, dates), len(span) - 1)]


def clearly_better(learned: Shape, plain: Shape, actual: Floats, known: Bools, span: Ints, paths: float) -> bool:
    """Whether the learned shape loses less than the plain one by more than luck.

    The gain must exceed its standard error over spans of dates, plus what hindsight alone would find
    in so few independent `paths`: any one random walk seems to trend or to revert.
    """
    unit = (plain.scale + learned.scale)[known]
    losses = np.array([_loss(shape, actual, known) / unit for shape in (plain, learned)])
    before, after = np.minimum(losses, np.quantile(losses, 0.995))
    gains = np.bincount(span[known], before - after) / np.bincount(span[known])
    luck = gains.std(ddof=1) / np.sqrt(len(gains)) + before.mean() * _HINDSIGHT / (_HINDSIGHT + paths)
    return bool(gains.mean() > luck)


def _loss(shape: Shape, actual: Floats, known: Bools) -> Floats:
    """Each known cell's pinball loss, were all scores pooled.

    The intervals are symmetric, so that a stale learner earns nothing for a bias that refitting removes.
    """
    levels = np.array([[0.5], [0.9]])
    sizes = np.abs((actual - shape.location) / shape.scale)[known]
    excess = np.quantile(sizes, levels) - sizes
    return ((1 - levels) * sizes + ((excess > 0) - levels) * excess).sum(axis=0) * shape.scale[known]
