"""Intervals and p-values around a lower and an upper edge, for the plain and the quantile regressor."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats, Ints
from covercast.core.levels import tails
from covercast.tabular.arguments import levels_in_order
from covercast.tabular.base import Target
from covercast.tabular.location import NumericEstimator
from covercast.tabular.rows import Features, Rows
from covercast.tabular.scores import Scores

Edges = tuple[Floats, Floats, Floats]


class IntervalEstimator(NumericEstimator):
    """Scores are how far the target lies outside a band, in units of a scale."""

    # The option as it stood when the scores were made.
    _symmetric: bool

    def predict_interval(
        self,
        X: Features,
        level: ArrayLike = 90,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """Closed prediction intervals.

        Args:
            X: the features.
            level: the coverage in percent, or a list of them.
            groups: (n,) each row's Mondrian group, if calibration had `groups`.
            weights: (n,) each row's weight, on the scale of the calibration weights.

        Returns:
            (n, 2) lower and upper bounds; (n, 2, levels) for a list.

        Raises:
            InputError: a level is not a percentage, `groups` or `weights` does not go with calibration's, or `X` is
                refused as in `predict`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from covercast.tabular import ConformalRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> ConformalRegressor().fit(X[:400], y[:400]).predict_interval(X[400:], level=[50, 80, 95]).shape
            (42, 2, 3)
        """
        X, new = self._new_rows(X, groups, weights)
        levels = levels_in_order(level)
        bounds = self._intervals(X, new, levels)
        for at, value in enumerate(levels):
            infinite = np.isinf(bounds[:, 0, at]) | np.isinf(bounds[:, 1, at])
            self._warn_too_few(infinite, value, self._probability(value), "an infinite bound")
        return bounds if np.ndim(level) else bounds[:, :, 0]

    @abstractmethod
    def _edges(self, outputs: Floats, band: int) -> Edges:
        """A band's lower edge, upper edge and scale, from the last axis of `outputs`."""

    def _n_bands(self) -> int:
        return 1

    def _band(self, level: float) -> int:
        """The band to start from at this level."""
        return 0

    def _probability(self, level: float) -> float:
        return level / 100 if self._symmetric else tails(level)[1]

    def _store(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        self._scores = [
            [Scores(side, rows, self._n_groups, fold, len(self._members)) for side in self._sides(outputs, y, band)]
            for band in range(self._n_bands())
        ]

    def _sides(self, outputs: Floats, y: Floats, band: int) -> list[Floats]:
        """The scores for the lower and the upper bound, or one for both."""
        low, high, scale = self._edges(outputs, band)
        below, above = _excess(-y, -low, scale), _excess(y, high, scale)
        return [np.maximum(below, above)] if self._symmetric else [below, above]

    def _intervals(self, X: Features, new: Rows, levels: list[float]) -> Floats:
        bounds = np.empty((len(new), 2, len(levels)))
        for at, outputs in self._member_outputs(X):
            for column, level in enumerate(levels):
                band, probability = self._band(level), self._probability(level)
                low, high, scale = self._edges(outputs, band)
                lower = 0.0 - self._scores[band][0].bound(-low, scale, new.take(at), probability)
                upper = self._scores[band][-1].bound(high, scale, new.take(at), probability)
                # Crossed ends are an empty set, and its midpoint covers no less.
                crossed = lower > upper
                lower[crossed] = upper[crossed] = (lower[crossed] + upper[crossed]) / 2
                bounds[at, 0, column], bounds[at, 1, column] = lower, upper
        return bounds


def _excess(y: Floats, edge: Floats, scale: Floats) -> Floats:
    """`(y - edge) / scale`, raised where rounding would leave `y` outside its own score's bound.

    Tied targets, such as zeros, would otherwise all miss together by one bit.
    """
    scores = (y - edge) / scale
    slack = 4 * np.finfo(float).eps * (np.abs(y) + np.abs(edge)) / scale
    return np.where(edge + scale * scores < y, scores + slack, scores)
