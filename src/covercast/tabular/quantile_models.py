"""One face for the several ways in which libraries predict quantiles."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.estimators import at_quantile, final_step
from covercast.tabular.models import fit_router, routed
from covercast.tabular.rows import Features


class QuantileModels(BaseEstimator):
    """Models of one quantile each, which predict side by side."""

    def __init__(self, models: list[Any]) -> None:
        self.models = models

    def fit(self, X: Features, y: Floats, **params: Any) -> Self:
        """Fit each model in place."""
        for model in self.models:
            model.fit(X, y, **routed(model, params))
        return self

    def get_metadata_routing(self) -> Any:
        """What the models request."""
        return fit_router(self, *self.models)

    def predict(self, X: Features) -> Floats:
        """(n, models) the quantiles."""
        return np.column_stack([model.predict(X) for model in self.models])


def takes_quantiles(estimator: Any) -> bool:
    """Whether the model is told its quantiles when it predicts, as a quantile forest is."""
    predict = getattr(final_step(estimator), "predict", None)
    return predict is not None and "quantiles" in inspect.signature(predict).parameters


def one_per_quantile(estimator: Any, quantiles: list[float]) -> QuantileModels | None:
    """A copy of the estimator for each quantile, or None if it is not a known model of one quantile."""
    models = [at_quantile(estimator, q) for q in quantiles]
    return None if models[0] is None else QuantileModels(models)


def from_sequence(models: Any) -> QuantileModels:
    """`(lower, upper)` or `(lower, upper, median)`, put in rising order."""
    if len(models) not in (2, 3):
        raise InputError(f"Pass (lower, upper) or (lower, upper, median), not {len(models)} models.")
    return QuantileModels([models[0], *models[2:], models[1]])
