"""A wrapped learner's forecast is the centre, and the spread follows it."""

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler
from panels import boosted, coverage_slack, fitted, linear, long_frame, n_outcomes, numbers, sales, split, true_coverage
from scipy.stats import norm, poisson
from seeds import rng, seed
from sklearn.linear_model import LinearRegression
from statsforecast import StatsForecast
from statsforecast.models import WindowAverage

from covercast import ACI, MSCP, PID, Calibrator, ConformalForecaster, EnbPI, NexCP, compare, newsvendor
from covercast.datasets import load_grocery
from covercast.errors import InputError

both_ways = pytest.mark.parametrize("combine", [False, True])


def informed_calibrator(counts=True, combine=False, method=None):
    """Calibrated on forecasts that are the true means; also gives those for the next week."""
    random, days = rng(), pd.date_range("2023-01-01", periods=207)
    mean = random.uniform(20, 200, (40, 1)) * (1 + 0.2 * np.sin(np.arange(207) * 2 * np.pi / 7))
    df = long_frame(random.poisson(mean) if counts else random.gamma(25, mean / 25), days).assign(m=mean.ravel())
    past, future = split(df, 7)
    cutoffs = days[101:193:3]
    cv = pd.concat(
        [past[past["ds"].between(day, day + pd.Timedelta(7, "D"), "right")].assign(cutoff=day) for day in cutoffs]
    )
    return Calibrator(method, combine, random_state=seed()).fit(cv, past.drop(columns="m")), future.drop(columns="y")


@pytest.mark.parametrize("method", [None, NexCP(), ACI(), PID(), EnbPI(5)], ids=repr)
def test_points_lie_inside_their_own_intervals_on_real_sales(method):
    df = load_grocery().query("ds < '2017-10-01'").drop(columns="department").head(273 * 60)
    forecast = fitted(df, boosted(lags=[1, 7, 14]), 7, method=method).predict_distribution()
    for rows in (forecast.interval(80), forecast.total().interval(80)):
        assert rows["m"].between(rows["m-lo-80"] - 0.5, rows["m-hi-80"] + 0.5).mean() >= 0.98


@both_ways
@pytest.mark.parametrize("counts", [True, False])
def test_halved_forecasts_halve_the_order_and_none_leave_about_nothing(counts, combine):
    calibrator, future = informed_calibrator(counts, combine)
    forecasts = [calibrator.predict_distribution(future.assign(m=future["m"] * factor)) for factor in (1, 0.5, 0)]
    for usual, half, none in (forecasts, [each.total() for each in forecasts]):
        normal = usual.distribution.ppf(0.8).sum()
        assert half.distribution.ppf(0.8).sum() / normal == pytest.approx(0.5, abs=0.12 if combine else 0.06)
        assert none.distribution.ppf(0.8).sum() / normal < 0.02


def price_model(method=None, zeros=False, **options):
    random = rng()
    wind = random.uniform(0, 1, (20, 204))
    wind[:, -2] = 2.25
    price = random.normal(60 - 40 * wind, 3)
    price[:, 150] *= not zeros
    train, test = split(long_frame(price).assign(wind=wind.ravel()), 4)
    model = fitted(train, linear(lags=[1], lag_transforms={}), static_features=[], method=method, **options)
    return model, model.predict_distribution(X_df=test)


@both_ways
@pytest.mark.parametrize("method", [None, MSCP(scale="history"), MSCP(scale=None)], ids=repr)
def test_an_inferred_floor_gives_way_to_a_price_forecast_below_it(method, combine):
    model, forecast = price_model(method, combine=combine)
    inside = true_coverage(forecast.interval(95)[2::4], norm(-30, 3), 95)
    assert inside.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model), inside)
    assert (forecast.total(steps=(3, 3)).interval(95)["m-hi-95"] < 0).all()


@pytest.mark.parametrize("options", [{"minimum": 0}, {"zeros": True}])
def test_a_floor_that_was_given_or_has_been_reached_holds(options):
    assert price_model(**options)[1].distribution.ppf(0.01).min() == 0


@both_ways
def test_one_late_series_changes_no_other(combine):
    calibrator, future = informed_calibrator(combine=combine)
    late = future["unique_id"] == "s000"
    shifted = future.assign(ds=future["ds"] + pd.to_timedelta(late * 1, "D"))
    usual, found = (calibrator.predict_interval(each, 90) for each in (future, shifted))
    np.testing.assert_array_equal(numbers(found)[7:], numbers(usual)[7:])
    np.testing.assert_array_equal(found["m"][:7], future["m"][:7])
    assert true_coverage(found[:7], poisson(future["m"][:7]), 90).mean() > 0.75


@both_ways
def test_a_maximum_holds_for_bounds_means_draws_and_totals(combine):
    df = long_frame(np.minimum(rng().normal(97, 4, (10, 120)), 100))
    forecast = fitted(df, maximum=100, combine=combine).predict_distribution()
    assert forecast.interval(99)["m-hi-99"].max() == 100
    draws = numbers(forecast.sample(4000, seed=seed()))
    assert draws.max() == 100
    assert draws.mean() == pytest.approx(forecast.distribution.mean().mean(), abs=0.2)
    assert (forecast.sf(100)["m-sf-100"] == 0).all()
    assert forecast.total().distribution.finite_ppf(0.9999).max() <= 400
    assert forecast.total(by="all").distribution.finite_ppf(0.9999).max() <= 1000
    assert newsvendor(forecast, service_level=99)["order"].max() == 100


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"maximum": "100"}, "a number"),
        ({"maximum": 1, "minimum": 2}, "above minimum"),
        ({"maximum": 1}, "below most"),
        ({"combine": "yes"}, "True"),
    ],
)
def test_unusable_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        fitted(sales(), **options)


