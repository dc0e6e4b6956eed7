"""The default calibration on seeded simulations, where the right coverage is known."""

import numpy as np
import pandas as pd
import pytest
from panels import (
    coverage_slack,
    fitted,
    linear,
    long_frame,
    n_outcomes,
    numbers,
    sales,
    sales_law,
    split,
    true_coverage,
)
from scipy.stats import norm, poisson
from seeds import margin, rng, seed, slack
from statsforecast import StatsForecast
from statsforecast.models import Naive

from covercast import MSCP, Calibrator

HORIZON = 12
STEPS = np.arange(1, HORIZON + 1)


def naive_calibration(values, first_origin, stride=1, combine=False):
    """Calibrate last-value forecasts of a (series, periods) array; also gives the forecast from its end."""
    n_series, length = values.shape
    grids = np.meshgrid(np.arange(n_series), np.arange(first_origin, length - 1, stride), STEPS)
    series, cutoff, step = (grid[grids[1] + grids[2] < length] for grid in grids)
    cv = pd.DataFrame({"unique_id": series, "ds": cutoff + step, "cutoff": cutoff})
    cv = cv.assign(y=values[series, cutoff + step], m=values[series, cutoff])
    ids = np.arange(n_series)
    calibrator = Calibrator(combine=combine, random_state=seed()).fit(
        cv, history=long_frame(values, np.arange(length), ids)
    )
    point = long_frame(np.repeat(values[:, -1:], HORIZON, axis=1), length + np.arange(HORIZON), ids)
    return calibrator, calibrator.predict_distribution(point.rename(columns={"y": "m"}))


def covered(forecast, futures, level):
    """The share of many futures that each row holds, in the shape of one future."""
    low, high = (bound.reshape(futures.shape[1:]) for bound in forecast.distribution.interval(level))
    assert np.isfinite([low, high]).all()
    return ((low <= futures) & (futures <= high)).mean(axis=0)


def heavy_tailed_walks(**options):
    """A forecast of 3,000 walks of all scales, many of their futures, and the disjoint paths in its backtest."""
    random, scales = rng(), np.geomspace(0.01, 10_000, 3000)[:, None]
    walks = scales * random.standard_t(3, (3000, 100)).cumsum(axis=1)
    futures = walks[:, -1:] + scales * random.standard_t(3, (50, 3000, HORIZON)).cumsum(axis=2)
    model = fitted(long_frame(walks, ids=np.arange(3000)), StatsForecast([Naive(alias="m")], "D"), HORIZON, **options)
    return model.predict_distribution(), futures, n_outcomes(model) / HORIZON


def test_heavy_tailed_walks_of_all_scales_are_covered_in_every_quartile_and_step():
    forecast, futures, paths = heavy_tailed_walks(n_windows=4)
    for level in (80, 95, 99):
        inside, p = covered(forecast, futures, level).mean(axis=1), level / 100
        assert inside.mean() == pytest.approx(p, abs=coverage_slack(p, paths, inside))
    inside = covered(forecast, futures, 95)
    # A quartile has a quarter of the paths; a step has them all, so this is ample for the worst of twelve.
    for part in (*inside.T, *inside.mean(axis=1).reshape(4, -1)):
        assert part.mean() >= 0.95 - coverage_slack(0.95, paths / 4, part)


def test_a_sampled_backtest_of_heavy_tailed_walks_is_spread_over_enough_series():
    forecast, futures, paths = heavy_tailed_walks()
    assert paths > 1000
    for level in (80, 95, 99):
        assert covered(forecast, futures, level).mean() == pytest.approx(level / 100, abs=slack(level / 100, paths))


def test_a_lone_random_walk_is_covered_on_its_last_steps_too():
    inside = []
    for walk in rng().normal(size=(80, 1, 200)).cumsum(axis=2):
        intervals = naive_calibration(walk, 100)[1].interval(90)
        inside.append(true_coverage(intervals, norm(walk[0, -1], STEPS**0.5), 90))
    overall, late = np.mean(inside, axis=1), np.mean(inside, axis=1, where=STEPS > HORIZON - 3)
    # Scores from eight paths are widened by a sixteenth on purpose, which would make 90% of a normal law 92%.
    assert 0.9 - margin(overall) <= overall.mean() <= 0.92 + margin(overall)
    assert late.mean() >= 0.9 - margin(late)


def test_counts_have_uniform_randomised_ranks_for_slow_and_fast_sellers():
    random, rates = rng(), np.geomspace(0.1, 50, 600)[:, None]
    model, forecast = naive_calibration(random.poisson(rates, (600, 100)).astype(float), 50, 11, combine=True)
    law, futures = forecast.distribution, random.poisson(rates, (20, 600, HORIZON)).reshape(20, -1).astype(float)
    ranks = np.array([law.below(actual) + random.random(len(actual)) * law.pmf(actual) for actual in futures])
    for p in (0.1, 0.5, 0.9):
        for third in (ranks < p).reshape(20, 3, 200, HORIZON).mean(axis=(0, 3)):
            # Unlike laws share a pool, which leaves a third up to a point off: slow sellers' upper tails are long.
            assert third.mean() == pytest.approx(p, abs=0.01 + coverage_slack(p, n_outcomes(model) / 3, third))


