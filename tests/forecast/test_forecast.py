import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from panels import KEYS, fitted, linear, long_frame, numbers, sales, split
from statsforecast import StatsForecast
from statsforecast.models import HistoricAverage

from covercast import MSCP, InputError, NexCP, evaluate

TRAIN, TEST = split(sales(8, 120, features=True), 4)


@pytest.fixture(scope="module")
def forecast():
    return fitted(TRAIN, static_features=["store"]).predict_distribution(X_df=TEST)


def dependent(n_series=150, length=260, seed=0):
    """Noise with a shock that all series share, and a memory of its own; the learner knows neither."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(n_series, length + 2))
    noise = (own[:, 2:] + own[:, 1:-1] + own[:, :-2]) / 3**0.5 + 0.5 * random.normal(size=length)
    return long_frame(100 + noise).assign(store=np.repeat(np.arange(n_series) % 3, length))


@pytest.fixture(scope="module")
def world():
    train, test = split(dependent(), 6)
    return fitted(train, linear(lags=[14], lag_transforms=None), 6, ["store"]).predict_distribution(), test


def test_column_names(forecast):
    answers = [forecast.ppf([0.1, 0.975]), forecast.cdf(3), forecast.sf([1, 2.5]), forecast.pmf(0), forecast.mean()]
    names = [["m-q-10", "m-q-97.5"], ["m-cdf-3"], ["m-sf-1", "m-sf-2.5"], ["m-pmf-0"], ["m-mean"]]
    assert [list(frame) for frame in answers] == [[*KEYS, *columns] for columns in names]
    assert list(forecast.to_frame()) == [*KEYS, "m", "m-mean", "m-q-50"]


def test_queries_agree_with_each_other(forecast):
    support = np.arange(1000)
    pmf = numbers(forecast.pmf(support))
    np.testing.assert_allclose(pmf.cumsum(axis=1), numbers(forecast.cdf(support)))
    np.testing.assert_allclose(pmf @ support, forecast.mean()["m-mean"])
    np.testing.assert_allclose(numbers(forecast.sf(7)), 1 - numbers(forecast.cdf(7)))
    for q in (0.05, 0.5, 0.9):
        quantile = forecast.ppf(q).sample(frac=1, random_state=0)
        assert (forecast.cdf(quantile)["m-cdf"] >= q).all()
        quantile.iloc[:, 2] -= 1
        assert (forecast.cdf(quantile)["m-cdf"] < q).all()
    np.testing.assert_array_equal(numbers(forecast.interval(90))[:, 1:], numbers(forecast.ppf([0.05, 0.95])))


def test_changing_an_answer_does_not_change_the_forecast(forecast):
    expected = forecast.interval().copy()
    frame = forecast.interval()
    frame.iloc[:, 2:] = -1.0
    frame.loc[:, "unique_id"] = "x"
    assert_frame_equal(forecast.interval(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.ppf(90), r"Did you mean 0.9\?"),
        (lambda f: f.cdf(TEST.iloc[1:]), "missing rows"),
        (lambda f: f.sample(10**9), "over the limit"),
        (lambda f: evaluate(f.total().interval(), TEST), "Pass the Forecast"),
        (lambda f: f.total(5), "from 1 to 4"),
        (lambda f: f.total({"s000": 2}), "missing rows for 's001'"),
        (lambda f: f.total(by="promo"), "not a static column"),
        (lambda f: f.total(2).total(by="store"), "in one call"),
    ],
)
def test_refusals(forecast, call, message):
    with pytest.raises(InputError, match=message):
        call(forecast)


def test_totals_add_up_points_and_actuals(forecast):
    rows = forecast.to_frame().merge(TEST).assign(step=lambda t: t.groupby("unique_id").cumcount() + 1)
    lead_times = {f"s{i:03}": i % 4 + 1 for i in range(8)}
    cases = [
        (forecast.total(), rows, ["unique_id"]),
        (forecast.total(lead_times), rows[rows["step"] <= rows["unique_id"].map(lead_times)], ["unique_id"]),
        (forecast.total(by="store"), rows, ["store", "ds"]),
        (forecast.total({0: 2, 1: 2}, ["store"]), rows[rows["step"] <= 2], ["store"]),
        (forecast.total(by="all"), rows, ["ds"]),
    ]
    for total, members, keys in cases:
        expected = members.groupby(keys).agg(m=("m", "sum"), y=("y", "sum"), last=("ds", "max")).reset_index()
        frame = total.to_frame()
        assert_frame_equal(frame[[*keys, "m"]], expected[[*keys, "m"]])
        assert frame["ds"].tolist() == expected["last"].tolist()
        assert_frame_equal(total.cdf(TEST), total.cdf(frame.assign(x=expected["y"])))
        assert total.realised(TEST).tolist() == expected["y"].tolist()
        assert (frame["m-q-50"] % 1 == 0).all()


def test_a_textbook_total_is_a_rank_of_summed_errors():
    model = fitted(sales(1, 150, counts=False), method=MSCP("series", None), n_windows=19, minimum=None)
    scored = model.backtest_.to_frame()
    summed = (scored["y"] - scored["m"]).groupby(scored["cutoff"]).sum()
    point, low, high = numbers(model.predict_distribution().total().interval(90))[0]
    np.testing.assert_allclose([low - point, high - point], [summed.min(), summed.max()])


def test_totals_keep_the_dependence(world):
    forecast, test = world
    # The variance of six steps: 46/3 from the moving average, and 6/4 from the shared shock.
    week = forecast.total().interval(90)
    assert (week["m-hi-90"] - week["m-lo-90"]).mean() == pytest.approx(2 * 1.645 * (46 / 3 + 1.5) ** 0.5, rel=0.15)
    everything = forecast.total(by="all").interval(90)
    assert (everything["m-hi-90"] - everything["m-lo-90"]).mean() == pytest.approx(2 * 1.645 * 76, rel=0.3)
    assert evaluate(forecast.total(), test, level=90)["coverage"].item() > 0.8


def test_joint_bands_hold_whole_paths():
    train, test = split(long_frame(50 + np.random.default_rng(0).normal(size=(800, 70))), 8)
    forecast = fitted(train, StatsForecast([HistoricAverage(alias="m")], "D"), 8).predict_distribution()

    def paths_held(joint):
        rows = forecast.interval(90, joint=joint).merge(test)
        return rows["y"].between(rows["m-lo-90"], rows["m-hi-90"]).groupby(rows["unique_id"]).all().mean()

    assert paths_held(joint=True) == pytest.approx(0.9, abs=0.04)
    assert paths_held(joint=False) == pytest.approx(0.9**8, abs=0.07)


def test_joint_bands_follow_recency_weights():
    noise = np.random.default_rng(0).normal(size=(150, 247)) * np.where(np.arange(247) < 200, 1, 3)
    past, test = split(long_frame(100 + noise), 7)
    train, later = split(past, 40)
    model = fitted(train, horizon=7, method=NexCP(MSCP(scale=None), 0.9)).update(later)
    rows = model.predict_distribution().interval(80, joint=True).merge(test)
    assert rows["y"].between(rows["m-lo-80"], rows["m-hi-80"]).groupby(rows["unique_id"]).all().mean() > 0.7


def test_a_missing_label_is_a_group_of_its_own():
    df = sales().assign(store=np.repeat(["a", None], 270))
    total = fitted(df, linear(drop_auxiliary_columns=["store"])).predict_distribution().total(2, "store")
    assert total.to_frame()["store"].isna().tolist() == [False, True]


def test_samples_have_the_marginals_and_the_dependence(world):
    forecast = world[0]
    frame = forecast.sample(2000, seed=1)
    assert_frame_equal(frame, forecast.sample(2000, seed=1))
    draws = numbers(frame)
    np.testing.assert_allclose((draws <= numbers(forecast.ppf(0.9))).mean(axis=1), 0.9, atol=0.03)
    paths = (draws - draws.mean(axis=1, keepdims=True)).reshape(150, 6, -1)
    assert np.corrcoef(paths[:, 3].ravel(), paths[:, 4].ravel())[0, 1] == pytest.approx(2 / 3 / 1.25, abs=0.12)
    assert paths.sum(axis=0).std() == pytest.approx(76, rel=0.3)


def test_series_that_end_apart_are_left_out_of_group_totals():
    df = sales()
    train, test = split(df[(df["unique_id"] != "s001") | (df["ds"] < pd.Timestamp("2023-03-20"))], 4)
    model = fitted(train)
    with pytest.raises(InputError, match="'s001' end before"):
        model.predict_distribution().total(by="all")
    total = model.predict_distribution(ids=test["unique_id"]).total(by="all")
    assert total.realised(test).tolist() == test.groupby("ds")["y"].sum().tolist()
    assert model.evaluate(test)["n"].tolist() == [20, 20]


def test_a_groups_floor_is_the_sum_of_its_members():
    df = long_frame(np.maximum(np.random.default_rng(0).normal(-3, 1, (10, 100)), -5))
    total = fitted(df, minimum=-5).predict_distribution().total(by="all")
    assert total.interval(90)["m-lo-90"].between(-50, -31).all()
