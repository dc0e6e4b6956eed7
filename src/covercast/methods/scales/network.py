"""A tiny neural network that mixes candidate forecasts and says how far off the mix will be.

Arrays hold one cell per column. Weights have a leading axis of folds, so that the networks of all
folds train in one pass.
"""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.methods.scales.window import Singles

_STEPS = 200
_BATCH = 512
_HIDDEN = 32
_LEARNING_RATE = 0.02
_POWER = 0.75
_LEAST_SCALE = 0.05
_LEARNER_LOGIT = 1.0

_QUANTILES = np.array([[0.025], [0.1], [0.25], [0.5], [0.75], [0.9], [0.975]], np.float32)
# The quantiles of a logistic law whose mean absolute value is about one.
_SPREAD = 0.7 * np.log(_QUANTILES / (1 - _QUANTILES))
# That law's pinball loss, summed over those quantiles.
_EXPECTED_LOSS = 2.2


@dataclass(frozen=True)
class Batch:
    """Cells for the network, in units of a rough size of their error.

    Attributes:
        features: (..., D, N) standardised features.
        candidates: (..., B, N) the forecasts to mix.
    """

    features: Singles
    candidates: Singles


@dataclass(frozen=True)
class Network:
    """One hidden layer, whose outputs are a logit for each candidate and a log scale.

    Attributes:
        inner: (F, hidden, D) weights into the hidden layer.
        inner_bias: (F, hidden, 1) its biases.
        outer: (F, B + 1, hidden) weights into the outputs.
        outer_bias: (F, B + 1, 1) their biases.
    """

    inner: Singles
    inner_bias: Singles
    outer: Singles
    outer_bias: Singles

    def predict(self, batch: Batch) -> Singles:
        """(3, F, N) each fold's location, scale, and weight on the first candidate."""
        _, mix, location, scale = self._forward(batch)
        return np.array([location[:, 0], scale[:, 0], mix[:, 0]])

    def _forward(self, batch: Batch) -> tuple[Singles, Singles, Singles, Singles]:
        hidden = self.inner @ batch.features
        hidden += self.inner_bias
        np.maximum(hidden, 0, out=hidden)
        outputs = self.outer @ hidden
        outputs += self.outer_bias
        mix = np.exp(outputs[:, :-1].clip(-20, 20))
        mix /= mix.sum(axis=1, keepdims=True)
        location = (mix * batch.candidates).sum(axis=1, keepdims=True)
        scale = np.exp(outputs[:, -1:].clip(-6, 3)) + _LEAST_SCALE
        return hidden, mix, location, scale

    def gradients(self, batch: Batch, target: Singles) -> list[Singles]:
        """The gradient of each field, for the loss `pinball / scale**p + c * scale**(1 - p)`.

        Plain pinball loss (p = 0) would let the scale of a quiet series collapse, and its rare large
        scores would then widen every interval in its pool.
        """
        hidden, mix, location, scale = self._forward(batch)
        excess = location + scale * _SPREAD - target
        slope = (excess > 0) - _QUANTILES
        loss = (slope * excess).sum(axis=1, keepdims=True)
        # One wild outcome may not steer a whole batch.
        weight = scale**-_POWER * np.minimum(1, 100 * scale / (loss + 1e-6))
        slope *= weight
        by_scale = (slope * _SPREAD).sum(axis=1, keepdims=True)
        by_scale += _POWER * weight * (_EXPECTED_LOSS - loss / scale)
        by_output = np.concatenate(
            [
                slope.sum(axis=1, keepdims=True) * mix * (batch.candidates - location),
                by_scale * (scale - _LEAST_SCALE),
            ],
            axis=1,
        )
        by_hidden = (self.outer.mT @ by_output) * (hidden > 0)
        return [
            by_hidden @ batch.features.mT,
            by_hidden.sum(axis=2, keepdims=True),
            by_output @ hidden.mT,
            by_output.sum(axis=2, keepdims=True),
        ]


def _draw(chance: Floats, rng: np.random.Generator) -> Ints:
    """(steps, batch) cells, each drawn as nearly as can be in proportion to its chance."""
    size = _STEPS * _BATCH
    total = np.cumsum(chance)
    drawn = np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])
    return rng.permutation(drawn).reshape(_STEPS, _BATCH)


def train(cells: Batch, target: Singles, chances: Floats, decay: float, rng: np.random.Generator) -> Network:
    """Fit a network for each fold by Adam with weight decay.

    Args:
        cells: all cells.
        target: (N,) their outcomes, in the candidates' units.
        chances: (F, N) how much each cell counts for each fold; zero holds it out.
        decay: how hard the weights are pulled to zero, where all cells get the same answer.
        rng: the source of the first weights and of the batches.
    """
    folds = len(chances)
    draws = np.stack([_draw(chance, rng) for chance in chances], axis=1)
    inputs, outputs = len(cells.features), len(cells.candidates) + 1
    weights = [
        rng.normal(0, inputs**-0.5, (folds, _HIDDEN, inputs)).astype(np.float32),
        np.zeros((folds, _HIDDEN, 1), np.float32),
        np.zeros((folds, outputs, _HIDDEN), np.float32),
        np.zeros((folds, outputs, 1), np.float32),
    ]
    network = Network(*weights)
    # The learner starts with more say than any one baseline.
    network.outer_bias[:, 0] = _LEARNER_LOGIT
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    # One row per cell makes drawing a batch a single fast copy.
    table = np.vstack([cells.features, cells.candidates, target]).T.copy()
    for step, drawn in enumerate(draws, start=1):
        *batch, outcome = np.split(table[drawn].mT.copy(), [inputs, -1], axis=1)
        gradients = network.gradients(Batch(*batch), outcome)
        rate = _LEARNING_RATE * min(1, step / 10) * (1 - (step - 1) / _STEPS)
        unbiased = rate * (1 - 0.98**step) ** 0.5 / (1 - 0.9**step)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            # The output biases are few and well determined, so they may move faster.
            weight -= unbiased * (3 if weight is network.outer_bias else 1) * mean / (np.sqrt(square) + 1e-3)
        for weight in (network.inner, network.outer):
            weight *= np.exp(-rate * decay)
    return network
