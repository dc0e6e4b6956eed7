"""The marginal rule and the stockroom, against a shelf that is walked unit by unit."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covercast.forecast.scenarios import Paths
from covercast.inventory.cycle import Cycle
from covercast.inventory.items import Stock
from covercast.inventory.lead_times import LeadTimes
from covercast.inventory.policy import Aim, Costs, Policy
from covercast.inventory.stockroom import Stockroom, Trade
from covercast.inventory.terms import Lots

ONE = np.ones(1)


def policy_of(lead, review, shortage=4.0, holding=1.0, backorders=False, life=np.inf, waste=0.0, pack=1):
    costs = Costs(Aim.COST, 0 * ONE, shortage * ONE, holding * ONE, waste * ONE)
    lead, review = LeadTimes(np.array([[float(lead)]])), np.array([review])
    return Policy(lead, lead, review, life * ONE, Lots(pack * ONE, pack * ONE), costs, backorders)


def cycle_of(demand, on_hand, due, policy):
    """`demand` is (paths, periods)."""
    totals = np.pad(np.cumsum(demand, axis=1), ((0, 0), (1, 0))).T[:, None].astype(np.float32)
    paths = Paths(totals, np.full(len(demand), 1 / len(demand), np.float32), np.array([True]))
    return Cycle(paths, Stock(on_hand * ONE, np.array([due], float)), policy)


def walk(demand, on_hand, arrivals, backorders=False, life=np.inf, held_life=np.inf):
    """(3, periods) the stock at each period's end, less back orders; the demand not met in it; and its waste."""
    shelf, owed, rows = deque([held_life - 1] * on_hand), 0, []
    for now, (wanted, arriving) in enumerate(zip(demand, arrivals, strict=True)):
        shelf.extend([now + life - 1] * int(arriving))
        owed += wanted
        while owed and shelf:
            owed -= 1
            shelf.popleft()
        short, owed, fresh = min(owed, wanted), owed * backorders, deque(last for last in shelf if last > now)
        rows.append((len(fresh) - owed, short, len(shelf) - len(fresh)))
        shelf = fresh
    return np.array(rows).T


def with_order(due, lead, order):
    return np.array(due) + order * (np.arange(len(due)) == lead)


@st.composite
def situations(draw, longest_review=4):
    lead, review, random = (
        draw(st.integers(0, 3)),
        draw(st.integers(1, longest_review)),
        np.random.default_rng(draw(st.integers(0, 999))),
    )
    demand = random.poisson(draw(st.sampled_from([0.4, 2, 5])), (32, lead + review))
    due = [draw(st.integers(0, 6)) for _ in range(lead)] + [0] * review
    return lead, review, demand, draw(st.integers(0, 12)), due


@given(situations(), st.integers(0, 15), st.booleans())
def test_the_expected_shortage_is_that_of_walking_each_path(situation, order, backorders):
    lead, review, demand, on_hand, due = situation
    cycle = cycle_of(demand, on_hand, due, policy_of(lead, review, backorders=backorders))
    short = np.array([walk(path, on_hand, with_order(due, lead, order), backorders)[1, lead:] for path in demand])
    assert cycle.short(order * ONE) == pytest.approx(short.sum(axis=1).mean(), abs=1e-4)
    assert cycle.demand == pytest.approx(demand[:, lead:].sum(axis=1).mean(), abs=1e-4)
    if not backorders:
        assert cycle.in_stock(order * ONE) == pytest.approx((short.sum(axis=1) == 0).mean())


@given(situations(longest_review=1), st.floats(0.3, 30), st.booleans())
def test_the_order_is_the_cheapest_by_brute_force(situation, shortage, backorders):
    lead, review, demand, on_hand, due = situation

    def cost(order):
        ends = np.array([walk(path, on_hand, with_order(due, lead, order), backorders)[:, -1] for path in demand])
        return np.mean(ends[:, 0].clip(0) + shortage * ((-ends[:, 0]).clip(0) if backorders else ends[:, 1]))

    cycle = cycle_of(demand, on_hand, due, policy_of(lead, review, shortage, backorders=backorders))
    order = cycle.order()
    assert cost(order[0]) == pytest.approx(min(map(cost, range(45))), abs=1e-4)
    assert cycle.cost(order) == pytest.approx(cost(order[0]), abs=1e-3)


