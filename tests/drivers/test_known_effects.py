"""What "auto" makes of seasons, events and features whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
import seeds
from panels import KEYS, linear, long_frame, split

from covercast import ConformalForecaster, backtest, newsvendor

N = 24


def shop(times, factor, level=200, **features):
    """Poisson sales at a factor of each item's level, with the true mean in a column of its own."""
    mean = np.broadcast_to(level * np.geomspace(0.5, 2, N)[:, None] * factor, (N, len(times)))
    columns = {name: np.broadcast_to(each, mean.shape).ravel() for name, each in {**features, "mean": mean}.items()}
    return long_frame(seeds.rng(1).poisson(mean), times).assign(**columns)


def over_truth(sales, horizon, country=None, **options):
    """Each row's forecast over its true mean."""
    past, future = split(sales, horizon)
    model = ConformalForecaster("auto", horizon, country=country).fit(past.drop(columns="mean"), **options)
    both = model.predict_interval(80, X_df=future[[*KEYS, *model.columns_.dynamic]]).merge(future)
    return both.assign(ratio=both["lgbm"] / both["mean"])


def within(times, days, before, after=0):
    gap = (times.to_numpy()[:, None] - pd.to_datetime(days).to_numpy()) / np.timedelta64(1, "D")
    return ((gap >= -before) & (gap <= after)).any(axis=1)


def test_a_moving_feast_is_followed():
    times = pd.date_range("2021-06-01", "2024-04-02")
    easter = ["2022-04-17", "2023-04-09", "2024-03-31"]
    rows = over_truth(shop(times, 1 + within(times, easter, 3, -1)), 7, "IT")
    assert rows.groupby("ds")["ratio"].mean().between(0.9, 1.1).all()


def test_the_users_own_event_is_learned_from_its_earlier_days():
    times, fairs = pd.date_range("2023-01-01", periods=200), ["2023-02-10", "2023-04-04", "2023-05-21", "2023-07-16"]
    events = pd.DataFrame({"ds": pd.to_datetime(fairs), "event": "Fair"})
    rows = over_truth(shop(times, 1 + 2 * within(times, fairs, 0)), 7, events=events)
    assert rows.groupby("ds")["ratio"].mean().between(0.85, 1.1).all()


@pytest.mark.parametrize("freq", ["D", "W-MON"])
def test_a_young_item_borrows_its_groups_yearly_season(freq):
    times, group = pd.date_range("2021-01-04", "2023-05-15", freq=freq), np.arange(N)[:, None] % 2
    wave = np.exp((2 * group - 1) * 0.8 * np.cos(2 * np.pi * times.dayofyear.to_numpy() / 365))
    sales = shop(times, wave, kind=group).query("unique_id > 's001' or ds >= '2023-01-01'")
    rows = over_truth(sales, {"D": 42, "W-MON": 6}[freq]).query("unique_id <= 's001' and ds == ds.max()")
    # With no season, they would be 40% under and 70% over.
    assert rows["ratio"].between(0.85, 1.15).all()


def test_an_items_first_promotion_lifts_it_as_it_does_its_group_and_a_dip_follows():
    times, group = pd.date_range("2022-01-03", periods=40, freq="W-MON"), np.arange(N)[:, None] % 2
    promo = seeds.rng().random((N, len(times))) < 0.2
    promo[:2], promo[:, -4:] = False, [False, True, False, False]
    factor = (1 + (0.5 + 2 * group) * promo) * (1 - 0.25 * np.roll(promo, 1, axis=1))
    rows = over_truth(shop(times, factor, kind=group, promo=promo * 1), 3)
    assert rows["ratio"].between(0.85, 1.15).all()


def test_an_elasticity_holds_for_a_new_price_and_a_mistyped_one_is_not_believed():
    times = pd.date_range("2023-01-01", periods=120)
    price = seeds.rng().choice([0.8, 1, 1.2], (N, len(times)))
    price[:, -2:] = [0.72, 0.01]
    rows = over_truth(shop(times, price.clip(0.72) ** -2, price=price * np.arange(1, N + 1)[:, None]), 2)
    new, mistyped = rows.groupby("ds")["ratio"].mean()
    assert new == pytest.approx(1, abs=0.05)
    assert mistyped < 1.2


