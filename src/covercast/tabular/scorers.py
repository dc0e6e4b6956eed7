"""Scorers for `cross_validate` and `GridSearchCV`."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from covercast.core.levels import one_level
from covercast.errors import InputError
from covercast.estimators import final_step
from covercast.tabular.base import ConformalEstimator
from covercast.tabular.models import final_input
from covercast.tabular.rows import Features


@dataclass(frozen=True)
class Scorer:
    """One figure from a conformal estimator's `evaluate`, signed so that higher is better."""

    metric: str
    level: float

    def __call__(self, estimator: Any, X: Features, y: ArrayLike) -> float:
        """Score a conformal estimator, or a pipeline or search that ends in one."""
        estimator = getattr(estimator, "best_estimator_", estimator)
        model = final_step(estimator)
        if not isinstance(model, ConformalEstimator):
            raise InputError(f"This scorer needs a covercast.tabular estimator, not {type(model).__name__}.")
        if is_classifier(model) and self.metric == "interval_score":
            raise InputError("A classifier has no interval score. Use width_scorer for the size of its sets.")
        metric = "mean_size" if is_classifier(model) and self.metric == "width" else self.metric
        value = float(model.evaluate(final_input(estimator, X), y, self.level)[metric])
        return value if self.metric == "coverage" else -value


def coverage_scorer(level: float = 90) -> Scorer:
    """The share of targets inside their interval or set. It is for checking: wider always scores higher.

    Args:
        level: the coverage to ask for, in percent.

    Returns:
        A scorer, for the `scoring` of `cross_validate` or `GridSearchCV`.

    Raises:
        InputError: `level` is not one percentage. The scorer raises it for an estimator that is not conformal.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.model_selection import cross_val_score
        >>> from covercast.tabular import ConformalRegressor, coverage_scorer
        >>> X, y = load_diabetes(return_X_y=True)
        >>> bool(cross_val_score(ConformalRegressor(), X, y, scoring=coverage_scorer(90)).mean() > 0.8)
        True
    """
    return Scorer("coverage", one_level(level))


def width_scorer(level: float = 90) -> Scorer:
    """Minus the mean width of the intervals, or minus the mean size of the sets.

    Args:
        level: the coverage to ask for, in percent.

    Returns:
        A scorer, for the `scoring` of `cross_validate` or `GridSearchCV`.

    Raises:
        InputError: as in `coverage_scorer`.

    Examples:
        >>> from covercast.tabular import ConformalRegressor, width_scorer
        >>> model = ConformalRegressor("precomputed").calibrate([0] * 99, list(range(1, 100)))
        >>> width_scorer(90)(model, [0, 0], [50, 95])
        -180.0
    """
    return Scorer("width", one_level(level))


def interval_scorer(level: float = 90) -> Scorer:
    """Minus the mean interval score, which charges for width and for each miss by its distance.

    Args:
        level: the coverage to ask for, in percent.

    Returns:
        A scorer, for the `scoring` of `cross_validate` or `GridSearchCV`.

    Raises:
        InputError: as in `coverage_scorer`. The scorer also raises it for a classifier.

    Examples:
        >>> from covercast.tabular import ConformalRegressor, interval_scorer
        >>> model = ConformalRegressor("precomputed").calibrate([0] * 99, list(range(1, 100)))
        >>> round(interval_scorer(90)(model, [0, 0], [50, 95]))
        -230
    """
    return Scorer("interval_score", one_level(level))
