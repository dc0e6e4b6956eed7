"""Target transforms keep what they learned in training, at origins after it and before it."""

import copy

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExpandingMean, RollingMean
from mlforecast.target_transforms import (
    AutoDifferences,
    AutoSeasonalDifferences,
    AutoSeasonalityAndDifferences,
    BaseTargetTransform,
    Differences,
    GlobalSklearnTransformer,
    LocalBoxCox,
    LocalMinMaxScaler,
    LocalRobustScaler,
    LocalStandardScaler,
)
from panels import KEYS, fitted, linear, long_frame, sales, split
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from covercast import EnbPI
from covercast.backtesting.result import Backtest

DF = sales(4, 110, counts=False).assign(trend=np.tile(np.arange(110.0), 4))
DF["y"] += DF["trend"] * np.repeat([0, 0.5, 0, 2], 110)


class OwnScaler(LocalStandardScaler):
    pass


class ByLargest(BaseTargetTransform):
    def fit_transform(self, df):
        self.largest_ = df.groupby(self.id_col)[self.target_col].max()
        return self.update(df)

    def update(self, df):
        return df.assign(y=df["y"] / df[self.id_col].map(self.largest_))

    def inverse_transform(self, df):
        return df.assign(m=df["m"] * df[self.id_col].map(self.largest_))


CHAINS = {
    "standard": lambda: [LocalStandardScaler()],
    "robust": lambda: [LocalRobustScaler("iqr")],
    "box-cox": lambda: [LocalBoxCox(), Differences([1])],
    "differences first": lambda: [Differences([1, 7]), LocalMinMaxScaler()],
    "automatic": lambda: [AutoDifferences(2), LocalStandardScaler()],
    "seasonal": lambda: [LocalStandardScaler(), AutoSeasonalDifferences(7, 1)],
    "season search": lambda: [AutoSeasonalityAndDifferences(7, 1, None)],
    "shared": lambda: [Differences([7]), GlobalSklearnTransformer(StandardScaler()), LocalStandardScaler()],
    "subclass": lambda: [OwnScaler(), Differences([1])],
    "on frames": lambda: [ByLargest(), Differences([1])],
}
FEATURES = {"local": {1: [RollingMean(7)]}, "pooled": {1: [RollingMean(3, global_=True)]}}


def assert_same_points(model, alone, future):
    np.testing.assert_allclose(model.predict_interval(50, X_df=future)["m"], alone.predict(4, X_df=future)["m"], 1e-6)


@pytest.mark.parametrize(("chain", "features"), [*((chain, "local") for chain in CHAINS), ("standard", "pooled")])
def test_forecasts_are_mlforecasts_own_before_and_after_updates(chain, features):
    (rest, future), learner = split(DF, 4), linear(target_transforms=CHAINS[chain](), lag_transforms=FEATURES[features])
    history, news = split(rest, 27)
    model, alone = fitted(history, learner, n_windows=3), copy.deepcopy(learner).fit(history, static_features=[])
    assert_same_points(model, alone, news.drop(columns="y"))
    for part in split(news, 10):
        model.update(part)
    for _, day in news.groupby("ds"):
        alone.update(day.reset_index(drop=True))
    assert_same_points(model, alone, future.drop(columns="y"))


def test_a_sliding_window_carries_on_from_the_one_that_it_trained_on():
    (rest, future), learner = split(DF, 4), linear(target_transforms=[LocalStandardScaler()])
    history, news = split(rest, 27)
    alone = copy.deepcopy(learner).fit(split(history, 40)[1], static_features=[])
    alone.update(news)
    assert_same_points(fitted(history, learner, input_size=40).update(news), alone, future.drop(columns="y"))


def from_earlier_origins(model, origins):
    state = model.state_
    series = np.arange(len(state.panel.keys))
    pairs = Backtest(state.panel, np.tile(series, len(origins)), np.repeat(origins, len(series)), {})
    return state.backtester.repeated(pairs).point("m").reshape(len(origins), len(series), -1)


@pytest.mark.parametrize("input_size", [None, 50])
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("scaler", [LocalStandardScaler, OwnScaler])
@pytest.mark.parametrize("lag", [0, 7])
def test_scalers_keep_their_training_statistics_at_earlier_origins(lag, scaler, features, input_size):
    chain = [Differences([lag])] if lag else []
    learner = linear(target_transforms=[*chain, scaler()], lag_transforms=FEATURES[features])
    found = from_earlier_origins(fitted(DF, learner, n_windows=3, input_size=input_size), [30, 75])

    # The same by hand: a learner without transforms, on values that are transformed already.
    y = DF["y"].to_numpy().reshape(4, -1)
    changes = y[:, lag:] - y[:, :-lag] if lag else y
    n_trained = (input_size or 110) - lag
    mean, unit = (each(changes[:, -n_trained:], axis=1, keepdims=True) for each in (np.mean, np.std))
    scaled = DF[DF["trend"] >= lag].assign(y=((changes - mean) / unit).ravel())
    plain = linear(lag_transforms=FEATURES[features]).fit(split(scaled, n_trained)[1], static_features=[])
    for origin, points in zip([30, 75], found, strict=True):
        path = plain.predict(4, new_df=scaled[scaled["trend"] <= origin], X_df=DF[[*KEYS, "trend"]])["m"]
        expected = path.to_numpy().reshape(4, 4) * unit + mean
        np.testing.assert_allclose(points, expected + (y[:, origin + 1 - lag : origin + 5 - lag] if lag else 0), 1e-6)


@pytest.mark.parametrize("chain", ["automatic", "seasonal", "season search", "box-cox"])
def test_an_earlier_origin_does_not_depend_on_the_others_asked_with_it(chain):
    learner = linear(target_transforms=CHAINS[chain](), lag_transforms={1: [ExpandingMean()]})
    model, origins = fitted(DF, learner, n_windows=3), [40, 41, 90]
    together = from_earlier_origins(model, origins)
    np.testing.assert_allclose(together, [from_earlier_origins(model, [origin])[0] for origin in origins])


def test_enbpi_scores_an_exact_trend_as_exact():
    df = long_frame(np.outer([1, 2, 3], np.arange(80.0)) + 10).assign(trend=np.tile(np.arange(80.0), 3))
    learner = MLForecast({"m": LinearRegression()}, "D", target_transforms=[LocalStandardScaler()])
    scored = fitted(df, learner, method=EnbPI()).backtest_.to_frame()
    np.testing.assert_allclose(scored["m"], scored["y"])


@pytest.mark.parametrize("chain", ["standard", "shared", "on frames"])
def test_a_new_series_is_forecast_and_leaves_the_others_alone(chain):
    df = DF[[*KEYS, "y"]]
    model = fitted(df[df["unique_id"] != "s001"], linear(target_transforms=CHAINS[chain]()), n_windows=3)
    before = model.predict_interval(50).set_index(KEYS)["m"]
    after = model.update(df[df["unique_id"] == "s001"]).predict_interval(50).set_index(KEYS)["m"]
    pd.testing.assert_series_equal(after.drop("s001"), before)
    assert after["s001"].mean() == pytest.approx(df[df["unique_id"] == "s001"]["y"].tail(7).mean(), rel=0.15)
