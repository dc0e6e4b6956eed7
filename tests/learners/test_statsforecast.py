"""The learner's column is what the user's StatsForecast gives alone."""

import numpy as np
import pandas as pd
import pytest
import seeds
from panels import KEYS, fitted, long_frame, sales, split
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from statsforecast import StatsForecast
from statsforecast.models import ARIMA, AutoETS, CrostonClassic, SklearnModel, WindowAverage

from covercast import ConformalForecaster, InputError

WEEKS = long_frame(100 + np.resize([0, 5, 10, 15, 20, 40, -20], 120) + seeds.rng(0).normal(size=(2, 120)))


def seasonal():
    return StatsForecast([AutoETS(7, model="ANA", alias="m")], "D")


def test_a_sliding_window_keeps_its_season_on_each_update():
    history, later = split(WEEKS, 14)
    model = fitted(history, seasonal(), horizon=7, input_size=56, n_windows=3, step_size=2)
    alone = seasonal().forecast(df=split(history, 56)[1], h=7)
    np.testing.assert_allclose(model.predict_interval(50)["m"], alone["m"])
    for _, day in split(later, 7)[0].groupby("ds"):
        both = model.update(day).predict_interval(50).merge(later)
        assert (both["m"] - both["y"]).abs().mean() < 2

    backtest = model.backtest_
    # The final learner too, from origins inside and before its window.
    earlier = backtest.take(np.arange(4))
    for shift in (0, 20, 45):
        pairs = type(earlier)(earlier.panel, earlier.series, earlier.origin - shift, {})
        scored = model.state_.backtester.repeated(pairs)
        assert np.abs(scored.point("m") - scored.actual).mean() < 2
    assert np.nanmean(np.abs(backtest.point("m") - backtest.actual)) < 2


def test_rows_added_before_the_start_keep_the_season():
    early = WEEKS["ds"] < "2023-01-04"
    model = fitted(WEEKS[~early], seasonal(), n_windows=3)
    before = model.predict_interval(50)["m"]
    np.testing.assert_allclose(model.update(WEEKS[early]).predict_interval(50)["m"], before)


def test_a_model_that_is_refitted_sees_only_the_window():
    learner, (history, later) = StatsForecast([CrostonClassic(alias="m")], "D"), split(WEEKS, 14)
    model = fitted(history, learner, input_size=10, n_windows=3).update(later)
    np.testing.assert_allclose(model.predict_interval(50)["m"], learner.forecast(df=split(WEEKS, 10)[1], h=4)["m"])


def test_features_keep_the_order_that_fit_was_given():
    history, future = split(sales(3, 60, features=True, counts=False)[[*KEYS, "y", "promo", "price"]], 4)
    on_the_first = make_pipeline(make_column_transformer(("passthrough", [0])), LinearRegression())
    learner = StatsForecast([SklearnModel(on_the_first, alias="m")], "D")
    ours = fitted(history, learner, n_windows=3).predict_interval(50, X_df=future.iloc[:, ::-1])
    np.testing.assert_allclose(ours["m"], learner.forecast(df=history, h=4, X_df=future.drop(columns="y"))["m"])


def test_a_subclass_is_never_skipped():
    class Doubled(StatsForecast):
        def predict(self, h):
            return super().predict(h).assign(m=lambda out: 2 * out["m"])

    class Named(StatsForecast):
        name = "mine"

    with pytest.raises(InputError, match="would skip Doubled's own"):
        fitted(WEEKS, Doubled([WindowAverage(7, alias="m")], "D"))
    fitted(WEEKS, Named([WindowAverage(7, alias="m")], "D"), n_windows=3)


def test_the_unwrapped_statsforecast_predicts_the_same(tmp_path):
    df = sales(3, 60, features=True, counts=False)
    history, future = split(df.assign(unique_id=df["unique_id"].map({"s000": "2", "s001": "10", "s002": "1"})), 4)
    fitted(history, StatsForecast([ARIMA((1, 0, 0)), CrostonClassic()], "D"), n_windows=3).save(tmp_path)
    model = ConformalForecaster.load(tmp_path)
    X_df = future[[*KEYS, "promo", "price"]]
    theirs = model.state_.backtester.learner.unwrapped().predict(4, X_df=X_df)
    pd.testing.assert_frame_equal(model.predict_interval(50, X_df=X_df)[list(theirs)], theirs, rtol=1e-4)