@pytest.mark.parametrize("surprise", [-50, 0.5])
def test_replay_and_compare_read_the_floor_and_the_count_flag_from_the_past(surprise):
    df = sales(6, 120).astype({"y": float})
    changed = df.assign(y=df["y"].mask(df["ds"] == df["ds"].max(), surprise))
    model = fitted(split(df, 10)[0])
    usual, found = (model.replay(split(each, 10)[1]).drop(columns=["y", "m-pit"]) for each in (df, changed))
    pd.testing.assert_frame_equal(found, usual)
    usual, found = (compare(linear(), each, 4, [MSCP()], by="date") for each in (df, changed))
    pd.testing.assert_series_equal(found["width"], usual["width"])


def test_a_series_too_young_for_the_learner_keeps_its_forecast_and_reaches_its_own_level():
    df = sales(30, 120, counts=False)
    new = long_frame(np.full((1, 3), 500.5), df["ds"].unique()[-3:], ["young"])
    rows = fitted(pd.concat([df, new]), boosted()).predict_interval(80).tail(4)
    assert (rows["m"] < 100).all()
    assert (rows["m"].between(rows["m-lo-80"], rows["m-hi-80"]) & (rows["m-hi-80"] > 500)).all()


def test_the_fitted_learner_is_a_copy_that_forecasts_alone():
    df, learner = sales(counts=False), MLForecast({"m": LinearRegression()}, "D", lags=[1, 7])
    model = ConformalForecaster(learner, 4).fit(df)
    expected = model.predict_interval()["m"]
    np.testing.assert_allclose(model.learner_.predict(4)["m"], expected)
    model.learner_.models_["m"].coef_[:] = 0
    np.testing.assert_array_equal(model.predict_interval()["m"], expected)
    assert not hasattr(learner, "models_")


def test_an_event_from_before_the_backtest_gets_a_spread_of_its_size():
    random, event = rng(), np.zeros(300)
    event[10:70:5] = event[-4:] = 1
    mean = random.uniform(18, 22, (80, 1)) * (1 + 3 * event)
    train, test = split(long_frame(random.gamma(16, mean / 16)).assign(event=np.tile(event, 80)), 4)
    learner = MLForecast({"m": LinearRegression()}, "D", target_transforms=[LocalStandardScaler()])
    rows = fitted(train, learner, static_features=[]).predict_interval(95, X_df=test)
    # The true interval is as wide as the mean, and an ordinary day's a quarter of that.
    assert 0.55 < ((rows["m-hi-95"] - rows["m-lo-95"]) / rows["m"]).mean() < 1.6


@both_ways
def test_a_hair_below_zero_is_still_nothing(combine):
    calibrator, future = informed_calibrator(counts=False, combine=combine)
    zero, hair = (calibrator.predict_interval(future.assign(m=value), 90) for value in (0.0, -1e-6))
    np.testing.assert_allclose(numbers(hair), numbers(zero), atol=1e-5)


def poor_calibrator(combine):
    """On real sales, around last week's value; also gives its next forecasts."""
    df = load_grocery().query("ds < '2017-10-08'").drop(columns="department")
    df = df[df.groupby("unique_id", observed=True)["y"].transform("min") > 0]
    past, future = split(df.assign(m=df.groupby("unique_id", observed=True)["y"].shift(7)), 7)
    cutoffs = np.sort(past["ds"].unique())[140:-7:3]
    week = pd.Timedelta(7, "D")
    cv = pd.concat([past[past["ds"].between(day, day + week, "right")].assign(cutoff=day) for day in cutoffs])
    return Calibrator(combine=combine, random_state=seed()).fit(cv, past.drop(columns="m")), future.drop(columns="y")


def test_a_raised_forecast_keeps_its_safety_stock():
    calibrator, future = poor_calibrator(combine=False)
    usual, raised = (calibrator.predict_distribution(future.assign(m=future["m"] * k)).total() for k in (1, 3))
    assert (raised.distribution.ppf(0.95) - raised.point).sum() > (usual.distribution.ppf(0.95) - usual.point).sum()


@both_ways
def test_closed_days_inside_a_total_are_not_ordered_for(combine):
    calibrator, future = poor_calibrator(combine)
    closed = future.assign(m=future["m"] * (future["ds"] >= future["ds"].unique()[3]))
    found, expected = calibrator.predict_distribution(closed), calibrator.predict_distribution(future)
    for by in (None, "all"):
        order = found.total(7, by).distribution.ppf(0.8).sum()
        assert order == pytest.approx(expected.total((4, 7), by).distribution.ppf(0.8).sum(), rel=0.08)


def test_one_launch_in_the_backtest_moves_no_busy_items_mean():
    values = rng().poisson(np.geomspace(1, 1000, 200)[:, None], (200, 120))
    values[0] = 100_000 * (np.arange(120) >= 100)
    forecast = fitted(long_frame(values), StatsForecast([WindowAverage(28, alias="m")], "D")).predict_distribution()
    assert forecast.distribution.mean()[-40:].sum() == pytest.approx(forecast.point[-40:].sum(), rel=0.005)
