"""The default scale: a cross-fitted blend of the learner with baselines, and the size of its errors."""

from dataclasses import dataclass, replace

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.methods.scales import caution
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.evidence import clearly_better, date_spans, disjoint_paths, independent_paths
from covercast.methods.scales.features import Cells, FeatureRecipe
from covercast.methods.scales.history import HistoryScale, fit_history, growth_with_step, running
from covercast.methods.scales.network import Batch, Network, train
from covercast.methods.scales.window import Singles

_FOLDS = 3
_FEWEST_CELLS, _FEWEST_PATHS, _FEWEST_SPANS = 60, 3, 6
# Weights decay harder the further a backtest falls short of this many disjoint paths.
_DECAY, _AMPLE_PATHS = 2.5, 300
# Training takes a sample of a large backtest: so many cells, and so many values of history and features.
_TRAINING_CELLS, _TRAINING_VALUES, _FEWEST_PAIRS = 120_000, 4_000_000, 200
# Pairs are described a few at a time, which bounds memory and keeps the work in the cache.
_CHUNK_VALUES = 60_000


@dataclass(frozen=True)
class Blend:
    """The fitted networks, and how cells are prepared for them.

    Attributes:
        recipe: makes the features.
        limits: (4, D, 1) each feature's lowest and highest trusted value, mean and deviation.
        network: one network for each fold.
        reach: (2,) how far below and above the baselines the learner's forecasts went, in units.
        growth: a power of the step, for the growth of errors that the networks missed.
    """

    recipe: FeatureRecipe
    limits: Singles
    network: Network
    reach: Floats
    growth: float = 0.0

    def predict(self, cases: Cases) -> Shape:
        """The mean answer of the folds' networks."""
        location, scale, _ = self.answers(cases)
        return self.shape(location, scale)

    def answers(self, cases: Cases, fold: Ints | None = None) -> Floats:
        """(3, P, H) each cell's location, scale and unit, by the network of its `fold` or by all together."""
        out = np.empty((3, *cases.point.shape))
        size = 1 + _CHUNK_VALUES // cases.history.shape[1]
        for start in range(0, len(cases.point), size):
            rows = slice(start, start + size)
            cells = self.recipe.describe(_take(cases, rows))
            by_fold = self.network.predict(_batch(cells, self.limits))
            each = np.arange(cells.unit.size)
            chosen = by_fold.mean(axis=1) if fold is None else by_fold[:, fold[rows].ravel(), each]
            location, scale, weight = chosen.reshape(3, *cells.unit.shape)
            location, scale = cells.unit * caution.hedged(location, scale, weight, cells.candidates[0], self.reach)
            out[:, rows] = cells.centre + location, scale, cells.unit
        return out

    def shape(self, location: Floats, scale: Floats) -> Shape:
        """The networks' answers, stretched by the step, and told apart by how many scales they are from zero."""
        stretch = np.arange(1.0, scale.shape[1] + 1) ** self.growth
        scale = scale * stretch / stretch.mean()
        return Shape(location, scale, np.abs(location) / scale)


@dataclass(frozen=True)
class LearnedScale:
    """A learned centre and spread, or the plain scale where learning did not prove better.

    Attributes:
        model: whichever of the two is used.
        experience: the range of the backtest's forecasts.
    """

    model: Blend | HistoryScale
    experience: caution.Experience

    @property
    def description(self) -> str:
        """The score, in a few words."""
        if isinstance(self.model, HistoryScale):
            return f"{self.model.description} (a learned scale did not prove better)"
        return "errors around a learned centre, over a learned scale"

    def predict(self, cases: Cases) -> Shape:
        """The centre and spread of each forecast."""
        return self.experience.widened(self.model.predict(cases), cases)


