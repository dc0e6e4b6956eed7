"""Regressors whose models give each row a location and a scale."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from covercast.core.arrays import Floats, Ints
from covercast.core.levels import one_level
from covercast.errors import InputError
from covercast.estimators import final_step
from covercast.tabular.base import ConformalEstimator, Target
from covercast.tabular.metrics import interval_metrics
from covercast.tabular.models import Member, Precomputed
from covercast.tabular.rows import Features, some, take, take_params
from covercast.tabular.scale import Scale

# A scale model fitted elsewhere is taken at its word, short of zero.
_PREFIT_FLOOR = 1e-9


class NumericEstimator(RegressorMixin, ConformalEstimator):
    """A conformal estimator of one numeric target."""

    @abstractmethod
    def predict_interval(
        self,
        X: Features,
        level: ArrayLike = 90,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """(n, 2) closed prediction intervals."""

    def evaluate(
        self,
        X: Features,
        y: ArrayLike,
        level: float = 90,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Score the intervals on rows that neither trained nor calibrated the model.

        Args:
            X: the features.
            y: (n,) the true targets.
            level: the coverage in percent.
            groups: as in `predict_interval`.
            weights: as in `predict_interval`.

        Returns:
            A dict of `coverage`; `below` and `above`, the shares missed on each side; mean `width`; `relative_width`,
            which is over the interquartile range of `y`; `interval_score`; and `n`.

        Raises:
            InputError: `level` is a list, or as in `predict_interval`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from covercast.tabular import ConformalRegressor
            >>> model = ConformalRegressor("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> scores = model.evaluate([0, 0, 0, 0], [10, 50, 90, 95], level=90)
            >>> scores["coverage"], scores["above"], scores["width"]
            (0.75, 0.25, 180.0)
        """
        bounds = self.predict_interval(X, one_level(level), groups=groups, weights=weights)
        return interval_metrics(bounds, self._check_actuals(X, y), level)

    def _check_target(self, y: ArrayLike) -> Target:
        values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return column_or_1d(values, warn=True)


class LocationScaleEstimator(NumericEstimator):
    """Outputs are two columns: the point prediction and the scale of its error."""

    scale: Any

    def predict(self, X: Features) -> Floats:
        """The point model's predictions.

        Args:
            X: the features.

        Returns:
            (n,) predictions.

        Raises:
            InputError: `X` has no rows, or lacks a column that calibration had.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from covercast.tabular import ConformalRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> ConformalRegressor().fit(X[:400], y[:400]).predict(X[400:]).shape
            (42,)
        """
        X = self._check_new(X)
        return self._raw_outputs(self.estimator_, X)[:, 0]

    def _default_estimator(self) -> Any:
        return LinearRegression()

    def _model_outputs(self, model: Any, X: Features) -> Any:
        return model.predict(X)

    def _out_of_bag_outputs(self, model: Any, X: Features) -> Any:
        return final_step(model).oob_prediction_

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        named = isinstance(self.scale, str) and self.scale in ("auto", "learned")
        if not (named or self.scale is None or hasattr(self.scale, "predict")):
            raise InputError(f'scale must be None, "auto", "learned" or a regressor, not {self.scale!r}.')

    def _fit_member(self, X: Features, y: Target, params: dict[str, Any]) -> Member:
        model = self._fit_model(X, y, params)
        if self.scale is None or len(y) < 4:
            return Member(model)
        # Errors for the scale come from within the training rows, so calibration rows stay unseen.
        halves = np.array_split(np.random.default_rng(self._seed).permutation(len(y)), 2)
        predictions = np.empty(len(y))
        for train, held in (map(np.sort, halves), map(np.sort, halves[::-1])):
            inner = self._fit_model(take(X, train), y[train], take_params(params, train, len(y)))
            predictions[held] = self._raw_outputs(inner, take(X, held))[:, 0]
        return Member(model, Scale.fit(self.scale, X, predictions, y - predictions, self._seed))

    def _complete(self, member: Member, X: Features, y: Target, raw: Floats, held: Ints) -> tuple[Member, Ints]:
        if member.scale is not None or self.scale is None or self.scale == "auto":
            return member, held
        if raw.shape[1] > 1:
            raise InputError("X already has a column of scales. Drop it, or set scale=None.")
        if not self._uses("oob") and _is_fitted(self.scale):
            floor = _PREFIT_FLOOR * float(np.abs(self.scale.predict(X)).mean()) or 1.0
            return Member(member.model, Scale(self.scale, floor)), held
        if len(held) < 2:
            raise InputError("Learning a scale takes half of the calibration rows, and there is only one.")
        shuffled = np.random.default_rng(self._seed).permutation(held)
        train, held = map(np.sort, np.array_split(shuffled, 2))
        scale = Scale.fit(self.scale, take(X, train), raw[train, 0], y[train] - raw[train, 0], self._seed)
        return Member(member.model, scale), held

    def _outputs(self, member: Member, X: Features, raw: Floats | None = None) -> Floats:
        raw = super()._outputs(member, X, raw)
        if raw.shape[1] == 2 and isinstance(member.model, Precomputed):
            if (raw[:, 1] <= 0).any():
                raise InputError(f"Scales must be above zero, unlike rows {some(raw[:, 1] <= 0)}.")
            return raw
        if raw.shape[1] != 1:
            raise InputError(
                f"Predictions have {raw.shape[1]} columns. A model must predict one target; "
                "precomputed ones may add a column of scales."
            )
        scale = np.ones(len(raw)) if member.scale is None else member.scale.predict(X, raw[:, 0])
        return np.column_stack([raw, scale])


def _is_fitted(model: Any) -> bool:
    if isinstance(model, str):
        return False
    try:
        if hasattr(model, "fit"):
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True