def test_sales_lost_before_the_arrival_are_not_bought_again():
    demand, empty = np.full((4, 4), 5), [0] * 4
    assert cycle_of(demand, 0, empty, policy_of(3, 1)).order() == 5
    assert cycle_of(demand, 0, empty, policy_of(3, 1, backorders=True)).order() == 20


def test_holding_is_counted_at_the_end_of_each_period_of_a_long_cycle():
    """The unit for day k is held k - 1 nights, so at 2.5 a shortage only three days' worth pays."""
    assert cycle_of(np.full((128, 7), 10), 0, [0] * 7, policy_of(0, 7, shortage=2.5)).order() == 30


def test_demand_before_an_arrival_within_a_period_is_not_served_by_it():
    cycle = cycle_of(np.array([[10, 20, 40]] * 4), 0, [0] * 3, policy_of(1.5, 1))
    assert cycle.order() == 10 + 20


@pytest.mark.parametrize(("life", "order"), [(2, 20), (3, 30), (5, 40)])
def test_no_more_is_bought_than_sells_within_its_life(life, order):
    policy = policy_of(0, 4, shortage=50, life=life, waste=1)
    cycle = cycle_of(np.full((8, 6), 10), 0, [0] * 4, policy)
    assert cycle.order() == order
    assert cycle.wasted(100 * ONE) == 100 - 10 * life


def test_stock_that_expires_before_the_arrival_is_not_counted_on():
    cycle = cycle_of(np.full((4, 5), 10), 0, [90, 0, 0, 0], policy_of(3, 1, life=2, waste=1))
    assert cycle.order() == 10


@given(situations(), st.floats(0.3, 30), st.integers(1, 5))
def test_more_stock_never_raises_the_order_and_dearer_shortages_never_lower_it(situation, shortage, more):
    lead, review, demand, on_hand, due = situation
    policy = policy_of(lead, review, shortage)
    order = cycle_of(demand, on_hand, due, policy).order()
    assert order - more <= cycle_of(demand, on_hand + more, due, policy).order() <= order
    assert cycle_of(demand, on_hand, due, policy.corrected(more)).order() >= order


@given(st.integers(0, 3), st.integers(1, 3), st.sampled_from([1, 2, 4, np.inf]), st.booleans(), st.integers(0, 999))
def test_the_stockroom_keeps_the_books_of_a_walked_shelf(lead, review, life, backorders, seed):
    random, policy = np.random.default_rng(seed), policy_of(lead, review, backorders=backorders, life=life, waste=2)
    n_periods, last_review = lead + 5 * review, 4 * review
    demand, orders = random.poisson(3, n_periods), random.integers(0, 6 * review, 5)
    room = Stockroom(Trade.of(policy, np.array([True]), 4 * ONE, demand[None].astype(float), last_review, 0))
    arrivals = np.zeros(n_periods)
    arrivals[lead::review] = orders
    for k, order in enumerate(orders):
        room.advance(k * review)
        room.place(order * ONE)
    room.advance(n_periods)
    stock, short, wasted = walk(demand, 4, arrivals, backorders, life, held_life=life)
    np.testing.assert_array_equal([room.stock[0], room.short[0], room.wasted[0]], [stock, short, wasted])
    totals = room.totals()
    assert totals["holding_cost"] == stock[lead:].clip(0).sum()
    assert totals["cycles_short"] == short[lead:].reshape(5, review).any(axis=1).sum()
    assert totals["waste_cost"] == 2 * wasted[lead:].sum()


def test_the_next_arrival_is_the_earliest_of_all_later_orders():
    """Half of all orders take 1 period and half take 9, so each further review halves the chance of a wait."""
    wait = LeadTimes(np.repeat([[1.0, 9.0]], 16, axis=1)).overtaken(np.array([2])).values
    np.testing.assert_allclose([(wait > 1 + 2 * k).mean() for k in range(3)], [0.5, 0.25, 0.125], atol=0.05)


def test_an_uncertain_lead_time_takes_more_stock():
    demand, policy = np.full((128, 8), 10), policy_of(3, 1, shortage=9)
    lead = LeadTimes(np.array([[2.0, 3, 3, 4]]))
    varied = replace(policy, lead=lead, next_lead=lead)
    assert cycle_of(demand, 30, [0] * 5, policy).order() == 10
    assert cycle_of(demand, 30, [0] * 5, varied).order() == 20
