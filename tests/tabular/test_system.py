import numpy as np
import pytest
from scipy import stats
from seeds import ks_slack, margin, rng, seed, sigmas
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor

from covercast import marginal_benefit, newsvendor
from covercast.errors import InputError, TooFewScoresWarning
from covercast.tabular import ConformalPredictiveSystem, ConformalRegressor


@pytest.fixture(scope="module")
def counts():
    random = rng()
    X = random.uniform(size=(12_000, 2))
    y = random.poisson(np.exp(3 * X[:, 0] - 0.5))
    model = ConformalPredictiveSystem(PoissonRegressor(alpha=0), random_state=seed()).fit(X[:6000], y[:6000])
    return model.predict_distribution(X[6000:]), y[6000:]


@pytest.fixture
def two_rows():
    model = ConformalPredictiveSystem("precomputed", discrete=False).calibrate(np.zeros(99), np.arange(1, 100))
    return model.predict_distribution([0, 100])


@pytest.mark.parametrize(
    ("options", "bias"),
    # The mean of the folds' forests errs less than the single ones that gave the scores, most of all in calm rows.
    [({}, 0), ({"cv": "split"}, 0), ({"estimator": RandomForestRegressor(8, random_state=seed()), "cv": 3}, 0.035)],
)
def test_held_out_targets_have_uniform_ranks_in_calm_and_noisy_rows(long_regression, options, bias):
    X, y = long_regression
    model = ConformalPredictiveSystem(**options, calibration_size=0.5, random_state=seed()).fit(X[:6000], y[:6000])
    ranks, noisy = model.predict_distribution(X[6000:]).cdf(y[6000:]), X[6000:, 0] > 0.5
    assert not model.discrete_ and model.minimum_ == -np.inf
    for part in (noisy, ~noisy):
        # Half of the scores, to allow for the error of the fitted location and scale in each half.
        assert stats.kstest(ranks[part], "uniform").statistic < bias + ks_slack(model.n_scores_ / 2, part.sum())


def test_counts_are_whole_non_negative_and_calibrated(counts):
    distribution, y = counts
    for values in (distribution.ppf([0.01, 0.5, 0.99]), distribution.sample(20, seed=0)):
        assert (values == np.round(values)).all() and values.min() == 0
    ranks = distribution.cdf(y) - rng(1).random(len(y)) * distribution.pmf(y)
    assert stats.kstest(ranks, "uniform").statistic < ks_slack(6000, len(y))


def test_mass_function_mean_and_draws_agree(counts):
    distribution, _ = counts
    mass = distribution.pmf(range(60))
    np.testing.assert_allclose(mass.sum(axis=1), 1)
    np.testing.assert_allclose(mass @ np.arange(60), distribution.mean())
    np.testing.assert_allclose(distribution.sf(3), mass[:, 4:].sum(axis=1), atol=1e-12)
    variance = mass @ np.arange(60) ** 2 - distribution.mean() ** 2
    z = (distribution.sample(200, seed=seed(2)).mean(axis=1) - distribution.mean()) / np.sqrt(variance / 200)
    assert abs(z.mean()) < sigmas() / len(z) ** 0.5
    assert (z**2).mean() == pytest.approx(1, abs=margin(z**2))


def test_distributions_feed_orders_unchanged(counts):
    distribution, y = counts
    orders = newsvendor(distribution, underage_cost=4, overage_cost=1)
    stock = orders["order"].to_numpy()
    np.testing.assert_array_equal(stock, distribution.ppf(0.8))
    cost = 4 * np.maximum(y - stock, 0) + np.maximum(stock - y, 0)
    # The expectation comes from as many calibration rows, which doubles the variance.
    surprise = cost - orders["expected_cost"].to_numpy()
    assert surprise.mean() == pytest.approx(0, abs=2**0.5 * margin(surprise))
    gains = marginal_benefit(distribution, 4, 1, units=3)["marginal_benefit"].to_numpy()
    np.testing.assert_allclose(gains.reshape(-1, 3), 5 * distribution.sf([0, 1, 2]) - 1, atol=1e-12)


def test_lists_apply_to_all_rows_and_arrays_row_by_row(two_rows):
    assert two_rows.ppf(0.5).tolist() == [50, 150]
    assert two_rows.ppf([0.9, 0.1]).tolist() == [[90, 10], [190, 110]]
    assert two_rows.ppf(np.array([0.9, 0.1])).tolist() == [90, 110]
    assert two_rows.ppf(np.array([[0.9, 0.8], [0.1, 0.2]])).tolist() == [[90, 80], [110, 120]]
    assert two_rows.interval(90).tolist() == [[5, 95], [105, 195]]
    np.testing.assert_allclose(two_rows.cdf(np.array([90, 170])), [0.9, 0.7])


@pytest.mark.parametrize(
    ("query", "argument", "message"),
    [
        ("cdf", np.arange(3), "tolist"),
        ("cdf", np.nan, "missing"),
        ("ppf", 90, "Did you mean 0.9"),
        ("interval", 0.9, "Did you mean 90"),
        ("sample", 0, "whole number"),
    ],
)
def test_bad_arguments(two_rows, query, argument, message):
    with pytest.raises(InputError, match=message):
        getattr(two_rows, query)(argument)


def test_unsupported_quantiles_are_infinite(two_rows):
    with pytest.warns(TooFewScoresWarning, match="999 scores"):
        assert two_rows.ppf(0.999).tolist() == [np.inf, np.inf]


def test_groups_and_weights_give_the_regressors_bounds_or_slightly_wider():
    random = np.random.default_rng(0)
    errors, old = random.normal(size=600), {"groups": np.arange(600) % 2, "weights": random.uniform(0, 4, 600)}
    new = {"groups": [0, 1, 0, 1, 1], "weights": [0.5, 1, 4, 8, 5]}
    system, regressor = (
        model.calibrate(np.zeros(600), errors, **old).predict_interval(np.zeros(5), 80, **new)
        for model in (
            ConformalPredictiveSystem("precomputed"),
            ConformalRegressor("precomputed", symmetric=False),
        )
    )
    np.testing.assert_array_equal(system[:4], regressor[:4])
    assert system[4, 0] <= regressor[4, 0] and regressor[4, 1] <= system[4, 1]
    np.testing.assert_array_equal(system[4], system[3])


def test_a_group_without_scores_is_flagged():
    model = ConformalPredictiveSystem("precomputed").calibrate(np.zeros(9), np.arange(9), groups=["a"] * 9)
    with pytest.warns(TooFewScoresWarning, match="rows 1 has no"):
        assert np.isnan(model.predict_distribution([0, 0], groups=["a", "b"]).cdf(3)).tolist() == [
            False,
            True,
        ]


def test_a_stated_minimum_holds_and_is_checked(regression):
    X, y = regression
    y = np.maximum(y, 1.0)
    assert ConformalPredictiveSystem(minimum=1, scale=None).fit(X, y).predict_interval(X).min() == 1
    with pytest.raises(InputError, match="below minimum"):
        ConformalPredictiveSystem(minimum=2).fit(X, y)
    with pytest.raises(InputError, match="not a whole number"):
        ConformalPredictiveSystem(discrete=True).fit(X, y)


def test_a_constant_target_has_a_point_distribution(regression):
    X = regression[0][:300]
    assert (ConformalPredictiveSystem().fit(X, np.zeros(300)).predict_interval(X) == 0).all()
