"""A backtest is refitted where, and only where, its learner knows much less than the final one."""

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler
from panels import coverage_slack, fitted, long_frame, n_outcomes, split, trees, true_coverage
from scipy.stats import norm, poisson
from seeds import rng
from sklearn.linear_model import LinearRegression

from covercast import MSCP, compare
from covercast.learners import Learner, Prediction

both_ways = pytest.mark.parametrize("combine", [False, True])


@both_ways
def test_a_yearly_wave_seen_once_has_covered_totals(combine):
    random, days = rng(), pd.date_range(end="2023-08-20", periods=456)
    mean = random.lognormal(5, 0.5, (30, 1)) * np.exp(0.6 * np.cos(2 * np.pi * days.dayofyear.to_numpy() / 365))
    train, _ = split(long_frame(random.normal(mean, 0.1 * mean), days), 56)
    learner = MLForecast({"m": trees(100)}, "D", date_features=["dayofyear"], target_transforms=[LocalStandardScaler()])
    total = fitted(train, learner, 56, combine=combine).predict_distribution().total().interval(95)
    law = norm(mean[:, -56:].sum(axis=1), 0.1 * np.linalg.norm(mean[:, -56:], axis=1))
    inside = true_coverage(total, law, 95)
    assert inside.mean() >= 0.95 - coverage_slack(0.95, 30, inside)
    # The noise alone would give 0.05. Steps beyond the backtest's range share their error, which makes it about 0.2.
    assert ((total["m-hi-95"] - total["m-lo-95"]) / total["m"]).mean() < 0.3


def late_promotions():
    random = rng()
    promo = (random.random((30, 204)) < 0.15) & (np.arange(204) >= 110)
    promo[:, -1] = True
    return long_frame(random.poisson(100 + 300 * promo)).assign(promo=promo.ravel() * 1.0)


@both_ways
def test_promotions_that_began_after_the_split_are_ordered_for_rightly(combine):
    train, test = split(late_promotions(), 4)
    model = fitted(train, MLForecast({"m": LinearRegression()}, "D", lags=[1]), static_features=[], combine=combine)
    orders = model.predict_distribution(X_df=test).ppf(0.8)["m-q-80"][3::4]
    assert orders.mean() == pytest.approx(poisson(400).ppf(0.8), rel=0.03)


def test_compare_does_not_credit_combining_for_a_stale_learner():
    learner = MLForecast({"m": LinearRegression()}, "D", lags=[1])
    scores = compare(learner, late_promotions(), 4, [MSCP()], combine="both", level=80, static_features=[])
    # The true law's score is about 38.
    assert scores["interval_score"][0] < 60


class StraightLine(Learner):
    """Learns one slope for all series, and counts its fits."""

    is_batched = True
    n_fits = 0

    def fit(self, history, horizon):
        type(self).n_fits += 1
        self.slope = np.nanmean(np.diff(history.targets(20)))
        return self

    def predict(self, request):
        return {"m": Prediction(request.history.targets(1) + self.slope * np.arange(1, request.horizon + 1))}


@pytest.mark.parametrize("scale", ["learned", "history", None])
def test_no_scale_keeps_the_bias_of_an_old_trend(scale):
    walks = rng().normal(np.where(np.arange(200) < 110, 0, 5), 1, (40, 200)).cumsum(axis=1) + 1000
    model = fitted(long_frame(walks), StraightLine(), method=MSCP(scale=scale))
    rows, deviation = model.predict_interval(90), np.tile(np.arange(1, 5) ** 0.5, 40)
    inside = true_coverage(rows, norm((walks[:, -1:] + 5 * np.arange(1, 5)).ravel(), deviation), 90)
    assert inside.mean() >= 0.9 - coverage_slack(0.9, n_outcomes(model) / 4, inside)
    assert ((rows["m-hi-90"] - rows["m-lo-90"]) / deviation).mean() < 1.3 * 2 * norm.ppf(0.95)


def test_a_backtest_that_is_not_stale_costs_no_further_fit():
    StraightLine.n_fits = 0
    fitted(long_frame(rng().normal(5, 1, (40, 200)).cumsum(axis=1)), StraightLine())
    assert StraightLine.n_fits == 2


def test_retraining_replaces_a_backtest_that_has_gone_stale():
    train, test = split(late_promotions(), 4)
    learner, before = MLForecast({"m": LinearRegression()}, "D", lags=[1]), train["ds"] < train["ds"].unique()[160]
    quiet = train.assign(y=train["y"].mask(before, train["y"] - 300 * train["promo"]), promo=train["promo"] * ~before)
    model = fitted(quiet[before], learner, static_features=[], combine=True).update(quiet[~before]).retrain()
    orders = model.predict_distribution(X_df=test).ppf(0.8)["m-q-80"][3::4]
    assert orders.mean() == pytest.approx(poisson(400).ppf(0.8), rel=0.03)
