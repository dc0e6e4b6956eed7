"""How much a backtest can prove, given that its windows overlap and its series share dates."""

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.core.arrays import Bools, Floats, Ints


def disjoint_paths(cases: Cases, known: Bools) -> float:
    """How many windows that share no outcome the known (pairs, horizon) cells would fill."""
    horizon = known.shape[1]
    ids, code = np.unique(cases.series, return_inverse=True)
    outcome = (cases.origin[:, None] + np.arange(horizon)) * len(ids) + code[:, None]
    # With counts, np.unique sorts. Its hash table is many times as slow on such regular keys.
    return len(np.unique_counts(outcome[known]).values) / horizon


def independent_paths(cases: Cases, scores: Floats, groups: int = 1) -> float:
    """How many independent paths the scores of one of some equal groups are worth.

    Series that move together count for less than their number. That shows in how far the mean score swings from
    one span of dates to the next: if it swings as far as single scores do, the whole panel is one series.
    """
    known = np.isfinite(scores)
    paths = disjoint_paths(cases, known) / groups
    span = date_spans(cases.origin, known)[known] if known.any() else np.zeros(0, np.int64)
    if not span.any():
        return paths
    scores = np.clip(scores[known], *np.quantile(scores[known], [tuning.WILD_SHARE, 1 - tuning.WILD_SHARE]))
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
    span = np.unique((middle * tuning.DATE_SPANS).astype(np.int64), return_inverse=True)[1]
    return span[np.minimum(np.searchsorted(distinct, dates), len(span) - 1)]