def with_young_items(days):
    """A model of 400 items, of which every other one arrived after the backtest and is `days` old."""
    df = sales(400, 120, counts=False)
    young = df["unique_id"].isin(df["unique_id"].unique()[::2])
    return fitted(df[~young]).update(split(df[young], days)[1])


def test_items_younger_than_any_in_the_backtest_are_covered():
    model = with_young_items(21)
    rows = model.predict_interval(90)
    young = true_coverage(rows, sales_law(rows, 400, counts=False), 90).reshape(400, 4).mean(axis=1)[::2]
    # The scale model extrapolates to this age, which was measured to double the standard error.
    assert young.mean() >= 0.9 - coverage_slack(0.9, n_outcomes(model) / 4, young)


def score_ratio(history, futures):
    """The default's interval score over the history scale's, on (futures, series, steps) outcomes."""
    volatility, scores = np.abs(np.diff(history)).mean(axis=1, keepdims=True), np.zeros(2)
    for i, method in enumerate([None, MSCP(scale="history")]):
        law = fitted(long_frame(history), linear(), method=method).predict_distribution().distribution
        for level in (50, 90):
            low, high = (bound.reshape(-1, 4) for bound in law.interval(level))
            missed_by = np.abs(futures - futures.clip(low, high))
            scores[i] += ((high - low + missed_by * 200 / (100 - level)) / volatility).mean()
    return scores[0] / scores[1]


@pytest.mark.parametrize(("n_series", "n_panels"), [(3, 16), (100, 6)])
def test_it_is_no_worse_than_the_history_scale_on_walks(n_series, n_panels):
    random, ratios = rng(1), []
    for walks in random.normal(size=(n_panels, n_series, 116)).cumsum(axis=2):
        ratios.append(score_ratio(walks, walks[:, -1:] + random.normal(size=(1000, n_series, 4)).cumsum(axis=2)))
    # A walk has nothing to learn, so trying may cost a little: 1% is the price allowed.
    assert np.mean(ratios) <= 1.01 + margin(ratios)


def test_it_is_sharper_than_the_history_scale_where_the_learner_misses_a_pattern():
    random = rng()
    rates = np.tile(random.uniform(20, 60, (60, 7)), 20)
    ratio = score_ratio(random.poisson(rates[:, :-4]), random.poisson(rates[:, -4:], (200, 60, 4)))
    # Knowing each item's week would cut the errors' variance from 71 to 40, and so the score to three quarters.
    # Half of that gain is asked for; the ratio's standard error over 240 rows is about 0.01.
    assert ratio <= (1 + (40 / 71) ** 0.5) / 2


def test_a_seed_repeats_its_bounds_exactly():
    df = sales(30, 120, counts=False)
    first, again, other = (numbers(fitted(df, random_state=seed(n)).predict_interval()) for n in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_walks_that_move_together_count_as_about_one_series():
    random, inside = rng(), []
    for _ in range(36):
        walks = (random.normal(size=120) + random.normal(0, 0.3, (20, 120))).cumsum(axis=1)
        model, forecast = naive_calibration(walks, 60)
        assert model.summary()["score"].str.endswith("absolute").all()
        law = norm(np.repeat(walks[:, -1], HORIZON), np.tile(1.09 * STEPS, 20) ** 0.5)
        inside.append(true_coverage(forecast.interval(95), law, 95).mean())
    # Five independent paths cannot pin down a 95% interval: the true mean is 93%.
    assert np.mean(inside) >= 0.93 - margin(inside)


def test_totals_of_items_a_few_days_old_are_covered():
    model = with_young_items(2)
    forecast = model.predict_distribution()
    futures = sales_law(forecast.to_frame(), 400, counts=False).rvs((500, 1600), rng(1))
    young = covered(forecast.total(), futures.reshape(500, 400, 4).sum(axis=2), 95)[::2]
    assert young.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model) / 4, young)


def test_an_event_that_only_the_learner_has_seen_is_covered():
    promo = np.zeros((100, 400), int)
    promo[:, 10:70:5] = promo[:, -1] = 1
    train, test = split(long_frame(rng().poisson(20 * (1 + 2 * promo))).assign(promo=promo.ravel()), 4)
    model = fitted(train, static_features=[])
    inside = true_coverage(model.predict_interval(95, X_df=test)[3::4], poisson(60), 95)
    assert inside.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model), inside)


def test_a_dormant_item_is_not_stocked():
    df = sales(40, 200)
    df.loc[df["unique_id"] < "s010", "y"] = 0
    forecast = fitted(df, combine=True).predict_distribution()
    assert (forecast.total().distribution.ppf(0.9)[:10] == 0).all()
