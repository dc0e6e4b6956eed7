import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import fitted, linear, sales, split, trees
from sklearn.exceptions import NotFittedError
from statsforecast import StatsForecast
from statsforecast.models import HistoricAverage, Naive

import covercast as cc
from covercast.report import evidence, write_report

PLAIN = cc.MSCP(scale="history")
HISTORY, ACTUALS = split(sales(length=120), 4)


@pytest.fixture(scope="module")
def model():
    return fitted(HISTORY, method=PLAIN)


def test_the_figures_are_those_of_evaluate_and_newsvendor(model, report):
    forecast = model.predict_distribution()
    orders = cc.newsvendor(forecast.total(steps=3), 4, 1)
    text = report(model, forecast=forecast, orders=orders, actuals=ACTUALS, level=90)
    past = model.backtest_intervals(90, last=1000)
    cutoffs = np.sort(past["cutoff"].unique())
    row = cc.evaluate(past[past["cutoff"] >= cutoffs[-(len(cutoffs) * 3 // 4)]]).iloc[0]
    assert f"{row['coverage']:.1%} achieved" in text
    assert f"Tested on {row['n']:,} past forecasts" in text
    assert f"Verdict 90% {cc.evaluate(forecast, ACTUALS, level=90)['coverage'].item():.1%}" in text
    assert f"Units to order {orders['order'].sum():,.0f}" in text
    assert f"s005 {orders['order'].iloc[5]:,.0f} 29 Apr 2023" in text
    assert model.summary()["score"][0] in text


@pytest.mark.parametrize(
    "method",
    [cc.NexCP(PLAIN), cc.ACI(PLAIN), cc.PID(PLAIN), cc.EnbPI(n_estimators=5), cc.TSCQR(scale="history")],
    ids=repr,
)
def test_every_engine_gets_a_report(method, report):
    learner, is_quantile = linear(), isinstance(method, cc.TSCQR)
    if is_quantile:
        learner.models = cc.quantile_models(trees(3), 80, name="m")
    text = report(fitted(HISTORY, learner, method=method), actuals=ACTUALS)
    assert f"m calibrated by {type(method).__name__}" in text
    assert ("Where outcomes fell" in text) != is_quantile
    assert "This report has no orders" in text


def test_several_models_are_compared_and_the_forecast_chooses_among_them(report):
    model = fitted(HISTORY, StatsForecast([Naive(), HistoricAverage()], "D"), method=PLAIN)
    text = report(model, forecast=model.predict_distribution(model="HistoricAverage"))
    assert "The rest of this page is about HistoricAverage" in text
    assert "Naive 95%" in text


def test_a_lone_series_on_integer_time_with_infinite_bounds(report, recwarn):
    model = fitted(sales(1, 24, counts=False, times=np.arange(24)), linear(1), 3, method=cc.MSCP(scale=None))
    text = report(model, level=99)
    assert "1 item · history to 23 · 3 periods ahead" in text
    assert "Not yet" in text
    assert "3 of the coming 99% intervals are unbounded" in text
    assert not [each for each in recwarn if each.category is cc.TooFewScoresWarning]


def test_polars_with_other_names_and_future_features(report):
    names = {"unique_id": "sku", "ds": "day", "y": "units"}
    history, actuals = (
        pl.from_pandas(each.rename(columns=names)).with_columns(pl.col("day").cast(pl.Date))
        for each in split(sales(features=True), 4)
    )
    model = cc.ConformalForecaster(linear("1d"), 4, method=PLAIN).fit(history, ["store"], *names.values())
    unaided = report(model)
    assert "these are past forecasts" in unaided
    assert "By store" in unaided
    orders = cc.newsvendor(model.predict_distribution(X_df=actuals), service_level=80)
    assert "On the latest dates, 28 Mar 2023 to 31 Mar 2023" in report(model, actuals=actuals, orders=orders)


def test_a_calibrator_gets_a_report(model, report):
    calibrator = cc.Calibrator(PLAIN).fit(model.backtest_.to_frame())
    assert "these are past forecasts" in report(calibrator)
    forecast = calibrator.predict_distribution(model.predict_interval()[["unique_id", "ds", "m"]])
    assert "What is coming?" in report(calibrator, forecast=forecast, actuals=ACTUALS.head(2))


def test_a_recent_break_overrules_a_good_record(report):
    history, later = split(sales(20, 200, counts=False), 7)
    model = fitted(history, method=PLAIN)
    assert "Yes:" in report(model)
    assert "Not lately" in report(model, actuals=later.assign(y=later["y"] * 4))
    assert "Not lately" in report(model.update(later.assign(y=later["y"] * 4)))


def test_a_large_panel_is_sampled_and_its_page_is_bounded(report):
    panel = sales(1500, 60).assign(shelf=lambda df: np.arange(len(df)) // 300)
    model = fitted(panel, horizon=2, static_features=["shelf"], method=PLAIN)
    text = report(model, orders=cc.newsvendor(model.predict_distribution(), 4, 1))
    assert "They are a sample" in text
    assert "the 500 largest of 3,000 rows" in text
    assert "20 of 300 groups" in text
    assert len(text) < 50_000


def test_the_warm_up_is_left_out(model):
    found = evidence.gather(model, None, [95.0], None)
    assert np.isinf(model.backtest_intervals(95, last=1000)["m-hi-95"]).any()
    assert found.record.finite(95).all()


def test_a_failed_write_leaves_the_old_page_and_a_good_one_keeps_its_mode(model, report, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("old")
    path.chmod(0o600)
    mode = path.stat().st_mode

    def full(_):
        raise OSError("No space left")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            report(model)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    assert "Forecast report" in report(model)
    assert path.stat().st_mode == mode


def test_bad_input_is_refused_before_anything_is_written(model, tmp_path):
    cases = {
        "is a total": {"forecast": model.predict_distribution().total()},
        "must come from predict_distribution": {"forecast": ACTUALS},
        "lacks the columns": {"orders": ACTUALS},
        "actuals has no row": {"actuals": HISTORY},
        "duplicate rows": {"actuals": pd.concat([ACTUALS, ACTUALS])},
        "Did you mean 95": {"level": 0.95},
    }
    for message, options in cases.items():
        with pytest.raises(cc.InputError, match=message):
            write_report(model, tmp_path / "report.html", **options)
    with pytest.raises(cc.InputError, match="is a folder"):
        write_report(model, tmp_path)
    with pytest.raises(NotFittedError):
        write_report(cc.ConformalForecaster(linear(), 4), tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_actuals_with_features_may_leave_a_series_out(tmp_path):
    history, actuals = split(sales(features=True), 4)
    model = fitted(history, static_features=["store"])
    some = actuals[actuals["unique_id"] != actuals["unique_id"].iloc[0]]
    assert "Forecast report" in write_report(model, tmp_path / "report.html", actuals=some).read_text(encoding="utf-8")
