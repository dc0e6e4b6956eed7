"""Conformal prediction for scikit-learn regressors and classifiers."""

from covercast.core.planning import adjusted_level, calibration_size, coverage_distribution
from covercast.tabular.classifier import ConformalClassifier
from covercast.tabular.predictive import PredictiveDistribution
from covercast.tabular.quantile import ConformalQuantileRegressor
from covercast.tabular.regressor import ConformalRegressor
from covercast.tabular.scorers import coverage_scorer, interval_scorer, width_scorer
from covercast.tabular.system import ConformalPredictiveSystem

__all__ = [
    "ConformalClassifier",
    "ConformalPredictiveSystem",
    "ConformalQuantileRegressor",
    "ConformalRegressor",
    "PredictiveDistribution",
    "adjusted_level",
    "calibration_size",
    "coverage_distribution",
    "coverage_scorer",
    "interval_scorer",
    "width_scorer",
]
