"""The default calibration on seeded simulations, where the right coverage is known."""

import numpy as np
import pandas as pd
import pytest
from panels import fitted, linear, long_frame, numbers, sales, split
from statsforecast import StatsForecast
from statsforecast.models import Naive

from covercast import MSCP, Calibrator

HORIZON = 12


def naive_calibration(values, first_origin, stride=1):
    """Calibrate last-value forecasts of a (series, periods) array, and forecast from its end."""
    n_series, length = values.shape
    grids = np.meshgrid(np.arange(n_series), np.arange(first_origin, length - 1, stride), np.arange(1, HORIZON + 1))
    series, cutoff, step = (grid[grids[1] + grids[2] < length] for grid in grids)
    cv = pd.DataFrame({"unique_id": series, "ds": cutoff + step, "cutoff": cutoff})
    cv = cv.assign(y=values[series, cutoff + step], m=values[series, cutoff])
    ids = np.arange(n_series)
    calibrator = Calibrator().fit(cv, history=long_frame(values, np.arange(length), ids))
    point = long_frame(np.repeat(values[:, -1:], HORIZON, axis=1), length + np.arange(HORIZON), ids)
    return calibrator.predict_distribution(point.rename(columns={"y": "m"}))


def covered(forecast, actual, level):
    low, high = forecast.distribution.interval(level)
    assert np.isfinite([low, high]).all()
    return ((low <= actual.ravel()) & (actual.ravel() <= high)).reshape(actual.shape)


def test_heavy_tailed_walks_of_all_scales_are_covered_in_every_quartile_and_step():
    scales = np.geomspace(0.01, 10_000, 3000)[:, None]
    walks = scales * np.random.default_rng(0).standard_t(3, (3000, 100 + HORIZON)).cumsum(axis=1)
    train, test = split(long_frame(walks), HORIZON)
    forecast = fitted(train, StatsForecast([Naive(alias="m")], "D"), HORIZON).predict_distribution()
    actual = forecast.realised(test).reshape(-1, HORIZON)
    for level in (80, 95, 99):
        assert 100 * covered(forecast, actual, level).mean() == pytest.approx(level, abs=1.5)
    inside = covered(forecast, actual, 95)
    assert inside.mean(axis=0).min() >= 0.93
    assert inside.reshape(4, -1).mean(axis=1).min() >= 0.93


def test_a_lone_random_walk_is_covered_on_its_last_steps_too():
    rng, inside = np.random.default_rng(0), []
    for _ in range(40):
        walk = rng.normal(size=(1, 200)).cumsum(axis=1)
        # Many futures of each history leave only the calibration's own luck in the average.
        futures = walk[:, -1:] + rng.normal(size=(500, HORIZON)).cumsum(axis=1)
        low, high = naive_calibration(walk, 100).distribution.interval(90)
        inside.append(((low <= futures) & (futures <= high)).mean(axis=0))
    by_step = np.mean(inside, axis=0)
    assert 0.875 <= by_step.mean() <= 0.94
    assert by_step[-3:].min() >= 0.86


def test_counts_have_uniform_randomised_ranks_for_slow_and_fast_sellers():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.1, 50, 600)[:, None], (600, 100 + HORIZON)).astype(float)
    law, actual = naive_calibration(counts[:, :100], 50, stride=11).distribution, counts[:, 100:].ravel()
    ranks = (law.below(actual) + rng.random(len(actual)) * law.pmf(actual)).reshape(3, -1)
    for probability in (0.1, 0.5, 0.9):
        np.testing.assert_allclose((ranks < probability).mean(axis=1), probability, atol=0.04)


def test_items_younger_than_any_in_the_backtest_are_covered():
    df = sales(200, 124, counts=False)
    train, test = split(df, 4)
    young = train["unique_id"].isin(train["unique_id"].unique()[::2])
    model = fitted(train[~young]).update(split(train[young], 21)[1])
    coverage = model.evaluate(test, 90, by="unique_id").set_index("unique_id")["coverage"]
    assert coverage[train.loc[young, "unique_id"].unique()].mean() >= 0.86


def scaled_score(df, method):
    train, test = split(df, 4)
    scores = fitted(train, linear(), method=method).evaluate(test, [50, 90], by="unique_id")
    volatility = train.groupby("unique_id")["y"].agg(lambda y: y.diff().abs().mean())
    return (scores["interval_score"] / scores["unique_id"].map(volatility)).mean()


@pytest.mark.parametrize("n_series", [3, 100])
def test_it_is_no_worse_than_the_history_scale_on_walks(n_series):
    walks = long_frame(np.random.default_rng(1).normal(size=(n_series, 120)).cumsum(axis=1))
    assert scaled_score(walks, None) <= 1.03 * scaled_score(walks, MSCP(scale="history"))


def test_it_is_sharper_than_the_history_scale_where_the_learner_misses_a_pattern():
    rng = np.random.default_rng(0)
    own_weeks = np.tile(rng.uniform(5, 15, (60, 7)), 20)
    df = long_frame(rng.poisson(own_weeks * 4))
    assert scaled_score(df, None) <= 0.9 * scaled_score(df, MSCP(scale="history"))


def test_a_seed_repeats_its_bounds_exactly():
    df = sales(30, 120, counts=False)
    first, again, other = (numbers(fitted(df, random_state=seed).predict_interval()) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_walks_that_move_together_count_as_about_one_series():
    rng, inside = np.random.default_rng(0), []

    def walks(n_series, length):
        return (rng.normal(size=length) + rng.normal(0, 0.3, (n_series, length))).cumsum(axis=1)

    for _ in range(12):
        history = walks(20, 120)
        forecast = naive_calibration(history, 60)
        assert forecast.calibration.layout.symmetric
        inside += [covered(forecast, history[:, -1:] + walks(20, HORIZON), 95).mean() for _ in range(100)]
    assert np.mean(inside) >= 0.9


def test_totals_of_items_a_few_days_old_are_covered():
    train, test = split(sales(200, 124, counts=False), 4)
    young = train["unique_id"].isin(train["unique_id"].unique()[::2])
    total = fitted(train[~young]).update(split(train[young], 2)[1]).predict_distribution().total()
    assert covered(total, total.realised(test), 95)[::2].mean() >= 0.88


def test_an_event_that_only_the_learner_has_seen_is_covered():
    promo = np.zeros((100, 400), int)
    promo[:, 10:70:5] = promo[:, -1] = 1
    df = long_frame(np.random.default_rng(0).poisson(20 * (1 + 2 * promo))).assign(promo=promo.ravel())
    train, test = split(df, 4)
    scores = fitted(train, static_features=[]).evaluate(test, 95, by="step")
    assert scores["coverage"].iloc[-1] >= 0.88


def test_a_dormant_item_can_sell_but_is_not_stocked_for_it():
    df = sales(40, 200)
    df.loc[df["unique_id"] < "s010", "y"] = 0
    forecast = fitted(df).predict_distribution()
    assert (forecast.distribution.cdf(0)[:40] < 1).all()
    assert (forecast.total().distribution.ppf(0.9)[:10] == 0).all()
