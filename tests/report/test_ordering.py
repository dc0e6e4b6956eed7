"""Repeat orders, simulations, and the data from which single items are drawn."""

import base64
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import changed, fitted, linear, sales, split

import covercast as cc
from covercast.report import item_data, write_report

PLAIN = cc.MSCP(scale="history")
HISTORY, ACTUALS = split(sales(length=120), 6)
TODAY = HISTORY["ds"].max()
TERMS = {"lead_time": 2, "review_period": 3, "holding_cost": 1, "shortage_cost": 9}
STOCK = dict(zip(HISTORY["unique_id"].unique(), [-3, 40, 5, 20, 200, 60], strict=True))
COMING = pd.DataFrame({"unique_id": ["s002", "s005"], "ds": TODAY + pd.to_timedelta([2, 4], "D"), "quantity": [9, 30]})


@pytest.fixture(scope="module")
def model():
    return fitted(HISTORY, horizon=6, method=PLAIN)


@pytest.fixture(scope="module")
def forecast(model):
    return model.predict_distribution()


@pytest.fixture(scope="module")
def played(model):
    return cc.simulate(model, HISTORY, n_reviews=3, **TERMS)


@pytest.fixture
def items(report, tmp_path):
    """Write a report, and give what its script knows of each item, by id."""

    def unpacked(model, **options):
        report(model, **options)
        packed = re.search('data-items="(.*?)"', (tmp_path / "report.html").read_text("utf-8"))[1]
        data = json.loads(zlib.decompress(base64.b64decode(packed)))
        found = [{"id": name} for name in data["ids"]]
        for name in data.keys() & {"history", "point", "low", "high", "actual", "sold_out"}:
            for item, values, first in zip(found, data[name], data["first"], strict=False):
                item |= {name: values, "from": data["dates"].get(str(first))}
        for k, at in enumerate(data.get("ordered", [])):
            found[at] |= dict(zip(data["orders"]["columns"], data["orders"]["data"][k], strict=True))
            found[at] |= {name: data[name][k] for name in data.keys() & {"due", "stock", "least", "most"}}
        return {item["id"]: item for item in found}

    return unpacked


def test_repeat_orders_are_totalled_and_flagged_rows_come_first(model, forecast, report):
    orders = cc.replenish(forecast, on_hand=STOCK, unit_cost=3, **TERMS)
    text = report(model, orders=orders)
    fill = np.average(orders["expected_fill_rate"], weights=orders["cycle_demand"])
    assert f"Units to order {orders['order'].sum():,.0f} Value {3 * orders['order'].sum():,.0f}" in text
    assert f"Expected fill {fill:.1%} Flagged 1 To check: negative stock taken as zero (1)." in text
    rest = orders[1:].sort_values("order", ascending=False, kind="stable")["unique_id"].tolist()
    assert re.findall(r"(s\d{3}) \d+ \d+ 27 Apr 2023", text) == ["s000", *rest]


def test_an_item_holds_its_history_forecast_and_actuals(model, forecast, items):
    item, rows = items(model, actuals=ACTUALS)["s003"], forecast.interval(80).query("unique_id == 's003'")
    assert item["history"] == HISTORY.query("unique_id == 's003'")["y"].tail(28).tolist()
    assert item["actual"] == ACTUALS.query("unique_id == 's003'")["y"].tolist()
    assert (item["low"], item["high"]) == (rows["m-lo-80"].tolist(), rows["m-hi-80"].tolist())
    assert item["point"] == pytest.approx(rows["m"].tolist(), abs=0.05)
    assert item["from"] == "25 Apr 2023"


def test_short_histories_and_sold_out_days_keep_their_dates(items):
    history = changed(HISTORY, "s001", 2, 2, out=True)
    history = history[(history["unique_id"] != "s002") | (history["ds"] > TODAY - pd.Timedelta(20, "D"))]
    found = items(cc.ConformalForecaster(linear(), 4, method=PLAIN).fit(history, stockout_col="out"))
    assert found["s001"]["sold_out"] == [0] * 26 + [1, 0]
    assert found["s002"]["history"] == [None] * 8 + history.query("unique_id == 's002'")["y"].tolist()


