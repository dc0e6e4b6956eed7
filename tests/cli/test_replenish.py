"""Repeat orders from one run of `forecast`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covercast
from covercast.cli.exits import Exit

FORECAST = "forecast sales.csv --horizon 6 --out forecast.parquet"
WHEN = "--review-period 3 --lead-time 2"
REPEAT = f"{WHEN} --on-hand 0 --fill-rate 95"
IDS = ["001", "01", "1", "NA", "=A1", "<b>"]
SUPPLIERS = dict(zip(IDS, "aabbcc", strict=True))


@pytest.fixture(autouse=True)
def history(cli, sales):
    sales.to_csv("sales.csv", index=False)


@pytest.fixture(scope="module")
def forecast(sales):
    model = covercast.ConformalForecaster("auto", 6)
    return model.fit(sales, ["department"], "item", "date", "sales").predict_distribution()


def by_item(*values):
    return dict(zip(IDS, values, strict=True))


def write(name, **columns):
    pd.DataFrame({"item": IDS, **columns}).to_csv(name, index=False)


def assert_orders(expected):
    pd.testing.assert_frame_equal(pd.read_parquet("orders.parquet"), expected, check_dtype=False)
    assert expected["order"].sum() > 0


def test_costs_and_dated_orders(cli, forecast):
    write("costs.csv", review_period=[1, 2, 3] * 2, holding_cost=0.1, shortage_cost=[1, 4] * 3, pack=[1, 6] * 3)
    write("stock.csv", stock=[5, 0, 30, 60, 100, 250])
    Path("open.csv").write_text(
        "PO;Item;Order date;ETA;Qty\n7;<b>;;1 Apr 2024;80\n8;<b>;;03.04.2024;40\n9;NA;;20240328;9\n"
    )
    run = cli(f"{FORECAST} --costs costs.csv --stock stock.csv --open-orders open.csv --lead-time 1.5 --json")
    due = pd.to_datetime(["2024-04-01", "2024-04-03", "2024-03-28"])
    expected = covercast.replenish(
        forecast,
        lead_time=1.5,
        review_period=by_item(*[1, 2, 3] * 2),
        on_hand=by_item(5, 0, 30, 60, 100, 250),
        open_orders=pd.DataFrame({"item": ["<b>", "<b>", "NA"], "date": due, "quantity": [80, 40, 9]}),
        holding_cost=0.1,
        shortage_cost=by_item(*[1, 4] * 3),
        pack_size=by_item(*[1, 6] * 3),
    )
    assert_orders(expected)
    assert run.summary["units_ordered"] == expected["order"].sum()


def test_units_of_time_with_steps_for_the_blanks(cli, forecast):
    write("costs.csv", lead_time_hours=[24, 36, None, None, 48, 0], shelf_life_weeks=[1, None, None, 0.5, None, None])
    write("stock.csv", on_hand=-2, on_order=[0, 5, 10, None, 40, 80])
    terms = "--costs costs.csv --stock stock.csv --service-level 90"
    cli(f"{FORECAST} {WHEN} {terms} --backorders --capacity 900 --unit-volume 2")
    expected = covercast.replenish(
        forecast,
        lead_time=by_item(1, 1.5, 2, 2, 2, 0),
        review_period=3,
        on_hand=-2,
        open_orders=by_item(0, 5, 10, 0, 40, 80),
        shelf_life=by_item(7, 0, 0, 3.5, 0, 0),
        service_level=90,
        backorders=True,
        capacity=900,
        unit_volume=2,
    )
    assert_orders(expected)


def test_suppliers_their_minimums_and_their_deliveries(cli, forecast):
    write("costs.csv", vendor=list(SUPPLIERS.values()), cost=2)
    Path("minimums.csv").write_text("supplier,minimum\na,150\n")
    Path("past.csv").write_text("Vendor,Order date,Received\na,2024-01-01,2024-01-04\nc,2024-02-01,2024-02-02\n")
    cli(f"{FORECAST} {REPEAT} --costs costs.csv --supplier-minimum minimums.csv --deliveries past.csv --budget 1200")
    expected = covercast.replenish(
        forecast,
        lead_time=2,
        review_period=3,
        on_hand=0,
        fill_rate=95,
        unit_cost=2,
        budget=1200,
        supplier=SUPPLIERS,
        supplier_minimum={"a": 150, "b": 0, "c": 0},
        deliveries=pd.DataFrame({"supplier": ["a", "c"], "lead_time": [3, 1]}),
    )
    assert_orders(expected)


def test_the_sales_may_name_the_supplier(cli, sales):
    sales.rename(columns={"department": "supplier"}).to_csv("sales.csv", index=False)
    cli(f"{FORECAST} {WHEN} --on-hand 0 --service-level 90 --supplier-minimum 300 --lead-time-spread 0.5")
    orders = pd.read_parquet("orders.parquet").set_index("item")
    assert orders.loc[IDS[:3], "order"].sum() == pytest.approx(301, abs=1)
    assert set(orders.loc[IDS[:3], "flag"]) == {"topped up to the supplier's minimum"}


def test_for_a_single_order_the_cost_columns_keep_their_meaning(cli, forecast):
    write("costs.csv", holding_cost=1, shortage_cost=4, review_period=0)
    cli(f"{FORECAST} --costs costs.csv --lead-time 3 --on-hand 10 --on-order 5")
    assert_orders(covercast.newsvendor(forecast.total(steps=3), 4, 1, on_hand=10, on_order=5))


def test_a_lone_column_is_the_term_that_its_option_names(cli, forecast):
    write("under.csv", cost=4)
    write("over.csv", holding_cost=1)
    write("lead.csv", delivery=3)
    cli(f"{FORECAST} --underage-cost under.csv --overage-cost over.csv --lead-time lead.csv --budget 400")
    assert_orders(covercast.newsvendor(forecast.total(steps=3), 4, 1, budget=400))


def test_days_are_converted_where_sales_are_summed_to_weeks(cli):
    write("costs.csv", lead_time_days=[7, 10, 14] * 2, review_period_days=7)
    Path("open.csv").write_text("item,due,quantity\n<b>,2024-04-03,500\n")
    terms = "--costs costs.csv --on-hand 0 --open-orders open.csv --service-level 60"
    cli(f"{FORECAST} --freq W --horizon 3 {terms}")
    orders = pd.read_parquet("orders.parquet").set_index("item").loc[IDS]
    assert list((orders["arrival_date"] - orders["order_date"]).dt.days) == [14, 14, 21] * 2
    assert list(orders["on_order"]) == [0, 0, 0, 0, 0, 500]


def test_stores_zones_and_the_report(cli, sales):
    both = sales.assign(store=sales["department"], item=np.tile(np.repeat(list("abc"), 90), 2))
    both.drop(columns="department").assign(date=both["date"].dt.tz_localize("Asia/Tokyo")).to_parquet("sales.parquet")
    command = f"{FORECAST.replace('.csv', '.parquet')} {WHEN} --fill-rate 95"
    Path("stock.csv").write_text("item,stock\na,1\nb,2\nc,3\n")
    assert "Give it by store and item" in cli(f"{command} --stock stock.csv", Exit.INPUT).err
    Path("open.csv").write_text("store,item,due,quantity\nhome,b,2024-04-01,70\nhome,z,2024-04-01,5\n")
    Path("past.csv").write_text("item,lead_time_days\na,1\na,3\n")
    run = cli(f"{command} --on-hand 0 --open-orders open.csv --deliveries past.csv --report report.html")
    on_order = pd.read_parquet("orders.parquet").set_index(["store", "item"])["on_order"]
    assert on_order[on_order > 0].to_dict() == {("home", "b"): 70}
    assert "'home ¦ z', are in the tables but have no history" in run.err
    assert "<html" in Path("report.html").read_text(encoding="utf-8")


def test_a_discontinued_item_needs_no_terms(cli, sales):
    sales[(sales["item"] != "NA") | (sales["date"] < "2024-02-20")].to_csv("sales.csv", index=False)
    write("stock.csv", stock=[1, 1, 1, None, 1, 1], lead_time=[2, 2, 2, 40, 2, 2])
    assert "get no order" in cli(f"{FORECAST} --review-period 3 --fill-rate 95 --stock stock.csv").err
    assert set(pd.read_parquet("orders.parquet")["item"]) == set(IDS) - {"NA"}


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ("--service-level 90 --on-hand 0", "", "--review-period N, with a --lead-time"),
        ("--service-level 90 --on-order 0", "", "pass --review-period 0"),
        ("--service-level 90 --stock t.csv", "item,stock\n1,5", "Which is meant?"),
        ("--service-level 90 --open-orders t.csv", "item,due,quantity", "Which is meant?"),
        ("--service-level 90 --review-period 0 --open-orders t.csv", "item,due,quantity", "give --on-order"),
        ("--holding-cost 1 --shortage-cost 4", "", "give --underage-cost and --overage-cost"),
        ("--fill-rate 95 --review-period 0", "", "cannot use --fill-rate"),
        ("--service-level 90 --backorders", "", "cannot use --backorders"),
        ("--service-level 90 --costs t.csv", "item,shelf_life_days\n1,5", "column 'shelf_life_days'"),
        (f"{WHEN} --on-hand 0 --underage-cost 4 --overage-cost 1", "", "is held for later"),
        (f"{REPEAT} --costs t.csv", "item,overage\n1,5", "column 'overage'"),
        (f"{REPEAT} --service-level 90", "", "Orders need either --holding-cost"),
        (f"{WHEN} --on-hand 0 --holding-cost 1", "", "Orders need either --holding-cost"),
        (f"{WHEN} --fill-rate 95 --stock t.csv", "item,stock\n1,5", "5 items have no on_hand"),
        (f"{WHEN} --fill-rate 95", "", "need the stock"),
        ("--review-period 3 --on-hand 0 --fill-rate 95", "", "needs --lead-time"),
        (f"{REPEAT} --lead-time 3.5", "", "--horizon 7 or more"),
        (f"{REPEAT} --costs t.csv", "item,review_period_weeks\n1,1", "--horizon 9 or more"),
        (f"{REPEAT} --review-period 2.5", "", "whole number of steps, not 2.5"),
        (f"{REPEAT} --lead-time -1", "", "--lead-time must be"),
        (f"{REPEAT} --fill-rate 0.95", "", "Did you mean 95?"),
        (f"{REPEAT} --costs t.csv", "item,review_period\n1,0", "in two runs"),
        (f"{REPEAT} --review-period 0 --costs t.csv", "item,review_period\n1,3", "--ignore review_period"),
        (f"{REPEAT} --stock t.csv", "item,stock,on_order,due_date\n1,5,5,2024-04-01", "as --open-orders"),
        (f"{REPEAT} --on-order t.csv", "item,date,quantity\n1,2024-04-01,5", "as --open-orders"),
        (f"{REPEAT} --pack-size t.csv", "item,pack\nX1,6", "matches an item"),
        (f"{REPEAT} --open-orders t.csv", "item,due,quantity\nX1,2024-04-01,6", "matches an item"),
        (f"{REPEAT} --open-orders t.csv", "item,order_date,quantity\n1,2024-03-01,6", "due_date and quantity"),
        (f"{REPEAT} --open-orders t.csv", "item,due,quantity\n1,,6", "row 2: column 'due' is empty"),
        (f"{REPEAT} --open-orders t.csv", "item,due,quantity\n1,01/04/2024,6", "--dayfirst"),
        (f"{REPEAT} --open-orders t.csv", "item,due,quantity\n1,2024-04-01,-6", "negative"),
        (f"{REPEAT} --open-orders t.csv", "", "header alone"),
        (f"{REPEAT} --open-orders t.csv --on-order 6", "item,due,quantity\n1,2024-04-01,6", "not the sum"),
        (f"{REPEAT} --deliveries t.csv --lead-time-spread 1", "lead_time\n2", "not both"),
        (f"{REPEAT} --deliveries t.csv", "code,lead_time\n1,2", "must name its items"),
        (f"{REPEAT} --supplier-minimum t.csv", "supplier,minimum\na,2", "goes by supplier"),
        (f"{WHEN} --on-hand 0 --holding-cost 1 --shortage-cost 4 --shelf-life 3", "", "--unit-cost"),
    ],
)
def test_refused_before_any_training(cli, monkeypatch, options, table, message):
    monkeypatch.delattr(covercast.ConformalForecaster, "fit")
    Path("t.csv").write_text(f"{table}\n")
    assert message in cli(f"{FORECAST} {options}", Exit.INPUT).err
