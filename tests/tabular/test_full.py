import numpy as np
import pytest
from seeds import seed, slack
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge

from covercast.errors import TooFewScoresWarning
from covercast.tabular import ConformalRegressor
from covercast.tabular.draws import row_uniforms


def refit_p_value(estimator, X, y, x, candidate, weights, tags):
    X, y = np.vstack([X, x]), np.append(y, candidate)
    residuals = np.abs(y - clone(estimator).fit(X, y, sample_weight=tags).predict(X))
    return (weights[residuals[:-1] >= residuals[-1]].sum() + 1) / (weights.sum() + 1)


@pytest.mark.parametrize("estimator", [LinearRegression(), LinearRegression(fit_intercept=False), Ridge(3.0)])
@pytest.mark.parametrize("weighted", [False, True])
def test_closed_form_equals_refitting(regression, estimator, weighted):
    X, y = (values[:40] for values in regression)
    weights = 0.95 ** np.arange(40, 0, -1) if weighted else np.ones(40)
    model = ConformalRegressor(estimator, cv="full").fit(X, y, weights=weights, sample_weight=weights)
    new = regression[0][-3:]
    draws = row_uniforms(model._full._design(new), model._seed)
    for x, draw, (lower, upper) in zip(new, draws, model.predict_interval(new, 80), strict=True):
        tags = np.append(weights, 1.0)
        partner = np.searchsorted(np.cumsum(tags), draw * tags.sum())
        tags[[partner, -1]] = tags[[-1, partner]]
        candidates = [lower - 1e-6, lower + 1e-6, upper - 1e-6, upper + 1e-6]
        p = [refit_p_value(estimator, X, y, x, candidate, weights, tags) for candidate in candidates]
        assert [value > 0.2 for value in p] == [False, True, True, False]
        np.testing.assert_allclose(model.p_values(np.tile(x, (4, 1)), candidates), p)


def test_redundant_columns_change_nothing_and_a_new_direction_is_unbounded(regression):
    X, y = regression
    wide = np.column_stack([X, X[:, 0] * 1e6, np.ones(len(X)), np.zeros(len(X))])
    model = ConformalRegressor(cv="full").fit(wide[:50], y[:50])
    plain = ConformalRegressor(cv="full").fit(X[:50], y[:50])
    np.testing.assert_allclose(model.predict_interval(wide[-9:]), plain.predict_interval(X[-9:]))
    with pytest.warns(TooFewScoresWarning):
        assert np.isinf(model.predict_interval(wide[-1:] + np.eye(6)[-1])).all()


def test_groups_are_calibrated_apart(long_regression):
    X, y = long_regression
    model = ConformalRegressor(cv="full", group_by=lambda X: X[:, 0] > 0.5, random_state=seed()).fit(X[:3000], y[:3000])
    X, y = X[-4000:], y[-4000:]
    for side in (X[:, 0] > 0.5, X[:, 0] <= 0.5):
        assert model.evaluate(X[side], y[side], 80)["coverage"] == pytest.approx(0.8, abs=slack(0.8, 1500, 2000))