@pytest.mark.parametrize(
    "terms", [{}, {"backorders": True}, {"lead_time": 2.5}, {"shelf_life": 4, "unit_cost": 1}], ids=str
)
def test_projected_stock_agrees_with_the_row(model, forecast, items, terms):
    orders = cc.replenish(forecast, on_hand=STOCK, open_orders=COMING, **TERMS | terms)
    found = items(model, forecast=forecast, orders=orders, open_orders=COMING)
    assert (found["s002"]["due"], found["s005"]["due"]) == ([0, 9, 0, 0, 0], [0, 0, 0, 30, 0])
    assert found["s000"]["opening"] == (-3 if "backorders" in terms else 0)
    for row in orders.itertuples():
        item = found[row.unique_id]
        assert (item["lead"], item["undated"]) == (2, False)
        assert item["stock"][1] + sum(item["due"][2:]) == pytest.approx(row.stock_on_arrival, abs=0.06)
        assert min(item["least"]) >= 0 or "backorders" in terms
    # The end of the cycle is not tied to the row: it is the safety stock, and any sales that are lost.
    if terms.keys() <= {"backorders"}:
        lost = 0 if terms else orders["cycle_demand"] * (1 - orders["expected_fill_rate"])
        ends = np.array([found[name]["stock"][-1] for name in orders["unique_id"]])
        assert (np.abs(ends - orders["safety_stock"] - lost) < 0.3 + 0.03 * orders["cycle_demand"]).all()


def test_open_orders_that_the_report_was_not_given_are_placed_as_undated_ones(model, forecast, items):
    orders = cc.replenish(forecast, on_hand=STOCK, open_orders=COMING, **TERMS)
    found = items(model, orders=orders)
    assert (found["s002"]["due"], found["s002"]["undated"], found["s001"]["undated"]) == ([9, 0, 0, 0, 0], True, False)


def test_orders_from_another_date_or_for_groups_get_no_projection(model, forecast, items):
    orders = cc.replenish(forecast, on_hand=STOCK, **TERMS)
    stale = items(model, orders=orders.assign(order_date=TODAY - pd.Timedelta(1, "D")))["s003"]
    assert (stale["order"], stale["lead"]) == (orders["order"][3], None)
    total = cc.replenish(forecast.total(by="all"), on_hand=100, **TERMS)
    found = items(model, orders=total)
    assert (found["total"]["order"], found["total"]["lead"]) == (total["order"].item(), None)
    assert "order" not in found["s003"]


def test_a_group_is_not_taken_for_the_series_with_its_id(items):
    history = HISTORY.assign(
        unique_id=lambda df: df["unique_id"].str[1:].astype(int), store=lambda df: df.unique_id % 2
    )
    model = fitted(history, horizon=6, static_features=["store"], method=PLAIN)
    found = items(model, orders=cc.replenish(model.predict_distribution().total(by="store"), on_hand=50, **TERMS))
    assert "order" in found["1"]
    assert "history" not in found["1"]


def test_polars_with_other_names_and_a_target(report, items):
    names = {"unique_id": "sku", "ds": "day", "y": "units"}
    history, coming = (
        pl.from_pandas(each.rename(columns=names)).with_columns(pl.col("day").cast(pl.Date))
        for each in (HISTORY, COMING)
    )
    model = cc.ConformalForecaster(linear("1d"), 6, method=PLAIN).fit(history, [], *names.values())
    terms = {"lead_time": 2, "review_period": 3, "fill_rate": 90}
    orders = cc.replenish(model.predict_distribution(), on_hand=STOCK, open_orders=coming, **terms)
    assert items(model, orders=orders, open_orders=coming)["s002"]["due"] == [0, 9, 0, 0, 0]
    played = cc.simulate(model, history, n_reviews=2, **terms)
    text = report(model, orders=orders, simulation=played)
    assert f"covercast served {played.summary['fill_rate'][0]:.1%} of demand" in text
    assert "The items that were short most" in text


