"""The contract that both scale models keep, on ordinary and on awkward cases."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covercast.methods.scales.cases import Cases
from covercast.methods.scales.effects import Effects
from covercast.methods.scales.features import FeatureRecipe
from covercast.methods.scales.history import fit_history, running, window_length
from covercast.methods.scales.learned import fit_learned
from covercast.methods.scales.network import Batch, Network
from covercast.methods.scales.seasons import seasonal_factors
from covercast.methods.scales.window import Window

pytestmark = pytest.mark.filterwarnings("error")


def learned(cases):
    return fit_learned(cases, None, 0)


both_models = pytest.mark.parametrize("fit", [fit_history, learned])


def naive_cases(y, origins, horizon=6, season=7, features=(), **options):
    """The last value as the forecast of every series in `y` from every origin."""
    length = window_length(season, horizon)
    series, origin = (grid.ravel() for grid in np.meshgrid(np.arange(len(y)), origins))
    table = np.pad(np.array([y, *features], float), ((0, 0), (0, 0), (length, horizon)), constant_values=np.nan)
    spans = table[:, series[:, None], origin[:, None] + 1 + np.arange(length + horizon)]
    past, future = spans[:, :, :length], spans[:, :, length:]
    point = np.repeat(np.nan_to_num(past[0, :, -1:]), horizon, axis=1)
    return Cases(past[0], point, future[0], past[1:], future[1:], series, origin, season, **options)


def weekly_sales(series=20, periods=160, seed=0):
    rng = np.random.default_rng(seed)
    promotion = rng.random((series, periods)) < 0.15
    rate = rng.uniform(5, 50, (series, 1)) * (1 + 0.5 * np.sin(np.arange(periods) * 2 * np.pi / 7))
    return rng.poisson(rate * (1 + promotion)).astype(float), promotion


@pytest.fixture(scope="module")
def sales():
    y, promotion = weekly_sales()
    return naive_cases(y, np.arange(100, 154), features=[promotion], minimum=0.0)


def rows_of(cases, rows):
    by_pair = ["history", "point", "actual", "series", "origin"]
    return replace(
        cases,
        past_features=cases.past_features[:, rows],
        future_features=cases.future_features[:, rows],
        **{name: getattr(cases, name)[rows] for name in by_pair},
    )


def assert_usable(shape):
    assert np.isfinite([shape.location, shape.scale, shape.kind]).all()
    assert (shape.scale > 0).all()


@both_models
@pytest.mark.parametrize("cumulative", [False, True])
def test_a_cell_depends_on_no_outcome_other_pair_or_later_step(fit, sales, cumulative):
    cases = replace(sales, cumulative=cumulative)
    model, _ = fit(cases)
    whole = model.predict(cases)
    few = rows_of(cases, [700, 3])
    few.point[:, 2:] = few.future_features[:, :, 2:] = few.actual[:] = np.nan
    part = model.predict(few)
    np.testing.assert_allclose(part.location[:, :2], whole.location[[700, 3], :2], rtol=1e-4)
    np.testing.assert_allclose(part.scale[:, :2], whole.scale[[700, 3], :2], rtol=1e-4)


@both_models
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_shape_follows_the_targets_units(fit, sales, factor):
    scaled = replace(sales, **{name: getattr(sales, name) * factor for name in ("history", "point", "actual")})
    expected, shape = fit(sales)[1], fit(scaled)[1]
    np.testing.assert_allclose(shape.location / factor, expected.location, rtol=0.01)
    np.testing.assert_allclose(shape.scale / factor, expected.scale, rtol=0.01)


@both_models
@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("discrete", [False, True])
def test_awkward_histories_get_a_finite_positive_scale(fit, sales, cumulative, discrete):
    cases = replace(rows_of(sales, np.arange(1000)), cumulative=cumulative, discrete=discrete, minimum=-np.inf)
    history = cases.history
    history[0] = history[1, :-1] = history[2, -40:] = history[3, ::2] = history[4, :-21] = np.nan
    history[5], history[6], history[7, 10:] = 0, 12, 0
    history[8] -= 100
    history[9] += 1e12
    cases.past_features[:, 10] = cases.future_features[:, 11] = np.nan
    model, shape = fit(cases)
    assert_usable(shape)
    assert_usable(model.predict(cases))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    series=st.sampled_from([1, 8]),
    origins=st.sampled_from([1, 20]),
    horizon=st.sampled_from([1, 5, 30]),
    season=st.sampled_from([1, 4, 12, 24, 52]),
    start=st.sampled_from([0, 60]),
    noise=st.sampled_from([0.0, 1.0]),
    level=st.sampled_from([0.0, -3.0, 1e6]),
    cumulative=st.booleans(),
)
def test_any_size_of_backtest_gets_a_usable_shape(series, origins, horizon, season, start, noise, level, cumulative):
    y = level + noise * np.random.default_rng(0).normal(size=(series, start + origins + 1))
    options = {"features": [np.ones_like(y)], "cumulative": cumulative}
    cases = naive_cases(y, start + np.arange(origins), horizon, season, **options)
    model, shape = learned(cases)
    assert_usable(shape)
    assert_usable(model.predict(cases))
    assert np.isfinite(FeatureRecipe.fit(cases).describe(cases).matrix).all()


def test_history_scale_grows_as_a_random_walk_does():
    y = np.random.default_rng(0).normal(size=(200, 150)).cumsum(axis=1)
    model, shape = fit_history(cases := naive_cases(y, np.arange(100, 140, 3), horizon=9, season=1))
    assert model.growth == pytest.approx(0.5, abs=0.04)
    np.testing.assert_array_equal(shape.location, cases.point)
    assert np.abs((cases.actual - shape.location) / shape.scale).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("cumulative", [False, True])
def test_the_learned_centre_beats_a_poor_learner_on_new_series(sales, cumulative):
    model, _ = learned(replace(sales, cumulative=cumulative))
    y, promotion = weekly_sales(seed=1)
    new = naive_cases(y, np.arange(140, 154), features=[promotion], minimum=0.0, cumulative=cumulative)
    actual = running(new.actual, new)
    error = np.abs(actual - model.predict(new).location).mean()
    assert error < 0.4 * np.abs(actual - running(new.point, new)).mean()
    assert "learned centre" in model.description


def test_a_learner_that_knows_more_than_the_baselines_keeps_its_say(sales):
    noise = np.random.default_rng(0).normal(0, 0.5, sales.point.shape)
    _, shape = learned(replace(sales, point=sales.actual + noise))
    assert np.abs(sales.actual - shape.location).mean() < 1.1 * np.abs(noise).mean()


def test_a_cells_own_outcome_does_not_reach_its_shape(sales):
    one_date = sales.origin[:, None] + np.arange(6) == 130
    _, before = learned(sales)
    _, after = learned(replace(sales, actual=sales.actual + 20 * one_date))
    np.testing.assert_array_equal(after.location[one_date], before.location[one_date])
    # One power of the step is fitted on all cells.
    np.testing.assert_allclose(after.scale[one_date], before.scale[one_date], rtol=0.02)
    assert not np.array_equal(after.location, before.location)


def test_weights_decide_which_pairs_the_fit_follows(sales):
    late = sales.origin >= 127
    cases = replace(sales, point=np.where(late[:, None], sales.actual, sales.point))
    errors = [
        np.abs(cases.actual - fit_learned(cases, weights, 0)[1].location)[late].mean()
        for weights in (late * 1.0, ~late * 1.0)
    ]
    assert errors[0] < errors[1] / 2


def test_a_tiny_backtest_falls_back_to_the_plain_scale(sales):
    cases = rows_of(sales, np.arange(5))
    model, _ = learned(cases)
    np.testing.assert_array_equal(model.predict(cases).scale, fit_history(cases)[1].scale)
    assert model.description.startswith("errors over past volatility")


@pytest.mark.parametrize("period", [1, 5, 24])
def test_a_cycle_is_found_when_the_calendar_names_none(period):
    walk = np.random.default_rng(0).normal(size=(10, 200)).cumsum(axis=1)
    y = walk + 10 * np.sin(2 * np.pi * np.arange(200) / period)
    assert FeatureRecipe.fit(naive_cases(y, [150, 190], season=1)).cycle == period


def test_seasonal_factors_keep_a_pattern_and_drop_noise():
    pattern = np.tile([0.5, 1.0, 1.5, 1.0], 20)
    values = np.vstack([10 * pattern, np.random.default_rng(0).poisson(10, (200, 80))], dtype=np.float32)
    factors, _ = seasonal_factors(values, np.full_like(values, 10), 4, 12, horizon=4)
    np.testing.assert_allclose(factors[0, 80:], pattern[:4], atol=1e-3)
    raw_deviation = (10 * 20) ** -0.5
    assert factors[1:, 80:].std() < 0.6 * raw_deviation


def test_a_promotion_that_doubles_sales_is_measured_so(sales):
    window = Window.of(sales, dormant=1.0)
    effect = Effects.fit(sales, window).apply(sales, window)[0][:, -6:]
    promoted = sales.future_features[0] == 1
    assert effect[promoted].mean() / effect[~promoted].mean() == pytest.approx(2, rel=0.1)


def test_network_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.3, shape) for shape in [(1, 4, 3), (1, 4, 1), (1, 3, 4), (1, 3, 1)]]
    batch, target = (
        Batch(rng.normal(size=(1, 3, 50)), rng.normal(size=(1, 2, 50))),
        rng.normal(size=(1, 1, 50)),
    )
    quantiles = np.array([[0.025], [0.1], [0.25], [0.5], [0.75], [0.9], [0.975]])
    spread = 0.7 * np.log(quantiles / (1 - quantiles))

    def loss():
        _, _, location, scale = Network(*weights)._forward(batch)
        excess = location + scale * spread - target
        pinball = (((excess > 0) - quantiles) * excess).sum(axis=1, keepdims=True)
        return (pinball / scale**0.75 + 2.2 * 3 * scale**0.25).sum()

    for weight, gradient in zip(weights, Network(*weights).gradients(batch, target), strict=True):
        direction, before = rng.normal(size=weight.shape) * 1e-7, loss()
        weight += direction
        assert loss() - before == pytest.approx((gradient * direction).sum(), rel=1e-3)


def test_a_forecast_far_beyond_any_in_the_backtest_is_neither_dropped_nor_trusted(sales):
    model, _ = learned(sales)
    bold = sales.point + 10 * sales.history[:, -7:].mean(axis=1, keepdims=True)
    usual, shape = model.predict(sales), model.predict(replace(sales, point=bold))
    for outcome in (usual.location, bold):
        assert (np.abs(outcome - shape.location) < 2 * shape.scale).all()
