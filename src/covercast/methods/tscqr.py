"""Conformalized quantile regression for time series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from covercast.core.levels import check_levels, label, tails
from covercast.errors import InputError
from covercast.learners.protocol import BOUND_NAME
from covercast.methods.recipe import Method, Pool, Recipe, Symmetry, pooled

Pair = tuple[str, str]


class TSCQR(Method):
    """A learner's own quantile forecasts, corrected step by step (Romano, Patterson and Candes, 2019).

    It gives intervals, at any level, but no distribution. A level without a pair of its own corrects the
    nearest pair. In an MLForecast, `name-lo-80` and `name-hi-80` take their lags from the path of the model
    `name`, so that a quantile is never fed back in as if it had happened (unless the learner has pooled
    or custom transforms).

    Args:
        intervals: the lower and upper columns: one pair, a list of pairs, or a mapping from level to pair.
            By default they are found by their `-lo-` and `-hi-` names.
        level: the levels at which to ask a StatsForecast model for its intervals. A listed pair whose names
            hold no level takes the one in the same position here.
        symmetric: True corrects both ends by one amount, and False each tail by its own. "auto" is symmetric
            where scores are few.
        pool: as in `MSCP`.
        scale: as in `MSCP`; corrections are in units of it. None is the textbook method.
        window: as in `MSCP`.
    """

    def __init__(
        self,
        intervals: Pair | Sequence[Pair] | Mapping[float, Pair] | None = None,
        *,
        level: ArrayLike = (80, 95),
        symmetric: Symmetry = "auto",
        pool: Pool = "panel",
        scale: Any = "learned",
        window: int | None = None,
    ) -> None:
        self.intervals = intervals
        self.level = level
        self.symmetric = symmetric
        self.pool = pool
        self.scale = scale
        self.window = window

    def recipe(self) -> Recipe:
        levels = check_levels(self.level)
        intervals = self._by_level(levels)
        training = {"anchor_bounds": True, "levels": tuple(sorted({*levels, *intervals}))}
        base = pooled(self.pool, self.scale, self.symmetric, self.window)
        return replace(base, intervals=intervals, training=training)

    def _by_level(self, levels: list[float]) -> dict[float, Pair]:
        given: Any = self.intervals or {}
        if not isinstance(given, Mapping):
            pairs = [given] if isinstance(given[0], str) else given
            named = [BOUND_NAME.fullmatch(pair[0]) for pair in pairs]
            if len(pairs) > len(levels) and not all(named):
                raise InputError("Give the level of each pair of columns: intervals={80: (lower, upper), ...}.")
            given = {float(m["level"]) if m else levels[i]: pairs[i] for i, m in enumerate(named)}
        if any(isinstance(pair, str) or len(pair) != 2 for pair in given.values()):
            raise InputError(f"intervals must hold pairs of (lower, upper) columns, not {self.intervals!r}.")
        return {check_levels(level)[0]: (pair[0], pair[1]) for level, pair in given.items()}


def quantile_models(estimator: Any, level: ArrayLike = (80, 95), name: str | None = None) -> dict[str, Any]:
    """The models that an MLForecast needs for `TSCQR`: the estimator itself, and a pair for each level.

    Args:
        estimator: a LightGBM or XGBoost regressor, scikit-learn's `GradientBoostingRegressor`,
            `HistGradientBoostingRegressor` or `QuantileRegressor`, or a pipeline that ends in one.
        level: the levels, in percent.
        name: the point model's name; by default the estimator's class.

    Examples:
        >>> from lightgbm import LGBMRegressor
        >>> list(quantile_models(LGBMRegressor(), 80, name="lgbm"))
        ['lgbm', 'lgbm-lo-80', 'lgbm-hi-80']
    """
    prefix, final = "", estimator
    while isinstance(final, Pipeline):
        prefix, final = f"{prefix}{final.steps[-1][0]}__", final.steps[-1][1]
    name = name or type(final).__name__
    models = {name: clone(estimator)}
    for value in check_levels(level):
        for side, q in zip(("lo", "hi"), tails(value), strict=True):
            options = {prefix + key: option for key, option in _quantile_options(final, q).items()}
            models[f"{name}-{side}-{label(value)}"] = clone(estimator).set_params(**options)
    return models


def _quantile_options(estimator: Any, q: float) -> dict[str, Any]:
    options: dict[str, dict[str, Any]] = {
        "LGBMRegressor": {"objective": "quantile", "alpha": q},
        "XGBRegressor": {"objective": "reg:quantileerror", "quantile_alpha": q},
        "GradientBoostingRegressor": {"loss": "quantile", "alpha": q},
        "HistGradientBoostingRegressor": {"loss": "quantile", "quantile": q},
        "QuantileRegressor": {"quantile": q},
    }
    for cls in type(estimator).__mro__:
        if cls.__name__ in options:
            return options[cls.__name__]
    raise InputError(f"{type(estimator).__name__} has no quantile loss that is known here; use one of {list(options)}.")
