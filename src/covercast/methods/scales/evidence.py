"""How much a backtest can prove, given that its windows overlap and its series share dates."""

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.history import running

_SPANS = 9
# With this many independent paths, hindsight alone is taken to halve the loss.
_HINDSIGHT = 2.0


def disjoint_paths(cases: Cases, known: Bools) -> float:
    """How many windows that share no outcome the known (pairs, horizon) cells would fill."""
    horizon = known.shape[1]
    ids, code = np.unique(cases.series, return_inverse=True)
    outcome = (cases.origin[:, None] + np.arange(horizon)) * len(ids) + code[:, None]
    return len(np.unique(outcome[known])) / horizon


def independent_paths(cases: Cases, shape: Shape, groups: int = 1) -> float:
    """How many independent paths the scores of one of some equal groups are worth.

    Series that move together count for less than their number. That shows in how far the mean score swings from
    one span of dates to the next: if it swings as far as single scores do, the whole panel is one series.
    """
    scores = (running(cases.actual, cases) - shape.location) / shape.scale
    known = np.isfinite(scores)
    paths = disjoint_paths(cases, known) / groups
    span = date_spans(cases.origin, known)[known] if known.any() else np.zeros(0, np.int64)
    if not span.any():
        return paths
    scores = np.clip(scores[known], *np.quantile(scores[known], [0.01, 0.99]))
    swing = (np.bincount(span, scores) / np.bincount(span)).var(ddof=1)
    horizon = known.shape[1]
    dates = np.unique((cases.origin[:, None] + np.arange(horizon))[known])
    # Spans that are shorter than a path are not independent of each other.
    spans = min(span.max() + 1, len(dates) / horizon)
    return float(min(paths, spans * max(1, scores.var() / swing))) if swing > 0 else paths


def date_spans(origin: Ints, known: Bools) -> Ints:
    """(pairs, horizon) which of a few runs of dates, with about as many outcomes each, a cell falls in."""
    dates = origin[:, None] + np.arange(known.shape[1])
    distinct, sizes = np.unique(dates[known], return_counts=True)
    middle = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    span = np.unique((middle * _SPANS).astype(np.int64), return_inverse=True)[1]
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
