"""One face for the several ways in which libraries predict quantiles."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.tabular.models import final_step
from covercast.tabular.rows import Features

# By class name: the parameter that takes the quantile, and what else makes the loss the pinball loss.
_QUANTILE_OPTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "QuantileRegressor": ("quantile", {}),
    "HistGradientBoostingRegressor": ("quantile", {"loss": "quantile"}),
    "GradientBoostingRegressor": ("alpha", {"loss": "quantile"}),
    "LGBMRegressor": ("alpha", {"objective": "quantile"}),
    "XGBRegressor": ("quantile_alpha", {"objective": "reg:quantileerror"}),
}


class QuantileModels(BaseEstimator):
    """Models of one quantile each, which predict side by side."""

    def __init__(self, models: list[Any]) -> None:
        self.models = models

    def fit(self, X: Features, y: Floats, **params: Any) -> Self:
        """Fit each model in place."""
        for model in self.models:
            model.fit(X, y, **params)
        return self

    def predict(self, X: Features) -> Floats:
        """(n, models) the quantiles."""
        return np.column_stack([model.predict(X) for model in self.models])


def takes_quantiles(estimator: Any) -> bool:
    """Whether the model is told its quantiles when it predicts, as a quantile forest is."""
    predict = getattr(final_step(estimator), "predict", None)
    return predict is not None and "quantiles" in inspect.signature(predict).parameters


def one_per_quantile(estimator: Any, quantiles: list[float]) -> QuantileModels | None:
    """A copy of the estimator for each quantile, or None if it is not a known model of one quantile."""
    step = final_step(estimator)
    known = [_QUANTILE_OPTIONS[cls.__name__] for cls in type(step).__mro__ if cls.__name__ in _QUANTILE_OPTIONS]
    if not known or np.size(step.get_params().get(known[0][0])) > 1:
        return None
    name, options = known[0]
    models = [clone(estimator) for _ in quantiles]
    for model, quantile in zip(models, quantiles, strict=True):
        final_step(model).set_params(**options, **{name: quantile})
    return QuantileModels(models)


def from_sequence(models: Any) -> QuantileModels:
    """`(lower, upper)` or `(lower, upper, median)`, put in rising order."""
    if len(models) not in (2, 3):
        raise InputError(f"Pass (lower, upper) or (lower, upper, median), not {len(models)} models.")
    return QuantileModels([models[0], *models[2:], models[1]])
