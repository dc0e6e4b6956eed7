import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from panels import KEYS, coverage_slack, fitted, linear, long_frame, n_outcomes, numbers, sales, split, true_coverage
from scipy.stats import norm
from seeds import rng, seed, sigmas, slack
from statsforecast import StatsForecast
from statsforecast.models import HistoricAverage

from covercast import MSCP, InputError, NexCP, evaluate

TRAIN, TEST = split(sales(8, 120, features=True), 4)
# Sums over series and joint draws take this many origins of a panel whose own backtest was a sample.
ORIGINS = 30


@pytest.fixture(scope="module")
def forecast():
    return fitted(TRAIN, static_features=["store"]).predict_distribution(X_df=TEST)


def dependent(n_series=150, length=500):
    """Noise with a shock that all series share, and a memory of its own; the learner knows neither."""
    random = rng()
    own = random.normal(size=(n_series, length + 2))
    noise = (own[:, 2:] + own[:, 1:-1] + own[:, :-2]) / 3**0.5 + 0.5 * random.normal(size=length)
    return long_frame(100 + noise).assign(store=np.repeat(np.arange(n_series) % 3, length))


@pytest.fixture(scope="module")
def world():
    train, test = split(dependent(), 6)
    model = fitted(train, linear(lags=[14], lag_transforms=None), 6, ["store"])
    return model, model.predict_distribution(), test


def width_slack(*sizes):
    """The relative error of a normal 90% interval's width: that of its coverage, over the slope between them."""
    return slack(0.9, *sizes) / (2 * 1.645 * norm.pdf(1.645))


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
    model, forecast, test = world
    # The variance of six steps: 46/3 from the moving average, and 6/4 from the shared shock.
    week, paths = forecast.total().interval(90), n_outcomes(model) / 6
    width = (week["m-hi-90"] - week["m-lo-90"]).mean()
    # That shock is a tenth of the variance, and is seen in only 40 weeks. Estimated scales add up to 3% of width.
    tolerance = width_slack(paths) + 0.1 * sigmas() / (2 * 40) ** 0.5 + 0.03
    assert width == pytest.approx(2 * 1.645 * (46 / 3 + 1.5) ** 0.5, rel=tolerance)
    # The whole panel has one outcome a date, for its scores and for its volatility, and so few paths are widened
    # by 5%. Independent series would give a deviation of 14, not 76.
    everything, dates = forecast.total(by="all").interval(90), 6 * ORIGINS
    width = (everything["m-hi-90"] - everything["m-lo-90"]).mean()
    assert width == pytest.approx(1.05 * 2 * 1.645 * 76, rel=width_slack(dates, dates))
    # Totals all move with the week's shared shock, so take out the part of it that was luck.
    calm = test.assign(y=test["y"] - test["y"].mean() + 100)
    assert evaluate(forecast.total(), calm, level=90)["coverage"].item() > 0.9 - slack(0.9, paths, 150)


def test_joint_bands_hold_whole_paths():
    df = long_frame(50 + rng().normal(size=(800, 100)))
    forecast = fitted(df, StatsForecast([HistoricAverage(alias="m")], "D"), 8, n_windows=4).predict_distribution()
    joint, single = (
        true_coverage(forecast.interval(90, joint=flag), norm(50), 90).reshape(800, 8).prod(axis=1)
        for flag in (True, False)
    )
    assert joint.mean() == pytest.approx(0.9, abs=coverage_slack(0.9, 800 * 4, joint))
    assert single.mean() == pytest.approx(0.9**8, abs=coverage_slack(0.9**8, 800 * 4, single))


def test_joint_bands_follow_recency_weights():
    noise = rng().normal(size=(400, 240)) * np.where(np.arange(240) < 200, 1, 3)
    train, later = split(long_frame(100 + noise), 40)
    model = fitted(train, horizon=7, method=NexCP(MSCP(scale=None), 0.9)).update(later)
    rows = model.predict_distribution().interval(80, joint=True)
    held = true_coverage(rows, norm(100, 3), 80).reshape(400, 7).prod(axis=1)
    # These weights are worth (1 + 0.9) / (1 - 0.9) = 19 days, in paths of seven.
    assert held.mean() == pytest.approx(0.8, abs=coverage_slack(0.8, 400 * 19 / 7, held))


def test_a_missing_label_is_a_group_of_its_own():
    df = sales().assign(store=np.repeat(["a", None], 270))
    total = fitted(df, linear(drop_auxiliary_columns=["store"])).predict_distribution().total(2, "store")
    assert total.to_frame()["store"].isna().tolist() == [False, True]


def test_samples_have_the_marginals_and_the_dependence(world):
    forecast = world[1]
    assert_frame_equal(forecast.sample(20, seed=1), forecast.sample(20, seed=1))
    draws = numbers(forecast.sample(4000, seed=seed(1)))
    below = (draws <= numbers(forecast.ppf(0.9))).mean(axis=1)
    np.testing.assert_allclose(below, 0.9, atol=slack(0.9, 4000, checks=len(below)))
    # Draws copy the backtest's origins, so more of them would not help. From n origins, the shared shock's
    # covariance between steps is known to 0.25 / sqrt(n), and a deviation to a share 1 / sqrt(2 * 6 n).
    paths = (draws - draws.mean(axis=1, keepdims=True)).reshape(150, 6, -1)
    correlation = np.corrcoef(paths[:, 3].ravel(), paths[:, 4].ravel())[0, 1]
    assert correlation == pytest.approx(2 / 3 / 1.25, abs=sigmas() * 0.25 / ORIGINS**0.5)
    assert paths.sum(axis=0).std() == pytest.approx(76, rel=sigmas() / (2 * 6 * ORIGINS) ** 0.5)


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
    df = long_frame(np.maximum(rng().normal(-3, 1, (10, 300)), -5))
    total = fitted(df, minimum=-5).predict_distribution().total(by="all")
    # The true bound is -35, and 140 dates place it to within a standard error of 0.6.
    assert total.interval(90)["m-lo-90"].between(-50, -31).all()


@pytest.mark.parametrize("x", [["many"], [1, None], np.nan])
def test_a_probability_needs_a_number(forecast, x):
    with pytest.raises(InputError, match="missing values, or values that are not numbers"):
        forecast.cdf(x)


def test_draws_of_a_sampled_panel_keep_the_dependence_between_steps_and_series(monkeypatch):
    monkeypatch.setattr("covercast.backtesting.plan._DENSE_CELLS", 12_000)
    monkeypatch.setattr("covercast.forecast.draws._MOST_RANKS", 15_000)
    random = rng(0)
    walks = (random.normal(size=(600, 200)) + random.normal(size=200)).cumsum(axis=1)
    model = fitted(long_frame(1000 + walks), learner=linear(lags=[1], lag_transforms={}), horizon=4)
    draws = numbers(model.predict_distribution().sample(300, seed=0)).reshape(600, 4, 300)
    draws = (draws - draws.mean(axis=2, keepdims=True)) / draws.std(axis=2, keepdims=True)
    # Three of a walk's first four steps are shared, and half of each step's variance is common to all.
    assert (draws[:, 2] * draws[:, 3]).mean() == pytest.approx(np.sqrt(3 / 4), abs=0.1)
    assert (draws[::2, 0] * draws[1::2, 0]).mean() == pytest.approx(0.5, abs=0.2)