def test_each_category_of_a_text_feature_has_its_own_effect():
    times = pd.date_range("2023-01-01", periods=120)
    kind = seeds.rng().choice(3, (N, len(times)), p=[0.6, 0.25, 0.15])
    rows = over_truth(shop(times, np.array([1, 3, 0.5])[kind], deal=np.array(["none", "flyer", "hidden"])[kind]), 7)
    assert rows.groupby("deal")["ratio"].mean().between(0.93, 1.07).all()


def test_a_measurement_gets_effects_that_add_and_may_go_below_zero():
    times, wind = pd.date_range("2023-01-01", periods=120), seeds.rng().uniform(0, 1, (N, 120))
    wind[:, -1] = 2
    sales = long_frame(60 - 40 * wind + seeds.rng(1).normal(0, 2, wind.shape), times).assign(wind=wind.ravel())
    past, future = split(sales, 1)
    found = ConformalForecaster("auto", 1).fit(past).predict_interval(X_df=future)
    assert found["lgbm"].mean() == pytest.approx(-20, abs=2)


@pytest.mark.parametrize("learner", ["auto", linear()], ids=["auto", "wrapped"])
@pytest.mark.parametrize("by", [None, "kind"])
def test_a_feast_that_was_never_seen_widens_its_week_and_no_other(learner, by):
    times = pd.date_range("2023-07-20", "2023-11-16")
    sales = shop(times, 1.0, kind=np.arange(N)[:, None] % 8).drop(columns="mean")

    def safety(country, past):
        total = ConformalForecaster(learner, 7, country=country).fit(past).predict_distribution().total(by=by)
        return newsvendor(total, 19, 1)["order"].sum() / (7 * sales["y"].sum() / len(times)) - 1

    assert safety("US", sales) > 0.3 > 0.15 > safety(None, sales)
    assert safety("US", sales[sales["ds"] < "2023-09-20"]) < 0.15


def test_events_that_first_come_with_an_update_widen_a_wrapped_model():
    past, last = split(shop(pd.date_range("2023-01-01", periods=90), 1.0).drop(columns="mean"), 1)
    model = ConformalForecaster(linear(), 3).fit(past)
    events = pd.DataFrame({"ds": [pd.Timestamp("2023-04-02")], "event": "Fair"})
    found = model.update(last, events=events).predict_interval(90)
    assert (found["m-hi-90"] > 1.4 * found["m"]).all()


@pytest.mark.parametrize("share", [0.6, 0.8])
def test_a_backtest_knows_nothing_of_later_sales(share):
    times = pd.date_range("2022-01-03", periods=130, freq="W-MON")
    promo = seeds.rng().random((N, len(times))) < 0.2
    sales, cut = shop(times, 1 + promo, promo=promo * 1).drop(columns="mean"), times[int(share * len(times))]
    changed = sales.assign(y=np.where(sales["ds"] > cut, sales["y"].to_numpy()[::-1], sales["y"]))
    true, other = (
        backtest("auto", df, 4, country="US").to_frame().set_index("cutoff").sort_index()[:cut]
        for df in (sales, changed)
    )
    assert len(true)
    np.testing.assert_array_equal(true["lgbm"], other["lgbm"])


def test_retraining_learns_what_a_fresh_fit_does():
    times = pd.date_range("2022-01-03", periods=100, freq="W-MON")
    sales = shop(times, 1 + (times.month == 11)).drop(columns="mean")
    past, later = split(sales, 40)
    found = ConformalForecaster("auto", 4).fit(past).update(later).retrain().predict_interval()
    np.testing.assert_allclose(
        found["lgbm-raw"], ConformalForecaster("auto", 4).fit(sales).predict_interval()["lgbm-raw"]
    )


def test_series_that_are_a_day_behind_still_get_the_newest_drivers():
    times = pd.date_range("2023-01-01", periods=121)
    promo = (seeds.rng().random((N, len(times))) < 0.3) & (np.arange(len(times)) > 105)
    sales = shop(times, 1 + 2 * promo, promo=promo * 1).query("unique_id == 's000' or ds < ds.max()")
    model = ConformalForecaster("auto", 1).fit(sales.drop(columns="mean"))
    found = model.predict_interval(X_df=model.future_frame().assign(promo=1))
    np.testing.assert_allclose(found["lgbm-raw"], 600 * np.geomspace(0.5, 2, N), rtol=0.1)


def test_forecasts_of_lumpy_sellers_add_up_to_what_they_sell():
    lumps = 10.0 * (seeds.rng().random((100, 150)) < 0.1)
    found = backtest("auto", long_frame(lumps), 7).to_frame()
    assert found["lgbm"].mean() == pytest.approx(1, abs=0.15)
