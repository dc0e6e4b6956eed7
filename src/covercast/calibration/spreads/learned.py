"""The default spread: a network's scale for each tail, where that proves better than past volatility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import date_spans, disjoint_paths, independent_paths
from covercast.backtesting.volatility import row_mean
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.combination.forecast_range import Expectation, ForecastRange
from covercast.combination.mixing import Combination
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.metrics import pinball
from covercast.core.sums import stretch


@dataclass(frozen=True)
class LearnedSpread(SpreadModel):
    """What `scale="learned"` stands for."""

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        return best_spread(cases, random_state, has_baselines=[False])


def best_spread(cases: Cases, random_state: int, has_baselines: Sequence[bool]) -> tuple[SpreadModel, LocationScale]:
    """The first of these networks that beats the plain spread, or else that; and its held-out answers."""

    def paths_in(located: LocationScale) -> float:
        return independent_paths(cases, located.scores(cases.actual))

    rng, margin = np.random.default_rng(random_state), tuning.HISTORY_MARGIN
    known = np.isfinite(cases.errors)
    model: SpreadModel = PlainSpread.of(cases)
    located, paths = model.locate(cases), disjoint_paths(cases, known)
    # Whole spans of dates are held out, because series share the shocks of a date.
    span = date_spans(cases.origin, known) if known.sum() >= tuning.FEWEST_CELLS else np.zeros(1, np.int64)
    if paths >= tuning.FEWEST_PATHS and span.max() + 1 >= tuning.FEWEST_SPANS:
        paths, fold = min(paths, tuning.PATHS_TOGETHER * paths_in(located)), span % tuning.FOLDS
        for mixes in has_baselines:
            network = NetworkSpread(Combination.fit(cases, known, fold, paths, mixes, rng))
            held_out = network.locate(cases, fold)
            if _clearly_better(held_out, located, cases.actual, known, span, paths_in(held_out)):
                model, located, margin = network, held_out, tuning.NETWORK_MARGIN
                break
    if cases.is_total:
        model = StepwiseTotal(model, PlainSpread.of(cases.steps()), PlainSpread.of(cases).history.growth)
    scoring = replace(located, scale=located.scale / (1 + margin / max(paths_in(located), 1)))
    return WidenedSpread(model, float(np.quantile(_ages(cases), tuning.YOUNG_QUANTILE))), scoring


@dataclass(frozen=True)
class WidenedSpread(SpreadModel):
    """A model, widened for what its backtest seldom held: series younger than `least_age`, and launches."""

    model: SpreadModel
    least_age: float

    @property
    def description(self) -> str:
        return self.model.description

    def locate(self, cases: Cases) -> LocationScale:
        def doubt(age: Floats | float) -> Floats:
            # A young series' volatility is unsure, and so is its level, whose error repeats in a total.
            return ((1 + tuning.YOUNG_DOUBT / age) * (1 + cases.periods / age)) ** tuning.YOUNG_POWER

        located = self.model.locate(cases)
        located = replace(located, scale=located.scale * np.maximum(doubt(_ages(cases)) / doubt(self.least_age), 1))
        if not cases.discrete:
            return located
        # Demand that a count has never come near is at least as unsure as a Poisson count, however quiet it was.
        unseen = cases.step_point - 2 * np.nan_to_num(np.fmax.reduce(cases.history, axis=1, keepdims=True)) - 1
        least = np.sqrt(cases.accumulate(np.maximum(unseen, 0)))
        wider = LocationScale.of_tails(located.location, *np.maximum(located.tails, least))
        return located.where(least == 0, replace(wider, stratum=located.stratum))

    @property
    def has_baselines(self) -> bool:
        return self.model.has_baselines

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        return self.model.baseline_weights(cases)


@dataclass(frozen=True)
class PlainSpread(SpreadModel):
    """Past volatility, which rises and falls with the forecast."""

    history: HistorySpread
    forecast_range: ForecastRange

    description = "errors over past volatility (a learned scale did not prove better)"

    @classmethod
    def of(cls, cases: Cases) -> "PlainSpread":
        history, located = HistorySpread().cross_fit(cases, 0)
        known = np.isfinite(cases.errors)
        return cls(history, ForecastRange.fit(_recent_mean(cases, located.scale), known))

    def locate(self, cases: Cases) -> LocationScale:
        located = self.history.locate(cases)
        expected = _recent_mean(cases, located.scale)
        near = self.forecast_range.nearest(expected)
        # Volatility was measured at the level of the whole window.
        growth = expected.growth(near.inside, _mean(cases, cases.history), self.forecast_range.power)
        return replace(located, location=near.point, scale=located.scale * near.factor * growth)

    def as_usual(self, cases: Cases) -> tuple[Floats, Floats, Floats]:
        """Forecasts with recent history in the place of those far outside the range.

        Returns:
            Those, the factor on their errors, and for the ones replaced a rough error, up to an ordinary step's.
        """
        expected = _recent_mean(cases, self.history.locate(cases).scale)
        near = self.forecast_range.nearest(expected)
        usual = near.inside + (1 - near.familiarity) * (expected.level - near.inside)
        factor = self.forecast_range.factor(expected, usual)
        return usual, factor, (1 - near.familiarity) * np.minimum(factor, 1) * expected.unit


@dataclass(frozen=True)
class NetworkSpread(SpreadModel):
    """The combination's forecast, and its scale for each tail."""

    combination: Combination

    @property
    def description(self) -> str:
        return "errors " + "around a combined forecast, " * self.has_baselines + "over a learned scale"

    def locate(self, cases: Cases, fold: Ints | None = None) -> LocationScale:
        point, below, above = self.combination.predict(cases, fold)
        if self.has_baselines:
            # A combined centre has no bias to lean against.
            return LocationScale.by_size(point, np.sqrt(below * above))
        return LocationScale.of_tails(point, below, above)

    @property
    def has_baselines(self) -> bool:
        return self.combination.has_baselines

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        return self.combination.weights(cases)


