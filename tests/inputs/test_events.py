"""Holidays and the user's events: their days, and their way to the panel."""

import subprocess
import sys
from datetime import date
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import sales, split
from saved import assert_format_2

from covercast import MSCP, ConformalForecaster, InputError, backtest, compare, simulate
from covercast.distributed import DistributedForecaster, WaitingPartitionWarning
from covercast.learners import Learner, Prediction
from covercast.panel.countries import IN_LIEU, checked_country
from covercast.panel.events import Events

SALES = sales(3, 70)
FAIRS = pd.DataFrame({"ds": ["2023-06-10", "2023-01-20", "2023-02-03"], "event": ["fair", "fair", "match"]})
OWN = {"fair": ["2023-01-20", "2023-06-10"], "match": ["2023-02-03"]}


class Last(Learner):
    needs_training, is_batched = False, True
    seen: ClassVar[list] = []

    def predict(self, request):
        self.seen.append(request.history.panel.events)
        return Prediction(request.history.targets(1).repeat(request.horizon, axis=1))


def days(events, first="2023-01-01", last="2023-12-31"):
    found = events.between(np.datetime64(first), np.datetime64(last))
    assert list(found) == sorted(found) and all(each.dtype == "datetime64[D]" for each in found.values())
    return {name: each.astype(str).tolist() for name, each in found.items()}


def holidays(country, first, last=None):
    return days(Events(checked_country(country)), f"{first}-01-01", f"{last or first}-12-31")


def stored(df=SALES, country=None, events=None):
    return backtest(Last(), df, 2, n_windows=1, country=country, events=events).panel.events


def test_public_and_unofficial_holidays():
    found = holidays("us", 2017, 2018)
    assert found["Easter Sunday"] == ["2017-04-16", "2018-04-01"]
    assert found["Thanksgiving Day"] == ["2017-11-23", "2018-11-22"]
    assert found["Mother's Day"] == ["2017-05-14", "2018-05-13"]
    assert days(Events("US"), "2017-12-24", "2017-12-25") == {
        "Christmas Day": ["2017-12-25"],
        "Christmas Eve": ["2017-12-24"],
    }


@pytest.mark.parametrize(
    ("given", "code"),
    [("de-bw", "DE-BW"), (" usa ", "US"), ("uk-England", "GB-ENG"), ("DE-AUGSBURG", "DE-Augsburg")],
)
def test_a_country_may_be_spelt_in_any_case(given, code):
    assert stored(country=given).country == code


def test_a_subdivision_has_its_own_days():
    assert holidays("DE-BW", 2017)["Epiphany"] == ["2017-01-06"] and "Epiphany" not in holidays("DE", 2017)


def test_a_holiday_keeps_its_date_and_days_in_lieu_are_one_event():
    found = holidays("US", 2021)
    assert (found["Independence Day"], found["Christmas Day"]) == (["2021-07-04"], ["2021-12-25"])
    assert found[IN_LIEU] == ["2021-06-18", "2021-07-05", "2021-12-24", "2021-12-31"]
    assert holidays("HU", 2018)[IN_LIEU][:2] == ["2018-03-16", "2018-04-30"]


def test_one_day_gives_both_its_holidays_and_sundays_are_none():
    assert list(days(Events("DE"), "2008-05-01", "2008-05-01")) == ["Ascension Day", "Labor Day"]
    assert all(len(each) == 1 for country in ("SE", "NO") for each in holidays(country, 2017).values())


@pytest.mark.parametrize("country", ["TR", "SA", "CN", "IN", "RU", "SG"])
def test_names_carry_no_label_or_date(country):
    names = " ".join(holidays(country, 2018, 2034))
    assert not any(word in names for word in ("estimated", "observed", "substituted"))


def test_names_ignore_the_locale(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "uk")
    assert holidays("DE", 1999)["Christmas Day"] == ["1999-12-25"]


def test_the_package_is_not_loaded_without_a_country():
    code = "import sys, covercast.models.forecaster; sys.exit('holidays' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_there_are_none_unless_some_are_given():
    assert stored() is None and stored(events=FAIRS[:0]) is None


@pytest.mark.parametrize(
    "table",
    [
        FAIRS,
        pd.concat([FAIRS, FAIRS]).astype({"event": "category"}),
        FAIRS.assign(ds=pd.to_datetime(FAIRS.ds + " 20:00")),
        pl.DataFrame({"ds": [date.fromisoformat(day) for day in FAIRS.ds], "event": list(FAIRS.event)}),
    ],
)
@pytest.mark.parametrize("freq", ["D", "W", "MS"])
def test_events_come_in_any_form_and_off_the_calendar(table, freq):
    df = sales(2, 30, times=pd.date_range("2023-01-01", periods=30, freq=freq))
    assert days(stored(df, events=table)) == OWN


