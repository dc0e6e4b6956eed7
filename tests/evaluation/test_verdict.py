import numpy as np
import pytest
from records import errors, record_of
from scipy import stats
from seeds import FALSE_ALARM

from covercast.evaluation import verdict
from covercast.report import tables, words


def answer(record, level):
    return verdict.headline([verdict.overall(record, level)], [])


@pytest.mark.parametrize(
    ("bound", "start", "tone"),
    [(None, "Yes:", "good"), (1.3, "No:", "bad"), (3.0, "Yes, and", "good"), (np.inf, "Not yet", "unsure")],
)
def test_the_headline_follows_the_true_coverage(bound, start, tone):
    found = answer(record_of(errors(0, 40, 1000, 3, shared=0.1), 95, bound), 95)
    assert found.words.startswith(start)
    assert found.tone == tone


def test_counts_that_land_on_their_bounds_are_no_fault():
    counts = np.rint(errors(0, 40, 600, 2, shared=0.1))
    row = verdict.overall(record_of(counts, 80, 1.0), 80)
    assert row["low"] > 0.83
    assert row["status"] == verdict.HOLDS
    assert row["has_ties"]


def test_calibrated_intervals_are_seldom_condemned():
    tones = [answer(record_of(errors(seed, 20, 20, 14), 95), 95).tone for seed in range(60)]
    # The upper limit is under the true coverage one time in forty.
    assert tones.count("bad") <= stats.binom.isf(FALSE_ALARM, 60, 0.025)


def test_a_short_record_earns_no_trust_but_can_lose_it():
    assert answer(record_of(np.zeros((1, 3, 4)), 95), 95).words.startswith("Probably")
    assert answer(record_of(errors(0, 1000, 1, 1), 95, 0.5), 95).tone == "bad"


def test_misses_that_lean_high_are_named_though_coverage_holds():
    values = errors(0, 40, 600, 1, shared=0)
    assert not verdict.overall(record_of(values, 80), 80)["leans_high"]
    row = verdict.overall(record_of(np.maximum(values, 0), 80, 0.85), 80)
    assert row["status"] == verdict.HOLDS
    assert row["leans_high"]


def test_a_break_in_many_series_is_a_fault_and_one_unlucky_window_is_not():
    def status(n_series, shift):
        past, latest = (record_of(y, 80) for y in (errors(0, n_series, 200, 14), errors(1, n_series, 1, 14) + shift))
        return verdict.lately(latest, past, 80)["status"]

    assert status(30, 3) == verdict.FAR_SHORT
    unlucky = record_of(np.repeat([0.0, 9.0], 7).reshape(1, 1, 14), 80)
    assert verdict.lately(unlucky, record_of(errors(0, 1, 200, 14), 80), 80)["status"] == verdict.LOW


def test_the_worst_item_is_the_surest_not_the_one_with_fewest_forecasts():
    y = errors(0, 30, 100, 1, shared=0)
    y[7] *= 3
    y[3, 3:], y[3, :3] = np.nan, [[9], [9], [0]]
    worst = tables.worst_items(record_of(y, 90), 90)
    assert worst[0]["id"] == 7
    assert worst[0]["coverage"] > next(row["coverage"] for row in worst if row["id"] == 3)


def test_an_order_is_never_rounded_to_three_figures():
    assert [words.amount(value) for value in (1234567.0, 1234.567, 0.01234, 0.0)] == [
        "1,234,567",
        "1,234.57",
        "0.0123",
        "0",
    ]
