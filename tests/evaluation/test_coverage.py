import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import errors, record_of
from scipy import stats
from seeds import FALSE_ALARM

from covercast import evaluate
from covercast.evaluation.coverage import binomial_limits


@given(st.integers(1, 60), st.data())
def test_limits_of_independent_trials_are_clopper_pearson(n, data):
    hits = data.draw(st.integers(0, n))
    exact = stats.binomtest(hits, n).proportion_ci()
    assert binomial_limits(np.array(hits / n), np.array(n)) == pytest.approx(tuple(exact), abs=1e-8)


def test_figures_by_step_equal_those_of_evaluate():
    record = record_of(errors(0, 5, 20, 4), 80)
    frame = record.intervals.table.rename(columns={"lo-80": "m-lo-80", "hi-80": "m-hi-80"})
    expected = evaluate(frame, by="step", id_col="id", time_col="time")
    got = record.coverage(80, record.step - 1)
    np.testing.assert_allclose(
        got[["n", "coverage", "miss_below", "miss_above", "width"]],
        expected[["n", "coverage", "miss_below", "miss_above", "width"]],
    )


@pytest.mark.parametrize(("n_series", "n_origins"), [(1, 100), (15, 60), (15, 1)])
def test_limits_hold_under_shared_dates_and_overlapping_windows(n_series, n_origins):
    rows = pd.concat(record_of(errors(seed, n_series, n_origins, 10), 80).coverage(80) for seed in range(100))
    fewest = stats.binom.ppf(FALSE_ALARM, 100, 0.95)
    assert ((rows["low"] <= 0.8) & (rows["high"] >= 0.8)).sum() >= fewest
    low, high = binomial_limits(rows["coverage"], rows["n"])
    assert ((low <= 0.8) & (high >= 0.8)).sum() < fewest


def test_copies_of_a_series_add_no_certainty():
    one = errors(1, 1, 200, 5)
    # A lone series is also never worth more than its dates, so the comparison starts from ten.
    few, many = (record_of(one.repeat(copies, axis=0), 80).coverage(80) for copies in (10, 200))
    np.testing.assert_allclose(many[["low", "high"]], few[["low", "high"]])


def test_independent_rows_get_limits_near_the_binomial_ones():
    row = record_of(errors(2, 50, 400, 1, shared=0), 80).coverage(80).iloc[0]
    # Twenty blocks estimate the variance with 19 degrees of freedom, and no record is worth more than its rows.
    widest = stats.t.isf(0.025, 19) / 1.96 * np.sqrt(stats.chi2.isf(FALSE_ALARM, 19) / 19)
    assert 0.97 < (row["high"] - row["low"]) / (2 * 1.96 * np.sqrt(0.16 / 20_000)) < widest


def test_overlap_is_the_ratio_that_the_correlation_matrix_gives():
    record = record_of(errors(0, 1, 27, 10), 80)
    correlation = np.maximum(1 - np.abs(np.subtract.outer(np.arange(36), np.arange(36))) / 10, 0)
    whole, block = correlation.mean(), correlation[:6, :6].mean()
    assert record.n_blocks == 6
    assert record.overlap == pytest.approx(whole / ((block - whole) / 5))
    assert record_of(errors(0, 1, 30, 1), 80).overlap == pytest.approx(1)


def test_one_date_gives_no_limits():
    row = record_of(errors(0, 500, 1, 1), 80).coverage(80).iloc[0]
    assert np.isnan([row["low"], row["high"]]).all()


def test_infinite_intervals_are_not_counted_as_hits():
    record = record_of(np.array([[[0.0], [0.0], [5.0], [0.0]]]), 80, bound=np.array([np.inf, np.inf, 1, 1]))
    assert record.coverage(80).loc[0, ["n", "coverage", "width"]].tolist() == [2, 0.5, 2]
    np.testing.assert_array_equal(record.rolling(80, 2), [np.nan, np.nan, 0, 0.5])
