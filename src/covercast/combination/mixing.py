"""The combined forecast: a learner and the baselines, mixed by cross-fitted weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.combination.baselines import BASELINE_NAMES
from covercast.combination.features import CellFeatures, Featurizer
from covercast.combination.forecast_range import Expectation, ForecastRange, Nearest
from covercast.combination.network import Batch, Network, train
from covercast.combination.window import Singles
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.threads import side_by_side, slices

# Pairs are described a few at a time, which bounds memory. Far fewer, and threads would wait on the interpreter.
_CHUNK_VALUES = 400_000
_ANSWERS = ("point", "below", "above")


@dataclass(frozen=True)
class Combination:
    """A network for each fold of dates, which weighs its members and says how far off the result may be each way.

    Attributes:
        limits: (4, D, 1) each feature's lowest and highest value, mean and deviation.
        most_effect: the greatest effect of known-future features in the backtest.
        unit_power: the power of `Expectation.growth` by which errors are first guessed to follow the forecast.
        has_baselines: whether the baselines are members. If not, the forecast is the learner's, and they only size
            its errors.
    """

    featurizer: Featurizer
    limits: Singles
    network: Network
    forecast_range: ForecastRange
    most_effect: float
    unit_power: float
    has_baselines: bool

    @classmethod
    def cross_fit(
        cls, cases: Cases, known: Bools, fold: Ints, paths: float, has_baselines: bool, rng: np.random.Generator
    ) -> tuple[Self, Floats]:
        """Train a network without each (P, H) `fold`, on known cells that are worth so many independent `paths`.

        Returns:
            The combination, and what `predict` would say of each cell by the network that did not see it.
        """
        chances = (known & (fold != np.arange(tuning.FOLDS)[:, None, None])).astype(np.float32)
        if cases.weights is not None:
            chances *= cases.weights[:, None] / cases.weights.max() + 1e-12
        rows = _training_pairs(cases, known, rng)
        every, cases, chances = cases, cases.take(rows), chances[:, rows]
        featurizer, used = Featurizer.fit(cases), chances.any(axis=0)
        plain = featurizer.describe(cases)
        expected = Expectation(cases, plain.centre, plain.unit)
        forecast_range = ForecastRange.fit(expected, used)
        near = forecast_range.nearest(expected)
        cells = _with_learner(plain, expected, near, forecast_range.power)
        limits = _limits(cells.features[:, used], rng)
        outcome = near.inside + (cases.actual - near.point) / near.factor
        target = ((outcome - cells.centre) / cells.unit).astype(np.float32).ravel()
        shortage = (tuning.AMPLE_TOTALS if cases.is_total else tuning.AMPLE_PATHS) / paths
        decay = tuning.WEIGHT_DECAY * max(1, shortage**tuning.SHORTAGE_POWER)
        by_cell = chances.reshape(len(chances), -1).astype(float)
        network = train(_batch(cells, limits, has_baselines), target, by_cell, decay, rng)
        most_effect = float(cells.effect[used].max())
        self = cls(featurizer, limits, network, forecast_range, most_effect, forecast_range.power, has_baselines)
        # Describing a pair costs several times what asking about it does, so none is described twice.
        answers = np.empty((len(_ANSWERS), *known.shape))
        answers[:, rows] = self._answers(plain, expected, near, fold[rows])
        self._fill(answers, every, np.delete(np.arange(len(known)), rows), fold)
        return self, answers

    def predict(self, cases: Cases) -> Floats:
        """(3, P, H) each cell's forecast and its scales below and above, by all the networks."""
        answers = np.empty((len(_ANSWERS), *cases.point.shape))
        self._fill(answers, cases, np.arange(len(cases.point)), None)
        return answers

    def weights(self, cases: Cases) -> dict[str, Floats]:
        """(P, H) each baseline's share of the forecast, by its name, and each of several learners', by its number.

        The learner, or their mean, has the rest.
        """
        if not self.has_baselines:
            return {}
        parts = []
        for rows in _chunks(cases, len(cases.point)):
            plain, expected, near = self._described(cases.take(rows))
            cells = _with_learner(plain, expected, near, self.unit_power)
            shares = self.network.weights(_batch(cells, self.limits, True))[1:].reshape(-1, *near.point.shape)
            # Outside the range, the baselines pull less than these shares of their distance from the learner.
            shift = (shares * (cells.candidates[1:] - cells.candidates[0])).sum(axis=0) * cells.unit
            distance = shift + shares.sum(axis=0) * (near.inside - near.point)
            kept = np.divide(shift * _pull(near), distance, where=distance != 0, out=np.ones_like(shift))
            parts.append(shares * kept.clip(0, 1))
        names = [*map(str, range(len(cases.members))), *BASELINE_NAMES]
        return dict(zip(names, np.concatenate(parts, axis=1), strict=False))

    def _fill(self, answers: Floats, cases: Cases, pairs: Ints, fold: Ints | None) -> None:
        """Write these pairs' answers, by the network of each cell's `fold` or by all."""

        def answer(chunk: slice) -> None:
            rows = pairs[chunk]
            answers[:, rows] = self._answers(*self._described(cases.take(rows)), None if fold is None else fold[rows])

        if len(pairs):
            side_by_side(answer, _chunks(cases, len(pairs)))

    def _answers(self, cells: CellFeatures, expected: Expectation, near: Nearest, fold: Ints | None) -> Floats:
        shift, *tails = self._ask(_with_learner(cells, expected, near, self.unit_power), fold)
        # The errors of a forecast that is right are those of one that history agrees with, brought to its size.
        if_right = self._ask(cells.with_learner(cells.centre, 1.0, 0 * expected.cases.members), fold)[1:]
        if_right *= self.forecast_range.factor(expected, cells.centre)
        blend = if_right + near.familiarity * (np.array(tails) * near.factor - if_right)
        # A tail grows towards the baselines, but none shrinks for being on the far side: the learner may know more.
        scales = blend if self.has_baselines else np.maximum(blend, if_right)
        # The baselines may foresee an event from earlier history whose errors the network has never seen.
        scales *= np.maximum(cells.effect / self.most_effect, 1) ** self.forecast_range.power
        return np.array([near.point + shift * _pull(near) * self.has_baselines, *scales])

    def _ask(self, cells: CellFeatures, fold: Ints | None) -> Floats:
        """(3, P, H) the mix's distance from the learner, and its scales below and above, in the target's units."""
        by_fold = self.network.predict(_batch(cells, self.limits, self.has_baselines))
        chosen = by_fold.mean(axis=0) if fold is None else by_fold[fold.ravel(), :, np.arange(fold.size)].T
        chosen = chosen.reshape(-1, *cells.unit.shape)
        chosen[0] -= cells.candidates[0]
        return chosen * cells.unit

    def _described(self, cases: Cases) -> tuple[CellFeatures, Expectation, Nearest]:
        cells = self.featurizer.describe(cases)
        expected = Expectation(cases, cells.centre, cells.unit)
        return cells, expected, self.forecast_range.nearest(expected)


def _chunks(cases: Cases, n_pairs: int) -> list[slice]:
    return slices(n_pairs, 1 + _CHUNK_VALUES // cases.history.shape[1])


def _pull(near: Nearest) -> Floats:
    """The baselines' pull on each forecast, as a share of that on the nearest one inside the range."""
    return near.familiarity * np.minimum(near.factor, 1)


def _with_learner(cells: CellFeatures, expected: Expectation, near: Nearest, unit_power: float) -> CellFeatures:
    growth = expected.growth(near.inside, cells.centre, unit_power)
    return cells.with_learner(near.inside, growth, expected.cases.members / np.maximum(near.factor, 1))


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
