import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from panels import KEYS, fitted, numbers, sales, split
from scipy.stats import norm

from covercast import MSCP, InputError, UnsupportedLevelError, marginal_benefit, newsvendor, replay_orders
from covercast.core.distribution import Distribution
from covercast.core.pools import ScorePools

TRAIN, TEST = split(sales(4, 150, features=True), 4)
DEMAND = np.arange(80)
POOL = ScorePools.from_scores(np.random.default_rng(0).gamma(2, size=400) - 2)
ITEMS = SimpleNamespace(
    distribution=Distribution(POOL, np.zeros(3, int), np.array([1.0, 4, 7]), np.array([1.0, 2, 2]), np.zeros(3), True)
)
PMF = np.array([ITEMS.distribution.pmf(k) for k in DEMAND]).T


def cost(item, stock, underage, overage):
    return PMF[item] @ (underage * np.maximum(DEMAND - stock, 0) + overage * np.maximum(stock - DEMAND, 0))


@pytest.fixture(scope="module")
def model():
    return fitted(TRAIN, static_features=["store"])


@pytest.fixture(scope="module")
def forecast(model):
    return model.predict_distribution(X_df=TEST.assign(margin=3.0))


@given(st.floats(0.2, 20), st.floats(0.5, 5), st.integers(-2, 9), st.integers(1, 6), st.integers(0, 14))
def test_orders_and_expectations_match_brute_force(underage, overage, on_hand, pack, smallest):
    result = newsvendor(ITEMS, underage, overage, on_hand=on_hand, on_order=1, pack_size=pack, minimum_order=smallest)
    feasible = [0, *(order for order in range(pack, 60, pack) if order >= smallest)]
    for item, row in result.iterrows():
        stock = on_hand + 1 + row["order"]
        assert row["order"] in feasible
        assert row["expected_cost"] == pytest.approx(cost(item, stock, underage, overage))
        assert row["expected_cost"] == pytest.approx(
            min(cost(item, on_hand + 1 + o, underage, overage) for o in feasible)
        )
        assert row["expected_leftover"] == pytest.approx(cost(item, stock, 0, 1), abs=1e-9)
        assert row["fill_rate"] == pytest.approx(max(0, 1 - cost(item, stock, 1, 0) / (PMF[item] @ DEMAND)))
        assert row["in_stock_probability"] == pytest.approx(PMF[item] @ (stock >= DEMAND))


@given(st.integers(0, 60), st.integers(5, 40), st.lists(st.integers(1, 3), min_size=6, max_size=6), st.integers(0, 5))
def test_allocations_match_brute_force(budget, capacity, draws, smallest):
    price, packs, underage = np.array(draws[:3]), np.array(draws[3:]), np.array([9, 4, 6])
    limits = {"budget": budget, "unit_cost": price, "capacity": capacity}
    result = newsvendor(ITEMS, underage, 1, pack_size=packs, minimum_order=smallest, **limits)
    choices = [
        {o: cost(i, o, underage[i], 1) for o in range(0, 18, packs[i]) if o == 0 or o >= smallest} for i in range(3)
    ]
    plans = [plan for plan in itertools.product(*choices) if price @ plan <= budget and sum(plan) <= capacity]
    assert tuple(result["order"]) in plans
    best = min(sum(costs[order] for costs, order in zip(choices, plan, strict=True)) for plan in plans)
    assert result["expected_cost"].sum() == pytest.approx(best)


def test_a_large_allocation_equalises_marginal_benefit():
    random, n = np.random.default_rng(0), 2000
    rows = Distribution(POOL, np.zeros(n, int), random.uniform(5, 30, n), random.uniform(1, 5, n), np.zeros(n), True)
    order = newsvendor(SimpleNamespace(distribution=rows), 4, 1, budget=30_000)["order"].to_numpy()
    assert order.sum() == 30_000
    assert rows.cdf(order - 1).max() <= rows.cdf(order).min() + 1e-9


def test_a_service_level_is_reached_by_the_smallest_order():
    result = newsvendor(ITEMS, service_level=90, pack_size=4)
    assert (result["in_stock_probability"] >= 0.9).all()
    assert (ITEMS.distribution.cdf(result["order"].to_numpy() - 4) < 0.9).all()


