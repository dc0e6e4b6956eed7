"""Fitted models as calibration sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError
from covercast.estimators import final_step
from covercast.tabular.rows import Features, count, some
from covercast.tabular.scale import Scale


@dataclass(frozen=True)
class Member:
    """A fitted model, with the scale of its errors if it has one."""

    model: Any
    scale: Scale | None = None


@dataclass(frozen=True)
class Precomputed:
    """Stands in for a model that ran elsewhere: its input is that model's output."""

    n_columns: int

    def outputs(self, X: Features) -> Floats:
        """`X` as numbers, with the columns that calibration had."""
        values = as_columns(X)
        if values.shape[1] != self.n_columns:
            raise InputError(f"X has {values.shape[1]} columns, but calibration had {self.n_columns}.")
        return values


def as_columns(predictions: Any) -> Floats:
    """Predictions as a finite (n, columns) array."""
    values = np.asarray(predictions, dtype=np.float64)
    if values.ndim == 0 or values.size == 0:
        raise InputError(f"Predictions need a row for each case, not shape {values.shape}.")
    values = values.reshape(len(values), -1)
    if not np.isfinite(values).all():
        raise InputError(
            f"Predictions are missing or infinite in rows {some(~np.isfinite(values).all(axis=1))}. "
            "Check those rows' features, or the model."
        )
    return values


def final_input(estimator: Any, X: Features) -> Features:
    """`X` as the last step of a fitted pipeline receives it."""
    if not isinstance(estimator, Pipeline):
        return X
    return final_input(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)


def is_frozen(estimator: Any) -> bool:
    """Whether training would change nothing: a `FrozenEstimator`, or a tuple or pipeline of them."""
    if isinstance(estimator, Pipeline):
        estimator = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    if isinstance(estimator, list | tuple):
        return all(map(is_frozen, estimator))
    return isinstance(estimator, FrozenEstimator)


def fit_router(owner: Any, *models: Any) -> MetadataRouter:
    """Tells scikit-learn that the owner's `fit` takes what these models' `fit` requests."""
    named = {f"model_{number}": model for number, model in enumerate(models)}
    return MetadataRouter(owner).add(**named, method_mapping=MethodMapping().add(caller="fit", callee="fit"))


def routed(model: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Fit parameters under the names that the model takes: with metadata routing, it may request them by an alias."""
    if not get_config()["enable_metadata_routing"]:
        return params
    aliases = get_routing_for_object(model).consumes("fit", params)
    (requested,) = fit_router("fit", model).route_params(caller="fit", params={a: params[a] for a in aliases}).values()
    return {name: value for name, value in params.items() if name not in aliases} | requested.fit


def with_out_of_bag(estimator: Any) -> Any:
    """A copy of a bagged ensemble that will keep its out-of-bag predictions."""
    estimator = clone(estimator)
    options = final_step(estimator).get_params(deep=False)
    if "oob_score" not in options or not options.get("bootstrap"):
        raise InputError(
            'cv="oob" needs an ensemble with bootstrap=True, such as a random forest, '
            f"not {final_step(estimator)!r}. Use cv=5 for other models."
        )
    final_step(estimator).set_params(oob_score=options["oob_score"] or True)
    return estimator


def out_of_bag_rows(estimator: Any, X: Features) -> Ints:
    """The rows that at least one member of a fitted ensemble never saw."""
    in_every_bag = np.ones(count(X), bool)
    for bag in final_step(estimator).estimators_samples_:
        in_every_bag &= np.bincount(bag, minlength=len(in_every_bag)) > 0
    return np.flatnonzero(~in_every_bag)
