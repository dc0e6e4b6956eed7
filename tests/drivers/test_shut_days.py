"""Days on which the whole shop sold nothing, and that nobody declared."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import seeds
from panels import KEYS, long_frame, split

from covercast import ConformalForecaster, newsvendor
from covercast.panel.drivers.closings import closings
from covercast.panel.frames import Columns
from covercast.panel.read import read_panel

N, LEVEL = 20, 100


def shop(times, shut):
    return long_frame(seeds.rng().poisson(LEVEL, (N, len(times))) * ~shut, times)


def panel_of(sales):
    return replace(read_panel(sales, Columns(), None, [], "error"), cleans=True)


@pytest.mark.parametrize("is_flagged", [False, True])
def test_christmas_closures_take_nothing_from_the_open_days(is_flagged):
    times = pd.date_range("2021-10-01", "2024-01-01")
    shut = times.strftime("%m-%d").isin(["12-25", "12-26", "01-01"])
    sales = shop(times, shut).assign(**{"holiday": np.tile(shut, N)} if is_flagged else {})
    past, future = split(sales, 8)
    model = ConformalForecaster("auto", 8).fit(past)
    forecast = model.predict_distribution(X_df=future[[*KEYS, *model.columns_.dynamic]])
    by_day = forecast.interval(80).groupby("ds")["lgbm"].mean()
    np.testing.assert_allclose(by_day, LEVEL * ~shut[-8:], atol=0.04 * LEVEL)
    assert newsvendor(forecast.total(), service_level=50)["order"].mean() == pytest.approx(5 * LEVEL, rel=0.03)


def test_last_nights_closure_does_not_lower_the_next_order():
    times = pd.date_range("2023-02-01", periods=120)
    past, nights = split(shop(times, times >= times[-2]), 2)
    forecast = ConformalForecaster("auto", 7).fit(past).update(nights).predict_distribution()
    assert newsvendor(forecast.total(), service_level=50)["order"].mean() == pytest.approx(7 * LEVEL, rel=0.03)


def test_a_habit_is_no_shut_day_and_nor_is_a_week_once_it_has_passed():
    times = pd.date_range("2023-01-02", periods=170)
    day = np.arange(170)
    new_habit, holidays = (day >= 135) & (day % 7 == 2), (day >= 56) & (day < 70)
    panel = panel_of(shop(times, (day % 7 == 6) | (day == 30) | new_habit | holidays))

    def left_out(last):
        values = panel.knowledge.evidence(np.array([0]), panel.start[:1] + last, last + 1, if_open=True)
        return np.flatnonzero(np.isnan(values[0])).tolist()

    assert left_out(58) == [30, 56, 57, 58]
    assert panel.knowledge.shut_days.holds(np.array([0]), panel.end[:1], 170)[1].tolist() == [30, 135, 142]


def test_only_what_recurs_is_expected_and_only_of_those_that_were_shut():
    times = pd.date_range("2021-02-01", "2023-02-01")
    sales = shop(times, times.isin(pd.to_datetime(["2021-05-04", "2022-05-04", "2022-07-07", "2022-12-25"])))
    always_open = shop(times, np.zeros(len(times), bool)).query("unique_id == 's000'").assign(unique_id="s999")
    panel = panel_of(pd.concat([sales, always_open]))
    shut = closings(panel, np.array([0, N]), panel.end[:2], 364)
    coming = pd.date_range("2023-02-02", periods=364)
    assert coming[shut[0]].strftime("%m-%d").tolist() == ["05-04", "12-25"]
    assert not shut[1].any()


def test_a_shut_day_within_a_longer_event_shuts_no_other_day_of_it():
    times = pd.date_range("2022-06-01", "2023-12-18")
    sales = shop(times, times == "2022-12-25")
    week = pd.DataFrame({"ds": [day for year in (2022, 2023) for day in pd.date_range(f"{year}-12-19", periods=7)]})
    model = ConformalForecaster("auto", 6).fit(sales, events=week.assign(event="Christmas week"))
    np.testing.assert_allclose(model.predict_interval(80).groupby("ds")["lgbm"].mean(), LEVEL, rtol=0.05)


def test_outages_on_holidays_are_not_expected_again():
    times = pd.date_range("2022-01-01", "2023-03-01")
    sales = shop(times, times.isin(pd.to_datetime(["2022-04-17", "2022-11-24", "2022-12-26", "2023-01-02"])))
    panel = ConformalForecaster("auto", 1, country="US").fit(sales).backtest_.panel
    assert len(panel.knowledge.shut_days.periods) == 4
    assert not closings(panel, np.array([0]), panel.end[:1], 364).any()
