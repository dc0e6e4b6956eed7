"""What covercast knows of other libraries' regressors, for panels and tables alike."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from covercast.core.columns import bound_name
from covercast.core.levels import check_levels, tails
from covercast.errors import InputError

# By class name: the parameter that takes the quantile, and what else makes the loss the pinball loss.
_QUANTILE_OPTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "QuantileRegressor": ("quantile", {}),
    "HistGradientBoostingRegressor": ("quantile", {"loss": "quantile"}),
    "GradientBoostingRegressor": ("alpha", {"loss": "quantile"}),
    "LGBMRegressor": ("alpha", {"objective": "quantile"}),
    "XGBRegressor": ("quantile_alpha", {"objective": "reg:quantileerror"}),
}
# LightGBM lets any of these overrule `objective`.
_OBJECTIVE_ALIASES = ("objective_type", "app", "application", "loss")


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def at_quantile(estimator: Any, q: float) -> Any:
    """A copy with the pinball loss at `q`, or None if it is not a known model of one quantile."""
    step = final_step(estimator)
    known = [_QUANTILE_OPTIONS[cls.__name__] for cls in type(step).__mro__ if cls.__name__ in _QUANTILE_OPTIONS]
    if not known or np.size(step.get_params().get(known[0][0])) > 1:
        return None
    model, (parameter, loss) = clone(estimator), known[0]
    if "objective" in loss:
        loss = loss | {alias: loss["objective"] for alias in _OBJECTIVE_ALIASES if alias in step.get_params()}
    final_step(model).set_params(**loss, **{parameter: q})
    return model


def quantile_models(estimator: Any, level: ArrayLike = (80, 95), name: str | None = None) -> dict[str, Any]:
    """The models that an MLForecast needs for `TSCQR`: the estimator itself, and a pair for each level.

    Args:
        estimator: a LightGBM or XGBoost regressor, scikit-learn's `GradientBoostingRegressor`,
            `HistGradientBoostingRegressor` or `QuantileRegressor`, or a pipeline that ends in one.
        level: the levels, in percent.
        name: the point model's name; by default the estimator's class.

    Returns:
        Unfitted copies by name: `{name}`, and a pair such as `{name}-lo-80` and `{name}-hi-80` at each level.

    Raises:
        InputError: the estimator is none of those, or a level is not a percentage.

    Examples:
        >>> from lightgbm import LGBMRegressor
        >>> from covercast import quantile_models
        >>> list(quantile_models(LGBMRegressor(), 80, name="lgbm"))
        ['lgbm', 'lgbm-lo-80', 'lgbm-hi-80']
    """
    name = name or type(final_step(estimator)).__name__
    bounds = {bound_name(name, q): at_quantile(estimator, q) for value in check_levels(level) for q in tails(value)}
    if any(model is None for model in bounds.values()):
        kind = type(final_step(estimator)).__name__
        raise InputError(f"{kind} has no quantile loss that is known here; use one of {list(_QUANTILE_OPTIONS)}.")
    return {name: clone(estimator), **bounds}
