"""The contract that the built-in spread models keep, on ordinary and on awkward cases."""

from dataclasses import replace

import numpy as np
import pytest
import seeds
from cases import naive_cases, weekly_sales
from hypothesis import given, settings
from hypothesis import strategies as st

from covercast.calibration.spreads.combined import combined
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.combination.features import Featurizer

pytestmark = pytest.mark.filterwarnings("error")


def learned(cases):
    return LearnedSpread().cross_fit(cases, seeds.seed())


def mixed(cases):
    return combined(LearnedSpread(), cases, seeds.seed())


def fit_history(cases):
    return HistorySpread().cross_fit(cases, 0)


each_model = pytest.mark.parametrize("fit", [fit_history, learned, mixed])


@pytest.fixture(scope="module")
def sales():
    y, promotion = weekly_sales()
    return naive_cases(y, np.arange(100, 154), features=[promotion], minimum=0.0)


def assert_usable(shape):
    assert np.isfinite([shape.location, shape.scale, shape.stratum]).all()
    assert (shape.scale > 0).all()


@each_model
@pytest.mark.parametrize("is_total", [False, True])
def test_a_cell_depends_on_no_outcome_other_pair_or_later_step(fit, sales, is_total):
    cases = replace(sales, is_total=is_total)
    model, _ = fit(cases)
    whole = model.locate(cases)
    few = cases.take([700, 3])
    few.step_point[:, 2:] = few.future_features[:, :, 2:] = few.step_actual[:] = np.nan
    part = model.locate(few)
    np.testing.assert_allclose(part.location[:, :2], whole.location[[700, 3], :2], rtol=1e-4)
    np.testing.assert_allclose(part.scale[:, :2], whole.scale[[700, 3], :2], rtol=1e-4)


@each_model
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_shape_follows_the_targets_units(fit, sales, factor):
    scaled = replace(
        sales, **{name: getattr(sales, name) * factor for name in ("history", "step_point", "step_actual")}
    )
    expected, shape = fit(sales)[1], fit(scaled)[1]
    np.testing.assert_allclose(shape.location / factor, expected.location, rtol=0.01)
    np.testing.assert_allclose(shape.scale / factor, expected.scale, rtol=0.01)


@each_model
@pytest.mark.parametrize("is_total", [False, True])
@pytest.mark.parametrize("discrete", [False, True])
def test_awkward_histories_get_a_finite_positive_scale(fit, sales, is_total, discrete):
    cases = replace(sales.take(np.arange(1000)), is_total=is_total, discrete=discrete, minimum=-np.inf)
    history = cases.history
    history[0] = history[1, :-1] = history[2, -40:] = history[3, ::2] = history[4, :-21] = np.nan
    history[5], history[6], history[7, 10:] = 0, 12, 0
    history[8] -= 100
    history[9] += 1e12
    cases.past_features[:, 10] = cases.future_features[:, 11] = np.nan
    model, shape = fit(cases)
    assert_usable(shape)
    assert_usable(model.locate(cases))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    series=st.sampled_from([1, 8]),
    origins=st.sampled_from([1, 20]),
    horizon=st.sampled_from([1, 5, 30]),
    season=st.sampled_from([1, 4, 12, 24, 52]),
    start=st.sampled_from([0, 60]),
    noise=st.sampled_from([0.0, 1.0]),
    level=st.sampled_from([0.0, -3.0, 1e6]),
    is_total=st.booleans(),
    fit=st.sampled_from([learned, mixed]),
)
def test_any_size_of_backtest_gets_a_usable_shape(series, origins, horizon, season, start, noise, level, is_total, fit):
    y = level + noise * seeds.rng(0).normal(size=(series, start + origins + 1))
    options = {"features": [np.ones_like(y)], "is_total": is_total}
    cases = naive_cases(y, start + np.arange(origins), horizon, season, **options)
    model, shape = fit(cases)
    assert_usable(shape)
    assert_usable(model.locate(cases))
    assert np.isfinite(Featurizer.fit(cases).describe(cases).features).all()


def test_history_scale_grows_as_a_random_walk_does():
    y = seeds.rng(0).normal(size=(1000, 150)).cumsum(axis=1)
    model, shape = fit_history(cases := naive_cases(y, np.arange(100, 140, 9), horizon=9, season=1))
    # The mean size of 5,000 independent normal errors has this relative error, at each step.
    noise = seeds.sigmas() * np.sqrt((np.pi / 2 - 1) / 5000)
    assert model.growth == pytest.approx(0.5, abs=noise / np.log(np.arange(1, 10)).std() / 2)
    np.testing.assert_array_equal(shape.location, cases.point)
    assert np.abs((cases.actual - shape.location) / shape.scale).mean() == pytest.approx(1, abs=noise)


def test_the_combined_centre_beats_a_poor_learner_on_new_series(sales):
    model, _ = mixed(sales)
    y, promotion = weekly_sales(seed=1)
    new = naive_cases(y, np.arange(140, 154), features=[promotion], minimum=0.0)
    error = np.abs(new.actual - model.locate(new).location).mean()
    assert error < 0.4 * np.abs(new.errors).mean()
    assert "combined forecast" in model.description


def test_a_learner_that_knows_more_than_the_baselines_keeps_its_say(sales):
    noise = seeds.rng(0).normal(0, 0.5, sales.point.shape)
    _, shape = mixed(replace(sales, step_point=sales.actual + noise))
    assert np.abs(sales.actual - shape.location).mean() < 1.1 * np.abs(noise).mean()


def test_a_cells_own_outcome_does_not_reach_its_shape(sales):
    one_date = sales.origin[:, None] + np.arange(6) == 130
    _, before = mixed(sales)
    _, after = mixed(replace(sales, step_actual=sales.actual + 20 * one_date))
    # One power of the forecast is fitted on all cells.
    assert np.mean((after.location - before.location)[one_date]) == pytest.approx(0, abs=0.2)
    np.testing.assert_allclose(after.scale[one_date], before.scale[one_date], rtol=0.05)
    assert not np.array_equal(after.location, before.location)


def test_weights_decide_which_pairs_the_fit_follows(sales):
    late = sales.origin >= 127
    cases = replace(sales, step_point=np.where(late[:, None], sales.actual, sales.point))
    errors = [
        np.abs(cases.actual - mixed(replace(cases, weights=weights))[1].location)[late].mean()
        for weights in (late * 1.0, ~late * 1.0)
    ]
    assert errors[0] < errors[1] / 2


def test_a_tiny_backtest_falls_back_to_the_plain_scale(sales):
    cases = sales.take(np.arange(5))
    model, _ = learned(cases)
    np.testing.assert_array_equal(model.locate(cases).location, cases.point)
    assert model.description.startswith("errors over past volatility")


@pytest.mark.parametrize("fit", [learned, mixed])
def test_a_forecast_far_beyond_any_in_the_backtest_is_believed_and_widened(fit, sales):
    model, _ = fit(sales)
    bold = 100 * sales.history[:, -7:].mean(axis=1, keepdims=True) + 0 * sales.point
    usual, shape = model.locate(sales), model.locate(replace(sales, step_point=bold))
    assert np.median(shape.location / bold) > 0.5
    # Poisson errors grow tenfold, and proportional ones a hundredfold.
    assert 10 < np.median(shape.scale / usual.scale) < 200


def test_the_wrapped_centre_is_the_learners_with_the_longer_tail_towards_the_baselines(sales):
    located = learned(sales)[1]
    np.testing.assert_array_equal(located.location, sales.point)
    assert np.corrcoef(np.log(located.skew).ravel(), np.sign(sales.errors).ravel())[0, 1] > 0.5
