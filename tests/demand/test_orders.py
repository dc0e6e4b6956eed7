"""The orders that dirty sales lead to, against those from the same sales when clean."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from panels import boosted, changed, fitted, linear, long_frame, numbers, orders, sales, split
from scipy import stats
from seeds import rng, seed, slack
from statsforecast import StatsForecast
from statsforecast.models import SeasonalNaive, WindowAverage

from covercast import ACI, TSCQR, ConformalForecaster, DataWarning, InputError, newsvendor

CLEAN, ITEM = sales(20, 200), "s015"
WEEKS = pd.date_range("2022-01-02", periods=130, freq="W")
LEARNERS = {"auto": "auto", "linear": linear(), "stats": StatsForecast([WindowAverage(28)], "D")}


def fit(df, learner="auto", horizon=7, roles=None, **options):
    roles = {"stockout_col": "stockout"} if roles is None and "stockout" in df else roles or {}
    return ConformalForecaster(learner, horizon, random_state=seed(), **options).fit(df, **roles)


@pytest.fixture(scope="module", params=LEARNERS)
def clean(request):
    return LEARNERS[request.param], orders(fit(CLEAN, LEARNERS[request.param]))


DIRT = {
    "typo": (changed(CLEAN, ITEM, 1, 1, y=2e6), "spike"),
    "old typo": (changed(CLEAN, ITEM, 120, 120, y=2e6), "spike"),
    "bulk": (changed(CLEAN, ITEM, 5, 5, y=500), "spike"),
    "cancelled": (changed(changed(CLEAN, ITEM, 5, 5, y=520), ITEM, 4, 4, y=-480), "spike"),
    "stock-out": (changed(CLEAN, ITEM, 28, 1, y=0, stockout=True), "stock-out"),
    "unflagged": (changed(CLEAN, ITEM, 35, 8, y=0), "no sales"),
    "blank": (changed(CLEAN, ITEM, 10, 1, y=np.nan), "not recorded"),
    "absent": (changed(CLEAN, ITEM, 10, 1, y=np.nan).dropna(), "not recorded"),
    "fraction": (changed(CLEAN, ITEM, 9, 9, y=20.5), "fraction"),
    "return": (changed(CLEAN, ITEM, 9, 9, y=-2), "return"),
}


@pytest.mark.parametrize("way", DIRT)
def test_dirt_leaves_orders_near_the_clean_ones_and_is_named(clean, way):
    (learner, expected), (df, reason) = clean, DIRT[way]
    model = fit(df, learner, gaps="unknown")
    found = orders(model)
    assert 0.8 <= found[ITEM] / expected[ITEM] <= 1.25
    assert found.drop(ITEM).sum() == pytest.approx(expected.drop(ITEM).sum(), rel=0.05)
    assert (found % 1 == 0).all()
    assert model.predict_distribution().distribution.minimum.min() == 0
    assert model.exceptions()[["unique_id", "reason"]].drop_duplicates().values.tolist() == [[ITEM, reason]]
    assert len(model.history().merge(df[["unique_id", "ds", "y"]])) == len(df)


@pytest.mark.parametrize("way", DIRT)
def test_dirt_that_arrives_by_night_or_through_a_file_is_treated_alike(way, tmp_path):
    df = DIRT[way][0]
    past, later = split(df, 12)
    model, at_once = fit(past, linear(), gaps="unknown"), fit(past, linear(), gaps="unknown").update(later)
    for _, night in later.groupby("ds"):
        model.update(night).save(tmp_path)
        model = ConformalForecaster.load(tmp_path)
    pd.testing.assert_frame_equal(model.predict_interval(), at_once.predict_interval())
    pd.testing.assert_frame_equal(model.exceptions(), fit(df, linear(), gaps="unknown").exceptions())


def test_a_gross_value_gives_one_warning_once_and_can_be_believed():
    past, later = split(changed(changed(CLEAN, ITEM, 20, 20, y=9e4), "s001", 30, 30, y=7e4), 2)
    with pytest.warns(DataWarning, match=r"2 gross values .*\(s015, 2023-06-30\)") as seen:
        model = fitted(past)
    assert len(seen) == 1
    with warnings.catch_warnings(action="error", category=DataWarning):
        model.update(later)
        assert fitted(past, clean=False).exceptions().empty
        with pytest.raises(DataWarning, match="1 gross value"):
            model.update(changed(later, "s002", 1, 1, y=5e4))
    assert model.history()["y"].eq(5e4).sum() == 0
    assert orders(fitted(past, clean=False))[ITEM] > 3 * orders(model)[ITEM]


def test_a_corrected_value_leaves_the_exceptions():
    model = fitted(DIRT["old typo"][0])
    assert model.update(CLEAN[CLEAN["unique_id"] == ITEM]).exceptions().empty


@pytest.mark.parametrize("counts", [True, False])
def test_quantiles_hold_for_true_demand_behind_a_short_shelf(counts):
    random, mean = rng(), np.geomspace(5, 80, 150)[:, None]
    law = stats.poisson(mean) if counts else stats.gamma(25, scale=mean / 25)
    demand, shelf = law.rvs((150, 150), random), law.ppf(random.uniform(0.55, 0.95, (150, 150))) + counts
    df = long_frame(np.minimum(demand, shelf)).assign(stockout=(demand >= shelf).ravel())
    assert 0.15 < df["stockout"].mean() < 0.3

    def held(model):
        rows, y = model.predict_distribution(h=1).distribution, law.rvs((150, 100), random).T
        ranks = np.array([random.uniform(rows.below(each), rows.cdf(each)) for each in y])
        return np.array([(ranks <= q).mean() for q in (0.5, 0.8, 0.95)])

    assert held(fit(df, horizon=2)) == pytest.approx([0.5, 0.8, 0.95], abs=0.04)
    assert held(fit(df.drop(columns="stockout"), horizon=2))[-1] < 0.92


def test_lumpy_demand_keeps_its_tail():
    random = rng()
    y = random.poisson(1, (300, 100)) + 60 * (random.random((300, 100)) < 0.015)
    assert fit(long_frame(y), horizon=1).predict_distribution().sf(25).iloc[:, -1].mean() > 0.0075


def test_unknown_cells_are_neither_scored_nor_trained_on():
    df = changed(CLEAN, ITEM, 40, 31, y=np.nan)
    model = fitted(df, boosted(), gaps="unknown", n_windows=30, step_size=2)
    blank = df[df["y"].isna()][["unique_id", "ds"]]
    assert blank.merge(model.backtest_intervals()).empty
    assert model.learner_.ts.weight_col is not None
    flagged = changed(CLEAN, ITEM, 40, 31, y=0, stockout=True)
    same = ConformalForecaster(boosted(), 4, n_windows=30, step_size=2, random_state=seed())
    pd.testing.assert_frame_equal(
        same.fit(flagged, stockout_col="stockout").predict_interval(), model.predict_interval()
    )


def test_a_weekly_hole_leaves_totals_paths_and_groups_to_calibrate():
    df = CLEAN[(CLEAN["ds"].dt.dayofweek != 3) | (CLEAN["unique_id"] == "s000")]
    found, expected = (fitted(each, horizon=10, gaps="unknown").predict_distribution() for each in (df, CLEAN))
    for ask in (lambda f: f.total().ppf(0.9), lambda f: f.total(7, "all").ppf(0.9), lambda f: f.interval(80, True)):
        assert numbers(ask(found)).sum() == pytest.approx(numbers(ask(expected)).sum(), rel=0.15)
    assert np.isfinite(numbers(found.sample(3))).all()


def test_periods_before_an_item_was_on_sale_are_as_if_it_had_no_rows():
    df = changed(CLEAN, ITEM, 200, 41, y=0, stockout=True)
    late = fit(df[~df["stockout"]].drop(columns="stockout"), linear(), n_windows=20)
    pd.testing.assert_frame_equal(fit(df, linear(), n_windows=20).predict_interval(), late.predict_interval())


def test_a_table_of_stock_outs_equals_the_column():
    df = DIRT["stock-out"][0]
    listed, extract = df[df["stockout"]][["unique_id", "ds"]], df[~df["stockout"]].drop(columns="stockout")
    expected = fit(df, linear())
    found = fit(extract, linear(), roles={"stockouts": listed}, gaps="zero")
    pd.testing.assert_frame_equal(found.predict_interval(), expected.predict_interval())
    late = fit(extract, linear(), gaps="zero").update(extract.tail(1), stockouts=listed)
    assert orders(late)[ITEM] == pytest.approx(orders(expected)[ITEM], rel=0.2)
    assert late.update(extract).history()["stockout"].sum() == 28


@pytest.mark.parametrize(
    ("df", "roles", "message"),
    [
        (CLEAN, {"stockout_col": "out"}, "lacks the columns"),
        (CLEAN.assign(out=CLEAN["y"]), {"stockout_col": "out"}, "True and False"),
        (CLEAN.assign(in_stock=True), {"stockout_col": "in_stock"}, "opposite"),
        (CLEAN.assign(y=0, out=True), {"stockout_col": "out"}, "says anything"),
        (CLEAN, {"stockout_col": "y"}, "one role"),
        (CLEAN, {"stockouts": CLEAN.head(2)[["ds"]].assign(unique_id="x")}, "No id"),
        (CLEAN, {"stockouts": CLEAN.head(2)}, "only 'stockout'"),
        (DIRT["blank"][0], {}, 'gaps="unknown"'),
        (CLEAN.drop(index=50), {}, 'gaps="zero".*gaps="unknown"'),
    ],
)
def test_flags_that_cannot_be_read_are_refused(df, roles, message):
    with pytest.raises(InputError, match=message):
        fit(df, linear(), roles=roles)


def weekly(silent=0, **columns):
    y = rng().poisson(np.linspace(30, 120, 16)[:, None], (16, 130))
    return changed(long_frame(y, WEEKS), "s010", silent, 1, y=0, **columns)


@pytest.mark.parametrize("learner", ["auto", linear("W", lags=[1], lag_transforms={})], ids=["auto", "linear"])
@pytest.mark.parametrize("silent", [4, 10, 26])
def test_an_item_that_stops_is_never_ordered_more_and_then_not_at_all(learner, silent):
    before, model = orders(fit(weekly(), learner, 5))["s010"], fit(weekly(silent), learner, 5)
    assert orders(model)["s010"] <= (before if silent < 26 else 0)
    assert model.exceptions()[["unique_id", "periods"]].values.tolist() == [["s010", silent]]
    in_stock = fit(weekly(silent, stockout=False), learner, 5)
    assert orders(in_stock)["s010"] == 0
    assert in_stock.predict_distribution().total().distribution.ppf(0.95)[10] < 0.05 * before
    assert in_stock.exceptions()["reason"].tolist() == ["discontinued"]
    out_of_stock = orders(fit(weekly(silent, stockout=True), learner, 5))["s010"]
    assert out_of_stock == (pytest.approx(before, rel=0.25) if silent < 26 else 0)


def test_a_planner_can_bring_a_discontinued_item_back():
    forecast = fit(weekly(30), horizon=5).predict_distribution()
    relaunch = forecast.adjust(pd.DataFrame({"unique_id": ["s010"], "value": 50}))
    assert newsvendor(relaunch.total(), service_level=80)["order"][10] >= 250


@pytest.mark.parametrize("gaps", ["error", "unknown"])
@pytest.mark.parametrize(("weeks", "steps", "is_ordered"), [(7, 3, False), (7, 13, False), (1, 1, True), (4, 13, True)])
def test_a_series_whose_rows_ended_gets_no_order(gaps, weeks, steps, is_ordered):
    model = fit(changed(weekly(), "s010", weeks, 1, y=np.nan).dropna(), horizon=13, gaps=gaps)
    found = orders(model, steps)
    assert (found["s010"] > 0) == is_ordered
    assert (found.drop("s010") > 0).all()
    assert model.exceptions()[["unique_id", "periods"]].values.tolist() == [["s010", weeks]]


def closures(name="closed"):
    back = CLEAN["ds"].rank(method="dense", ascending=False)
    closed = back.isin([3, 2, 40, 41, 90])
    return CLEAN.assign(y=CLEAN["y"] * ~closed, **{name: closed != (name == "Open")})


@pytest.mark.parametrize(
    ("learner", "name", "roles"),
    [
        ("auto", "closed", {}),
        ("auto", "Open", {}),
        (linear(), "shut", {"closed_col": "shut"}),
        (linear(), "closed", {}),
    ],
)
def test_a_closed_day_has_no_demand_and_teaches_nothing(learner, name, roles):
    model = fit(closures(name), learner, roles=roles)
    plan = model.future_frame()
    closed = plan["ds"] < plan["ds"].min() + pd.Timedelta(2, "D")
    forecast = model.predict_distribution(X_df=plan.assign(**{name: closed != (name == "Open")}))
    assert (forecast.distribution.ppf(0.99)[closed] == 0).all()
    assert (forecast.point[closed] >= 0).all()
    assert (forecast.interval(80).iloc[:, -1][closed] == forecast.point[closed].round()).all()
    for by in (None, "all"):
        assert (newsvendor(forecast.total(2, by), 9, 1)["order"] == 0).all()
    if learner == "auto" or roles:
        assert (forecast.point[closed] == 0).all()
        usual = fit(CLEAN, learner).predict_distribution().total((3, 7)).distribution.ppf(0.95).sum()
        assert forecast.total().distribution.ppf(0.95).sum() == pytest.approx(usual, rel=0.08)


@pytest.mark.parametrize("method", [None, ACI(), TSCQR()])
def test_a_first_closure_can_be_declared_and_then_reported(method):
    past, night = split(CLEAN, 1)
    model = fit(past, method=method)
    plan = model.future_frame()
    found = model.predict_interval(X_df=plan.assign(closed=plan["ds"] == plan["ds"].min()))
    assert (found[found["ds"] == plan["ds"].min()].filter(regex="lo|hi") == 0).all(axis=None)
    model.update(night.assign(y=0, closed=True))
    assert model.history(last=1)["closed"].all()
    assert model.predict_interval()["lgbm"].sum() == pytest.approx(
        fit(CLEAN).predict_interval()["lgbm"].sum(), rel=0.08
    )


def test_a_learner_that_has_closures_as_a_feature_keeps_its_own_column():
    df, learner = closures(), boosted()
    model = fit(df, learner)
    plan = model.future_frame().assign(closed=lambda rows: rows["ds"].dt.day % 2 == 0)
    alone = learner.fit(df, static_features=[]).predict(7, X_df=plan)["m"]
    assert model.predict_interval(X_df=plan)["m"].to_numpy() == pytest.approx(alone.clip(0).to_numpy())


def test_regular_closures_need_a_plan_and_a_column_that_sells_is_no_closure():
    sundays = CLEAN["ds"].dt.dayofweek == 6
    model = fit(CLEAN.assign(y=CLEAN["y"] * ~sundays, shut=sundays), linear(), roles={"closed_col": "shut"})
    with pytest.raises(InputError, match="X_df is needed, with 'shut'"):
        model.predict_interval()
    model = fit(CLEAN.assign(closed=sundays), linear())
    assert model.predict_interval(X_df=model.future_frame().assign(closed=True))["m-hi-95"].min() > 0


@pytest.mark.parametrize("mark", [{"y": np.nan}, {"y": 0, "closed": True}])
def test_a_marked_holiday_leaves_the_lower_tail_alone(mark):
    df = (
        long_frame(rng().poisson(200, (30, 100)))
        .astype({"y": float})
        .assign(**dict.fromkeys(mark.keys() - {"y"}, False))
    )
    df.loc[df["ds"] == "2023-03-25", list(mark)] = list(mark.values())
    model = fit(df, gaps="unknown")
    assert model.predict_interval(99, X_df=model.future_frame().assign(closed=False))["lgbm-lo-99"].min() > 140


def test_counts_and_amounts_can_share_a_panel():
    df = pd.concat([CLEAN, sales(5, 200, counts=False).assign(unique_id=lambda rows: "kg" + rows["unique_id"])])
    forecast = fitted(df).predict_distribution()
    found = newsvendor(forecast.total(), 4, 1).set_index("unique_id")
    assert ((found["order"] % 1 == 0) == found.index.str.startswith("s")).all()
    assert (found["in_stock_probability"] >= 0.8).all()
    draws = numbers(forecast.sample(2000, 0))
    assert forecast.distribution.mean() == pytest.approx(draws.mean(axis=1), rel=0.1)
    with pytest.raises(InputError, match="'kgs000'"):
        forecast.pmf(1)


@pytest.fixture(scope="module")
def catalogue():
    """Two departments, in which a third of the items were launched later and sell twice as much."""
    random = rng()
    rate = np.repeat([5, 100], 150) * random.lognormal(0, 0.4, 300) * np.resize([1, 1, 2], 300)
    start = np.where(np.arange(300) % 3 == 2, random.integers(30, 110, 300), 0)
    df = long_frame(random.poisson(rate[:, None], (300, 120))).assign(dept=np.repeat(["slow", "fast"], 150 * 120))
    return df[(np.arange(120) >= start[:, None]).ravel()], rate


@pytest.mark.parametrize("method", [None, TSCQR()])
def test_a_new_item_is_forecast_from_like_items_as_widely_as_launches_proved(catalogue, method):
    new = pd.DataFrame({"unique_id": ["x", "y"], "dept": ["slow", "fast"]})
    model = fit(catalogue[0], method=method)
    before, found = model.predict_interval(80), model.add_items(new).predict_interval(80)
    pd.testing.assert_frame_equal(found.iloc[: len(before)], before)
    for name, level in (("x", 10), ("y", 200)):
        demand = rng(1).poisson(level * rng(2).lognormal(0, 0.4, 5000))[:, None]
        low, high = found[found["unique_id"] == name][["lgbm-lo-80", "lgbm-hi-80"]].to_numpy().T
        assert ((low <= demand) & (demand <= high)).mean() == pytest.approx(0.8, abs=slack(0.8, 100))
    assert model.predict_interval(ids=["y"]).notna().all(axis=None)


def test_a_successor_takes_its_predecessors_level_until_it_sells(catalogue):
    df, rate = catalogue
    past, later = split(df, 3)
    model = fit(past).add_items(pd.DataFrame({"unique_id": ["x"], "predecessor": ["s200"]}))
    for night in (later[later["ds"] == date] for date in later["ds"].unique()[:2]):
        assert model.update(night).predict_interval(ids="x")["ds"].min() > night["ds"].max()
    assert orders(model)["x"] == pytest.approx(7 * rate[200], rel=0.6)
    assert model.exceptions()[["unique_id", "reason"]].values.tolist() == [["x", "new item"]]
    assert model.predict_distribution(ids="x").explain()["pool"].eq("launches").all()
    first = split(later, 1)[1]
    model.update(pd.concat([first, first.tail(1).assign(unique_id="x", y=9)])).retrain()
    assert model.predict_interval(ids="x")["lgbm"].to_numpy() == pytest.approx((3.5 * rate[200] + 9) / 4.5, rel=0.1)
    for day in range(1, 7):
        model.update(
            first.assign(ds=first["ds"] + pd.Timedelta(day, "D")).pipe(
                lambda rows: pd.concat([rows, rows.tail(1).assign(unique_id="x", y=9)])
            )
        )
    assert model.predict_interval(ids="x")["lgbm"].max() < 30
    with pytest.raises(InputError, match=r"predecessor must be.*\(z, nothing\)"):
        model.add_items(pd.DataFrame({"unique_id": ["z"], "predecessor": ["nothing"]}))
    with pytest.raises(InputError, match="static columns"):
        model.add_items(pd.DataFrame({"unique_id": ["z"]}))


def test_an_item_that_has_never_been_in_stock_is_new(catalogue):
    model = fit(changed(catalogue[0], "s201", 120, 1, y=0, stockout=True))
    assert 700 < orders(model)["s201"] < 5000


def test_an_item_in_the_costs_with_no_history_is_named():
    forecast = fitted(CLEAN).predict_distribution(ids=["s001"]).total()
    with pytest.warns(DataWarning, match="no order: 'ghost'"):
        newsvendor(forecast, {"s001": 4, "s002": 4, "ghost": 4}, 1)


@pytest.mark.parametrize("gaps", ["zero", "unknown"])
def test_a_listed_stock_out_is_a_record_however_long_the_rows_are_absent(gaps):
    df = changed(CLEAN, ITEM, 50, 1, y=0, stockout=True)
    listed, extract = df[df["stockout"]][["unique_id", "ds"]], df[~df["stockout"]].drop(columns="stockout")
    model = fit(extract, linear(), roles={"stockouts": listed}, gaps=gaps)
    assert orders(model)[ITEM] == pytest.approx(orders(fit(CLEAN, linear()))[ITEM], rel=0.25)
    assert model.exceptions()["reason"].tolist() == ["stock-out"]


@pytest.mark.parametrize("declared", [False, True])
def test_a_shutdown_discontinues_nothing(declared):
    shut = CLEAN["ds"] > CLEAN["ds"].max() - pd.Timedelta(30, "D")
    closures = CLEAN[shut][["ds"]] if declared else None
    model = fit(CLEAN[~shut].assign(stockout=False), linear())
    model.update(CLEAN[shut].assign(y=0, stockout=False), closures=closures)
    assert orders(model).sum() == pytest.approx(orders(fit(CLEAN, linear())).sum(), rel=0.2)
    assert model.exceptions().empty == declared


def test_a_learner_may_expect_a_second_season():
    week = np.arange(130)
    df = pd.concat([weekly(), long_frame([100 * (week[78:] < 98)], WEEKS[78:], ["summer"])])
    learner = StatsForecast([SeasonalNaive(52)], "W")
    assert orders(fit(df, learner, 4))["summer"] >= 400
    assert orders(fit(df[df["ds"] < WEEKS[116]].assign(stockout=False), "auto", 4))["summer"] == 0


def test_integer_times_are_slow_to_discontinue():
    df = changed(long_frame(rng().poisson(50, (8, 100)), range(100)), "s001", 4, 1, y=0, stockout=False)
    assert fit(df).exceptions().empty


def test_a_table_of_closures_equals_the_column():
    df = closures("shut")
    expected = fit(df, linear(), roles={"closed_col": "shut"}).predict_interval()
    for keys in (["ds"], ["unique_id", "ds"]):
        found = fit(df.drop(columns="shut"), linear(), roles={"closures": df[df["shut"]][keys]})
        pd.testing.assert_frame_equal(found.predict_interval(), expected)


def test_a_new_item_does_not_take_the_tail_of_dormant_ones():
    rates = np.geomspace(0.005, 20, 80)[:, None] * np.exp(rng(7).normal(0, 1, (80, 4)).repeat(50, axis=1))
    df = long_frame(rng(8).poisson(rates))
    new = df.tail(2).assign(unique_id="new", y=[6, 0])
    total = ConformalForecaster("auto", 10).fit(df).update(new).predict_distribution(ids=["new"]).total()
    band, n_bands = map(int, re.search(r"band (\d) of (\d)", total.explain()["pool"].item()).groups())
    assert band > n_bands / 2
