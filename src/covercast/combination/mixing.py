"""The combined forecast: a learner and the baselines, mixed by cross-fitted weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.combination.baselines import BASELINE_NAMES
from covercast.combination.features import CellFeatures, Featurizer
from covercast.combination.forecast_range import Expectation, ForecastRange
from covercast.combination.network import Batch, Network, train
from covercast.combination.window import Singles
from covercast.core.arrays import Bools, Floats, Ints

# Pairs are described a few at a time, which bounds memory and keeps the work in the cache.
_CHUNK_VALUES = 60_000


@dataclass(frozen=True)
class Combination:
    """A network for each fold of dates, which weighs its members and says how far off the result may be each way.

    Attributes:
        limits: (4, D, 1) each feature's lowest and highest value, mean and deviation.
        unit_power: the power of `Expectation.growth` by which errors are first guessed to follow the forecast.
        has_baselines: whether the baselines are members. If not, the forecast is the learner's, and they only size
            its errors.
    """

    featurizer: Featurizer
    limits: Singles
    network: Network
    forecast_range: ForecastRange
    unit_power: float
    has_baselines: bool

    @classmethod
    def fit(
        cls, cases: Cases, known: Bools, fold: Ints, paths: float, has_baselines: bool, rng: np.random.Generator
    ) -> Self:
        """Train a network without each (P, H) `fold`, on known cells that are worth so many independent `paths`."""
        chances = (known & (fold != np.arange(tuning.FOLDS)[:, None, None])).astype(np.float32)
        if cases.weights is not None:
            chances *= cases.weights[:, None] / cases.weights.max() + 1e-12
        rows = _training_pairs(cases, known, rng)
        cases, chances = cases.take(rows), chances[:, rows]
        featurizer, used = Featurizer.fit(cases), chances.any(axis=0)
        cells = featurizer.describe(cases)
        forecast_range = ForecastRange.fit(Expectation(cases, cells.centre, cells.unit), used)
        cells, point, inside, factor = _in_range(cases, cells, forecast_range, forecast_range.power)
        limits = _limits(cells.features[:, used], rng)
        target = ((inside + (cases.actual - point) / factor - cells.centre) / cells.unit).astype(np.float32).ravel()
        shortage = (tuning.AMPLE_TOTALS if cases.is_total else tuning.AMPLE_PATHS) / paths
        decay = tuning.WEIGHT_DECAY * max(1, shortage**tuning.SHORTAGE_POWER)
        chances = chances.reshape(len(chances), -1).astype(float)
        network = train(_batch(cells, limits, has_baselines), target, chances, decay, rng)
        return cls(featurizer, limits, network, forecast_range, forecast_range.power, has_baselines)

    def predict(self, cases: Cases, fold: Ints | None = None) -> Floats:
        """(3, P, H) each cell's forecast and its scales below and above, by the network of its `fold` or by all."""
        answers = np.stack([np.empty(cases.point.shape) for _ in ("point", "below", "above")])
        for rows, cells, point, _, factor in self._described(cases):
            by_fold = self.network.predict(_batch(cells, self.limits, self.has_baselines))
            chosen = by_fold.mean(axis=0) if fold is None else by_fold[fold[rows].ravel(), :, np.arange(point.size)].T
            chosen = chosen.reshape(-1, *point.shape)
            shift = (chosen[0] - cells.candidates[0]) * self.has_baselines
            answers[0, rows] = point + shift * cells.unit * _pull(factor)
            answers[1:, rows] = chosen[1:] * cells.unit * factor
        return answers

    def weights(self, cases: Cases) -> dict[str, Floats]:
        """(P, H) each baseline's share of the forecast, by its name. The learner has the rest."""
        if not self.has_baselines:
            return {}
        parts = []
        for _, cells, point, inside, factor in self._described(cases):
            shares = self.network.weights(_batch(cells, self.limits, True))[1:].reshape(-1, *point.shape)
            # Outside the range, the baselines pull less than these shares of their distance from the learner.
            pull = (shares * (cells.candidates[1:] - cells.candidates[0])).sum(axis=0) * cells.unit
            distance = pull + shares.sum(axis=0) * (inside - point)
            parts.append(
                shares
                * np.divide(pull * _pull(factor), distance, where=distance != 0, out=np.ones_like(pull)).clip(0, 1)
            )
        return dict(zip(BASELINE_NAMES, np.concatenate(parts, axis=1), strict=False))

    def _described(self, cases: Cases) -> Iterator[tuple[slice, CellFeatures, Floats, Floats, Floats]]:
        size = 1 + _CHUNK_VALUES // cases.history.shape[1]
        for rows in (slice(start, start + size) for start in range(0, len(cases.point), size)):
            cells = self.featurizer.describe(part := cases.take(rows))
            yield rows, *_in_range(part, cells, self.forecast_range, self.unit_power)


def _pull(factor: Floats) -> Floats:
    """The baselines' pull on a forecast outside the range, as a share of that on the nearest one inside."""
    return np.minimum(factor, 1 / factor)


def _in_range(
    cases: Cases, cells: CellFeatures, forecast_range: ForecastRange, unit_power: float
) -> tuple[CellFeatures, Floats, Floats, Floats]:
    """The cells with the learner's nearest forecasts in the range, and then what `ForecastRange.nearest` gives."""
    expected = Expectation(cases, cells.centre, cells.unit)
    point, inside, factor = forecast_range.nearest(expected)
    return cells.with_learner(inside, expected.growth(inside, cells.centre) ** unit_power), point, inside, factor


def _training_pairs(cases: Cases, known: Bools, rng: np.random.Generator) -> Ints:
    """The pairs that have an outcome, or as many of them as training can use."""
    pairs = np.flatnonzero(known.any(axis=1))
    values = cases.history.shape[1] * (1 + len(cases.past_features))
    most = max(tuning.FEWEST_PAIRS, min(tuning.TRAINING_CELLS // known.shape[1], tuning.TRAINING_VALUES // values))
    return pairs if len(pairs) <= most else np.sort(rng.choice(pairs, most, replace=False))


def _limits(features: Singles, rng: np.random.Generator) -> Singles:
    """Each feature's range, mean and deviation. The network is never asked beyond that range."""
    sample = features[:, rng.permutation(features.shape[1])[: tuning.RANGE_SAMPLE]]
    mean, deviation = sample.mean(axis=1), sample.std(axis=1) + tuning.LEAST_DEVIATION
    usual = np.quantile(sample, [tuning.RANGE_TAIL, 1 - tuning.RANGE_TAIL], axis=-1)
    reach = tuning.MOST_DEVIATIONS * deviation
    return np.array([*np.clip(usual, mean - reach, mean + reach), mean, deviation], np.float32)[:, :, None]


def _batch(cells: CellFeatures, limits: Singles, has_baselines: bool) -> Batch:
    low, high, mean, deviation = limits
    features = (cells.features.reshape(len(low), -1).clip(low, high) - mean) / deviation
    return Batch(features, cells.candidates.reshape(len(cells.candidates), -1)[: None if has_baselines else 1])
