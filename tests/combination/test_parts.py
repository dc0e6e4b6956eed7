"""The parts of the combined forecaster, against known answers."""

import numpy as np
import pytest
import seeds
from cases import naive_cases, weekly_sales

from covercast.combination.effects import Effects
from covercast.combination.features import Featurizer
from covercast.combination.network import Batch, Network
from covercast.combination.seasons import seasonal_factors
from covercast.combination.window import Window

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("period", [1, 5, 24])
def test_a_cycle_is_found_when_the_calendar_names_none(period):
    walk = seeds.rng(0).normal(size=(10, 200)).cumsum(axis=1)
    y = walk + 10 * np.sin(2 * np.pi * np.arange(200) / period)
    assert Featurizer.fit(naive_cases(y, [150, 190], season=1)).cycle == period


def test_seasonal_factors_keep_a_pattern_and_drop_noise():
    pattern = np.tile([0.5, 1.0, 1.5, 1.0], 20)
    values = np.vstack([10 * pattern, seeds.rng(0).poisson(10, (200, 80))], dtype=np.float32)
    factors, _ = seasonal_factors(values, np.full_like(values, 10), 4, 12, horizon=4)
    np.testing.assert_allclose(factors[0, 80:], pattern[:4], atol=1e-3)
    raw_deviation = (10 * 20) ** -0.5
    assert factors[1:, 80:].std() < 0.6 * raw_deviation


def test_a_promotion_that_doubles_sales_is_measured_so():
    y, promotion = weekly_sales()
    sales = naive_cases(y, np.arange(100, 154), features=[promotion], minimum=0.0)
    window = Window.of(sales, dormant=1.0)
    effect = Effects.fit(sales, window).apply(sales, window)[0][:, -6:]
    promoted = sales.future_features[0] == 1
    assert effect[promoted].mean() / effect[~promoted].mean() == pytest.approx(2, rel=0.1)


def test_network_gradients_match_finite_differences():
    rng = seeds.rng(0)
    weights = [rng.normal(0, 0.3, shape) for shape in [(1, 4, 3), (1, 4, 1), (1, 4, 4), (1, 4, 1)]]
    batch, target = (
        Batch(rng.normal(size=(1, 3, 50)), rng.normal(size=(1, 2, 50))),
        rng.normal(size=(1, 1, 50)),
    )
    quantiles = np.array([[0.025], [0.1], [0.25], [0.5], [0.75], [0.9], [0.975]])
    spread = 0.7 * np.log(quantiles / (1 - quantiles))

    def loss():
        _, _, location, tails = Network(*weights)._forward(batch)
        scale = tails.mean(axis=1, keepdims=True)
        excess = location + np.where(spread < 0, tails[:, :1], tails[:, 1:]) * spread - target
        pinball = (((excess > 0) - quantiles) * excess).sum(axis=1, keepdims=True)
        return (pinball / scale**0.75 + 2.2 * 3 * scale**0.25).sum()

    for weight, gradient in zip(weights, Network(*weights).gradients(batch, target), strict=True):
        direction, before = rng.normal(size=weight.shape) * 1e-7, loss()
        weight += direction
        assert loss() - before == pytest.approx((gradient * direction).sum(), rel=1e-3)
