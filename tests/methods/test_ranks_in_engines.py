"""Each engine's bounds against ranks worked out by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences
from panels import cv_frame, fitted, linear, long_frame, next_points, numbers, sales, split, trees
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

RANDOM = np.random.default_rng(0)


def calibrated(method, cv):
    return Calibrator(method, discrete=False, minimum=None).fit(cv)


def test_textbook_mscp_takes_exact_ranks_for_each_step():
    cv = cv_frame(RANDOM.permutation(np.arange(1.0, 100))[:, None] * [1, 10])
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
    errors = RANDOM.normal(size=120)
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
    first, second = RANDOM.normal([[-3], [3]], 2, (2, 99))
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
    X, y = RANDOM.normal(size=(400, 1)), RANDOM.normal(size=400)
    models = quantile_models(estimator, 80, "m")
    below = [(y <= models[name].fit(X, y).predict(X)).mean() for name in ("m-lo-80", "m-hi-80")]
    np.testing.assert_allclose(below, [0.1, 0.9], atol=0.05)
    with pytest.raises(InputError, match="no quantile loss"):
        quantile_models(LinearRegression())


@pytest.mark.parametrize("transforms", [None, [Differences([1])]])
def test_quantiles_are_not_fed_back_as_lags(transforms):
    walks = long_frame(RANDOM.normal(size=(10, 120)).cumsum(axis=1))
    models = quantile_models(QuantileRegressor(alpha=0), 80, "m")
    learner = MLForecast(models, "D", lags=[1], target_transforms=transforms)
    frames = fitted(walks, learner, 8, method=TSCQR(), n_windows=3).backtest_, backtest(learner, walks, 8, n_windows=3)
    anchored, recursive = ((f["m-hi-80"] - f["m-lo-80"]).mean() for f in (each.to_frame() for each in frames))
    assert anchored == pytest.approx(2 * 1.28, rel=0.15)
    assert recursive > 3 * anchored


def test_cqr_corrects_a_statistical_models_own_intervals():
    train, test = split(long_frame(RANDOM.standard_t(3, (150, 80)).cumsum(axis=1)), 4)
    scores = fitted(train, StatsForecast([Naive()], "D"), method=TSCQR()).evaluate(test, [80, 90])
    np.testing.assert_allclose(scores["coverage"], [0.8, 0.9], atol=0.06)
    with pytest.raises(InputError, match="quantile_models"):
        fitted(train, method=TSCQR())


def test_cqr_is_calibrated_at_each_step():
    train, test = split(long_frame(1000 + RANDOM.normal(size=(400, 80)).cumsum(axis=1)), 8)
    learner = MLForecast(quantile_models(trees(), 80, "m"), "D", lags=[1], target_transforms=[Differences([1])])
    scores = fitted(train, learner, 8, method=TSCQR()).evaluate(test, 80, "step")
    np.testing.assert_allclose(scores["coverage"], 0.8, atol=0.07)


def test_cqr_covers_series_too_short_for_the_learner():
    df = long_frame(RANDOM.poisson(RANDOM.lognormal(3, 0.5, (80, 1)), (80, 104)))
    train, test = split(df[(df["unique_id"] < "s020") | (df["ds"] > "2023-04-07")], 4)
    model = fitted(train, StatsForecast([SeasonalNaive(7)], "D"), method=TSCQR(), n_windows=8, step_size=7)
    assert model.evaluate(test, 95)["coverage"].item() > 0.9


def test_enbpi_scores_are_out_of_bag_and_slide():
    # One nearest neighbour has no training error, so any error shows that the member left the date out.
    noise = long_frame(RANDOM.normal(size=(4, 160)))
    train, later = split(noise, 40)
    model = fitted(train, MLForecast({"m": KNeighborsRegressor(1)}, "D", lags=[1]), 2, method=EnbPI(10, scale=None))
    scored = model.backtest_.to_frame()
    assert (scored["y"] - scored["m"]).abs().min() > 0
    assert (scored["y"] - scored["m"]).std() > 1
    size = model.summary()["n_scores"][0]
    assert model.update(later).summary()["n_scores"].tolist() == [size, size]
    with pytest.raises(InputError, match="needs an MLForecast"):
        fitted(train, StatsForecast([Naive()], "D"), method=EnbPI())


def test_the_narrowest_interval_is_narrower_on_skewed_scores_and_nests():
    scores = RANDOM.exponential(size=5000)
    pools = ScorePools.from_scores(scores)
    low, high = narrowest(pools, 90)
    assert high - low < 0.9 * np.diff(central(pools, 90), axis=0)[0]
    assert ((low <= scores) & (scores <= high)).mean() >= 0.9
    ends = np.array([narrowest(pools, level) for level in np.arange(1, 100, 0.5)])[..., 0]
    assert (np.diff(ends, axis=0) * [-1, 1] >= 0).all()
