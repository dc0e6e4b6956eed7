"""`simulate`, and through it whether repeat orders do what was asked."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import linear, long_frame, sales
from seeds import margin, rng, seed, sigmas, slack

from covercast import MSCP, ConformalForecaster, InputError, replenish, simulate

SALES = sales(5, 120, features=True)
TERMS = {"lead_time": 2, "review_period": 2, "holding_cost": 0.1, "shortage_cost": 2}


def forecaster(horizon=4):
    # The plain spread keeps these quick.
    return ConformalForecaster(linear(), horizon, method=MSCP(scale="history"), random_state=seed())


def played(df=SALES, **options):
    return simulate(forecaster(), df, **TERMS | {"n_reviews": 4, "on_hand": 20, "static_features": ["store"]} | options)


def ours(table):
    return table[table.policy == "covercast"]


@pytest.fixture(scope="module")
def result():
    return played()


def test_it_is_the_loop_that_a_user_would_write(result):
    times, ids, model = np.sort(SALES.ds.unique()), SALES.unique_id.unique(), forecaster()
    demand, start = SALES.y.to_numpy(float).reshape(5, -1), 120 - 10
    stock, arrivals, orders, cost = np.full(5, 20.0), np.zeros((5, 120)), [], 0
    model.fit(SALES[SALES.ds < times[start]], static_features=["store"])
    for now in range(start, 120):
        if now in range(start, start + 8, 2):
            plan = SALES[SALES.ds.isin(times[now : now + 4])].drop(columns=["y", "store"])
            forecast = model.update(SALES[SALES.ds < times[now]]).predict_distribution(X_df=plan)
            due = pd.DataFrame({"unique_id": ids, "ds": times[now], "quantity": arrivals[:, now]})
            arrivals[:, now + 2] = replenish(forecast, on_hand=pd.Series(stock, ids), open_orders=due, **TERMS).order
            orders += arrivals[:, now + 2].tolist()
        left = stock + arrivals[:, now] - demand[:, now]
        stock = left.clip(0)
        cost += (0.1 * stock + 2 * (stock - left)).sum() * (now >= start + 2)
    assert result.orders.order.tolist() == orders
    assert ours(result.summary).cost.item() == pytest.approx(cost)


def test_no_order_knows_a_later_sale(result):
    third = result.orders.ds.unique()[2]
    other = played(SALES.assign(y=SALES.y.where(SALES.ds <= third, 3 * SALES.y))).orders
    assert_frame_equal(other[other.ds <= third], result.orders[result.orders.ds <= third])
    assert other.order[other.ds > third].sum() > result.orders.order[result.orders.ds > third].sum()


def test_the_tables_agree(result):
    summary = result.summary.set_index("policy")
    for table, names in ((result.by_item, ["cost", "stock", "demand", "short"]), (result.by_date, ["demand", "short"])):
        assert_frame_equal(table.groupby("policy", sort=False)[names].sum(), summary[names])
    np.testing.assert_allclose(summary.fill_rate, 1 - summary.short / summary.demand)
    assert summary.cost["best rule in hindsight"] == result.curve.cost[result.curve.policy != "covercast"].min()
    curve = ours(result.curve)
    assert curve.stock.is_monotonic_increasing and curve.fill_rate.iloc[0] < 0.9 < 0.99 < curve.fill_rate.iloc[-1]
    assert (result.aim, result.target) == ("cost", None)


def test_polars_gives_the_same_and_the_model_is_left_alone(result):
    model = forecaster()
    other = simulate(model, pl.from_pandas(SALES), **TERMS, n_reviews=4, on_hand=20, static_features=["store"])
    assert isinstance(other.summary, pl.DataFrame) and other.orders["order"].to_list() == result.orders.order.tolist()
    assert not hasattr(model, "state_")


def test_poisson_demand_costs_about_the_least_possible():
    """Zipkin (2008): with a mean of 5, a lead time of 3 and lost sales at 9, no policy costs under 6.53 a period."""
    model = ConformalForecaster(linear(lags=[1], lag_transforms={}), 4, method=MSCP(scale="history"))
    terms = {"lead_time": 3, "review_period": 1, "holding_cost": 1, "shortage_cost": 9, "on_hand": 22}
    result = simulate(model, long_frame(rng().poisson(5, (300, 130))), **terms, n_reviews=30)
    costs = ours(result.by_item).cost / 30
    assert abs(costs.mean() - 6.53) < 0.03 * 6.53 + margin(costs)
    assert ours(result.summary).cost.item() < 0.95 * result.summary.cost[1]


@pytest.fixture(scope="module")
def lumpy():
    random = rng(1)
    return long_frame(random.negative_binomial(3, 3 / (3 + np.geomspace(4, 30, 200)[:, None]), (200, 110)))


@pytest.mark.parametrize("backorders", [False, True])
def test_a_fill_rate_is_met(lumpy, backorders):
    terms = {"lead_time": 1, "review_period": 2, "fill_rate": 93, "backorders": backorders}
    items = ours(simulate(forecaster(3), lumpy, **terms, n_reviews=10).by_item)
    # The error of a ratio, doubled in variance for the backtest's own luck.
    error = np.sqrt(2) * (items.short - 0.07 * items.demand).sem() / items.demand.mean()
    assert abs(items.short.sum() / items.demand.sum() - 0.07) < sigmas() * error


def test_each_service_level_is_met_by_the_items_that_share_it(lumpy):
    level = pd.Series(np.tile([70, 95], 100), lumpy.unique_id.unique())
    result = simulate(forecaster(3), lumpy, lead_time=2, review_period=1, service_level=level, n_reviews=16)
    got = ours(result.by_item).service_level.groupby(level.to_numpy()).mean()
    assert (abs(got - got.index / 100) < slack(got.index / 100, 1600, 3000, checks=2)).all()
    assert (result.aim, result.target) == ("service_level", 0.825)


def test_the_correction_takes_back_the_service_that_packs_add(lumpy):
    """Packs round every order up, so the plain quantile gives far more service than was asked for."""
    terms = {"lead_time": 1, "review_period": 1, "service_level": 80, "pack_size": 24, "n_reviews": 12}
    plain, corrected = (
        ours(simulate(forecaster(2), lumpy, **terms, calibrate=each).summary).service_level.item()
        for each in (False, True)
    )
    assert abs(corrected - 0.8) < slack(0.8, 2400, 6000) < plain - 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_reviews": 70}, "too short for 70 reviews"),
        ({"n_reviews": 0}, "n_reviews"),
        ({"lead_time": 3}, "horizon of 5 or more"),
        ({"open_orders": SALES}, "nothing on order"),
        ({"holding_costs": 1}, "holding_costs"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        played(**options)
