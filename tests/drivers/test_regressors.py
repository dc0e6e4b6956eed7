"""The calendar's regressors and the regression on them, against exact answers."""

import numpy as np
import pandas as pd
import pytest
import seeds
from hypothesis import given
from hypothesis import strategies as st

from covercast import tuning
from covercast.panel.calendar import Calendar
from covercast.panel.drivers.dates import Dates, waves_for
from covercast.panel.drivers.regression import Regression, spectrum
from covercast.panel.events import Events


def dates(start, freq, length):
    return Dates(Calendar.through(pd.DatetimeIndex([start]), freq), 0, length)


def days(*given):
    return np.array(given, "datetime64[D]")


def test_spells_fall_on_their_days():
    found = dates("2024-03-01", "D", 8).around(days("2024-03-05"), [(0, 0, 2), (-3, -1, 1), (1, 7, 0.5)])
    assert found.T.tolist() == [[0, 0, 0, 0, 2, 0, 0, 0], [0, 1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0.5, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("start", "freq", "shares"),
    [
        ("2024-03-25", "W-MON", [6 / 7, 0, 0]),
        ("2024-03-24", "W-SUN", [1 / 7, 6 / 7, 0]),
        ("2024-02-01", "MS", [0, 7 / 31, 0]),
        ("2024-02-29", "ME", [0, 7 / 31, 0]),
    ],
)
def test_a_longer_period_gets_its_share_of_the_week_before_easter(start, freq, shares):
    span = dates(start, freq, 3)
    np.testing.assert_allclose(span.around(span.events(None)["Easter Sunday"], [(-7, -1, 1)])[:, 0], shares, 1e-6)


def test_an_event_of_several_days_counts_once():
    event = days("2022-12-30", "2023-06-01", "2023-06-02", "2023-06-03", "2023-09-01")
    assert dates("2023-01-01", "D", 365).n_times(event) == 2


def test_a_countrys_great_feasts_are_also_one_event():
    found = dates("2017-11-01", "D", 40).events(Events("US"))
    assert set(days("2017-11-23")) <= set(found["any feast"])
    assert not set(found["Veterans Day"]) & set(found["any feast"])


@pytest.mark.parametrize(
    ("period", "length", "cycles"),
    [(1, 60, {"week"}), (1, 400, {"week", "month", "year"}), (7, 30, {"month"}), (30.4, 36, {"week", "year"})],
)
def test_a_cycle_is_modelled_once_the_history_holds_it(period, length, cycles):
    assert {wave.cycle for wave in waves_for(period, length)} == cycles


@given(st.integers(0, 1000), st.integers(12, 40))
def test_effects_are_those_of_generalised_least_squares(stream, n):
    random = seeds.rng(stream)
    blocks, y = [random.normal(size=(n, 2)), random.normal(size=(n, 3))], random.normal(size=n).cumsum()
    signal, white, walk = random.uniform(0.1, 2, 2), *random.uniform(0.1, 2, 2)
    # A random walk from an unknown level, plus noise, is a moving average in differences.
    change, X = np.diff(np.eye(n), axis=0), np.hstack(blocks)
    precision = change.T @ np.linalg.inv(white * change @ change.T + walk * np.eye(n - 1)) @ change
    expected = np.linalg.solve(X.T @ precision @ X + np.diag(1 / np.repeat(signal, [2, 3])), X.T @ precision @ y)
    found = Regression(blocks).effects(spectrum(y[None]), np.array([*signal, white, 0, walk, 0]))
    np.testing.assert_allclose(found[0], expected, atol=1e-8)


def test_priors_tell_a_real_effect_from_none():
    random, n = seeds.rng(), 150
    real, idle = random.normal(size=(2, 100, 4))
    y = random.normal(0, 0.5, (n, 4)) @ real.T + random.normal(0, 0.6, (n, 100))
    prior = Regression([real, idle]).prior_for(spectrum(y), tuning.USUAL_SIGNAL[1])
    # A variance from 4n normal values has a relative standard error of the root of 2 / 4n.
    assert prior[0] == pytest.approx(0.25, rel=seeds.sigmas() * np.sqrt(2 / (4 * n)))
    assert prior[1] < 0.01 * prior[0]
