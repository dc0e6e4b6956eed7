import pickle

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.lag_transforms import (
    Combine,
    ExpandingMean,
    ExpandingStd,
    ExponentiallyWeightedMean,
    Offset,
    RollingMean,
    SeasonalRollingMean,
)
from mlforecast.target_transforms import (
    AutoDifferences,
    Differences,
    GlobalSklearnTransformer,
    LocalBoxCox,
    LocalStandardScaler,
)
from pandas.testing import assert_frame_equal
from panels import KEYS, boosted, fitted, linear, numbers, sales, trees
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from statsforecast import StatsForecast
from statsforecast.models import ARIMA, AutoETS, CrostonClassic, Naive, SeasonalNaive, Theta

from covercast import MSCP, backtest, quantile_models

DF = sales(4, 80, features=True, counts=False)


def halved(values):
    return values / 2


LEARNERS = {
    "plain": lambda: boosted(date_features=["dayofweek", "week"]),
    "dummies": lambda: linear(date_features=["dayofweek"], date_features_as_dummies=True),
    "running": lambda: linear(
        lag_transforms={1: [ExpandingMean(), ExpandingStd()], 2: [ExponentiallyWeightedMean(0.3)]}
    ),
    "composed": lambda: linear(
        lag_transforms={1: [SeasonalRollingMean(7, 2), Combine(RollingMean(3), Offset(RollingMean(3), 2), np.subtract)]}
    ),
    "function": lambda: boosted(lag_transforms={2: [halved]}),
    "differences": lambda: linear(target_transforms=[Differences([1, 7])]),
    "scaled": lambda: linear(target_transforms=[Differences([7]), LocalStandardScaler()]),
    "automatic": lambda: linear(target_transforms=[LocalBoxCox(), AutoDifferences(1)]),
    "global scaler": lambda: linear(target_transforms=[GlobalSklearnTransformer(StandardScaler())]),
    "pooled": lambda: linear(lag_transforms={1: [RollingMean(3, global_=True), RollingMean(3, groupby=["store"])]}),
    "two models": lambda: MLForecast({"m": LinearRegression(), "t": trees()}, "D", lags=[1, 2]),
}


def assert_same_forecasts(ours, theirs):
    order = ["cutoff", *KEYS]
    theirs = theirs.sort_values(order).reset_index(drop=True)
    assert_frame_equal(ours.to_frame(), theirs[list(ours.to_frame())], check_dtype=False, rtol=1e-6)
    assert list(ours.to_frame())[:4] == [*KEYS, "cutoff", "y"]
    assert len(ours.to_frame().columns) == len(theirs.columns)


@pytest.mark.parametrize("name", LEARNERS)
def test_equals_mlforecast(name):
    options = {"n_windows": 4, "step_size": 2, "refit": False, "static_features": ["store"]}
    assert_same_forecasts(
        backtest(LEARNERS[name](), DF, 5, **options), LEARNERS[name]().cross_validation(DF, h=5, **options)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": True},
        {"refit": 2, "step_size": 7},
        {"refit": True, "input_size": 30},
        {"input_size": 30},
        {"max_horizon": 5},
        {"as_numpy": True, "dropna": False},
        {"static_features": ["unique_id", "store"]},
    ],
    ids=str,
)
def test_equals_mlforecast_with_options(options):
    df = sales(4, 80, features=True).astype({"unique_id": "category"})
    options = {"n_windows": 3, "refit": False, "static_features": ["store"], **options}
    learner = boosted(lag_transforms={1: [RollingMean(7)]}, target_transforms=[LocalStandardScaler()])
    assert_same_forecasts(backtest(learner, df, 5, **options), learner.cross_validation(df, h=5, **options))


def test_training_weights_are_not_features():
    df = DF[[*KEYS, "y"]].assign(w=DF["price"])
    model = fitted(df[[*KEYS, "y"]]).fit(df, weight_col="w")
    np.testing.assert_allclose(model.predict_interval()["m"], linear().fit(df, weight_col="w").predict(4)["m"])


@pytest.mark.parametrize(
    ("models", "refit"),
    [([Naive(), SeasonalNaive(7), AutoETS(model="ANN")], False), ([CrostonClassic(), AutoETS(model="ANN")], True)],
)
def test_equals_statsforecast(models, refit):
    df, options = DF[[*KEYS, "y"]], {"n_windows": 3, "step_size": 2, "refit": refit}
    ours = backtest(StatsForecast(models, "D"), df, 5, **options)
    assert_same_forecasts(ours, StatsForecast(models, "D").cross_validation(df=df, h=5, **options))


