import pickle

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExpandingMean
from mlforecast.target_transforms import AutoDifferences, AutoSeasonalDifferences, Differences, LocalStandardScaler
from pandas.testing import assert_frame_equal
from panels import KEYS, boosted, coverage_slack, fitted, linear, long_frame, n_outcomes, sales, split, true_coverage
from scipy.stats import norm
from seeds import rng
from sklearn.linear_model import LinearRegression
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, CrostonClassic

from covercast import ACI, MSCP, PID, InputError, backtest

TRAIN, WEEK = split(sales(8, 120), 7)


def test_an_update_is_the_same_backtest_carried_on():
    df = sales(4, 100, features=True, counts=False)
    train, later = split(df, 9)
    learner = boosted(lag_transforms={1: [ExpandingMean()]}, target_transforms=[Differences([7])])
    model = fitted(train, learner, static_features=["store"])
    for _, night in later.groupby("ds"):
        model.update(night)
    expected = backtest(learner, df, 4, n_windows=6, step_size=1, static_features=["store"]).to_frame()
    carried = expected[[*KEYS, "cutoff"]].merge(model.backtest_.to_frame())
    assert_frame_equal(carried, expected)


def test_an_update_trains_nothing_and_keeps_running_features_fresh(monkeypatch):
    learner = linear(lag_transforms={1: [ExpandingMean()]})
    model, theirs = fitted(TRAIN, learner), learner.fit(TRAIN).predict(4, new_df=pd.concat([TRAIN, WEEK]))
    monkeypatch.delattr(LinearRegression, "fit")
    assert_frame_equal(model.update(WEEK).predict_interval()[[*KEYS, "m"]], theirs, check_dtype=False, rtol=1e-5)


def test_retraining_uses_all_history_and_keeps_the_scores():
    model = fitted(TRAIN).update(WEEK)
    summary = model.summary()
    theirs = linear().fit(pd.concat([TRAIN, WEEK])).predict(4)
    np.testing.assert_allclose(model.retrain().predict_interval()["m"], theirs["m"], rtol=1e-4)
    assert_frame_equal(model.summary(), summary)


@pytest.mark.parametrize("method", [None, ACI(), PID()], ids=str)
def test_a_restated_value_replaces_the_old_one(method):
    wrong = WEEK.assign(y=WEEK["y"].where(WEEK["ds"] != WEEK["ds"].iloc[2], 500))
    mended = fitted(TRAIN, method=method).update(wrong).update(WEEK[WEEK["ds"] == WEEK["ds"].iloc[2]])
    clean = fitted(TRAIN, method=method).update(WEEK)
    assert_frame_equal(mended.backtest_.to_frame(), clean.backtest_.to_frame())
    assert_frame_equal(mended.predict_interval(), clean.predict_interval())


@pytest.mark.parametrize("gaps", ["error", "zero"])
@pytest.mark.parametrize("method", [None, ACI(), PID()], ids=str)
def test_stores_that_report_apart_equal_one_file(method, gaps):
    apart, together = (fitted(TRAIN, gaps=gaps, method=method, discrete=False) for _ in range(2))
    for _, night in WEEK.groupby("ds"):
        apart.update(night[:4]).update(night[4:])
    assert_frame_equal(apart.predict_interval(), together.update(WEEK).predict_interval(), rtol=1e-4)


@pytest.mark.parametrize("transforms", [[AutoDifferences(1)], [AutoSeasonalDifferences(7, 1), LocalStandardScaler()]])
def test_automatic_differences_stay_as_they_were_trained(transforms):
    noise = rng().normal(size=(6, 140))
    noise[0] = noise[0].cumsum()
    train, later = split(long_frame(100 + noise + np.maximum(np.arange(140) - 100, 0)), 40)
    theirs = linear(target_transforms=transforms).fit(train)
    theirs.update(later)
    ours = fitted(train, linear(target_transforms=transforms)).update(later)
    np.testing.assert_allclose(ours.predict_interval()["m"], theirs.predict(4)["m"])


@pytest.mark.parametrize(
    ("night", "message"),
    [
        (split(WEEK, 3)[1], "missing dates"),
        (pd.concat([WEEK, WEEK.iloc[:1]]), "duplicate"),
        (WEEK[:1].assign(unique_id="new", ds=pd.Timestamp("2041-04-24")), r"new series.*2041-04-24"),
        (WEEK.assign(y=np.nan), "missing or infinite"),
        (WEEK.assign(ds=WEEK["ds"] + pd.Timedelta(3, "h")), "off the 'D' calendar"),
        (WEEK.assign(unique_id=5).drop_duplicates("ds"), "same type"),
    ],
)
def test_a_refused_update_changes_nothing(night, message):
    model = fitted(TRAIN)
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=message):
        model.update(night)
    assert pickle.dumps(model) == before


