"""Calibration scores by group and fold, with the bounds and p-values that they give new rows."""

import math
from functools import cached_property

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.pools import ScorePools
from covercast.core.ranks import TOLERANCE, conformal_rank
from covercast.tabular.rows import Rows, chunks


class Scores:
    """Scores where higher is stranger. New rows bring their own weight, which sits at infinity.

    Args:
        values: (n,) the scores.
        rows: their groups and positive weights.
        n_groups: how many groups new rows can name; some may have no scores.
        fold: (n,) which model each score came from, if there are several.
        n_folds: the number of models.
    """

    def __init__(self, values: Floats, rows: Rows, n_groups: int, fold: Ints | int = 0, n_folds: int = 1) -> None:
        self.values, self.rows, self.n_groups, self.n_folds = values, rows, n_groups, n_folds
        self.fold = np.broadcast_to(fold, values.shape)
        # Only ratios of weights matter, and the pools' tolerance suits weights near 1.
        self._unit = np.zeros(n_groups)
        np.maximum.at(self._unit, rows.group, rows.weight)
        self._unit[self._unit == 0] = 1.0
        self._weight = rows.weight / self._unit[rows.group]
        self._pool = rows.group * n_folds + self.fold
        self._pool_totals = np.bincount(self._pool, self._weight, n_groups * n_folds)
        self._totals = self._pool_totals.reshape(n_groups, n_folds).sum(axis=1)

    def supports(self, new: Rows, probability: float) -> Bools:
        """Whether there are enough scores for each new row's bound to be finite."""
        total = self._totals[new.group]
        return (total > 0) & (total / (total + 1) >= self._shifted(new, probability) - TOLERANCE)

    def threshold(self, new: Rows, probability: float) -> Floats:
        """The conformal quantile for each new row, when all scores come from one model."""
        if new.weight.min() == new.weight.max():
            every = Rows(np.arange(self.n_groups), np.full(self.n_groups, new.weight[0]))
            return self._pools.upper_bound(every.group, self._shifted(every, probability))[new.group]
        return self._pools.upper_bound(new.group, self._shifted(new, probability))

    def bound(self, edge: Floats, scale: Floats, new: Rows, probability: float) -> Floats:
        """The conformal quantile of `edge + scale * score`, each score paired with its own fold's model.

        This is the split bound with one model, and that of CV+ and jackknife+ with several.

        Args:
            edge: (m, folds) each model's prediction for each new row.
            scale: (m, folds) each model's scale.
            new: the new rows.
            probability: the one-sided coverage.
        """
        if self.n_folds == 1:
            return edge[:, 0] + scale[:, 0] * self.threshold(new, probability)
        bounds = np.full(len(new), np.inf)
        supported = self.supports(new, probability)
        for group in np.unique(new.group[supported]):
            at = np.flatnonzero(supported & (new.group == group))
            bounds[at] = self._plus_bound(edge[at], scale[at], new.take(at), probability)
        return bounds

    def p_values(self, scores: Floats, new: Rows, tau: Floats | None = None) -> Floats:
        """The weighted share of scores at least as high as a new row's, counting that row.

        Args:
            scores: (m, folds) each new row's score under each model.
            new: the new rows.
            tau: (m,) the share of ties that counts, for smoothed p-values; all of them by default.
        """
        own = new.weight / self._unit[new.group]
        stranger = self._weight_from(scores, new.group) + own
        if tau is not None:
            above = self._weight_from(np.nextafter(scores, np.inf), new.group)
            stranger = above + tau * (stranger - above)
        total = self._totals[new.group] + own
        return np.clip(np.divide(stranger, total, out=np.ones(len(new)), where=total > 0), 0.0, 1.0)

    @cached_property
    def _pools(self) -> ScorePools:
        return ScorePools.from_scores(self.values, self._pool, self.n_groups * self.n_folds, self._weight)

    def _shifted(self, new: Rows, probability: float) -> Floats:
        """The probability at which a pool, whose test point weighs 1, answers for a row's own weight."""
        total = self._totals[new.group]
        return probability * (total + new.weight / self._unit[new.group]) / (total + 1)

    def _weight_from(self, scores: Floats, group: Ints) -> Floats:
        pool = group[:, None] * self.n_folds + np.arange(self.n_folds)
        high = self._pools.p_values(pool, scores)[1]
        return (high * (self._pool_totals[pool] + 1) - 1).sum(axis=1)

    def _plus_bound(self, edge: Floats, scale: Floats, new: Rows, probability: float) -> Floats:
        """`bound` for new rows of one group."""
        own = np.flatnonzero(self.rows.group == new.group[0])
        values, fold, weight = self.values[own], self.fold[own], self.rows.weight[own]
        selecting_is_cheaper = 2 * self.n_folds**2 * math.log(len(own) + 1) < len(own)
        if selecting_is_cheaper and _all_equal(weight, new.weight):
            from_top = len(own) + 1 - int(conformal_rank(len(own), probability))
            return _kth_largest(self._top_scores(new.group[0], from_top), edge, scale)
        bounds = np.empty(len(new))
        for at in chunks(len(new), len(own)):
            candidates = scale[at].take(fold, axis=1)
            candidates *= values
            candidates += edge[at].take(fold, axis=1)
            bounds[at] = row_quantiles(candidates, weight, new.weight[at], probability)
        return bounds

    def _top_scores(self, group: int, k: int) -> Floats:
        """(folds, k) each fold's highest scores, falling, padded with minus infinity."""
        offsets = self._pools.offsets[group * self.n_folds : (group + 1) * self.n_folds + 1, None]
        at = offsets[1:] - 1 - np.arange(k)
        return np.where(at >= offsets[:-1], self._pools.values[np.maximum(at, 0)], -np.inf)


def row_quantiles(values: Floats, weight: Floats, new_weight: Floats, probability: float) -> Floats:
    """The conformal quantile of each row of `values` (m, n), whose columns have `weight`."""
    m, n = values.shape
    if n and _all_equal(weight, new_weight):
        rank = int(conformal_rank(n, probability))
        return np.partition(values, rank - 1, axis=1)[:, rank - 1] if rank <= n else np.full(m, np.inf)
    each = np.arange(m)
    scores = Scores(values.ravel(), Rows(np.repeat(each, n), np.tile(weight, m)), m)
    return scores.threshold(Rows(each, new_weight), probability)


def _all_equal(weight: Floats, new_weight: Floats) -> bool:
    return bool((weight == weight[0]).all() and (new_weight == weight[0]).all())


def _kth_largest(top: Floats, edge: Floats, scale: Floats) -> Floats:
    """For each row, the k-th largest of `edge + scale * top` over all folds, without forming them all.

    Each round looks the same distance down every fold. In the fold that is highest there, all scores up
    to that point rank above the answer and are dropped, so the rank still to find shrinks geometrically.
    """
    n_folds, rank = top.shape
    flat = top.ravel()
    position = np.tile(np.arange(n_folds) * rank, (len(edge), 1))
    row = np.arange(len(edge))
    while rank > 1:
        step = (rank - 2) // n_folds + 1
        candidates = edge + scale * flat[position + (step - 1)]
        position[row, candidates.argmax(axis=1)] += step
        rank -= step
    return (edge + scale * flat[position]).max(axis=1)