def test_days_are_local():
    df = SALES.assign(ds=SALES.ds.dt.tz_localize("Asia/Tokyo"))
    late = pd.DataFrame({"ds": pd.to_datetime(["2023-01-19 20:00Z"]), "event": "fair"})
    assert days(stored(df, events=late)) == {"fair": ["2023-01-20"]} and days(stored(df, events=FAIRS)) == OWN


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"country": "Germany"}, 'such as "US", or with a subdivision "DE-BW"'),
        ({"country": ["US"]}, "No holidays are known"),
        ({"country": "DE-XX"}, 'Give "DE" alone, or with one of BB, BE, BW'),
        ({"events": FAIRS.assign(unique_id="s000")}, "hold for all series.*known-future feature"),
        ({"events": FAIRS.assign(until="2023-07-01")}, r"Drop \['until'\]"),
        ({"events": FAIRS[["ds"]]}, r"lacks the columns \['event'\]"),
        ({"events": FAIRS.assign(event=["fair", " ", None])}, "empty at '2023-01-20', '2023-02-03'"),
        ({"events": FAIRS.assign(ds=[1, 2, 3])}, "must hold dates"),
        ({"events": pd.DataFrame({"ds": "2023-01-01", "event": range(101)})}, "101 names.*limit is 100"),
        ({"df": sales(2, 30, times=range(30)), "country": "US"}, "holds integers"),
        ({"df": sales(2, 30, times=range(30)), "events": FAIRS}, "holds integers"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        stored(**options)


def test_they_outlast_updates_new_items_sums_and_saving(tmp_path):
    history, later = split(SALES, 5)
    model = ConformalForecaster(Last(), 2, country="us").fit(history, events=FAIRS)
    model.update(later, events=pd.DataFrame({"ds": ["2023-02-04", "2023-09-01"], "event": ["match", "sale"]}))
    model.add_items(pd.DataFrame({"unique_id": ["new"]})).retrain().save(tmp_path / "model.zip")
    model = ConformalForecaster.load(tmp_path / "model.zip")
    panel, total = model.backtest_.panel, model.predict_distribution().total(by=[])
    expected = OWN | {"match": ["2023-02-04"], "sale": ["2023-09-01"]} | holidays("US", 2023)
    assert model.country == "us"
    assert days(panel.events) == days(panel.until(9).events) == days(total.points.pairs.panel.events) == expected


def test_they_are_saved_without_pickles(tmp_path):
    ConformalForecaster("auto", 2, country="US").fit(SALES, events=FAIRS).save(tmp_path / "model.zip")
    assert_format_2(tmp_path / "model.zip")


def test_compare_and_simulate_pass_them_on():
    model, expected = ConformalForecaster(Last(), 2, country="US"), OWN | holidays("US", 2023)
    terms = {"lead_time": 0, "review_period": 2, "fill_rate": 90, "n_reviews": 2}
    for run in (
        lambda: compare(Last(), SALES, 2, [MSCP()], country="US", events=FAIRS),
        lambda: simulate(model, SALES, events=FAIRS, **terms),
        lambda: simulate(model.fit(SALES, events=FAIRS), SALES, **terms),
    ):
        Last.seen.clear()
        run()
        assert Last.seen and all(days(each) == expected for each in Last.seen)


def test_every_partition_has_them_even_without_rows_or_from_a_later_start(tmp_path):
    df = SALES.assign(store=SALES.unique_id)
    model = ConformalForecaster(Last(), 2, country="US")
    cluster = DistributedForecaster(model, tmp_path, partition_by="store")
    with pytest.warns(WaitingPartitionWarning):
        cluster.fit(df[(df.store != "s002") | (df.ds < "2023-01-03")], events=pl.from_pandas(FAIRS))
    cluster.update(df[df.store == "s002"], events=pd.DataFrame({"ds": ["2023-02-04"], "event": "match"}))
    found = [days(ConformalForecaster.load(path).backtest_.panel.events) for path in cluster.partitions().path]
    assert found == [OWN | {"match": ["2023-02-04"]} | holidays("US", 2023)] * 3
    with pytest.raises(InputError, match=r"^No holidays"):
        DistributedForecaster(model.set_params(country="XX"), tmp_path, partition_by="store").fit(df)
