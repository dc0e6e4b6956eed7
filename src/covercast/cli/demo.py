"""Two held-out weeks of real grocery sales: intervals beside MLForecast's own, and orders."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
from mlforecast.utils import PredictionIntervals

import covercast
from covercast.cli.destinations import check_destinations
from covercast.datasets import load_grocery
from covercast.learners.auto import auto_forecaster
from covercast.learners.relative import RelativeRegressor
from covercast.report import write_report

log = logging.getLogger(__name__)

# Two ordinary weeks, before Thanksgiving and Christmas.
HELD_OUT = pd.date_range("2017-11-01", periods=14)
LEVELS = [50, 80, 90, 95]
LEAD_TIME, UNDERAGE_COST, OVERAGE_COST = 7, 4, 1


def run_demo(report: Path) -> tuple[str, dict[str, Any]]:
    """Run the demo and write its report. Returns what to print, and the same facts for a JSON summary."""
    check_destinations([], [report], [])
    sales = load_grocery().astype({"department": "category"})
    history, actuals = sales[sales["ds"] < HELD_OUT[0]], sales[sales["ds"].isin(HELD_OUT)]
    horizon = len(HELD_OUT)

    log.info("Fitting LightGBM to %d grocery categories, and calibrating it.", history["unique_id"].nunique())
    model = covercast.ConformalForecaster("auto", horizon).fit(history)
    forecast = model.predict_distribution()
    orders = covercast.newsvendor(forecast.total(steps=LEAD_TIME), UNDERAGE_COST, OVERAGE_COST)

    log.info("Fitting it again with MLForecast's own intervals.")
    learner = auto_forecaster(forecast.keys.calendar, history["ds"].nunique())
    learner.models = {name: RelativeRegressor(regressor) for name, regressor in learner.models.items()}
    learner.fit(history, dropna=False, prediction_intervals=PredictionIntervals(h=horizon))
    intervals = {"covercast": forecast.interval(LEVELS), "MLForecast": learner.predict(horizon, level=LEVELS)}
    scores = {name: covercast.evaluate(table, actuals).set_index("level") for name, table in intervals.items()}
    coverage = pd.DataFrame({name: table["coverage"] for name, table in scores.items()})

    write_report(model, report, forecast=forecast, orders=orders, actuals=actuals, title="Grocery demo")

    achieved = coverage.map("{:.1%}".format).rename(index="{:g}%".format).rename_axis("asked for").reset_index()
    first = orders[["unique_id", "order", "expected_shortage", "expected_leftover"]].head(8)
    text = (
        f"\nCoverage achieved on {len(actuals):,} held-out sales, in the two weeks"
        f" to {HELD_OUT[-1]:%d %B %Y}:\n\n"
        f"{achieved.to_string(index=False, col_space=11)}\n\n"
        f"The first orders for {LEAD_TIME} days, when a unit short costs {UNDERAGE_COST} and one left over"
        f" costs {OVERAGE_COST}:\n\n{first.round(1).to_string(index=False)}\n\nThe report is in {report}."
    )
    return text, {"coverage": coverage.reset_index().to_dict("records"), "files": [str(report)]}