def fit_learned(cases: Cases, weights: Floats | None, random_state: int) -> tuple[LearnedScale, Shape]:
    """Learn the centre and spread of forecasts from a backtest.

    Args:
        cases: the backtest's pairs.
        weights: (P,) how much each pair counts in the fit, or None for all alike.
        random_state: seeds the fit.

    Returns:
        The model, and the shape of the cases, each from a network that was not trained on its date.
    """
    rng = np.random.default_rng(random_state)
    model: Blend | HistoryScale
    model, shape = fit_history(cases)
    actual = running(cases.actual, cases)
    known = np.isfinite(actual - shape.location)
    paths = disjoint_paths(cases, known)
    if known.sum() >= _FEWEST_CELLS and paths >= _FEWEST_PATHS:
        # Whole spans of dates are held out, because series share the shocks of a date.
        span = date_spans(cases.origin, known)
        if span.max() + 1 >= _FEWEST_SPANS:
            # Series that move together still differ in some ways that can be learned.
            support = min(paths, 3 * independent_paths(cases, shape))
            blend, held_out = _cross_fit(cases, known, span % _FOLDS, weights, support, rng)
            if clearly_better(held_out, shape, actual, known, span, independent_paths(cases, held_out)):
                model, shape = blend, held_out
    # Scores from few independent paths understate the next error, and more so where a blend was fitted to them.
    margin = (1.5 if isinstance(model, Blend) else 0.5) / max(independent_paths(cases, shape), 1)
    scale = LearnedScale(model, caution.Experience.of(cases, known))
    return scale, caution.for_scoring(shape, cases.discrete, margin, rng)


def _cross_fit(
    cases: Cases, known: Bools, fold: Ints, weights: Floats | None, paths: float, rng: np.random.Generator
) -> tuple[Blend, Shape]:
    """Train a network without each fold, and answer each cell by the one that left it out."""
    chances = (known & (fold != np.arange(_FOLDS)[:, None, None])).astype(np.float32)
    if weights is not None:
        chances *= weights[:, None] / weights.max() + 1e-12
    # The running totals of one path are nearly one observation, where its single steps are several.
    shortage = _AMPLE_PATHS * (2 if cases.cumulative else 1) / paths
    rows = _training_pairs(cases, known, rng)
    blend = _train(_take(cases, rows), chances[:, rows], _DECAY * max(1, shortage**0.75), rng)
    location, scale, unit = blend.answers(cases, fold)
    location = caution.blurred(location, unit, rng)
    growth = growth_with_step((running(cases.actual, cases) - location) / scale, default=0.0)
    blend = replace(blend, growth=float(np.clip(growth, 0, 1)))
    return blend, blend.shape(location, scale)


def _training_pairs(cases: Cases, known: Bools, rng: np.random.Generator) -> Ints:
    """The pairs that have an outcome, or as many of them as training can use."""
    pairs = np.flatnonzero(known.any(axis=1))
    values = cases.history.shape[1] * (1 + len(cases.past_features))
    most = max(_FEWEST_PAIRS, min(_TRAINING_CELLS // known.shape[1], _TRAINING_VALUES // values))
    return pairs if len(pairs) <= most else np.sort(rng.choice(pairs, most, replace=False))


def _train(cases: Cases, chances: Singles, decay: float, rng: np.random.Generator) -> Blend:
    """Fit the features and the networks, given each fold's (P, H) chance of drawing each cell."""
    recipe = FeatureRecipe.fit(cases)
    cells = recipe.describe(cases)
    limits = _limits(cells.features[:, chances.any(axis=0)])
    target = ((running(cases.actual, cases) - cells.centre) / cells.unit).astype(np.float32).ravel()
    network = train(_batch(cells, limits), target, chances.reshape(_FOLDS, -1).astype(float), decay, rng)
    reach = np.quantile(cells.candidates[0][chances.any(axis=0)], [0.002, 0.998])
    return Blend(recipe, limits, network, reach)


def _take(cases: Cases, rows: slice | Ints) -> Cases:
    """Some pairs, with all that the blend reads of them."""
    return replace(
        cases,
        history=cases.history[rows],
        point=cases.point[rows],
        actual=cases.actual[rows],
        origin=cases.origin[rows],
        past_features=cases.past_features[:, rows],
        future_features=cases.future_features[:, rows],
    )


def _limits(features: Singles) -> Singles:
    """Each feature's range, mean and deviation. The network is never asked beyond that range."""
    sample = features[:, :: 1 + features.shape[1] // 5000]
    mean, deviation = sample.mean(axis=1), sample.std(axis=1) + 0.05
    low, high = np.clip(np.quantile(sample, [0.002, 0.998], axis=1), mean - 4 * deviation, mean + 4 * deviation)
    return np.array([low, high, mean, deviation], np.float32)[:, :, None]


def _batch(cells: Cells, limits: Singles) -> Batch:
    low, high, mean, deviation = limits
    features = (cells.matrix.T.clip(low, high) - mean) / deviation
    return Batch(features, cells.candidates.reshape(len(cells.candidates), -1))
