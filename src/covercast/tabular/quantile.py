"""Conformalised quantile regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingRegressor

from covercast.core.arrays import Floats, Ints
from covercast.core.levels import check_levels, nearest_level, tails
from covercast.errors import InputError
from covercast.estimators import final_step
from covercast.tabular.base import Target
from covercast.tabular.intervals import Edges, IntervalEstimator
from covercast.tabular.models import final_input
from covercast.tabular.quantile_models import from_sequence, one_per_quantile, takes_quantiles
from covercast.tabular.rows import Features, Rows


@dataclass(eq=False, repr=False, kw_only=True)
class ConformalQuantileRegressor(IntervalEstimator):
    """Intervals from quantile models, moved in or out until they cover (Romano et al., 2019).

    The guarantees are those of `ConformalRegressor`, however poor the quantile models are. Crossed
    quantiles are swapped. Where the correction closes a band altogether, the interval is its midpoint.

    Args:
        estimator: any of these, or a pipeline that ends in one:
            a scikit-learn, LightGBM or XGBoost regressor with a quantile loss, which is copied for each
            quantile (`HistGradientBoostingRegressor` by default); a model whose `predict` takes
            `quantiles`, such as a quantile forest; a model that predicts several quantiles as columns.
            Also a tuple `(lower, upper)` or `(lower, upper, median)`, or `"precomputed"` for such columns
            in `X`.
        base_level: the level whose two quantiles the first two kinds of model predict. Given a list, each
            interval starts from the nearest. Any level can be asked for either way.
        cv: `"split"`, a number of folds or a splitter, `"loo"`, `"prefit"`, or `"oob"` for a quantile forest.
        symmetric: move both ends by one amount; if False, bound each tail at half the miss rate.
        calibration_size: as in `ConformalRegressor`.
        shuffle: as in `ConformalRegressor`.
        stratify: as in `ConformalRegressor`.
        group_by: as in `ConformalRegressor`.
        likelihood_ratio: as in `ConformalRegressor`.
        decay: as in `ConformalRegressor`.
        n_jobs: as in `ConformalRegressor`.
        random_state: as in `ConformalRegressor`.

    Attributes:
        estimator_: the quantile models: trained on the training part for `"split"`, otherwise on all rows.
        n_scores_: the number of calibration scores.

    Examples:
        >>> from covercast.tabular import ConformalQuantileRegressor
        >>> model = ConformalQuantileRegressor("precomputed").calibrate([[40, 60]] * 99, list(range(1, 100)))
        >>> model.predict_interval([[40, 60]], level=90).tolist()
        [[5.0, 95.0]]
    """

    base_level: ArrayLike = 90
    symmetric: bool = True

    def predict(self, X: Features) -> Floats:
        """The middle quantile, or the midpoint of the middle two.

        Args:
            X: the features.

        Returns:
            (n,) predictions.

        Raises:
            InputError: `X` has no rows, or lacks a column that calibration had.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from covercast.tabular import ConformalQuantileRegressor
            >>> model = ConformalQuantileRegressor("precomputed").calibrate([[40, 60]] * 99, list(range(1, 100)))
            >>> model.predict([[10, 20]]).tolist()
            [15.0]
        """
        X = self._check_new(X)
        quantiles = self._raw_outputs(self.estimator_, X)
        middle = quantiles.shape[1] // 2
        return (quantiles[:, middle] + quantiles[:, -1 - middle]) / 2

    def _default_estimator(self) -> Any:
        return HistGradientBoostingRegressor(max_depth=4, random_state=0)

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        self._symmetric = bool(self.symmetric)
        if prefit is not None and self._trained:
            return
        self._base_levels = check_levels(self.base_level, "base_level")[::-1]
        self._quantiles = sorted([0.5, *(tail for level in self._base_levels for tail in tails(level))])
        estimator = self._estimator()
        copied = prefit is None and one_per_quantile(estimator, self._quantiles) is not None
        if not (copied or takes_quantiles(estimator)):
            # The model chose its own quantiles, and its outermost two make the one band.
            self._base_levels = self._base_levels[:1]
        if self._uses("oob") and prefit is None and not takes_quantiles(estimator):
            raise InputError('cv="oob" needs a quantile forest. Use cv=5 for other quantile models.')

    def _template(self) -> Any:
        return one_per_quantile(self._estimator(), self._quantiles) or self._prefit_model()

    def _prefit_model(self) -> Any:
        estimator = self._estimator()
        return from_sequence(estimator) if isinstance(estimator, list | tuple) else estimator

    def _model_outputs(self, model: Any, X: Features, **options: bool) -> Any:
        if takes_quantiles(model):
            return final_step(model).predict(final_input(model, X), quantiles=self._quantiles, **options)
        return model.predict(X)

    def _out_of_bag_outputs(self, model: Any, X: Features) -> Any:
        # Rows that were in every bag have no prediction, and are never scored.
        return np.nan_to_num(self._model_outputs(model, X, oob_score=True))

    def _store(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        if outputs.shape[1] < 2:
            raise InputError(
                f"{self._estimator()!r} gave one column, and a band takes two quantiles. Pass a pair "
                "(lower, upper), a quantile forest or an unfitted model with a quantile loss; "
                "or use ConformalRegressor."
            )
        super()._store(outputs, y, rows, fold)

    def _n_bands(self) -> int:
        return len(self._base_levels)

    def _band(self, level: float) -> int:
        return nearest_level(self._base_levels, level)

    def _edges(self, outputs: Floats, band: int) -> Edges:
        first, last = outputs[..., band], outputs[..., -1 - band]
        return np.minimum(first, last), np.maximum(first, last), np.ones(first.shape)
