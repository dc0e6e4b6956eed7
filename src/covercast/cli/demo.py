"""Real grocery sales: intervals beside MLForecast's own, today's orders, and twelve weeks of ordering."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
from mlforecast.utils import PredictionIntervals

import covercast
from covercast.cli.destinations import check_destinations
from covercast.datasets import load_grocery
from covercast.inventory.simulation import OURS
from covercast.inventory.textbook import NORMAL
from covercast.learners.recursive import recursive_forecaster
from covercast.learners.relative import RelativeRegressor
from covercast.report import write_report

log = logging.getLogger(__name__)

# Two ordinary weeks, before Thanksgiving and Christmas.
HELD_OUT = pd.date_range("2017-11-01", periods=14)
LEVELS = [50, 80, 90, 95]
LEAD_DAYS, REVIEW_DAYS, DAYS_IN_STOCK, FILL_RATE = 3, 7, 5, 95
# The terms of the VN2 inventory contest, in weeks.
WEEKLY_TERMS: dict[str, Any] = {"lead_time": 2, "review_period": 1, "holding_cost": 0.2, "shortage_cost": 1}
N_PLAYED = 100


def run_demo(report: Path) -> tuple[str, dict[str, Any]]:
    """Run the demo and write its report. Returns what to print, and the same facts for a JSON summary."""
    check_destinations([], [report], [])
    sales = load_grocery().astype({"department": "category"})
    history, actuals = sales[sales["ds"] < HELD_OUT[0]], sales[sales["ds"].isin(HELD_OUT)]
    horizon = len(HELD_OUT)

    log.info("Forecasting %d grocery categories.", history["unique_id"].nunique())
    model = covercast.ConformalForecaster("auto", horizon).fit(history)
    forecast = model.predict_distribution()
    stock = history.groupby("unique_id").tail(DAYS_IN_STOCK).groupby("unique_id")["y"].sum()
    orders = covercast.replenish(
        forecast, lead_time=LEAD_DAYS, review_period=REVIEW_DAYS, on_hand=stock, fill_rate=FILL_RATE
    )

    log.info("Fitting LightGBM in MLForecast, with covercast's intervals and with its own.")
    learner = recursive_forecaster(forecast.keys.calendar, history["ds"].nunique())
    learner.models = {name: RelativeRegressor(regressor) for name, regressor in learner.models.items()}
    wrapped = covercast.ConformalForecaster(learner, horizon, progress=False).fit(history, dropna=False)
    learner.fit(history, dropna=False, prediction_intervals=PredictionIntervals(h=horizon))
    intervals = {
        "covercast": wrapped.predict_interval(LEVELS),
        "MLForecast": learner.predict(horizon, level=LEVELS),
        "auto": forecast.interval(LEVELS),
    }
    scores = {name: covercast.evaluate(table, actuals).set_index("level") for name, table in intervals.items()}
    coverage = pd.DataFrame({name: table["coverage"] for name, table in scores.items()})

    log.info("Ordering the %d best sellers week by week.", N_PLAYED)
    played = _play_last_weeks(sales)
    contents = {"forecast": forecast, "orders": orders, "actuals": actuals, "simulation": played}
    write_report(model, report, **contents, title="Grocery demo")

    achieved = coverage.map("{:.1%}".format).rename(index="{:g}%".format).rename_axis("asked for").reset_index()
    first = orders[["unique_id", "on_hand", "forecast_demand", "safety_stock", "order"]].head(8)
    costs = played.summary.set_index("policy")[["cost", "fill_rate", "stock"]]
    shown = costs.to_string(
        formatters={"cost": "{:,.0f}".format, "fill_rate": "{:.1%}".format, "stock": "{:,.0f}".format},
        index_names=False,
    )
    saved = 1 - costs["cost"][OURS] / costs["cost"][NORMAL]
    text = (
        f"\nThe report is in {report}.\n\n"
        f"Coverage achieved on {len(actuals):,} held-out sales, in the two weeks to {HELD_OUT[-1]:%d %B %Y}.\n"
        "covercast and MLForecast wrap the same LightGBM, each at its defaults, and auto is covercast's own:\n\n"
        f"{achieved.to_string(index=False, col_space=11)}\n\n"
        f"The first orders for a fill rate of {FILL_RATE}%, with a lead time of {LEAD_DAYS} days and a review every "
        f"{REVIEW_DAYS}:\n\n{first.round(1).to_string(index=False)}\n\n"
        f"The year's last twelve weekly orders of the {N_PLAYED} best sellers, with stock carried over. Delivery takes "
        f"{WEEKLY_TERMS['lead_time']} weeks,\nand a unit costs {WEEKLY_TERMS['holding_cost']} a week to hold and "
        f"{WEEKLY_TERMS['shortage_cost']} to be short of:\n\n{shown}\n\n"
        f"covercast's orders cost {costs['cost'][OURS]:,.0f} and the textbook rule's {costs['cost'][NORMAL]:,.0f}: "
        f"{abs(saved):.0%} {'less' if saved >= 0 else 'more'}."
    )
    facts = {"coverage": coverage, "ordering": costs}
    return text, {name: table.reset_index().to_dict("records") for name, table in facts.items()} | {
        "files": [str(report)]
    }


def _play_last_weeks(sales: pd.DataFrame) -> covercast.Simulation:
    """On whole weeks. The best sellers are the first half year's, which no order could have been judged on."""
    best = sales[sales["ds"] < "2017-07-01"].groupby("unique_id")["y"].sum().nlargest(N_PLAYED).index
    days = sales[sales["unique_id"].isin(best) & (sales["ds"] >= "2017-01-02")]
    weeks = days.groupby(["unique_id", pd.Grouper(key="ds", freq="W")])["y"].sum().reset_index()
    horizon = WEEKLY_TERMS["lead_time"] + WEEKLY_TERMS["review_period"]
    model = covercast.ConformalForecaster("auto", horizon, progress=False)
    return covercast.simulate(model, weeks, n_reviews=12, **WEEKLY_TERMS)
