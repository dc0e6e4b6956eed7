"""The default: the combination's forecast and expected error, where they prove better than past volatility."""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import date_spans, disjoint_paths, independent_paths
from covercast.calibration.spreads.allowances import TrainingRange, blurred, for_scoring
from covercast.calibration.spreads.history import HistorySpread, growth_with_step
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.combination.mixing import Combination
from covercast.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class LearnedSpread(SpreadModel):
    """What `scale="learned"` stands for."""

    moves_centre = True

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        def paths_in(located: LocationScale) -> float:
            return independent_paths(cases, located.scores(cases.actual))

        rng, margin = np.random.default_rng(random_state), tuning.HISTORY_MARGIN
        model: SpreadModel
        model, located = HistorySpread().cross_fit(cases, random_state)
        known = np.isfinite(cases.actual - cases.point)
        paths = disjoint_paths(cases, known)
        if known.sum() >= tuning.FEWEST_CELLS and paths >= tuning.FEWEST_PATHS:
            # Whole spans of dates are held out, because series share the shocks of a date.
            span = date_spans(cases.origin, known)
            if span.max() + 1 >= tuning.FEWEST_SPANS:
                paths = min(paths, tuning.PATHS_TOGETHER * paths_in(located))
                combined, held_out = _cross_fit(cases, known, span % tuning.FOLDS, paths, rng)
                if _clearly_better(held_out, located, cases.actual, known, span, paths_in(held_out)):
                    model, located, margin = combined, held_out, tuning.COMBINATION_MARGIN
        scoring = for_scoring(located, cases.discrete, margin / max(paths_in(located), 1), rng)
        return WidenedSpread(model, TrainingRange.of(cases, known)), scoring


@dataclass(frozen=True)
class WidenedSpread(SpreadModel):
    """Whichever model `LearnedSpread` chose, widened beyond the range of its backtest."""

    model: SpreadModel
    training_range: TrainingRange

    @property
    def description(self) -> str:
        return self.model.description + ("" if self.model.moves_centre else " (a learned scale did not prove better)")

    def locate(self, cases: Cases) -> LocationScale:
        return self.training_range.widened(self.model.locate(cases), cases)


@dataclass(frozen=True)
class CombinedSpread(SpreadModel):
    """The combination's expected error, times the power `growth` of the step, around its forecast."""

    combination: Combination
    growth: float

    moves_centre = True
    description = "errors around a learned centre, over a learned scale"

    def locate(self, cases: Cases) -> LocationScale:
        return self.stretched(*self.combination.predict(cases)[:2])

    def stretched(self, point: Floats, error: Floats) -> LocationScale:
        stretch = np.arange(1.0, error.shape[1] + 1) ** self.growth
        return LocationScale.by_size(point, error * stretch / stretch.mean())


def _cross_fit(
    cases: Cases, known: Bools, fold: Ints, paths: float, rng: np.random.Generator
) -> tuple[CombinedSpread, LocationScale]:
    combination = Combination.fit(cases, known, fold, paths, rng)
    point, error, unit = combination.predict(cases, fold)
    point = blurred(point, unit, rng)
    growth = growth_with_step((cases.actual - point) / error, default=0.0)
    model = CombinedSpread(combination, float(np.clip(growth, *tuning.COMBINATION_GROWTH)))
    return model, model.stretched(point, error)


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
    excess = np.quantile(sizes, levels) - sizes
    return ((1 - levels) * sizes + ((excess > 0) - levels) * excess).sum(axis=0) * located.scale[known]