def test_series_that_lag_a_day_are_scored_despite_nightly_retraining():
    df = sales(4, 110)
    arrives = df["ds"] + pd.to_timedelta((df["unique_id"] != "s000").astype(int), "D")
    model = fitted(df[arrives < "2023-04-10"])
    before = model.summary("series")["n_scores"]
    for night in pd.date_range("2023-04-10", periods=8):
        model.update(df[arrives == night]).retrain()
    assert (model.summary("series")["n_scores"] - before).tolist() == [8 * 4] * 4


def test_retraining_refits_an_old_scale_model():
    train, later = split(sales(20, 260), 220)
    model = fitted(train, method=ACI()).update(later)
    before, errors = model.summary(), model.backtest_.to_frame()
    # The scores that have arrived since are enough for a finer layout.
    assert model.retrain().summary()["pool"].nunique() > before["pool"].nunique()
    assert_frame_equal(model.backtest_.to_frame(), errors)


def test_a_new_series_needs_its_static_columns():
    train, night = split(sales(features=True), 1)
    model = fitted(train, static_features=["store"])
    model.update(night.drop(columns="store"))
    with pytest.raises(InputError, match=r"new series.*\['store'\]"):
        model.update(night.iloc[:1].drop(columns="store").assign(unique_id="new"))


def test_scores_stay_bounded_over_years():
    train, years = split(sales(3, 1300), 1200)
    model, sizes = fitted(train, method=ACI(MSCP(scale="history"))), []
    for _, part in years.groupby((years["ds"] - years["ds"].min()).dt.days // 400):
        sizes.append(len(model.update(part).backtest_))
    assert sizes[0] == sizes[-1]
    assert len(model.history()) == 3 * 1300


def test_a_forecast_does_not_move_with_its_model():
    model = fitted(TRAIN)
    forecast, expected = model.predict_distribution(), model.predict_distribution().total(3).interval()
    model.update(WEEK)
    assert_frame_equal(forecast.total(3).interval(), expected)
    assert (model.predict_distribution().total(3).interval()["ds"] > WEEK["ds"].max()).all()


@pytest.mark.parametrize("dtype", ["float64", "Float64", "float64[pyarrow]"])
def test_a_forecast_does_not_move_with_the_plan_that_it_was_given(dtype):
    history, future = split(sales(features=True).astype({"price": dtype}), 4)
    plan = future.assign(cost=1.0)
    forecast = fitted(history).predict_distribution(X_df=plan)
    plan.loc[:, ["price", "cost"]] = 9.0
    np.testing.assert_array_equal(forecast.values("price", "price"), future["price"].to_numpy(float))
    assert (forecast.values("cost", "cost") == 1).all()


def test_statistical_models_update_too():
    learner = StatsForecast([AutoETS(model="ANN"), CrostonClassic()], "D")
    result = fitted(TRAIN, learner, n_windows=4).update(WEEK).predict_interval(80)
    theirs = learner.forecast(df=pd.concat([TRAIN, WEEK]), h=4)
    np.testing.assert_allclose(result["CrostonClassic"], theirs["CrostonClassic"], rtol=1e-5)


def test_the_summary_counts_scores_and_their_reach():
    summary = fitted(TRAIN, method=MSCP("series", None), n_windows=19, step_size=1).summary()
    assert len(summary) == 8 * 4
    assert set(summary["n_scores"]) == {19}
    assert set(summary["max_level"]) == {90}
    assert summary["pool"][0] == "unique_id=s000"
    assert summary["recent_coverage_80"].between(0.5, 1).all()


def test_a_trend_under_a_local_scaler_is_covered():
    # The backtest's stale model overshoots here and the fresh one does not, so its bias must not carry over.
    trend = np.arange(1, 21)[:, None] * np.arange(100, 220)
    train = long_frame(rng().normal(trend[:, :-4], 0.01))
    learner = MLForecast({"m": LinearRegression()}, "D", lags=[1], target_transforms=[LocalStandardScaler()])
    model = fitted(train, learner)
    law = norm(trend[:, -4:].ravel(), 0.01)
    inside = true_coverage(model.predict_interval(95), law, 95).reshape(20, 4).mean(axis=1)
    assert inside.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model), inside)
