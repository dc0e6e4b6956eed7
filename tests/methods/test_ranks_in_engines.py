"""Each engine's bounds against ranks worked out by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences
from panels import (
    coverage_slack,
    cv_frame,
    fitted,
    linear,
    long_frame,
    next_points,
    numbers,
    sales,
    split,
    trees,
    true_coverage,
)
from scipy.stats import norm, poisson
from seeds import margin, rng, slack
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsforecast import StatsForecast
from statsforecast.models import Naive, SeasonalNaive
from xgboost import XGBRegressor

from covercast import MSCP, TSCQR, Calibrator, EnbPI, InputError, NexCP, backtest, quantile_models
from covercast.core.intervals import central, narrowest
from covercast.core.pools import ScorePools


def calibrated(method, cv):
    return Calibrator(method, discrete=False, minimum=None).fit(cv)


def test_textbook_mscp_takes_exact_ranks_for_each_step():
    cv = cv_frame(np.random.default_rng(0).permutation(np.arange(1.0, 100))[:, None] * [1, 10])
    result = calibrated(MSCP("series", None), cv).predict_interval(next_points(cv, 2, 1000), 90)
    assert numbers(result).tolist() == [[1000, 1005, 1095], [1000, 1050, 1950]]


def test_absolute_scores_and_a_sliding_window():
    cv = cv_frame(np.r_[np.full(50, 1e6), np.arange(1.0, 100)][:, None])
    result = calibrated(MSCP(scale=None, symmetric=True, window=99), cv).predict_interval(next_points(cv), 90)
    assert numbers(result).tolist() == [[0, -90, 90]]


def test_mondrian_groups_keep_their_own_scores():
    errors = np.arange(1.0, 20)[:, None]
    parts = [("a", "x", 1), ("b", "x", 1), ("c", "y", 100)]
    cv = pd.concat([cv_frame(errors * size).assign(unique_id=name, aisle=aisle) for name, aisle, size in parts])
    result = calibrated(MSCP(["aisle"], None), cv).predict_interval(next_points(cv), 90)
    assert result["m-hi-90"].tolist() == [19, 19, 1900]


def test_nexcp_weights_by_age_and_keeps_the_test_points_mass():
    errors = np.random.default_rng(0).normal(size=120)
    cv = cv_frame(errors[:, None], step_size=2)
    weights = 0.99 ** (cv["ds"].max() + 1 - cv["ds"]).to_numpy()

    def bound(values):
        return min(v for v in values if weights[values <= v].sum() >= 0.9 * (weights.sum() + 1))

    result = calibrated(NexCP(MSCP(scale=None), 0.99), cv).predict_interval(next_points(cv), 80)
    assert numbers(result).tolist() == [[0, -bound(-errors), bound(errors)]]


def test_weighted_refit_reaches_the_learner_or_is_refused():
    df = sales(counts=False)
    weighted = df.assign(w=0.9 ** (df["ds"].max() - df["ds"]).dt.days)
    method = NexCP(decay=0.9, weighted_refit=True)
    expected = linear().fit(weighted, static_features=[], weight_col="w").predict(4)["m"]
    np.testing.assert_allclose(fitted(df, method=method).predict_interval(50)["m"], expected)
    for learner in (MLForecast(KNeighborsRegressor(), "D", lags=[1]), StatsForecast([Naive()], "D")):
        with pytest.raises(InputError, match="weighted_refit needs"):
            fitted(df, learner, method=method)


@pytest.mark.parametrize("symmetric", [True, False])
def test_cqr_matches_its_formula_even_where_quantiles_cross(symmetric):
    first, second = np.random.default_rng(0).normal([[-3], [3]], 2, (2, 99))
    cv = cv_frame(np.zeros((99, 1))).assign(lower=first, upper=second)
    low, high = np.minimum(first, second), np.maximum(first, second)
    if symmetric:
        below = above = np.sort(np.maximum(low, -high))[math.ceil(100 * 0.8) - 1]
    else:
        below, above = np.sort(low)[89], np.sort(-high)[89]
    model = calibrated(TSCQR({80: ("lower", "upper")}, symmetric=symmetric, scale=None), cv)
    result = model.predict_interval(next_points(cv).assign(lower=-5.0, upper=5.0), 80)
    assert below < 0
    np.testing.assert_allclose(numbers(result), [[0, -5 - below, 5 + above]])


@pytest.mark.parametrize(
    "estimator",
    [
        trees(40),
        XGBRegressor(n_estimators=20, max_depth=2, n_jobs=1),
        GradientBoostingRegressor(n_estimators=20, max_depth=1),
        HistGradientBoostingRegressor(max_iter=20, max_depth=1),
        make_pipeline(StandardScaler(), QuantileRegressor(alpha=0)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_quantile_models_fit_their_quantiles(estimator):
    X, y = rng().normal(size=(1000, 1)), rng(1).normal(size=1000)
    models = quantile_models(estimator, 80, "m")
    below = [(y <= models[name].fit(X, y).predict(X)).mean() for name in ("m-lo-80", "m-hi-80")]
    np.testing.assert_allclose(below, [0.1, 0.9], atol=slack(0.1, len(y)))
    with pytest.raises(InputError, match="no quantile loss"):
        quantile_models(LinearRegression())


@pytest.mark.parametrize("transforms", [None, [Differences([1])]])
def test_quantiles_are_not_fed_back_as_lags(transforms):
    walks = long_frame(rng().normal(size=(20, 120)).cumsum(axis=1))
    models = quantile_models(QuantileRegressor(alpha=0), 80, "m")
    learner = MLForecast(models, "D", lags=[1], target_transforms=transforms)
    frames = fitted(walks, learner, 8, method=TSCQR(), n_windows=3).backtest_, backtest(learner, walks, 8, n_windows=3)
    anchored, recursive = ((f["m-hi-80"] - f["m-lo-80"]).mean() for f in (each.to_frame() for each in frames))
    # An error in coverage over the density is one in width. Of 95 rows a series, fitting a slope costs half.
    assert anchored == pytest.approx(2 * 1.28, abs=slack(0.8, 20 * 95 / 2) / norm.pdf(1.28))
    assert recursive > 3 * anchored


def test_cqr_corrects_a_statistical_models_own_intervals():
    walks = rng().standard_t(3, (600, 76)).cumsum(axis=1)
    futures = walks[:, -1:] + rng(1).standard_t(3, (100, 600, 4)).cumsum(axis=2)
    train = long_frame(walks)
    model = fitted(train, StatsForecast([Naive()], "D"), method=TSCQR(), n_windows=6)
    for level in (80, 90):
        low, high = model.predict_interval(level).filter(like=f"-{level}").to_numpy().T.reshape(2, 600, 4)
        inside, p = ((low <= futures) & (futures <= high)).mean(axis=(0, 2)), level / 100
        assert inside.mean() == pytest.approx(p, abs=coverage_slack(p, 600 * 6, inside))
    with pytest.raises(InputError, match="quantile_models"):
        fitted(train, method=TSCQR())


def test_cqr_is_calibrated_at_each_step():
    walks = 1000 + rng().normal(size=(800, 72)).cumsum(axis=1)
    learner = MLForecast(quantile_models(trees(), 80, "m"), "D", lags=[1], target_transforms=[Differences([1])])
    model = fitted(long_frame(walks), learner, 8, method=TSCQR(), n_windows=4)
    law = norm(np.repeat(walks[:, -1], 8), np.tile(np.arange(1, 9), 800) ** 0.5)
    by_step = true_coverage(model.predict_interval(80), law, 80).reshape(800, 8).mean(axis=0)
    np.testing.assert_allclose(by_step, 0.8, atol=slack(0.8, 800 * 4, checks=8))


def test_cqr_covers_series_too_short_for_the_learner():
    random, learner, short = rng(), StatsForecast([SeasonalNaive(7, alias="m")], "D"), []
    # Short series all share the luck of one scale model's extrapolation, so it takes whole panels to average it.
    for rates in random.lognormal(3, 0.5, (14, 80)):
        df = long_frame(random.poisson(rates[:, None], (80, 100)))
        train = df[(df["unique_id"] < "s020") | (df["ds"] > "2023-04-07")]
        rows = fitted(train, learner, method=TSCQR(), n_windows=8, step_size=7).predict_interval(95)
        short.append(true_coverage(rows, poisson(np.repeat(rates, 4)), 95)[20 * 4 :].mean())
    assert np.mean(short) >= 0.95 - margin(short)


def test_enbpi_scores_are_out_of_bag_and_slide():
    # One nearest neighbour has no training error, so any error shows that the member left the date out.
    noise = long_frame(rng().normal(size=(8, 160)))
    train, later = split(noise, 40)
    model = fitted(train, MLForecast({"m": KNeighborsRegressor(1)}, "D", lags=[1]), 2, method=EnbPI(10, scale=None))
    scored = model.backtest_.to_frame()
    assert (scored["y"] - scored["m"]).abs().min() > 0
    # No honest forecast beats the noise, and a neighbour's own noise adds several standard errors to that.
    assert (scored["y"] - scored["m"]).std() > 1
    size = model.summary()["n_scores"][0]
    assert model.update(later).summary()["n_scores"].tolist() == [size, size]
    with pytest.raises(InputError, match="needs an MLForecast"):
        fitted(train, StatsForecast([Naive()], "D"), method=EnbPI())


def test_the_narrowest_interval_is_narrower_on_skewed_scores_and_nests():
    scores = rng().exponential(size=5000)
    pools = ScorePools.from_scores(scores)
    low, high = narrowest(pools, 90)
    # The true widths are log(10) and log(19): a ratio of 0.78, with a standard error of 0.015.
    assert high - low < 0.9 * np.diff(central(pools, 90), axis=0)[0]
    assert ((low <= scores) & (scores <= high)).mean() >= 0.9
    ends = np.array([narrowest(pools, level) for level in np.arange(1, 100, 0.5)])[..., 0]
    assert (np.diff(ends, axis=0) * [-1, 1] >= 0).all()
