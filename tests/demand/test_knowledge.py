"""What the panel makes of its cells, apart from any forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import long_frame
from scipy import stats
from seeds import margin, rng

from covercast.core.censoring import moments_above
from covercast.panel.frames import Columns
from covercast.panel.knowledge.exceptions import exceptions_in
from covercast.panel.knowledge.kinds import is_count, is_signed
from covercast.panel.knowledge.stand_ins import Estimates
from covercast.panel.read import read_panel


def panel_of(y, freq="D", **columns):
    y = np.atleast_2d(np.asarray(y, float))
    df = long_frame(y, pd.date_range("2020-01-05", periods=y.shape[1], freq=freq))
    df = df.assign(**{name: np.ravel(values) for name, values in columns.items()})
    names = Columns(stockout="stockout" if "stockout" in columns else None)
    return replace(read_panel(df, names, None, [], "unknown"), cleans=True)


def shown(panel, last=None, series=0):
    series, last = np.array([series]), panel.end[[series]] if last is None else np.array([last])
    return panel.knowledge.history(series, panel.launch[series], last)


def reasons(panel):
    return exceptions_in(panel)["reason"].tolist()


def steady(length=120, mean=50):
    return np.resize([0.9, 1.1, 1.0, 0.8, 1.2], length) * mean // 1


@pytest.mark.parametrize("least", [1, 3, 12, 40, 2000])
@pytest.mark.parametrize("variance", [10.001, 25, 300])
def test_moments_above_a_bound_equal_brute_force(least, variance):
    asked = np.array([10.0]), np.array([variance * 1.0]), np.array([least * 1.0])
    counts = np.arange(least, least + 5000)
    amounts = least + (np.arange(400_000) + 0.5) * variance / 40_000 * 5
    laws = {
        True: (counts, stats.nbinom(100 / (variance - 10), 10 / variance).logpmf(counts)),
        False: (amounts, stats.gamma(100 / variance, scale=variance / 10).logpdf(amounts)),
    }
    for whole, (x, log_mass) in laws.items():
        weights = np.exp(log_mass - log_mass.max())
        mean = np.average(x, weights=weights)
        found = moments_above(*asked, np.array([whole]))
        assert found[0][0] - least == pytest.approx(mean - least, rel=0.02, abs=1e-3)
        if least < 2000:
            assert found[1][0] == pytest.approx(np.average((x - mean) ** 2, weights=weights), rel=1e-3)


@pytest.mark.parametrize("deviation", [1, 6, 12])
def test_draws_have_the_moments_that_were_estimated(deviation):
    q = (np.arange(20_000) + 0.5) / 20_000
    draws = Estimates(*np.array([[15.0], [deviation**2], [5], [1]]).repeat(len(q), axis=1)).quantile(q)
    assert draws.min() >= 5
    assert (draws.mean(), draws.std()) == pytest.approx((15, deviation), rel=0.02)


@pytest.mark.parametrize("mean", [0.7, 20, 300])
def test_stand_ins_recover_the_mean_that_a_shelf_cut_off(mean):
    demand = rng().poisson(mean, (100, 200))
    shelf = stats.poisson(mean).ppf(0.75) + 1
    panel = panel_of(np.minimum(demand, shelf), stockout=demand >= shelf)
    found = panel.knowledge.recent(np.arange(100), panel.end, 100).mean(axis=1)
    lost = (demand - np.minimum(demand, shelf)).mean()
    assert abs(found.mean() - mean) < margin(found) + lost / 4


def test_a_stand_in_follows_the_weekday_and_a_promotion():
    promo = np.arange(140) % 11 == 0
    truth = np.resize([100, 100, 100, 100, 100, 200, 50], 140) * (1.0 + promo)
    found = shown(panel_of(np.where(np.arange(140) < 126, truth, np.nan), promo=promo * 1))
    assert found[126:] == pytest.approx(truth[126:], rel=0.15)


def test_stand_ins_in_a_long_series_follow_its_local_level():
    truth = np.linspace(100, 900, 5000).round()
    found = shown(panel_of(np.where(np.arange(5000) % 97 == 96, np.nan, truth), freq="h"))
    assert found == pytest.approx(truth, rel=0.05)


def test_a_gap_of_any_length_keeps_the_level():
    found = shown(panel_of(np.where(np.arange(3000) < 900, steady(3000), np.nan), freq="h"))
    assert found[-100:].mean() == pytest.approx(50, rel=0.1)


def test_a_shelf_that_is_always_short_raises_demand_within_bounds():
    found = shown(panel_of(np.full(400, 2), stockout=np.ones(400, bool)))
    assert 2 < found[-100:].mean() < 10


CELLS = st.sampled_from([0, 0, 1, 2, 3, 40, 50, 60, 0.5, -2, 900, -900, 1e7, np.nan])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, st.integers(1, 12), st.booleans()), min_size=4, max_size=20), st.floats(0.2, 1))
def test_nothing_that_is_shown_owes_anything_to_later_dates(runs, share):
    values, lengths, flags = zip(*runs, strict=True)
    y, flags = np.append([5, 6], np.repeat(values, lengths)), np.append([0, 0], np.repeat(flags, lengths))
    whole, last = panel_of(y, "W", stockout=np.where(flags, 1, np.nan)), int(share * (len(y) - 1))
    early, asked = whole.until(last), (np.array([0]), np.array([last]))
    assert np.isfinite(shown(whole, last)).all()
    np.testing.assert_array_equal(whole.y, y)
    np.testing.assert_allclose(shown(whole, last), shown(early))
    np.testing.assert_allclose(whole.knowledge.evidence(*asked, 30), early.knowledge.evidence(*asked, 30))
    for kind in (is_count, is_signed):
        assert kind(whole, *asked) == kind(early, *asked)
    assert exceptions_in(whole)["units"].is_monotonic_decreasing


@pytest.mark.parametrize("factor", [10, 1e5, -10])
@pytest.mark.parametrize("at", [0, 20, 119])
def test_a_gross_value_is_set_aside_wherever_it_is(at, factor):
    y = steady()
    y[at] *= factor
    panel = panel_of(y)
    assert 35 < shown(panel)[at] < 65
    assert exceptions_in(panel)[["reason", "sales"]].values.tolist() == [["spike", y[at]]]


def test_three_typos_do_not_vouch_for_each_other():
    y = steady()
    y[[30, 60, 90, 110]] *= 1000
    assert shown(panel_of(y)).max() < 65


@pytest.mark.parametrize(("factor", "periods"), [(6, 2), (1000, 3)])
def test_a_new_level_is_followed_once_it_persists(factor, periods):
    y = steady() * np.where(np.arange(120) < 100, 1, factor)
    panel = panel_of(y)
    assert shown(panel, 100 + periods - 2).max() < 65
    np.testing.assert_array_equal(shown(panel, 100 + periods - 1), y[: 100 + periods])
    assert reasons(panel) == []


def test_large_orders_that_recur_are_demand():
    y = steady(mean=2)
    y[[20, 50, 85, 110]] = 40
    np.testing.assert_array_equal(shown(panel_of(y)), y)


def test_a_peak_that_has_a_reason_is_demand():
    y = steady()
    y[100] *= 8
    assert reasons(panel_of(y)) == ["spike"]
    assert reasons(panel_of(y, promo=1 * (np.arange(120) == 100))) == []
    assert reasons(panel_of([y, y, y, steady()])) == []
    y = steady(30)
    y[[11, 23]] *= 8
    np.testing.assert_array_equal(shown(panel_of(y, "MS")), y)


def test_an_order_and_its_cancellation_are_both_set_aside():
    y = steady()
    y[100:102] += [100, -250]
    assert np.abs(shown(panel_of(y)) - 50).max() < 15


def test_large_orders_count_in_full_only_where_the_panel_often_has_them():
    def outcomes(n_lumpy):
        y = np.tile(steady(mean=2), (40, 1))
        y[np.arange(n_lumpy), 40 + np.arange(n_lumpy)] = 200
        return panel_of(y).knowledge.outcomes(np.arange(40), np.zeros(40, int), 120)

    assert outcomes(2).max() == 2
    assert (outcomes(30) == 200).sum() == 30


def test_an_absurd_run_of_zeros_is_left_out_once_sales_are_back():
    y = steady()
    y[80:100] = 0
    panel = panel_of(y)
    np.testing.assert_array_equal(shown(panel, 99), y[:100])
    assert shown(panel).min() > 35
    assert exceptions_in(panel)[["reason", "periods"]].values.tolist() == [["no sales", 20]]
    np.testing.assert_array_equal(shown(panel_of(y, stockout=np.zeros(120, bool))), y)


def test_one_last_sale_does_not_bring_an_item_back():
    y = steady()
    y[80:], y[115] = 0, 1
    np.testing.assert_array_equal(shown(panel_of(y)), y)


def test_zeros_that_are_usual_are_no_exception():
    assert len(reasons(panel_of(rng().poisson(0.2, (1000, 400))))) < 8
    assert reasons(panel_of(steady(140) * (np.arange(140) % 7 < 5))) == []
    summer = steady(150) * (np.arange(150) % 52 >= 30)
    panel = panel_of(summer[:130], "W", stockout=np.zeros(130, bool))
    assert not panel.knowledge.silences.has_stopped(np.zeros(130, int), np.arange(130)).any()


def test_counts_and_floors_are_settled_series_by_series():
    random = rng()
    y = random.poisson(5, (6, 100)).astype(float)
    y[1, 50], y[2, [10, 40, 41, 90]], y[3], y[4], y[5] = 0.5, -3, random.gamma(2, 1, 100), random.normal(0, 1, 100), 0
    panel = panel_of(y)
    assert is_count(panel, np.arange(6), panel.end).tolist() == [True, True, True, False, False, True]
    assert is_signed(panel, np.arange(6), panel.end).tolist() == [False, False, False, False, True, False]
    assert sorted(reasons(panel)) == ["fraction", *["return"] * 4]


def test_a_few_days_in_the_wrong_unit_are_set_aside_once_they_end():
    y = steady()
    y[100:104] *= 1000
    panel = panel_of(y)
    assert shown(panel, 103).max() == y.max()
    assert shown(panel, 105).max() < 65
    assert panel.knowledge.outcomes(np.array([0]), np.array([0]), 120).max() < 100
    assert reasons(panel) == ["spike"] * 4


def test_a_busy_last_weekend_does_not_set_the_level_of_a_long_gap():
    y = steady(150)
    y[118:120], y[120:] = 150, np.nan
    assert shown(panel_of(y))[-7:].mean() < 63
