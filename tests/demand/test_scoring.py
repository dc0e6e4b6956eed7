"""Scores and calibration where outcomes were cut off or not recorded."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import changed, linear, sales, split

from covercast import Calibrator, ConformalForecaster, InputError, backtest, compare, evaluate
from covercast.report import write_report

DEMAND = sales(12, 150)
SHELF = DEMAND.groupby("unique_id")["y"].transform("quantile", 0.8).round()
SOLD = DEMAND.assign(y=np.minimum(DEMAND["y"], SHELF), out=DEMAND["y"] >= SHELF)


def test_a_stock_out_is_a_miss_above_the_bound_and_no_hit_below_it():
    rows = pd.DataFrame({"unique_id": "a", "ds": range(6), "m-lo-80": 2, "m-hi-80": 6})
    actuals = rows[["unique_id", "ds"]].assign(y=[4, 1, 9, 4, 1, np.nan], stockout=[0, 0, 1, 1, 1, 0])
    for truth in (actuals, actuals.dropna()):
        found = evaluate(rows, truth, gaps="unknown")
        assert found[["coverage", "miss_below", "miss_above", "n"]].values.tolist() == [[1 / 3, 1 / 3, 1 / 3, 3]]
        with pytest.raises(InputError, match="missing"):
            evaluate(rows, truth)


def test_every_way_of_scoring_heeds_the_flags():
    past, later = split(SOLD, 4)
    model = ConformalForecaster(linear(), 4).fit(past, stockout_col="out")
    intervals, forecast = model.predict_interval(80), model.predict_distribution()
    rows = intervals.merge(later)
    decided = (~rows["out"] | (rows["y"] > rows["m-hi-80"])).sum()
    assert decided < len(rows)
    replayed = model.replay(later, 80).query("cutoff == cutoff.min()")
    scores = model.evaluate(later, 80), evaluate(forecast, later, level=80), evaluate(replayed)
    for found in (*scores, evaluate(intervals, later, stockout_col="out")):
        assert found["n"].tolist() == [decided]
    totals = forecast.total().interval(80).set_index("unique_id")["m-hi-80"]
    sums = later.groupby("unique_id").agg({"y": "sum", "out": "any"})
    assert evaluate(forecast.total(), later, level=80)["n"].sum() == (~sums["out"] | (sums["y"] > totals)).sum()
    assert compare(linear(), SOLD, 4, stockout_col="out")["coverage"].min() > 0.6


def test_a_calibrator_sees_the_tail_behind_a_shelf():
    cv = backtest(linear(), SOLD, 4, stockout_col="out").to_frame()
    points = ConformalForecaster(linear(), 4).fit(DEMAND).predict_interval()[["unique_id", "ds", "m"]]

    def reach(frame, history, **roles):
        found = Calibrator().fit(frame, history, **roles).predict_interval(points, 90)
        return (found["m-hi-90"] - found["m"]).mean()

    truth = reach(backtest(linear(), DEMAND, 4).to_frame(), DEMAND)
    assert reach(cv.drop(columns="stockout"), SOLD, stockout_col="out") == pytest.approx(truth, rel=0.25)
    assert reach(cv, SOLD.drop(columns="out")) > 1.1 * reach(cv.drop(columns="stockout"), SOLD.drop(columns="out"))


def test_polars_frames_come_back_in_kind():
    df = pl.from_pandas(changed(changed(SOLD, "s003", 9, 5, y=np.nan), "s004", 3, 3, y=1e6))
    model = ConformalForecaster("auto", 4, gaps="unknown").fit(df, stockout_col="out")
    assert model.exceptions().row(0)[::2][:2] == ("s004", "spike")
    assert model.add_items(pl.DataFrame({"unique_id": ["x"]})).history()["y"].null_count() == 6


def test_the_report_opens_with_the_largest_exception(tmp_path):
    df = changed(SOLD, "s004", 3, 3, y=1e6).replace({"unique_id": {"s004": "<b>"}})
    page = write_report(ConformalForecaster(linear(), 4).fit(df, stockout_col="out"), tmp_path / "a.html").read_text()
    first = page.split("<section")[1]
    assert '<tbody>\n<tr><th class="item">&lt;b&gt;</th><td class="words">Spike</td>' in first
    assert "were unbounded" not in page


def test_a_model_that_takes_gaps_is_scored_on_the_rows_that_came():
    past, later = split(DEMAND, 4)
    model = ConformalForecaster(linear(), 4, gaps="unknown").fit(past).add_items(pd.DataFrame({"unique_id": ["x"]}))
    assert model.evaluate(changed(later, "s001", 2, 1, y=np.nan).iloc[1:], 80)["n"].tolist() == [len(later) - 3]
