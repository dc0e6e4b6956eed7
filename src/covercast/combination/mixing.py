"""The combined forecast: a learner and the baselines, mixed by cross-fitted weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.combination.features import CellFeatures, Featurizer
from covercast.combination.network import Batch, Network, train
from covercast.combination.window import Singles
from covercast.core.arrays import Bools, Floats, Ints

# Pairs are described a few at a time, which bounds memory and keeps the work in the cache.
_CHUNK_VALUES = 60_000


@dataclass(frozen=True)
class Combination:
    """One network for each fold of dates, and how cells are prepared for them.

    Attributes:
        limits: (4, D, 1) each feature's lowest and highest trusted value, mean and deviation.
        learner_range: (2,) how far below and above the baselines the learner's forecasts went, in units.
    """

    featurizer: Featurizer
    limits: Singles
    network: Network
    learner_range: Floats

    @classmethod
    def fit(cls, cases: Cases, known: Bools, fold: Ints, paths: float, rng: np.random.Generator) -> Self:
        """Train a network without each (P, H) `fold`, on known cells that are worth so many independent `paths`."""
        chances = (known & (fold != np.arange(tuning.FOLDS)[:, None, None])).astype(np.float32)
        if cases.weights is not None:
            chances *= cases.weights[:, None] / cases.weights.max() + 1e-12
        rows = _training_pairs(cases, known, rng)
        cases, chances = cases.take(rows), chances[:, rows]
        featurizer, used = Featurizer.fit(cases), chances.any(axis=0)
        cells = featurizer.describe(cases)
        limits = _limits(cells.features[:, used])
        target = ((cases.actual - cells.centre) / cells.unit).astype(np.float32).ravel()
        shortage = (tuning.AMPLE_TOTALS if cases.is_total else tuning.AMPLE_PATHS) / paths
        decay = tuning.WEIGHT_DECAY * max(1, shortage**tuning.SHORTAGE_POWER)
        network = train(_batch(cells, limits), target, chances.reshape(len(chances), -1).astype(float), decay, rng)
        return cls(featurizer, limits, network, _usual_range(cells.candidates[0][used]))

    def predict(self, cases: Cases, fold: Ints | None = None) -> tuple[Floats, Floats, Floats]:
        """(P, H) each cell's forecast, expected error and unit, by the network of its `fold` or by all together."""
        point, error, unit = (np.empty(cases.point.shape) for _ in ("point", "error", "unit"))
        size = 1 + _CHUNK_VALUES // cases.history.shape[1]
        for rows in (slice(start, start + size) for start in range(0, len(point), size)):
            cells = self.featurizer.describe(cases.take(rows))
            by_fold, each = self.network.predict(_batch(cells, self.limits)), np.arange(cells.unit.size)
            chosen = by_fold.mean(axis=1) if fold is None else by_fold[:, fold[rows].ravel(), each]
            shift, spread = cells.unit * self._hedged(chosen.reshape(-1, *cells.unit.shape), cells.candidates[0])
            point[rows], error[rows], unit[rows] = cells.centre + shift, spread, cells.unit
        return point, error, unit

    def _hedged(self, answers: Singles, learner: Singles) -> Floats:
        """Allow for a learner that strays from the baselines by more than it ever did in the backtest.

        It may know of an event that the backtest lacked, or it may be lost, so intervals hold both outcomes.
        """
        location, scale, weight = answers
        excess = tuning.HEDGE_REACH * np.abs(learner - learner.clip(*self.learner_range))
        ignored = (1 - weight) * learner.clip(-excess, excess)
        return np.array(
            [location + ignored / tuning.HEDGE_SHIFT_DIVISOR, scale + np.abs(ignored) / tuning.HEDGE_SPREAD_DIVISOR]
        )


def _training_pairs(cases: Cases, known: Bools, rng: np.random.Generator) -> Ints:
    """The pairs that have an outcome, or as many of them as training can use."""
    pairs = np.flatnonzero(known.any(axis=1))
    values = cases.history.shape[1] * (1 + len(cases.past_features))
    most = max(tuning.FEWEST_PAIRS, min(tuning.TRAINING_CELLS // known.shape[1], tuning.TRAINING_VALUES // values))
    return pairs if len(pairs) <= most else np.sort(rng.choice(pairs, most, replace=False))


def _usual_range(values: Singles) -> Floats:
    return np.quantile(values, [tuning.RANGE_TAIL, 1 - tuning.RANGE_TAIL], axis=-1)


def _limits(features: Singles) -> Singles:
    """Each feature's range, mean and deviation. The network is never asked beyond that range."""
    sample = features[:, :: 1 + features.shape[1] // tuning.RANGE_SAMPLE]
    mean, deviation = sample.mean(axis=1), sample.std(axis=1) + tuning.LEAST_DEVIATION
    reach = tuning.MOST_DEVIATIONS * deviation
    return np.array([*np.clip(_usual_range(sample), mean - reach, mean + reach), mean, deviation], np.float32)[
        :, :, None
    ]


def _batch(cells: CellFeatures, limits: Singles) -> Batch:
    low, high, mean, deviation = limits
    features = (cells.features.reshape(len(low), -1).clip(low, high) - mean) / deviation
    return Batch(features, cells.candidates.reshape(len(cells.candidates), -1))
