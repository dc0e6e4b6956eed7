import os
import threading

import numpy as np
import pytest
from panels import sales

from covercast import ConformalForecaster, replenish
from covercast.core.threads import n_threads, side_by_side


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("asked", "expected"), [("", 4), ("1", 1), ("6", 6), ("64", 8), ("0", 1), ("2,1", 4)])
def test_the_usual_variable_limits_the_threads(asked, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert n_threads() == expected


def test_answers_keep_their_order_and_parts_start_no_threads_of_their_own():
    def part(number):
        return number, set(side_by_side(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}

    numbers, stayed = zip(*side_by_side(part, range(20)), strict=True)
    assert numbers == tuple(range(20))
    assert all(stayed[1:])


def test_errors_and_numpy_settings_cross_threads():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        side_by_side(lambda x: np.ones(1) / x, [1, 2, 0, 3])


def test_orders_and_draws_are_the_same_on_any_number_of_threads(monkeypatch):
    df, results = sales(1500, 70), []
    for threads in ("2", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        forecast = ConformalForecaster("auto", 7).fit(df).predict_distribution()
        orders = replenish(forecast, lead_time=2, review_period=5, on_hand=10, fill_rate=95)
        results.append(np.append(orders["order"], forecast.sample(30, seed=1).filter(like="sample")))
    np.testing.assert_array_equal(*results)
