"""The learner's column is what the user's MLForecast gives alone."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import Differences, GlobalSklearnTransformer, LocalStandardScaler
from panels import KEYS, boosted, fitted, linear, long_frame, numbers, sales, split, trees
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from covercast import ConformalForecaster, EnbPI, InputError, quantile_models
from covercast.backtesting.plan import Sample

DF = sales(6, 100, features=True, counts=False)
REST, FUTURE = split(DF, 4)
HISTORY, NEWS = split(REST, 9)
PLAIN = HISTORY[[*KEYS, "y"]]
STATIC = {"static_features": ["store"]}


def wrapped(learner, df=HISTORY, **fit_options):
    return ConformalForecaster(learner, 4, n_windows=3).fit(df, **fit_options)


def points(model, future=None):
    return model.predict_interval(50, X_df=future)["m"].to_numpy()


def assert_same_through_an_update(model, alone):
    for future in (NEWS, FUTURE):
        if future is FUTURE:
            model.update(NEWS.iloc[::-1, ::-1])
            alone.update(NEWS)
        X_df = future[[*KEYS, "promo", "price"]]
        np.testing.assert_allclose(points(model, X_df.iloc[:, ::-1]), alone.predict(4, X_df=X_df)["m"], rtol=1e-6)


@pytest.mark.parametrize("order", [["promo", "price", "store"], ["price", "store", "promo"]], ids=str)
@pytest.mark.parametrize("options", [{}, {"as_numpy": True}, {"max_horizon": 4}], ids=str)
def test_features_keep_the_order_that_fit_was_given(order, options):
    signs = [{"promo": 1, "price": -1, "store": 0}[name] for name in order]
    learner = MLForecast({"m": trees().set_params(monotone_constraints=[*signs, 0])}, "D", lags=[7])
    df = HISTORY[[*KEYS, "y", *order]]
    model = wrapped(learner, df, **options)
    assert_same_through_an_update(model, learner.fit(df, **STATIC, **options))
    assert list(model.history()) == list(df)


@pytest.mark.parametrize(
    "options",
    [
        {"max_horizon": 7},
        {"horizons": [1, 2, 3, 4, 7]},
        {"max_horizon": 4, "horizon_features": {1: ["promo"], 2: ["price"]}},
        {"dropna": False, "as_numpy": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_fitted", [True, False])
def test_fit_options_are_passed_on_or_carry_over(options, is_fitted):
    alone = boosted().fit(HISTORY, **STATIC, **options)
    assert_same_through_an_update(wrapped(alone) if is_fitted else wrapped(boosted(), **options), alone)


def test_weights_and_the_id_as_a_feature_carry_over():
    df = PLAIN.assign(w=HISTORY["price"] ** 8).astype({"unique_id": "category"})
    alone = boosted().fit(df, static_features=["unique_id"], weight_col="w")
    np.testing.assert_allclose(points(wrapped(alone, df)), alone.predict(4)["m"])
    with pytest.raises(InputError, match="fitted with weight_col='w'"):
        wrapped(alone, PLAIN)
    wrapped(alone, PLAIN, weight_col=None)


def test_an_option_given_to_fit_wins():
    model = wrapped(boosted().fit(PLAIN, max_horizon=2), PLAIN, max_horizon=None)
    np.testing.assert_allclose(points(model), boosted().fit(PLAIN).predict(4)["m"])


@pytest.mark.parametrize("options", [{"max_horizon": 2}, {"horizons": [1, 4]}], ids=str)
def test_a_direct_model_needs_every_step(options):
    with pytest.raises(InputError, match="Pass max_horizon=4"):
        wrapped(boosted().fit(PLAIN, **options), PLAIN)


class Uplifted(MLForecast):
    """Keeps state of its own, reads ids as text, and answers in another order."""

    def fit(self, df, **options):
        self.uplift_ = df.groupby("unique_id")["y"].mean() / 10
        return super().fit(df, **options)

    def predict(self, h, **options):
        out = super().predict(h, **options)
        return out.assign(m=out["m"] + out["unique_id"].map(self.uplift_)).iloc[::-1]


@pytest.mark.parametrize("options", [{}, {"max_horizon": 4}], ids=str)
def test_a_subclass_predicts_for_itself(options):
    learner = Uplifted({"m": trees()}, "D", lags=[1, 7], target_transforms=[Differences([7]), LocalStandardScaler()])
    model, alone = wrapped(learner, **options), copy.deepcopy(learner).fit(HISTORY, **STATIC, **options)
    alone.update(NEWS)
    expected = alone.predict(4, X_df=FUTURE[[*KEYS, "promo", "price"]])["m"].sort_index()
    np.testing.assert_allclose(points(model.update(NEWS), FUTURE), expected, rtol=1e-6)
    one = model.predict_interval(50, X_df=FUTURE, ids=["s002"])
    np.testing.assert_allclose(one["m"], expected[8:12], rtol=1e-6)


def test_a_subclass_is_called_in_the_backtest_and_for_series_that_end_early():
    class Seven(MLForecast):
        def predict(self, h):
            return super().predict(h).assign(m=7.0)

    df = PLAIN[(PLAIN["unique_id"] != "s001") | (PLAIN["ds"] < "2023-03-20")]
    model = wrapped(Seven({"m": LinearRegression()}, "D", lags=[1]), df)
    assert {*points(model), *model.backtest_.to_frame()["m"]} == {7.0}


def test_a_subclass_that_cannot_be_followed_is_refused():
    class Logged(MLForecast):
        def fit(self, df, **options):
            return super().fit(df.assign(y=np.log1p(df["y"])), **options)

    class Summed(MLForecast):
        def predict(self, h):
            return super().predict(h).groupby("ds")[["m"]].sum()

    class ForPolars(MLForecast):
        def predict(self, h):
            return super().predict(h).with_columns(m=pl.col("m") * 2)

    arguments = {"models": {"m": LinearRegression()}, "freq": "D", "lags": [1]}
    with pytest.raises(InputError, match="Logged changes the target"):
        wrapped(Logged(**arguments), PLAIN)
    with pytest.raises(InputError, match="must give a pandas frame of 4 rows"):
        wrapped(Summed(**arguments), PLAIN)
    with pytest.raises(InputError, match="handed pandas frames"):
        wrapped(ForPolars(**arguments), pl.from_pandas(PLAIN))
    with pytest.raises(InputError, match="would skip Uplifted"):
        fitted(PLAIN, Uplifted(**arguments), method=EnbPI())


@pytest.mark.parametrize(
    ("zone", "end"),
    [
        ("Europe/Berlin", "2023-10-27"),
        ("Europe/Berlin", "2023-10-29"),
        ("Europe/Berlin", "2023-03-24"),
        # Its clocks skip midnight.
        ("America/Santiago", "2023-09-01"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"max_horizon": 7}], ids=str)
def test_a_clock_change_moves_no_weekday(zone, end, options):
    days = pd.date_range(end=pd.Timestamp(end) + pd.Timedelta(7, "D"), periods=77)
    df = sales(3, 77, features=True, times=days, counts=False)
    df["y"] += 100 * (df["ds"].dt.dayofweek == 0)
    zoned = df.assign(ds=df["ds"].dt.tz_localize(zone, nonexistent="shift_forward"))

    def forecast(frame):
        learner = boosted(date_features=["dayofweek"], target_transforms=[GlobalSklearnTransformer(StandardScaler())])
        history, future = split(frame, 7)
        return points(ConformalForecaster(learner, 7, n_windows=2).fit(history, **options), future)

    np.testing.assert_allclose(forecast(zoned), forecast(df))


@pytest.mark.parametrize("pooling", [{"global_": True}, {"groupby": ["store"]}], ids=str)
def test_pooled_features_wait_for_every_series(pooling):
    learner, df = linear(lag_transforms={1: [RollingMean(3, **pooling)]}), DF[[*KEYS, "y", "store"]]
    history, day = split(df, 1)
    model, alone = wrapped(learner, history), copy.deepcopy(learner).fit(history)
    model.update(day[:4])
    with pytest.raises(InputError, match="'s004', 's005' end before 2023-04-10"):
        model.predict_interval(50)
    alone.update(day)
    np.testing.assert_allclose(points(model.update(day[4:])), alone.predict(4)["m"])


def test_a_sampled_backtest_trains_pooled_features_on_every_series(monkeypatch):
    monkeypatch.setattr("covercast.backtesting.plan._TRAINING_ROWS", 1)
    monkeypatch.setattr("covercast.backtesting.plan._FEWEST_SERIES", 3)
    state = wrapped(linear(lag_transforms={1: [RollingMean(3, global_=True)]}), PLAIN).state_
    sampled, whole = (
        state.backtester.run(state.panel, state.plan.origins, False, sample, False).backtest.to_frame()
        for sample in (Sample(pairs=3), Sample())
    )
    assert len(sampled) < len(whole)
    pd.testing.assert_frame_equal(sampled, sampled.drop(columns="m").merge(whole))


@pytest.mark.parametrize(
    "regressor",
    [
        XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1),
        trees(),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["unique_id", "store", "promo"]), remainder="passthrough"),
            LinearRegression(),
        ),
    ],
    ids=["xgboost", "lightgbm", "one-hot"],
)
def test_new_categories_leave_the_other_series_alone(regressor):
    df = DF.assign(store="store " + DF["store"].astype(str), promo=DF["promo"].map({0: "none", 1: "shelf"}))
    history, future = split(df, 4)
    learner = MLForecast({"m": regressor}, "D", lags=[1, 7])
    model = wrapped(learner, history, static_features=["unique_id", "store"])
    before = points(model, future)
    new = df[df["unique_id"] == "s003"].assign(unique_id="a new item", store="a new store")
    model.update(split(new, 4)[0])
    after = points(model, pd.concat([future, split(new, 4)[1].assign(promo="a new offer")]))
    np.testing.assert_allclose(after[4:], before)
    assert np.isfinite(after).all()


@pytest.mark.parametrize("names", [{"y": "Sales (units)"}, {"promo": "y2023"}, {"y": "x+y", "promo": "x+y1"}], ids=str)
def test_enbpi_takes_any_column_names(names):
    def forecast(names):
        model = ConformalForecaster(linear(), 4, method=EnbPI(), random_state=0)
        model.fit(REST.rename(columns=names), target_col=names.get("y", "y"))
        return numbers(model.predict_interval(80, X_df=FUTURE.rename(columns=names)))

    np.testing.assert_allclose(forecast(names), forecast({}))


@pytest.mark.parametrize("as_dummies", [True, False])
@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime])
def test_date_features_written_for_polars(as_dummies, dtype):
    df = pl.from_pandas(PLAIN).with_columns(pl.col("ds").cast(dtype))
    features = ["weekday", "ordinal_day", "iso_year", "month", "week"]
    learner = boosted("1d", date_features=features, date_features_as_dummies=as_dummies)
    np.testing.assert_allclose(points(wrapped(learner, df)), learner.fit(df, as_numpy=True).predict(4)["m"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Found .* in params")
@pytest.mark.parametrize("alias", ["objective", "loss", "application", "app", "objective_type"])
def test_quantile_models_overrule_every_name_for_lightgbms_loss(alias):
    def bounds(**loss):
        regressor = LGBMRegressor(n_estimators=10, verbosity=-1, n_jobs=1, **loss)
        return numbers(MLForecast(quantile_models(regressor, 80, "m"), "D", lags=[7]).fit(PLAIN).predict(4))

    np.testing.assert_array_equal(bounds(**{alias: "l2"}), bounds())
    assert (bounds()[:, 1] < bounds()[:, 2]).all()


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (lambda: boosted(target_transforms=[Differences([7]), LocalStandardScaler()]), {}),
        (lambda: Uplifted({"m": trees()}, "D", lags=[1]), {}),
        (lambda: boosted(), {"method": EnbPI()}),
        (lambda: "auto", {"method": EnbPI(3)}),
    ],
    ids=["transforms", "subclass", "enbpi", "auto under enbpi"],
)
def test_the_unwrapped_mlforecast_predicts_the_same(learner, options, tmp_path):
    history, future = split(DF.assign(promo=DF["promo"].map({0: "none", 1: "shelf"})), 4)
    if learner() != "auto":
        history, future = REST, FUTURE
    fitted(history, learner(), n_windows=3, **options).save(tmp_path)
    model = ConformalForecaster.load(tmp_path)
    ours, name = model.predict_interval(80, X_df=future), model.models_[0]
    alone = model.state_.backtester.learner.unwrapped()
    theirs = alone.predict(4, X_df=future[[*KEYS, "promo", "price"]]).sort_index()
    assert isinstance(alone, MLForecast)
    pd.testing.assert_frame_equal(ours[[*KEYS, name]], theirs[[*KEYS, name]], rtol=1e-6)

    alone.update(future)
    alone.fit(long_frame(np.ones((2, 40))))
    pd.testing.assert_frame_equal(model.predict_interval(80, X_df=future), ours)
