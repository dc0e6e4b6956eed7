"""Combining is a choice, shows in the columns, and leaves the learner what it knows."""

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from panels import fitted, linear, long_frame, sales, split, trees
from seeds import rng
from sklearn.linear_model import Ridge
from statsforecast import StatsForecast
from statsforecast.models import Naive

from covercast import ACI, MSCP, Calibrator, backtest, compare
from covercast.errors import InputError
from covercast.report import write_report

SALES, TEST = split(sales(30, 144), 4)
NAIVE = StatsForecast([Naive(alias="m")], "D")


@pytest.mark.parametrize(
    "method", [None, ACI(), MSCP(scale="history"), MSCP(scale=None), MSCP(scale=Ridge())], ids=repr
)
def test_the_combined_forecast_beats_a_poor_learner_whose_own_is_beside_it(method):
    wrapped, combined = (fitted(SALES, NAIVE, method=method, combine=each) for each in (False, True))
    own, rows = wrapped.predict_interval(80), combined.predict_interval(80)
    assert "m-raw" not in own
    np.testing.assert_array_equal(rows["m-raw"], own["m"])
    assert rows["m"].between(rows["m-lo-80"] - 0.5, rows["m-hi-80"] + 0.5).all()
    errors = [np.abs(rows[name] - TEST["y"].to_numpy()).mean() for name in ("m", "m-raw")]
    assert errors[0] < errors[1]
    past = combined.backtest_intervals(80)
    assert (past["m"] - past["y"]).abs().mean() < 0.8 * (past["m-raw"] - past["y"]).abs().mean()


def test_slow_sellers_combined_forecasts_add_up_to_their_demand():
    rates = np.geomspace(0.05, 1, 300)[:, None]
    forecast = fitted(long_frame(rng().poisson(rates, (300, 120))), NAIVE, combine=True).predict_distribution()
    assert forecast.point.sum() == pytest.approx(4 * rates.sum(), rel=0.15)
    np.testing.assert_allclose(forecast.total().point, forecast.point.reshape(-1, 4).sum(axis=1))
    np.testing.assert_allclose(forecast.total(4, by="all").point, forecast.point.sum())


def test_a_closure_that_only_the_learner_remembers_orders_about_nothing():
    closed = np.zeros((40, 404))
    closed[::2, 50:57] = closed[:, -2] = 1
    df = long_frame(rng().poisson(np.linspace(20, 80, 40)[:, None] * (1 - closed))).assign(closed=closed.ravel())
    train, test = split(df, 4)
    learner = MLForecast({"m": trees(100)}, "D", lags=[14])
    orders = fitted(train, learner, static_features=[], combine=True).predict_distribution(X_df=test).ppf(0.8)["m-q-80"]
    assert orders[2::4].sum() < 0.1 * orders[::4].sum()


def test_auto_always_combines():
    assert "lgbm-raw" in fitted(SALES, "auto").predict_interval()


def test_a_model_cannot_take_the_raw_columns_name():
    cv = backtest(linear(), SALES, 4).to_frame()
    with pytest.raises(InputError, match="m-raw"):
        Calibrator(combine=True).fit(cv.assign(**{"m-raw": cv["m"] + 1}))


def test_compare_says_what_combining_would_have_saved():
    scores = compare(NAIVE, SALES, 4, {"plain": MSCP()}, combine="both", level=80).set_index("method")
    wrapped, combined = scores["interval_score"]
    assert scores.loc["plain, combined", "saved_by_combining"] == pytest.approx(1 - combined / wrapped)
    assert combined < wrapped
    alone = compare(NAIVE, SALES, 4, {"plain": MSCP()}, combine=True, level=80)
    pd.testing.assert_series_equal(alone["interval_score"], pd.Series([combined], name="interval_score"))
    ranked = compare(NAIVE, SALES, 4, combine="both", level=80).set_index("method")["rank"].dropna()
    assert ranked.index.tolist() == ["MSCP()", "MSCP(), combined", "auto", "naive"]
    assert ranked["MSCP(), combined"] < ranked["MSCP()"]


@pytest.mark.parametrize(("combine", "words"), [(False, "would have lowered"), (True, "combines the learner")])
def test_the_report_says_it_too(combine, words, tmp_path):
    assert words in write_report(fitted(SALES, NAIVE, combine=combine), tmp_path / "page.html").read_text()