def test_a_limit_on_items_is_stated(model, forecast, report, items, monkeypatch):
    assert "can be opened" not in report(model)
    monkeypatch.setattr(item_data, "MOST_ITEMS", 2)
    assert "Only the 2 largest items can be opened" in report(model)
    assert list(items(model, orders=cc.replenish(forecast, on_hand=STOCK, **TERMS))) == ["s005", "s004"]


@pytest.mark.parametrize("unfitted", [None, cc.ConformalForecaster(linear(), 6)])
def test_a_simulation_needs_no_fitted_model(played, report, unfitted):
    text, ours = report(unfitted, simulation=played), played.summary.iloc[0]
    assert f"covercast {ours['cost']:,.0f} {ours['holding_cost']:,.0f}" in text
    assert "3 reviews of 6 items, played over 16 Apr 2023 to 24 Apr 2023" in text
    costliest = played.by_item.query("policy == 'covercast'").sort_values("cost", ascending=False, kind="stable")
    assert re.findall(r"s\d{3}", text) == costliest["unique_id"].tolist()
    assert "Can I trust" not in text


@pytest.mark.parametrize(
    ("costs", "tone", "plain", "tuned"),
    [
        ([80, 100, 90], "good", "20.0% less than", "11.1% less than"),
        ([99, 110, 90], "unsure", "10.0% less than", "10.0% more than"),
        ([125, 100, 100], "bad", "25.0% more than", "25.0% more than"),
        ([0, 0, 0], "plain", "about the same as", "about the same as"),
        ([5, 0, 0], "bad", "more than", "more than"),
    ],
)
def test_a_loss_is_stated_as_plainly_as_a_win(played, report, tmp_path, costs, tone, plain, tuned):
    text = report(None, simulation=replace(played, summary=played.summary.assign(cost=np.array(costs, float))))
    assert f"covercast's orders cost {plain} the textbook rule's" in text
    assert f"cost {tuned} those of the best rule in hindsight, which was tuned on these very dates" in text
    assert f'class="verdict {tone}"' in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("fill", "stock", "words"),
    [
        (0.9, 120, "held 20.0% less than"),
        (0.9, 180, "held 20.0% more than"),
        (0.999, 500, "No setting of the rules"),
        (0.5, 10, "Every setting of the rules"),
        (0.8, 66, "held 10.0% more than"),
    ],
)
def test_for_a_target_stock_is_compared_at_the_same_fill(played, report, fill, stock, words):
    rates = [0.85, 0.95] * 3
    policy = np.repeat(["covercast", "normal safety stock", "periods of cover"], 2)
    curve = pd.DataFrame({"policy": policy, "fill_rate": rates, "service_level": rates})
    summary = played.summary.drop(columns="cost").assign(fill_rate=[fill, 0.8, 0.7], stock=[stock, 60.0, 50.0])
    curve = curve.assign(stock=[1.0, 2, 200, 300, 100, 200])
    text = report(None, simulation=replace(played, summary=summary, curve=curve, aim="fill_rate", target=0.9))
    assert words in text and "asked for a fill rate of 90.0%, and got" in text


def test_bad_input_is_refused_before_anything_is_written(model, forecast, played, tmp_path):
    orders = cc.replenish(forecast, on_hand=STOCK, **TERMS)
    cases = {
        "must be the result of simulate": (model, {"simulation": played.summary}),
        "model must be": (None, {}),
        "need a fitted model": (None, {"simulation": played, "orders": orders}),
        "goes with the result of replenish": (model, {"open_orders": COMING}),
        "lacks the columns": (model, {"orders": orders.drop(columns="cycle_demand")}),
        "more than one repeat order": (model, {"orders": pd.concat([orders, orders])}),
        "missing or negative": (model, {"orders": orders, "open_orders": COMING.assign(quantity=-1)}),
    }
    for message, (given, options) in cases.items():
        with pytest.raises(cc.InputError, match=message):
            write_report(given, tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())
