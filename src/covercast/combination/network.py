"""A tiny neural network that mixes candidate forecasts and says how far off the mix will be.

Arrays hold one cell per column. Weights have a leading axis of folds, so that the networks of all
folds train in one pass.
"""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.combination.window import Singles
from covercast.core.arrays import Floats, Ints, run_index

_QUANTILES = np.array(tuning.LOSS_QUANTILES, np.float32)[:, None]
_LOGISTIC = tuning.LOGISTIC_SCALE * np.log(_QUANTILES / (1 - _QUANTILES))
# (quantiles, 2) each quantile's distance from the centre, in lower and in upper scales.
_SPREAD = np.hstack([np.minimum(_LOGISTIC, 0), np.maximum(_LOGISTIC, 0)])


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
    """One hidden layer, whose outputs are a logit for each candidate and a log scale for each tail.

    Attributes:
        inner: (F, hidden, D) weights into the hidden layer.
        inner_bias: (F, hidden, 1) its biases.
        outer: (F, B + 2, hidden) weights into the outputs.
        outer_bias: (F, B + 2, 1) their biases.
    """

    inner: Singles
    inner_bias: Singles
    outer: Singles
    outer_bias: Singles

    def predict(self, batch: Batch) -> Singles:
        """(F, 3, N) each fold's location, and its scales below and above."""
        return np.concatenate(self._forward(batch)[2:], axis=1)

    def weights(self, batch: Batch) -> Singles:
        """(B, N) each candidate's share of the folds' mean location."""
        return self._forward(batch)[1].mean(axis=0)

    def _forward(self, batch: Batch) -> tuple[Singles, Singles, Singles, Singles]:
        hidden = self.inner @ batch.features
        hidden += self.inner_bias
        # NumPy compares with a row of zeros several times as fast as with a lone zero.
        np.maximum(hidden, np.zeros(hidden.shape[-1], hidden.dtype), out=hidden)
        outputs = self.outer @ hidden
        outputs += self.outer_bias
        mix = np.exp(outputs[:, :-2].clip(*tuning.LOGIT_RANGE))
        mix /= mix.sum(axis=1, keepdims=True)
        location = (mix * batch.candidates).sum(axis=1, keepdims=True)
        scale = np.exp(outputs[:, -2:].clip(*tuning.LOG_SCALE_RANGE)) + np.float32(tuning.LEAST_SCALE)
        return hidden, mix, location, scale

    def gradients(self, batch: Batch, target: Singles) -> list[Singles]:
        """The gradient of each field, for the loss `pinball / scale**p + c * scale**(1 - p)`.

        Plain pinball loss (p = 0) would let the scale of a quiet series collapse, and its rare large
        scores would then widen every interval in its pool.
        """
        hidden, mix, location, tails = self._forward(batch)
        scale = tails.mean(axis=1, keepdims=True)
        excess = location + _SPREAD @ tails - target
        slope = (excess > 0) - _QUANTILES
        loss = (slope * excess).sum(axis=1, keepdims=True)
        # One wild outcome may not steer a whole batch.
        weight = scale**-tuning.LOSS_POWER * np.minimum(1, tuning.MOST_LOSS * scale / (loss + 1e-6))
        slope *= weight
        by_tail = _SPREAD.T @ slope + tuning.LOSS_POWER * weight * (tuning.EXPECTED_LOSS - loss / scale) / 2
        by_output = np.concatenate(
            [
                slope.sum(axis=1, keepdims=True) * mix * (batch.candidates - location),
                by_tail * (tails - tuning.LEAST_SCALE),
            ],
            axis=1,
        )
        by_hidden = self.outer.mT @ by_output
        by_hidden *= hidden > 0
        return [
            by_hidden @ batch.features.mT,
            by_hidden.sum(axis=2, keepdims=True),
            by_output @ hidden.mT,
            by_output.sum(axis=2, keepdims=True),
        ]


def _draw(chance: Floats, rng: np.random.Generator) -> Ints:
    """(steps, batch) cells, each drawn as nearly as can be in proportion to its chance."""
    size = tuning.TRAINING_STEPS * tuning.BATCH_SIZE
    total = np.cumsum(chance)
    reached = np.searchsorted((np.arange(size) + 0.5) / size * total[-1], total, side="right")
    drawn = run_index(np.diff(reached, prepend=0))
    return rng.permutation(drawn).reshape(tuning.TRAINING_STEPS, tuning.BATCH_SIZE)


def train(cells: Batch, target: Singles, chances: Floats, decay: float, rng: np.random.Generator) -> Network:
    """Fit a network for each fold by Adam with weight decay.

    Args:
        cells: all cells.
        target: (N,) their outcomes, in the candidates' units.
        chances: (F, N) how much each cell counts for each fold; zero holds it out.
        decay: how hard the weights are pulled to zero, where all cells get the same answer.
        rng: the source of the first weights and of the batches.
    """
    folds, (mean_rate, square_rate) = len(chances), tuning.ADAM_RATES
    draws = np.stack([_draw(chance, rng) for chance in chances], axis=1)
    inputs, outputs = len(cells.features), len(cells.candidates) + 2
    hidden = tuning.HIDDEN_UNITS
    shapes = [(folds, hidden, inputs), (folds, hidden, 1), (folds, outputs, hidden), (folds, outputs, 1)]
    # The fields are views of one vector, so that Adam moves them all at once.
    ends = np.cumsum(np.prod(shapes, axis=1))
    weights = np.zeros(ends[-1], np.float32)
    mean, square = np.zeros((2, len(weights)), np.float32)
    network = Network(*map(np.reshape, np.split(weights, ends[:-1]), shapes, strict=True))
    network.inner[:] = rng.normal(0, inputs**-0.5, shapes[0])
    network.outer_bias[:, 0] = tuning.LEARNER_LOGIT
    speed = np.where(np.arange(len(weights)) < ends[-2], 1, tuning.BIAS_SPEED)
    # One row per cell makes drawing a batch a single fast copy.
    table = np.vstack([cells.features, cells.candidates, target]).T.copy()
    for step, drawn in enumerate(draws, start=1):
        batch = table.take(drawn, axis=0).mT
        answers = batch[:, inputs:].copy()
        gradients = network.gradients(Batch(batch[:, :inputs], answers[:, :-1]), answers[:, -1:])
        gradient = np.concatenate(gradients, axis=None)
        rate = tuning.LEARNING_RATE * min(1, step / tuning.WARM_UP_STEPS) * (1 - (step - 1) / tuning.TRAINING_STEPS)
        unbiased = rate * (1 - (1 - square_rate) ** step) ** 0.5 / (1 - (1 - mean_rate) ** step)
        mean += mean_rate * (gradient - mean)
        square += square_rate * (gradient**2 - square)
        weights -= (unbiased * speed).astype(np.float32) * mean / (np.sqrt(square) + tuning.ADAM_EPSILON)
        for weight in (network.inner, network.outer):
            weight *= np.exp(-rate * decay)
    return network
