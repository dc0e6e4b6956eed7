"""What a state remembers of orders, from night to night and from earlier releases."""

import json
from pathlib import Path

import pandas as pd
import pytest

import covercast
from covercast.cli.exits import Exit

DAYS = pd.date_range("2024-03-27", "2024-03-30")
START = "forecast history.csv --horizon 4 --state state --out forecast.parquet"
UPDATE = "update night.csv --state state --out forecast.parquet --json"
MANIFEST = Path("state/state.json")


@pytest.fixture(autouse=True)
def history(cli, sales):
    sales[sales["date"] < DAYS[0]].to_csv("history.csv", index=False)
    sales[sales["date"] == DAYS[0]].to_csv("night.csv", index=False)


@pytest.fixture
def costs(sales):
    return lambda **columns: pd.DataFrame({"item": sales["item"].unique(), **columns}).to_csv("costs.csv", index=False)


def orders():
    return pd.read_parquet("orders.parquet")


def stored_forecast():
    return covercast.ConformalForecaster.load(*Path("state").glob("model.*.zip")).predict_distribution()


def assert_orders(expected):
    pd.testing.assert_frame_equal(orders(), expected.astype({"item": object}), check_dtype=False)


def assert_replenished(**terms):
    assert_orders(covercast.replenish(stored_forecast(), **terms))


def as_before_review_periods(version):
    manifest = json.loads(MANIFEST.read_text())
    del manifest["notes"]["repeats"]
    manifest["notes"]["request"]["terms"].pop("review_period", None)
    MANIFEST.write_text(json.dumps(manifest | {"format": version}))


def test_each_nights_orders_are_the_next_nights_open_orders(cli, sales):
    Path("open.csv").write_text("item,due_date,quantity\n")
    cli(f"{START} --review-period 1 --lead-time 2 --fill-rate 95 --on-hand 20 --open-orders open.csv")
    placed = orders()
    for day in DAYS[:3]:
        sales[sales["date"] == day].to_csv("night.csv", index=False)
        (coming := placed[placed["arrival_date"] > day]).to_csv("open.csv", index=False)
        summary = cli(f"{UPDATE} --on-hand 20 --open-orders open.csv").summary
        assert_replenished(lead_time=2, review_period=1, on_hand=20, fill_rate=95, open_orders=coming)
        assert (orders()["on_order"].sum(), summary["units_ordered"]) == (
            coming["order"].sum(),
            orders()["order"].sum(),
        )
        placed = pd.concat([placed, orders()], ignore_index=True)
    issued = pd.concat(map(pd.read_parquet, sorted(Path("state/issued").glob("orders-*"))), ignore_index=True)
    pd.testing.assert_frame_equal(issued, placed)

    assert "open.csv" not in MANIFEST.read_text()
    assert "--open-orders or --on-order" in cli(f"{UPDATE} --on-hand 20", Exit.INPUT).err
    assert cli(UPDATE).summary["units_ordered"] is None
    coming.groupby("item")["order"].sum().to_csv("totals.csv")
    cli(f"{UPDATE} --on-hand 20 --open-orders open.csv --on-order totals.csv")
    assert_replenished(lead_time=2, review_period=1, on_hand=20, fill_rate=95, open_orders=coming)
    cli(f"{UPDATE} --on-hand 20 --on-order 0")
    assert_replenished(lead_time=2, review_period=1, on_hand=20, fill_rate=95)


def test_the_aim_given_last_holds(cli, costs):
    costs(holding_cost=0.1, shortage_cost=2, pack_size=5)
    cli(f"{START} --review-period 2 --lead-time 1 --costs costs.csv --on-hand 0 --budget 9000 --backorders")
    same = {"lead_time": 1, "review_period": 2, "on_hand": 0, "pack_size": 5}
    for options, aim in (
        ("--fill-rate 90 --ignore budget --lost-sales", {"fill_rate": 90}),
        ("", {"fill_rate": 90}),
        ("--service-level 80", {"service_level": 80}),
        ("--costs costs.csv", {"holding_cost": 0.1, "shortage_cost": 2}),
    ):
        cli(f"{UPDATE} --on-hand 0 {options}")
        assert_replenished(**same, **aim)
    assert not {"budget", "fill_rate", "service_level"} & set(
        json.loads(MANIFEST.read_text())["notes"]["request"]["terms"]
    )


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_state_keeps_its_single_orders(cli, costs, version):
    costs(holding_cost=1, shortage_cost=4)
    cli(f"{START} --costs costs.csv --lead-time 3 --budget 500 --on-hand 5 --review-period 0")
    as_before_review_periods(version)
    # Columns that had no meaning then.
    costs(holding_cost=1, shortage_cost=4, review_period=1, shelf_life_days=9, cost=10, eta="soon")
    for _ in range(2):
        assert "review_period, shelf_life_days, cost, eta are not used" in cli(f"{UPDATE} --on-hand 5").err
        assert_orders(covercast.newsvendor(stored_forecast().total(steps=3), 4, 1, on_hand=5, budget=500))
    assert json.loads(MANIFEST.read_text())["notes"]["request"]["terms"]["review_period"] == 0


def test_an_old_state_that_never_ordered_is_asked(cli):
    cli(START)
    as_before_review_periods(2)
    assert cli(UPDATE).summary["units_ordered"] is None
    assert "Which is meant?" in cli(f"{UPDATE} --service-level 90 --on-hand 0", Exit.INPUT).err


def test_only_an_old_state_takes_stock_with_no_review_period(cli):
    cli(f"{START} --service-level 90")
    assert "Which is meant?" in cli(f"{UPDATE} --on-hand 9999", Exit.INPUT).err
    as_before_review_periods(2)
    assert cli(f"{UPDATE} --on-hand 9999").summary["units_ordered"] == 0


def test_a_change_of_rule_takes_no_lead_time_or_cost_along(cli, costs):
    costs(holding_cost=1, shortage_cost=4, shelf_life=3, unit_cost=1)
    cli(f"{START} --costs costs.csv --lead-time 3 --ignore shelf_life")
    as_before_review_periods(2)
    before, repeat = MANIFEST.read_text(), f"{UPDATE} --on-hand 0 --review-period 2"
    assert "remembers --costs and --lead-time from single" in cli(repeat, Exit.INPUT).err
    assert "remembers --costs from single" in cli(f"{repeat} --lead-time 1", Exit.INPUT).err
    assert "the horizon is 4" in cli(f"{repeat} --lead-time 3 --costs costs.csv", Exit.INPUT).err
    assert MANIFEST.read_text() == before
    assert "rule of ordering has changed" in cli(f"{repeat} --lead-time 1 --fill-rate 95").err
    cli(f"{UPDATE} --on-hand 0")
    assert_replenished(lead_time=1, review_period=2, on_hand=0, fill_rate=95, shelf_life=3, unit_cost=1)

    single = f"{UPDATE} --on-hand 0 --review-period 0 --service-level 90"
    assert "--ignore shelf_life" in cli(single, Exit.INPUT).err
    assert "remembers --lead-time from repeat" in cli(f"{single} --ignore shelf_life", Exit.INPUT).err
    cli(f"{single} --ignore shelf_life --lead-time 3")
    assert list(orders()["order"]) == list(
        covercast.newsvendor(stored_forecast().total(steps=3), service_level=90).order
    )