@dataclass(frozen=True)
class StepwiseTotal(SpreadModel):
    """A model of totals that believes single steps outside the range, such as closed days, which a sum would hide."""

    model: SpreadModel
    steps: PlainSpread
    growth: float

    @property
    def description(self) -> str:
        return self.model.description

    def locate(self, cases: Cases) -> LocationScale:
        usual, factor, unusual_error = self.steps.as_usual(cases.steps())
        located = self.model.locate(replace(cases, step_point=usual))
        scale = located.scale * stretch(factor, np.abs(usual), cases.accumulate, self.growth)
        # Unusual steps are most likely one event, so that part of their error repeats.
        scale = np.hypot(scale, cases.accumulate(unusual_error))
        return replace(located, location=cases.floored, scale=scale)


def _ages(cases: Cases) -> Floats:
    """(P, 1) how many periods of history each pair has, counting none as one."""
    return np.maximum(np.isfinite(cases.history).sum(axis=1, keepdims=True), 1.0)


def _mean(cases: Cases, history: Floats) -> Floats:
    """(P, H) the mean of some history as a forecast; without any, the learner's."""
    blank = np.isnan(history).all(axis=1, keepdims=True)
    return np.where(blank, cases.point, row_mean(history)[:, None] * cases.periods)


def _recent_mean(cases: Cases, unit: Floats) -> Expectation:
    return Expectation(cases, _mean(cases, cases.history[:, -max(cases.season, tuning.TREND_WIDTH) :]), unit)


def _clearly_better(
    learned: LocationScale, plain: LocationScale, actual: Floats, known: Bools, span: Ints, paths: float
) -> bool:
    """Whether the learned spread loses less than the plain one by more than luck.

    The gain must exceed its standard error over spans of dates, plus what hindsight alone would find
    in so few independent `paths`: any one random walk seems to trend or to revert.
    """
    unit = (plain.scale + learned.scale)[known]
    losses = np.array([_loss(located, actual, known) / unit for located in (plain, learned)])
    before, after = np.minimum(losses, np.quantile(losses, tuning.CHOICE_CAP))
    gains = np.bincount(span[known], before - after) / np.bincount(span[known])
    hindsight = before.mean() * tuning.HINDSIGHT_PATHS / (tuning.HINDSIGHT_PATHS + paths)
    luck = gains.std(ddof=1) / np.sqrt(len(gains)) + hindsight
    return bool(gains.mean() > luck)


def _loss(located: LocationScale, actual: Floats, known: Bools) -> Floats:
    """Each known cell's pinball loss, were all scores pooled.

    The intervals are symmetric, so that a stale learner earns nothing for a bias that refitting removes.
    """
    levels = np.array(tuning.CHOICE_LEVELS)[:, None]
    sizes = np.abs(located.scores(actual))[known]
    bounds, scale, skew = np.quantile(sizes, levels), located.scale[known], located.arrays[-1][known]
    errors = (actual - located.location)[known]
    tail = (1 - levels) / 2
    return (pinball(errors, bounds * scale * skew, 1 - tail) + pinball(errors, -bounds * scale / skew, tail)).sum(
        axis=0
    )
