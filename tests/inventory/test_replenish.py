"""`replenish` as users call it: its terms, its rows and its refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from panels import fitted, linear, long_frame, sales
from seeds import rng

from covercast import ConformalForecaster, InputError, newsvendor, replenish
from covercast.core.columns import REPLENISHMENT_COLUMNS

SALES = sales(6, 200).assign(store=lambda df: np.where(df.unique_id < "s003", "north", "south"))
IDS, LAST, DAY = SALES.unique_id.unique(), SALES.ds.max(), pd.Timedelta(1, "D")
COSTS = {"holding_cost": 0.1, "shortage_cost": 4}


def model_of(df):
    return fitted(df, linear(drop_auxiliary_columns=["store"]), horizon=8, static_features=["store"])


@pytest.fixture(scope="module")
def model():
    return model_of(SALES)


@pytest.fixture(scope="module")
def forecast(model):
    return model.predict_distribution()


def sheet(forecast, **terms):
    aim = {} if {"fill_rate", "service_level"} & set(terms) else COSTS
    usual = {"lead_time": 2, "review_period": 3, "on_hand": 10, "calibrate": "fill_rate" in terms}
    return replenish(forecast, **usual | aim | terms)


def due(days, quantity=8):
    return pd.DataFrame({"unique_id": IDS, "ds": LAST + days * DAY, "quantity": quantity})


def test_each_row_adds_up(forecast):
    rows = sheet(forecast, open_orders=due(2), unit_cost=2.5, calibrate=True)
    assert list(rows) == ["unique_id", *REPLENISHMENT_COLUMNS]
    dates = rows[["order_date", "arrival_date", "next_arrival_date"]].drop_duplicates().to_numpy().ravel()
    assert list(dates) == [LAST, LAST + 3 * DAY, LAST + 6 * DAY]
    assert (rows.on_hand == 10).all() and (rows.on_order == 8).all() and (rows.order % 1 == 0).all()
    np.testing.assert_allclose(rows.order_value, 2.5 * rows.order)
    np.testing.assert_allclose(rows.safety_stock, rows.stock_on_arrival + rows.order - rows.cycle_demand)
    np.testing.assert_allclose(rows.periods_of_cover, 3 * (rows.stock_on_arrival + rows.order) / rows.cycle_demand)
    np.testing.assert_allclose(rows.forecast_demand, forecast.total(steps=5).mean().iloc[:, -1], rtol=0.03)
    assert rows.expected_fill_rate.between(0.95, 1).all() and (rows.flag == "").all()


def test_lumpy_demand_in_the_cycle_is_the_difference_of_two_totals():
    lumpy = fitted(long_frame(rng().lognormal(2, 1.5, (40, 80)).round()), horizon=4).predict_distribution()
    before, until = (lumpy.total(steps=steps).mean().iloc[:, -1].sum() for steps in (3, 4))
    rows = sheet(lumpy, lead_time=3, review_period=1)
    assert (rows.forecast_demand - rows.cycle_demand).sum() == pytest.approx(before, rel=0.04)
    assert rows.forecast_demand.sum() == pytest.approx(until, rel=0.02)


@pytest.mark.parametrize("level", [70, 95])
def test_with_back_orders_the_order_is_the_quantile_less_the_position(forecast, level):
    rows = sheet(forecast, service_level=level, backorders=True, on_hand=-3, open_orders=due(1, 5))
    exact = newsvendor(forecast.total(steps=5), service_level=level, on_hand=-3, on_order=5).order
    assert (abs(rows.order - exact) <= 1 + 0.01 * exact).all()


def test_with_an_empty_shelf_lost_sales_are_not_bought_again(forecast):
    lost, waiting = (sheet(forecast, on_hand=0, backorders=each) for each in (False, True))
    assert (lost.stock_on_arrival == 0).all()
    np.testing.assert_allclose(waiting.stock_on_arrival, lost.cycle_demand - lost.forecast_demand, rtol=1e-4)
    assert (waiting.order - lost.order > 0.8 * (lost.forecast_demand - lost.cycle_demand)).all()


def test_an_open_order_counts_from_its_date(forecast):
    none = sheet(forecast, on_hand=0)
    assert_frame_equal(sheet(forecast, on_hand=8)[["order"]], sheet(forecast, on_hand=0, open_orders=due(1))[["order"]])
    with_it = sheet(forecast, on_hand=0, open_orders=due(3))
    assert (with_it.order == (none.order - 8).clip(lower=0)).all()
    assert (sheet(forecast, on_hand=0, open_orders=due(6)).order == none.order).all()
    late = sheet(forecast, on_hand=0, open_orders=due(-4))
    assert (late.order == sheet(forecast, on_hand=8).order).all() and late.flag.str.contains("overdue").all()


def test_yesterdays_sheet_is_a_table_of_open_orders(forecast):
    placed = sheet(forecast)
    named = placed[["unique_id", "arrival_date", "order"]].set_axis(["unique_id", "ds", "quantity"], axis=1)
    assert_frame_equal(sheet(forecast, open_orders=placed), sheet(forecast, open_orders=named))


def test_a_length_of_time_means_the_same_however_it_is_given(forecast):
    expected = sheet(forecast, lead_time=3.5)
    table = pd.DataFrame({"unique_id": IDS[::-1]})
    for given_as in (
        "3.5 days",
        "0.5 weeks",
        pd.Timedelta(84, "h"),
        dict.fromkeys(IDS, 3.5),
        table.assign(lead_time_hours=84),
        table.assign(lead_time=pd.Timedelta(84, "h"), other=1),
    ):
        assert_frame_equal(sheet(forecast, lead_time=given_as), expected)


def test_days_are_turned_into_weeks():
    weeks = sales(3, 80, times=pd.date_range("2022-01-02", periods=80, freq="W"))
    forecast = ConformalForecaster("auto", 4).fit(weeks).predict_distribution()
    in_days = sheet(forecast, lead_time="14 days", review_period="7 days")
    assert_frame_equal(in_days, sheet(forecast, lead_time=2, review_period=1))


def test_each_item_is_ordered_on_its_own_terms(forecast):
    terms = {"lead_time": [0, 1, 2, 3, 1.5, 4], "review_period": [1, 4, 2, 3, 5, 2], "pack_size": [1, 2, 3, 1, 6, 12]}
    table = pd.DataFrame({"unique_id": IDS, **terms})
    together = sheet(forecast, **dict.fromkeys(terms, table)).order
    for row, own in table.drop(columns="unique_id").to_dict("index").items():
        alone = sheet(forecast, **own).order[row]
        assert abs(together[row] - alone) <= own["pack_size"] + 0.02 * alone


def test_unreliable_deliveries_take_more_stock(forecast):
    terms = {"on_hand": 100, "service_level": 95}
    certain = sheet(forecast, **terms).order
    assert sheet(forecast, **terms, lead_time_spread=1).order.sum() > certain.sum() + 20
    ordered = pd.date_range("2023-01-01", periods=30)
    past = pd.DataFrame({"store": "south", "ordered": ordered, "received": ordered + np.tile([1, 2, 4], 10) * DAY})
    late = sheet(forecast, **terms, deliveries=past, supplier="store").order
    assert (late[:3] == certain[:3]).all() and late[5] > certain[5] + 20
    punctual = sheet(forecast, **terms, deliveries=pd.DataFrame({"lead_time": [2] * 9})).order
    assert (punctual == certain).all()


@settings(max_examples=25)
@given(st.integers(1, 12), st.integers(0, 40), st.integers(0, 600), st.integers(0, 300), st.integers(0, 250))
def test_orders_keep_every_term_at_once(forecast, pack, smallest, budget, capacity, least):
    terms = {"pack_size": pack, "minimum_order": smallest, "unit_cost": 2, "budget": budget, "capacity": capacity}
    rows = sheet(forecast, **terms, supplier="store", supplier_minimum=least)
    assert (rows.order % pack == 0).all() and ((rows.order == 0) | (rows.order >= smallest)).all()
    assert rows.order_value.sum() <= budget and rows.order.sum() <= capacity
    by_supplier = rows.order_value.groupby(np.arange(6) // 3).sum()
    assert ((by_supplier == 0) | (by_supplier >= least)).all()


def test_a_budget_is_spent_and_its_cuts_are_flagged(forecast):
    free, limited = sheet(forecast), sheet(forecast, budget=150)
    assert limited.order.sum() == 150 < free.order.sum()
    assert (limited.flag.str.contains("budget") == (limited.order < free.order)).all()


def test_a_small_order_is_topped_up_or_put_off_whichever_costs_less(forecast):
    free = sheet(forecast).order
    least = {"north": free[:3].sum() + 6, "south": 50_000}
    rows = sheet(forecast, supplier="store", supplier_minimum=least)
    assert least["north"] <= rows.order[:3].sum() <= least["north"] + 2 and "topped up" in " ".join(rows.flag[:3])
    assert (rows.order[3:] == 0).all() and rows.flag[3:].str.contains("put off").all()


def test_a_minimum_far_over_the_need_is_flagged(forecast):
    rows = sheet(forecast, service_level=95, on_hand=0, minimum_order=100)
    assert (rows.order >= 100).all()
    assert rows.flag[0] == "pack or minimum is far over the need" and rows.flag[5] == ""


def test_a_need_far_over_the_best_sales_is_flagged(forecast):
    rows = sheet(forecast.adjust(pd.DataFrame({"unique_id": ["s005"], "factor": 10})))
    assert rows.flag.tolist() == [""] * 5 + ["need is far over its best sales"]


def test_a_short_shelf_life_lowers_the_order(forecast):
    keeps, perishes = (sheet(forecast, on_hand=0, unit_cost=3, shelf_life=life) for life in (0, 2))
    assert (keeps.expected_waste == 0).all() and (perishes.expected_waste > 0).all()
    assert (perishes.order < 0.85 * keeps.order).all()


def test_a_warehouse_orders_on_its_stores_total(forecast):
    stock = pd.DataFrame({"store": ["south", "north"], "on_hand": [0, 500]})
    rows, apart = sheet(forecast.total(by="store"), on_hand=stock), sheet(forecast, on_hand=0)
    assert rows.store.tolist() == ["north", "south"] and rows.order[0] == 0
    assert rows.cycle_demand[1] == pytest.approx(apart.cycle_demand[3:].sum(), rel=0.05)
    assert rows.cycle_demand[1] < rows.order[1] < apart.order[3:].sum()


def test_a_planners_adjustment_reaches_the_order(forecast):
    doubled = forecast.adjust(pd.DataFrame({"unique_id": ["s005"], "factor": 2}))
    before, after = (sheet(each, on_hand=0).order for each in (forecast, doubled))
    assert (after[:5] == before[:5]).all() and after[5] == pytest.approx(2 * before[5], rel=0.1)


def test_negative_stock_is_taken_as_zero_unless_orders_wait(forecast):
    rows = sheet(forecast, on_hand=-7)
    assert (rows.order == sheet(forecast, on_hand=0).order).all() and rows.flag.str.contains("negative").all()


def test_the_first_sale_after_a_quiet_spell_is_not_the_tail_of_later_ones():
    woken = long_frame([[0] * 40 + [1, 2, 1, 2, 0, 4, 1, 2, 4, 2]], pd.date_range("2020-01-01", periods=50, freq="MS"))
    forecast = ConformalForecaster("auto", 3).fit(woken).predict_distribution()
    assert sheet(forecast, lead_time=0, review_period=1, on_hand=0, service_level=95).order.item() <= 15


def test_a_discontinued_item_gets_no_order():
    forecast = model_of(SALES[(SALES.unique_id != "s005") | (SALES.ds < LAST - 50 * DAY)]).predict_distribution()
    rows = sheet(forecast, on_hand=0, fill_rate=95)
    assert (rows.order[5], rows.flag[5]) == (0, "discontinued") and (rows.order[:5] > 0).all()


def test_an_item_whose_sales_end_early_is_still_ordered_today(forecast):
    behind = model_of(SALES[(SALES.unique_id != "s005") | (SALES.ds <= LAST - 2 * DAY)]).predict_distribution()
    complete, rows = (sheet(each, on_hand=90, open_orders=due(4, 60)) for each in (forecast, behind))
    assert (rows.order_date == LAST).all() and (rows.arrival_date == LAST + 3 * DAY).all()
    assert rows.order[5] == pytest.approx(complete.order[5], abs=0.15 * complete.forecast_demand[5])
    assert rows.flag.tolist() == [""] * 5 + ["sales end before the order date"]


def test_nothing_is_bought_for_days_that_are_closed(model):
    plan = model.future_frame()
    rows = sheet(model.predict_distribution(X_df=plan.assign(closed=plan.ds > LAST + 2 * DAY)), on_hand=0, fill_rate=95)
    assert (rows.cycle_demand == 0).all() and (rows.order == 0).all()


@pytest.mark.parametrize("aim", ["fill_rate", "service_level"])
def test_demand_after_an_items_expiry_inflates_no_order(forecast, aim):
    terms = {"on_hand": 0, aim: 95, "calibrate": True}
    keeps, rows = sheet(forecast, **terms), sheet(forecast, **terms, shelf_life=dict.fromkeys(IDS, 0) | {"s005": 1})
    assert rows.order[:5].sum() == pytest.approx(keeps.order[:5].sum(), rel=0.1) and rows.order[5] < keeps.order[5] / 2
    assert rows.flag.tolist() == [""] * 5 + ["expires before the next arrival"]


def test_a_very_late_delivery_is_overtaken_and_so_counts_for_one_more_cycle(forecast):
    def orders(latest):
        return sheet(forecast, on_hand=0, fill_rate=95, deliveries=pd.DataFrame({"lead_time": [2] * 19 + [latest]}))

    assert orders(50).order.sum() == pytest.approx(orders(5).order.sum(), rel=0.15)


def test_amounts_that_are_not_counts_scale_with_their_unit():
    kilos = sales(4, 150, counts=False)
    small, large = (
        sheet(fitted(kilos.assign(y=kilos.y * unit), horizon=5).predict_distribution(), on_hand=unit, calibrate=True)
        for unit in (1, 1024)
    )
    assert (small.order % 1 > 0).all()
    np.testing.assert_allclose(large.order, 1024 * small.order, rtol=0.02)


def test_polars_gives_the_same_orders_and_asking_changes_nothing(model, forecast):
    polars = model_of(pl.from_pandas(SALES)).predict_distribution()
    rows = sheet(polars, fill_rate=95, open_orders=pl.from_pandas(due(2)))
    expected = sheet(forecast, fill_rate=95, open_orders=due(2))
    assert isinstance(rows, pl.DataFrame) and rows["order"].to_list() == expected.order.tolist()
    assert_frame_equal(sheet(model.predict_distribution(), fill_rate=95, open_orders=due(2)), expected)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"lead_time": 6}, "horizon of 9 or more"),
        ({"lead_time": -1}, "lead_time is missing or negative"),
        ({"lead_time": "3 fortnights"}, "such as '10 days'"),
        ({"review_period": 0}, "use newsvendor"),
        ({"review_period": 1.5}, "whole number"),
        ({"on_hand": {"s000": 1}}, "s001"),
        ({"on_hand": np.nan}, "on_hand is missing"),
        ({"holding_cost": 0}, "no order would be too large"),
        ({"shortage_cost": None}, "Give either"),
        ({"fill_rate": 95, "service_level": 95}, "Give either"),
        ({"fill_rate": 0.95}, "percent"),
        ({"fill_rate": 95, "calibrate": False}, "calibrate must be True"),
        ({"shelf_life": 3}, "unit_cost"),
        ({"open_orders": due(1, -1)}, "negative"),
        ({"open_orders": due(1).assign(unique_id="other")}, "open_orders names"),
        ({"open_orders": due(1).rename(columns={"ds": "eta"})}, "'ds' and 'quantity'"),
        ({"deliveries": pd.DataFrame({"unique_id": ["other"], "lead_time": 3})}, "deliveries names 'other'"),
        ({"deliveries": pd.DataFrame({"lead_time": [3]}), "lead_time_spread": 1}, "not both"),
        ({"supplier_minimum": dict(zip(IDS, range(6), strict=True))}, "differs"),
    ],
)
def test_a_bad_term_is_refused_with_its_cause(forecast, terms, cause):
    with pytest.raises(InputError, match=cause):
        sheet(forecast, **terms)


def test_only_a_forecast_of_single_steps_is_taken(model, forecast):
    with pytest.raises(InputError, match="total over steps"):
        sheet(forecast.total(steps=5))
    with pytest.raises(InputError, match="predict_distribution"):
        sheet(model.predict_interval())
