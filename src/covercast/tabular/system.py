"""Whole predictive distributions for any regressor."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats, Ints, ranges, run_index
from covercast.core.distribution import Distribution
from covercast.core.pools import ScorePools
from covercast.errors import InputError, TooFewScoresWarning
from covercast.tabular.base import Target
from covercast.tabular.location import LocationScaleEstimator
from covercast.tabular.predictive import PredictiveDistribution
from covercast.tabular.rows import Features, Rows, some


@dataclass(eq=False, repr=False, kw_only=True)
class ConformalPredictiveSystem(LocationScaleEstimator):
    """A distribution for each row: its location plus its scale times a held-out standardised error.

    With `cv="split"` or a prefit model, each quantile is a valid one-sided bound on exchangeable rows
    (Vovk et al., 2019). With folds, every row gives a score, and a new row's location and scale are the
    means over the folds' models. That is usually well calibrated, but has no exact guarantee.

    Args:
        estimator: the location model, as in `ConformalRegressor`.
        cv: a number of folds or a splitter, `"split"`, `"loo"`, `"oob"` or `"prefit"`.
        scale: as in `ConformalRegressor`.
        discrete: whether outcomes are whole numbers; `"auto"` says so if every target is one.
        minimum: the lowest possible outcome, or None; `"auto"` is 0 if no target is negative.
        calibration_size: as in `ConformalRegressor`.
        shuffle: as in `ConformalRegressor`.
        stratify: as in `ConformalRegressor`.
        group_by: as in `ConformalRegressor`.
        likelihood_ratio: as in `ConformalRegressor`.
        decay: as in `ConformalRegressor`.
        n_jobs: as in `ConformalRegressor`.
        random_state: as in `ConformalRegressor`.

    Attributes:
        estimator_: the point model.
        n_scores_: the number of calibration scores.
        discrete_: whether outcomes are whole numbers.
        minimum_: the floor, or minus infinity.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from covercast.tabular import ConformalPredictiveSystem
        >>> X, y = load_diabetes(return_X_y=True)
        >>> system = ConformalPredictiveSystem().fit(X[:400], y[:400])
        >>> system.predict_distribution(X[400:]).ppf([0.1, 0.5, 0.9]).shape
        (42, 3)
    """

    cv: Any = 5
    scale: Any = "auto"
    discrete: bool | str = "auto"
    minimum: float | str | None = "auto"

    def predict_distribution(
        self, X: Features, *, groups: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> PredictiveDistribution:
        """Each row's predictive distribution, in memory that grows with rows plus scores.

        Args:
            X: the features.
            groups: (n,) each row's Mondrian group, if calibration had `groups`.
            weights: (n,) each row's weight, on the scale of the calibration weights. It is rounded up to
                a power of two, which errs on the wide side and lets rows share their scores.

        Returns:
            A `PredictiveDistribution` with a row for each row of `X`.

        Raises:
            InputError: `groups` or `weights` does not go with calibration's, or `X` is refused as in `predict`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: a row's group has no calibration scores.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> system.predict_distribution([0, 100])
            PredictiveDistribution(2 rows, integer)
        """
        X, new = self._new_rows(X, groups, weights)
        location, scale = np.concatenate([outputs.mean(axis=1) for _, outputs in self._member_outputs(X)]).T
        pools, pool = self._pools_for(new)
        if (unseen := pools.sizes[pool] == 0).any():
            warnings.warn(
                f"The group of rows {some(unseen)} has no calibration scores, so their quantiles are "
                "infinite and their probabilities and means are NaN.",
                TooFewScoresWarning,
                stacklevel=2,
            )
        floor = np.full(len(new), self.minimum_)
        return PredictiveDistribution(Distribution(pools, pool, location, scale, floor, self.discrete_))

    def predict_interval(
        self,
        X: Features,
        level: ArrayLike = 90,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """The central intervals of `predict_distribution`.

        Args:
            X: the features.
            level: the coverage in percent, or a list of them.
            groups: as in `predict_distribution`.
            weights: as in `predict_distribution`.

        Returns:
            (n, 2) lower and upper bounds; (n, 2, levels) for a list.

        Raises:
            InputError: a level is not a percentage, or as in `predict_distribution`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> system.predict_interval([0], level=90).tolist()
            [[5.0, 95.0]]
        """
        return self.predict_distribution(X, groups=groups, weights=weights).interval(level)

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        super()._prepare(X, y, prefit)
        if self.discrete not in (True, False, "auto"):
            raise InputError(f'discrete must be True, False or "auto", not {self.discrete!r}.')
        fractional = y != np.round(y)
        self.discrete_ = not fractional.any() if self.discrete == "auto" else bool(self.discrete)
        if self.discrete_ and fractional.any():
            raise InputError(f"discrete=True, but y is not a whole number in rows {some(fractional)}.")
        if self.minimum is None or self.minimum == "auto":
            self.minimum_ = 0.0 if self.minimum == "auto" and y.min() >= 0 else -np.inf
        elif isinstance(self.minimum, Real) and not np.isnan(float(self.minimum)):
            self.minimum_ = float(np.ceil(self.minimum) if self.discrete_ else self.minimum)
        else:
            raise InputError(f'minimum must be a number, None or "auto", not {self.minimum!r}.')
        if y.min() < self.minimum_:
            raise InputError(f"y is below minimum={self.minimum} in rows {some(y < self.minimum_)}.")

    def _store(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        scores = (y - outputs[:, 0]) / outputs[:, 1]
        order = np.lexsort([scores, rows.group])
        self._weights = rows.weight[order]
        sizes = np.bincount(rows.group, minlength=self._n_groups)
        self._pools = ScorePools.from_sorted(scores[order], sizes, self._weights)

    def _pools_for(self, new: Rows) -> tuple[ScorePools, Ints]:
        """A pool for each pair of group and rounded weight among the new rows, and each row's pool."""
        if (new.weight == 1).all():
            return self._pools, new.group
        # Weights far under a typical score's change nothing that matters, so they share one pool.
        lightest = self._weights.mean() / 16 if len(self._weights) else 1.0
        powers, power = np.unique(np.ceil(np.log2(np.maximum(new.weight, lightest))), return_inverse=True)
        pairs, pool = np.unique(new.group * len(powers) + power, return_inverse=True)
        group, power = np.divmod(pairs, len(powers))
        sizes = self._pools.sizes[group]
        source = ranges(self._pools.offsets[group], sizes)
        relative = self._weights[source] / 2 ** powers[power][run_index(sizes)]
        return ScorePools.from_sorted(self._pools.values[source], sizes, relative), pool
