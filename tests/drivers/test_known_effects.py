"""What "auto" makes of seasons, events and features whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
import seeds
from panels import KEYS, linear, long_frame, split

from covercast import ConformalForecaster, DataWarning, backtest, newsvendor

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


def priced(last_price, slip=1.0, at=-1):
    times = pd.date_range("2023-01-01", periods=120)
    price = seeds.rng().choice([0.8, 1, 1.2], (N, len(times)))
    price[:, -1] = last_price
    typed = price * np.arange(1, N + 1)[:, None]
    typed[:3, at] *= slip
    return shop(times, price**-2, price=typed)


def test_an_elasticity_holds_for_a_new_price():
    assert over_truth(priced(0.72), 1)["ratio"].mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("slip", [0, 0.1, 100])
@pytest.mark.parametrize("at", [-2, -30])
def test_a_mistyped_price_in_the_history_changes_little(slip, at):
    assert over_truth(priced(0.8, slip, at), 1)["ratio"].between(0.85, 1.15).all()


def test_a_mistyped_price_in_the_plan_is_named_and_not_believed():
    with pytest.warns(DataWarning, match=r"'price' of X_df .* \(s000, 2023-04-30\)"):
        assert over_truth(priced(1, 0.1), 1)["ratio"].between(0.85, 1.15).all()


@pytest.mark.parametrize("happened", ["outage", "outage of all", "launch", "doubling", "halving"])
def test_what_happened_once_a_year_ago_is_no_season(happened):
    times, factor = pd.date_range("2023-01-01", periods=430), np.ones((N, 430))
    items, days, value = {
        "outage": (slice(3), slice(52, 75), 0),
        "outage of all": (slice(None), slice(25, 52), 0),
        "launch": (slice(3), slice(52), 0),
        "doubling": (slice(None), slice(52), 0.5),
        "halving": (slice(None), slice(52), 2),
    }[happened]
    factor[items, days] = value
    assert over_truth(shop(times, factor), 14)["ratio"].between(0.85, 1.15).all()


def test_an_item_that_sells_only_in_summer_is_ordered_before_it_opens():
    times = pd.date_range("2022-01-01", "2024-06-12")
    factor = np.where(np.arange(N)[:, None] < 4, times.month.isin([6, 7, 8]), 1)
    past, future = split(shop(times, factor), 14)
    total = ConformalForecaster("auto", 14).fit(past.drop(columns="mean")).predict_distribution().total()
    ratio = newsvendor(total, 19, 1)["order"].to_numpy() / future.groupby("unique_id")["mean"].sum()
    assert ratio[:4].between(0.9, 2.5).all()


def test_a_closure_that_recurs_is_a_season():
    times = pd.date_range("2021-01-01", "2023-08-14")
    rows = over_truth(shop(times, 1.0 * (times.month != 8)), 21).query("ds >= '2023-08-05'")
    assert rows["lgbm"].mean() < 0.25 * 200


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
        backtest("auto", df, 4, country="US", n_windows=16).to_frame().set_index("cutoff").sort_index()[:cut]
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