def test_marginal_benefit_is_the_drop_in_cost(forecast):
    result = marginal_benefit(ITEMS, 4, 1, 12)
    expected = [cost(item, k - 1, 4, 1) - cost(item, k, 4, 1) for item in range(3) for k in range(1, 13)]
    np.testing.assert_allclose(result["marginal_benefit"], expected, atol=1e-9)
    gains = marginal_benefit(forecast, 4, 1, range(1, 200))
    worthwhile = (gains["marginal_benefit"] > 0).groupby([gains[key] for key in KEYS]).sum()
    assert worthwhile.tolist() == newsvendor(forecast, 4, 1)["order"].tolist()


def test_continuous_orders_are_the_quantile():
    forecast = fitted(sales(counts=False)).predict_distribution()
    np.testing.assert_allclose(newsvendor(forecast, 4, 1)["order"], forecast.ppf(0.8)["m-q-80"])
    assert (newsvendor(forecast, 4, 1, pack_size=0.5)["order"] % 0.5 == 0).all()
    assert newsvendor(forecast, 4, 1, budget=100)["order"].sum() == pytest.approx(100, abs=0.1)


def test_costs_in_every_form_agree(forecast):
    ids, expected = TEST["unique_id"].unique(), newsvendor(forecast, 3, 1)
    tables = pd.DataFrame({"unique_id": ids, "c": 3}), TEST.assign(underage_cost=3)[::-1]
    for form in ("margin", dict.fromkeys(ids, 3), pd.Series(3, ids), *tables):
        assert_frame_equal(newsvendor(forecast, form, 1), expected)
    by_item = newsvendor(forecast, pd.DataFrame({"unique_id": ids[::-1], "c": [9, 4, 3, 1]}), 1)
    assert by_item["critical_ratio"].tolist() == np.repeat([0.5, 0.75, 0.8, 0.9], 4).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"underage_cost": {"s000": 1}, "overage_cost": 1}, "missing rows for 's001'"),
        ({"underage_cost": {"s000": 1, "s001": 1, "s002": -1, "s003": None}, "overage_cost": 1}, "'s002', 's003'"),
        ({"underage_cost": "profit", "overage_cost": 1}, "not a column"),
        ({"underage_cost": 0, "overage_cost": 0}, "Both costs are zero"),
        ({"underage_cost": 1}, "either both"),
        ({"underage_cost": 1, "overage_cost": 1, "service_level": 90}, "either both"),
        ({"service_level": 0.9}, r"Did you mean 90\?"),
        ({"service_level": 90, "pack_size": 0}, "pack_size"),
        ({"service_level": 90, "budget": -1}, "budget"),
    ],
)
def test_refusals(forecast, options, message):
    with pytest.raises(InputError, match=message):
        newsvendor(forecast, **options)


def test_a_ratio_beyond_the_scores_is_never_capped():
    forecast = fitted(sales(), method=MSCP("series", None), n_windows=9).predict_distribution()
    assert np.isfinite(newsvendor(forecast, 9, 1)["order"]).all()
    with pytest.raises(UnsupportedLevelError, match=r"highest available is 0\.9\b"):
        newsvendor(forecast, 19, 1)


def test_replay_scores_each_policy(model, forecast):
    total = forecast.total()
    y, point = TEST.groupby("unique_id")["y"].sum().to_numpy(), numbers(total.to_frame())[:, 0]
    scored = model.backtest_.to_frame()
    sums = (scored["y"] - scored["m"]).groupby([scored["unique_id"], scored["cutoff"]]).sum(min_count=4)
    safety = norm.ppf(0.8) * np.sqrt((sums**2).groupby("unique_id").mean().to_numpy())
    stocks = [newsvendor(total, 4, 1)["order"], np.rint(point).clip(0), np.rint(point + safety).clip(0)]
    result = replay_orders(total, TEST, 4, 1)
    assert result["policy"].tolist() == ["covercast", "point forecast", "normal safety stock"]
    np.testing.assert_allclose(result["cost"], [np.maximum(4 * (y - s), s - y).sum() for s in stocks])
    np.testing.assert_allclose(result["fill_rate"], [np.minimum(y, s).sum() / y.sum() for s in stocks])
    assert replay_orders(total, TEST, 4, 1, orders=newsvendor(total, 4, 1, budget=20))["ordered"][0] == 20
