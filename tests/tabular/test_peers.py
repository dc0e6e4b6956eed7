"""Agreement with MAPIE and crepes."""

import crepes
import numpy as np
import pytest
from mapie.classification import CrossConformalClassifier, SplitConformalClassifier
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor, SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.model_selection import KFold, LeaveOneOut

from covercast.tabular import (
    ConformalClassifier,
    ConformalPredictiveSystem,
    ConformalQuantileRegressor,
    ConformalRegressor,
)

# With 500 scores no rank falls on a whole number, where floating point moves crepes by one.
TRAIN, HELD, NEW = slice(300), slice(300, 800), slice(800, 1000)
LEVELS, CONFIDENCES = [80, 90, 95], [0.8, 0.9, 0.95]


def test_split_intervals_equal_mapie(regression):
    X, y = regression
    fitted = LinearRegression().fit(X[TRAIN], y[TRAIN])
    theirs = SplitConformalRegressor(fitted, CONFIDENCES).conformalize(X[HELD], y[HELD])
    ours = ConformalRegressor(fitted).calibrate(X[HELD], y[HELD])
    assert_allclose(ours.predict_interval(X[NEW], LEVELS), theirs.predict_interval(X[NEW])[1])


@pytest.mark.parametrize(("cv", "n"), [(KFold(5), 1000), (KFold(5), 99), (LeaveOneOut(), 50)])
def test_cv_plus_and_jackknife_plus_equal_mapie(regression, cv, n):
    X, y = regression
    theirs = CrossConformalRegressor(LinearRegression(), CONFIDENCES, cv=cv).fit_conformalize(X[:n], y[:n])
    ours = ConformalRegressor(cv=cv).fit(X[:n], y[:n])
    assert_allclose(ours.predict_interval(X[-50:], LEVELS), theirs.predict_interval(X[-50:])[1])


@pytest.mark.parametrize("symmetric", [True, False])
def test_cqr_equals_mapie(regression, symmetric):
    X, y = regression
    models = [QuantileRegressor(quantile=q, alpha=0).fit(X[TRAIN], y[TRAIN]) for q in (0.05, 0.95, 0.5)]
    theirs = ConformalizedQuantileRegressor(models, 0.9, prefit=True).conformalize(X[HELD], y[HELD])
    ours = ConformalQuantileRegressor(models, symmetric=symmetric).calibrate(X[HELD], y[HELD])
    expected = theirs.predict_interval(X[NEW], symmetric_correction=symmetric)[1][..., 0]
    assert_allclose(ours.predict_interval(X[NEW], 90), expected)


def test_scaled_mondrian_intervals_and_p_values_equal_crepes(regression):
    X, y = regression
    point, scale, bins = X @ [1, -2, 3], 0.1 + X[:, 0], X[:, 1] > 0.5
    both, new = np.column_stack([point, scale]), {"sigmas": scale[NEW], "bins": bins[NEW]}
    theirs = crepes.ConformalRegressor().fit((y - point)[HELD], scale[HELD], bins[HELD])
    ours = ConformalRegressor("precomputed").calibrate(both[HELD], y[HELD], groups=bins[HELD])
    bounds = ours.predict_interval(both[NEW], 87, groups=bins[NEW])
    assert_allclose(bounds, theirs.predict_int(point[NEW], confidence=0.87, **new))
    p = ours.p_values(both[NEW], y[NEW], groups=bins[NEW])
    assert_allclose(p, theirs.predict_p(point[NEW], y[NEW], smoothing=False, **new))


def test_distributions_equal_crepes(regression):
    X, y = regression
    point, scale = X @ [1, -2, 3], 0.1 + X[:, 0]
    both = np.column_stack([point, scale])
    theirs = crepes.ConformalPredictiveSystem().fit((y - point)[HELD], scale[HELD])
    ours = ConformalPredictiveSystem("precomputed").calibrate(both[HELD], y[HELD]).predict_distribution(both[NEW])
    quantiles = theirs.predict_percentiles(point[NEW], scale[NEW], None, [5, 25], [75, 95])
    assert_allclose(ours.ppf([0.05, 0.25, 0.75, 0.95]), quantiles)
    # Theirs is the upper envelope, which ours leaves for the lower one above the median.
    upper_envelope = theirs.predict_p(point[NEW], y[NEW], scale[NEW], smoothing=False)
    assert_allclose(ours.cdf(y[NEW]), upper_envelope, atol=1.0001 / 501)


@pytest.fixture(scope="module")
def fitted(classification):
    return LogisticRegression().fit(classification[0][TRAIN], classification[1][TRAIN])


def test_lac_sets_equal_mapie(classification, fitted):
    X, y = classification
    theirs = SplitConformalClassifier(fitted, CONFIDENCES).conformalize(X[HELD], y[HELD])
    ours = ConformalClassifier(fitted).calibrate(X[HELD], y[HELD])
    assert_array_equal(ours.predict_set(X[NEW], LEVELS), theirs.predict_set(X[NEW])[1])


def test_cross_conformal_sets_equal_mapie(classification):
    X, y = classification
    theirs = CrossConformalClassifier(LogisticRegression(), CONFIDENCES, cv=KFold(3))
    expected = theirs.fit_conformalize(X[HELD], y[HELD]).predict_set(X[NEW], agg_scores="crossval")[1]
    ours = ConformalClassifier(LogisticRegression(), cv=KFold(3)).fit(X[HELD], y[HELD])
    assert_array_equal(ours.predict_set(X[NEW], LEVELS), expected)


def test_aps_sets_equal_mapie_given_the_same_tie_rule(classification, fitted):
    X, y = classification
    theirs = SplitConformalClassifier(fitted, 0.8, "aps").conformalize(X[HELD], y[HELD])
    ours = ConformalClassifier(fitted, method="aps", randomized=False, allow_empty=False)
    ours.calibrate(X[HELD], y[HELD])
    # MAPIE always randomises its calibration scores, so give it the plain cumulative ones.
    p = fitted.predict_proba(X[HELD])
    cumulative = (p * (p >= p[np.arange(500), y[HELD], None])).sum(axis=1, keepdims=True)
    theirs._mapie_classifier.conformity_scores_ = cumulative
    expected = theirs.predict_set(X[NEW], {"include_last_label": False})[1][..., 0]
    assert_array_equal(ours.predict_set(X[NEW], 80), expected)


def test_class_conditional_p_values_equal_crepes(classification, fitted):
    X, y = classification
    theirs = crepes.WrapClassifier(fitted).calibrate(X[HELD], y[HELD], class_cond=True)
    ours = ConformalClassifier(fitted, class_conditional=True).calibrate(X[HELD], y[HELD])
    assert_allclose(ours.p_values(X[NEW]), theirs.predict_p(X[NEW], smoothing=False))
