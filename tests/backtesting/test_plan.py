"""The sampling plan: which origins and pairs a backtest runs."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import long_frame
from scipy import stats

from covercast import InputError
from covercast.backtesting.plan import Sample, choose_origins, plan_calibration
from covercast.panel.frames import Columns
from covercast.panel.read import read_panel

SEEDS = st.integers(0, 2**32 - 1)
# The chance that a sound plan fails one check.
RISK = 1e-6


def panel_of(df):
    return read_panel(df, Columns(), "D", None, "error")


def even(n_series, length, **statics):
    df = long_frame(np.ones((n_series, length)))
    return panel_of(df.assign(**{name: np.repeat(values, length) for name, values in statics.items()}))


def named(panel, pairs):
    return set(zip(panel.keys.ids.astype(str).to_numpy()[pairs[0]], pairs[1], strict=True))


def assert_binomial(counts, n, p):
    low, high = stats.binom.interval(1 - RISK / np.size(counts), n, p)
    assert np.all((low <= counts) & (counts <= high))


LARGE = even(2000, 120, group=np.where(np.arange(2000) < 40, "rare", "common"))
ORIGINS = np.arange(60, 110)


@given(st.integers(20, 900), st.integers(1, 30), st.integers(0, 30))
def test_origins_leave_rows_to_train_on_and_a_window_for_the_last_step(length, horizon, warm_up):
    panel = even(2, length)
    if length < warm_up + 1 + horizon:
        with pytest.raises(InputError, match="too short"):
            choose_origins(panel, horizon, warm_up, None, None)
        return
    origins, end = choose_origins(panel, horizon, warm_up, None, None), length - 1
    assert (np.diff(origins) > 0).all()
    assert warm_up <= origins[0] <= end - horizon
    assert origins[-1] == end - 1
    assert end - origins[0] <= max(horizon, (length - warm_up) // 2)


@given(st.integers(100, 3000), st.integers(1, 28))
def test_each_step_meets_every_weekday(length, horizon):
    origins = choose_origins(even(20, length), horizon, 7, None, None)
    assert math.gcd(int(origins[-1] - origins[-2]), 7) == 1
    assert len(set(origins % 7)) == 7


@pytest.mark.parametrize(("step_size", "expected"), [(None, [84, 89, 94]), (2, [90, 92, 94])])
def test_given_windows_are_complete_and_count_back_from_the_end(step_size, expected):
    assert list(choose_origins(even(2, 100), 5, 7, 3, step_size)) == expected


def test_without_sampling_the_pairs_are_those_with_history_and_an_outcome():
    random = np.random.default_rng(0)
    first, size = random.integers(0, 30, 25), random.integers(1, 30, 25)
    days = pd.date_range("2023-01-01", periods=60)
    parts = [
        long_frame(np.ones((1, n)), days[a : a + n], [i]) for i, (a, n) in enumerate(zip(first, size, strict=True))
    ]
    panel, origins = panel_of(pd.concat(parts)), np.arange(0, 60, 3)
    expected = {(str(i), o) for i in range(25) for o in origins if 0 <= o - first[i] + first.min() < size[i] - 1}
    assert named(panel, Sample().pairs_at(panel, origins)) == expected


@settings(max_examples=10)
@given(SEEDS)
def test_each_pair_has_the_same_chance_whatever_its_series_or_origin(seed):
    series, origin = Sample(200, seed=seed).pairs_at(LARGE, ORIGINS)
    assert_binomial(np.bincount(origin)[ORIGINS], 2000, 0.1)
    assert_binomial(np.bincount(series // 100), 100 * len(ORIGINS), 0.1)
    # Being drawn at one origin says nothing about the next.
    chosen = np.zeros((2000, len(ORIGINS)), bool)
    chosen[series, origin - ORIGINS[0]] = True
    assert_binomial((chosen[:, ::2] & chosen[:, 1::2]).sum(), chosen.size // 2, 0.01)


@settings(max_examples=10)
@given(SEEDS)
def test_whole_series_are_the_same_at_every_origin(seed):
    counts = np.bincount(Sample(200, series_share=0, seed=seed).pairs_at(LARGE, ORIGINS)[0])
    assert set(counts) == {0, len(ORIGINS)}
    assert_binomial(np.count_nonzero(counts), 2000, 0.1)


@settings(max_examples=10)
@given(SEEDS)
def test_a_small_group_gets_a_share_of_the_sample_as_large_as_a_big_ones(seed):
    series, _ = Sample(40, ("group",), seed=seed).pairs_at(LARGE, ORIGINS)
    is_rare = (LARGE.keys.static("group") == "rare").to_numpy()[series]
    assert_binomial(is_rare.sum(), 40 * len(ORIGINS), 20 / 40)
    assert_binomial((~is_rare).sum(), 1960 * len(ORIGINS), 40 / 2000)


def test_the_choice_depends_on_the_id_the_origin_and_the_seed_alone():
    df = long_frame(np.ones((300, 120)), ids=np.arange(300))
    numbers, text = panel_of(df), panel_of(df.astype({"unique_id": str})[::-1])
    chosen = named(numbers, Sample(30).pairs_at(numbers, ORIGINS))
    assert chosen == named(text, Sample(30).pairs_at(text, ORIGINS))
    assert chosen == set().union(*(named(numbers, Sample(30).pairs_at(numbers, ORIGINS[[i]])) for i in range(50)))
    assert chosen != named(numbers, Sample(30, seed=1).pairs_at(numbers, ORIGINS))


@settings(max_examples=10)
@given(SEEDS)
def test_a_sampled_backtest_trains_on_about_half_a_million_rows(seed):
    rows = np.where(np.arange(2000) < 1000, 5000, 0)
    chosen = Sample(200, seed=seed).training_series(LARGE, rows)
    assert not chosen[1000:].any()
    assert_binomial(chosen.sum(), 1000, 0.1)
    assert Sample(seed=seed).training_series(LARGE, rows)[:1000].all()
    assert Sample(200, seed=seed).training_series(LARGE, rows // 10)[:1000].all()


def plan(n_windows=None, **changes):
    options = {"local": False, "cheap": True, "whole": False, "in_sample": False} | changes
    return plan_calibration(LARGE, 14, 7, n_windows, None, Sample(), **options)


@pytest.mark.parametrize("cheap", [True, False])
def test_a_plan_spends_thirty_thousand_forecasts_and_keeps_them_all(cheap):
    chosen = plan(cheap=cheap)
    assert chosen.sample.pairs * len(chosen.origins) * 14 == pytest.approx(30_000)
    assert chosen.nightly.pairs >= chosen.sample.pairs
    assert len(chosen.origins) <= chosen.window <= 365


def test_nothing_is_sampled_when_the_user_or_the_engine_needs_every_series():
    for chosen in (plan(n_windows=3), plan(whole=True)):
        assert chosen.sample.pairs is chosen.nightly.pairs is None


def test_out_of_bag_pools_slide_at_their_first_size():
    assert plan(in_sample=True).window == len(plan(in_sample=True).origins)