def test_statsforecast_points_stay_the_users_own():
    models = [AutoETS(season_length=7, model="ANA"), Theta(7), CrostonClassic(), ARIMA((1, 0, 0))]
    df = DF[[*KEYS, "y", "price", "promo"]]
    train, test = df[df["ds"] < "2023-03-18"], df[df["ds"] >= "2023-03-18"].drop(columns="y")
    theirs = StatsForecast(models, "D").forecast(df=train, h=4, X_df=test)
    ours = fitted(train, StatsForecast(models, "D"), n_windows=3).predict_interval(80, X_df=test.iloc[::-1, ::-1])
    assert_frame_equal(ours[list(theirs)], theirs, rtol=1e-4)


@pytest.mark.parametrize(
    "learner", [LEARNERS["scaled"](), StatsForecast([AutoETS(model="ANN")], "D")], ids=["ml", "stats"]
)
def test_the_callers_learner_is_untouched(learner):
    before = pickle.dumps(learner)
    fitted(DF[[*KEYS, "y"]], learner, n_windows=3).predict_interval(50)
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize("name", ["scaled", "running", "pooled", "global scaler"])
def test_corrupting_the_future_leaves_earlier_forecasts_alone(name):
    cut = pd.Timestamp("2023-03-08")
    # MLForecast's pooled transforms refuse series that end early.
    df = DF[(DF["unique_id"] != "s001") | (DF["ds"] < "2023-03-15") | (name == "pooled")]
    corrupt = df.assign(y=df["y"].where(df["ds"] <= cut, 1e6))
    clean, dirty = (backtest(LEARNERS[name](), each, 5, refit=4).to_frame() for each in (df, corrupt))
    early = clean["cutoff"] <= cut
    assert early.any()
    assert_frame_equal(clean[early].drop(columns="y"), dirty[early].drop(columns="y"))
    assert not np.allclose(clean.loc[~early, "m"], dirty.loc[~early, "m"])


@pytest.mark.parametrize("scale", ["learned", "history", LinearRegression()], ids=str)
def test_corrupting_the_future_leaves_earlier_scales_alone(scale):
    df = sales(20, 120, counts=False)
    late = df["ds"] > "2023-04-20"
    corrupt = df.assign(y=df["y"].where(df["ds"] <= "2023-04-25", 1e6))
    clean, dirty = (
        fitted(each[~late], method=MSCP(scale=scale)).update(each[late]).backtest_intervals() for each in (df, corrupt)
    )
    early = clean["cutoff"] <= "2023-04-25"
    columns = ["m", "m-lo-80", "m-hi-95"]
    assert (clean.loc[early, "ds"] > "2023-04-25").any()
    assert_frame_equal(clean.loc[early, columns], dirty.loc[early, columns])


def test_default_origins_avoid_the_season_and_reach_the_end():
    df = sales(20, 900)
    cutoffs = backtest(linear(), df, 14).to_frame()["cutoff"].drop_duplicates()
    assert len(cutoffs) >= 25
    assert cutoffs.dt.dayofweek.nunique() == 7
    assert cutoffs.max() == df["ds"].max() - pd.Timedelta(1, "D")


def test_chunks_do_not_change_the_result(monkeypatch):
    whole = backtest(LEARNERS["scaled"](), DF, 5).to_frame()
    monkeypatch.setattr("covercast.learners.stacked._CHUNK_VALUES", 500)
    np.testing.assert_allclose(numbers(backtest(LEARNERS["scaled"](), DF, 5).to_frame()), numbers(whole))


def test_progress_shows_only_where_it_is_wanted(capsys):
    backtest(linear(), DF, 5)
    assert capsys.readouterr().err == ""
    backtest(linear(), DF, 5, progress=True)
    assert "Backtest" in capsys.readouterr().err


def test_a_level_leaves_an_mlforecasts_own_quantile_models_alone():
    learner = MLForecast(quantile_models(trees(), 80, "m"), "D", lags=[1, 7])
    assert_frame_equal(*(backtest(learner, sales(), 4, level=level).to_frame() for level in (None, 80)))
