"""What a model keeps, so that a night and its queries train nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from panels import fitted, linear, long_frame, numbers, sales, split
from seeds import rng
from sklearn.linear_model import LinearRegression

from covercast import ConformalForecaster, replenish
from covercast.calibration.calibration import Calibration
from covercast.panel.drivers.vintage import Vintage


def nights(df):
    return [night for _, night in df.groupby("ds")]


def orders(model):
    forecast = model.predict_distribution()
    return replenish(forecast, lead_time=1, review_period=2, on_hand=5, fill_rate=95)["order"].tolist()


def refuse(*_, **__):
    raise AssertionError("This was trained again.")


@pytest.mark.parametrize("combine", [False, True])
def test_totals_are_not_trained_again_after_later_updates(combine, monkeypatch):
    history, later = split(sales(20, 120), 3)
    first, *others = nights(later)
    model = fitted(history, combine=combine).update(first)
    monkeypatch.setattr(Calibration, "fit", refuse)
    for night in others:
        model = pickle.loads(pickle.dumps(model.update(night)))
        totals = model.predict_distribution().total().calibration
        assert totals.backtest.origin.max() == model.backtest_.origin.max()
        assert np.isfinite(totals.scores[0][-1, 0])


@pytest.mark.parametrize("combine", [False, True])
def test_orders_do_not_depend_on_what_was_asked_on_earlier_nights(combine):
    history, later = split(sales(20, 120), 3)
    asked, silent = (fitted(history, combine=combine) for _ in range(2))
    for night in nights(later):
        orders(asked)
        asked.update(night), silent.update(night)
    assert orders(asked) == orders(silent)


def test_kept_totals_cover_on_the_nights_that_follow():
    df = long_frame(rng(0).normal(100, 10, (200, 140)))
    history, later = split(df, 44)
    model, inside = fitted(history, learner=linear(lags=[1]), horizon=4), []
    for _, days in later.groupby(pd.factorize(later["ds"])[0] // 4):
        total = model.predict_distribution().total()
        low, high = total.distribution.interval(80)
        inside += list((low <= total.realised(days)) & (total.realised(days) <= high))
        model.update(days)
    assert np.mean(inside) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("retrains", [False, True])
def test_sums_and_draws_on_a_sampled_panel_fit_no_learner(retrains, monkeypatch):
    history, later = split(sales(400, 120), 3)
    model = fitted(history, horizon=14).update(later)
    model = pickle.loads(pickle.dumps(model.retrain() if retrains else model))
    assert len(model.backtest_) < 400 * len(np.unique(model.backtest_.origin))
    monkeypatch.setattr(MLForecast, "fit", refuse)
    monkeypatch.setattr(LinearRegression, "fit", refuse)
    forecast = model.predict_distribution()
    assert np.isfinite(numbers(forecast.total(by="all").interval(80))).all()
    assert np.isfinite(numbers(forecast.sample(3, seed=0))).all()

    # The pairs that were sampled come out as they did, so no learner has seen its outcomes.
    complete = forecast.complete_backtest()
    assert set(np.unique(complete.origin, return_counts=True)[1]) == {400}
    at = complete.positions_in(model.backtest_)
    assert (at >= 0).sum() > 100
    np.testing.assert_allclose(complete.point("m")[at >= 0], model.backtest_.point("m")[at[at >= 0]], rtol=1e-5)


def test_own_effects_are_worked_out_again_only_for_restated_and_new_series(monkeypatch):
    df = sales(8, 120, features=True)
    history, night = split(df[df["unique_id"] != "s007"], 1)
    model, asked, own = ConformalForecaster("auto", 4).fit(history), [], Vintage.own

    def noting(self, panel, series):
        asked.extend(series.tolist() if self.cut == panel.vintages[-1].cut else [])
        return own(self, panel, series)

    monkeypatch.setattr(Vintage, "own", noting)
    model.update(night)
    assert asked == []
    restated = history[(history["unique_id"] == "s002") & (history["promo"] == 1)].assign(y=lambda rows: 2 * rows["y"])
    panel = model.update(pd.concat([restated, df[df["unique_id"] == "s007"]])).backtest_.panel
    assert asked == [2, 7]
    newest = panel.vintages[-1]
    np.testing.assert_allclose(newest.own_effects, own(newest, panel, np.arange(8)), atol=1e-4)


def test_a_history_that_comes_in_two_files_has_the_effects_of_the_whole():
    df = sales(8, 120, features=True)
    late = df[df["unique_id"] == "s007"]
    one, two = (ConformalForecaster("auto", 4).fit(df.drop(late.index)) for _ in range(2))
    one.update(late), two.update(late[:20]).update(late)
    np.testing.assert_array_equal(*(each.backtest_.panel.vintages[-1].own_effects for each in (one, two)))


@pytest.mark.parametrize(("freq", "retrains"), [("MS", False), ("D", True)])
def test_totals_start_afresh_each_month_and_at_a_retrain(freq, retrains):
    history, later = split(sales(10, 60, times=pd.date_range("2018-01-01", periods=60, freq=freq)), 2)
    model = fitted(history, learner=linear(freq)).update(later)
    totals = (model.retrain() if retrains else model).predict_distribution().total().calibration
    assert totals.fitted_at == totals.now
