"""The default spread: a network's scale for each tail, where that proves better than past volatility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import date_spans, disjoint_paths, independent_paths
from covercast.calibration.spreads.plain import PlainSpread, StepwiseTotal
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.calibration.spreads.quantiles import QuantileSpread
from covercast.calibration.spreads.widened import WidenedSpread, around_events, in_whole_units
from covercast.combination.mixing import Combination
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.metrics import pinball

_TAILS = 0.5 + np.outer([-0.5, 0.5], tuning.CHOICE_LEVELS).reshape(-1, 1)


@dataclass(frozen=True)
class LearnedSpread(SpreadModel):
    """What `scale="learned"` stands for.

    Attributes:
        follows_quantiles: whether the learner's own quantiles lead, whatever the backtest says of them.
    """

    follows_quantiles: bool = False

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        return best_spread(cases, random_state, [False], self.follows_quantiles)


def best_spread(
    cases: Cases, random_state: int, has_baselines: Sequence[bool], follows_quantiles: bool = False
) -> tuple[SpreadModel, LocationScale]:
    """The first of these networks that beats the plain spread, or else that; and its held-out answers."""

    def paths_in(located: LocationScale) -> float:
        return independent_paths(cases, located.scores(cases.actual))

    rng, margin = np.random.default_rng(random_state), tuning.HISTORY_MARGIN
    known = np.isfinite(cases.errors)
    plain = PlainSpread.of(cases)
    model: SpreadModel = plain
    located, paths = model.locate(cases), disjoint_paths(cases, known)
    # Whole spans of dates are held out, because series share the shocks of a date.
    span = date_spans(cases.origin, known) if known.sum() >= tuning.FEWEST_CELLS else np.zeros(1, np.int64)
    if can_choose := paths >= tuning.FEWEST_PATHS and span.max() + 1 >= tuning.FEWEST_SPANS:
        paths, fold = min(paths, tuning.PATHS_TOGETHER * paths_in(located)), span % tuning.FOLDS
        for mixes in has_baselines:
            combination, answers = Combination.cross_fit(cases, known, fold, paths, mixes, rng)
            network = NetworkSpread(combination)
            held_out = network.located(answers)
            if _clearly_better(held_out, located, cases, span, paths_in(held_out), mixes):
                model, located, margin = network, held_out, tuning.NETWORK_MARGIN
                break
    if cases.is_total:
        model = StepwiseTotal(model, PlainSpread.of(cases.steps()), plain.history.growth)
    if cases.step_tails is not None:
        usual, *others = QuantileSpread.candidates(model, located, cases)
        model, alone = others[-1] if follows_quantiles else usual, located
        located = model.mixed(alone, cases)
        for other in others if can_choose and not follows_quantiles else ():
            held_out = other.mixed(alone, cases)
            if _clearly_better(held_out, located, cases, span, paths_in(held_out)):
                model, located = other, held_out
    located = around_events(in_whole_units(located, cases), cases)
    scoring = replace(located, scale=located.scale / (1 + margin / max(paths_in(located), 1)))
    return WidenedSpread.of(model, cases), scoring


@dataclass(frozen=True)
class NetworkSpread(SpreadModel):
    """The combination's forecast, and its scale for each tail."""

    combination: Combination

    @property
    def description(self) -> str:
        return "errors " + "around a combined forecast, " * self.has_baselines + "over a learned scale"

    def locate(self, cases: Cases) -> LocationScale:
        return self.located(self.combination.predict(cases))

    def located(self, answers: Floats) -> LocationScale:
        point, below, above = answers
        if self.has_baselines:
            # A combined centre has no bias to lean against.
            return LocationScale.by_size(point, np.sqrt(below * above))
        return LocationScale.of_tails(point, below, above)

    @property
    def has_baselines(self) -> bool:
        return self.combination.has_baselines

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        return self.combination.weights(cases)


def _clearly_better(
    learned: LocationScale, plain: LocationScale, cases: Cases, span: Ints, paths: float, mixes: bool = False
) -> bool:
    """Whether the learned spread loses less than the plain one by more than luck.

    The gain must exceed its standard error over spans of dates, plus what hindsight alone would find
    in so few independent `paths`: any one random walk seems to trend or to revert.
    """
    known, loss = np.isfinite(cases.errors), _symmetric_loss
    if mixes and paths >= tuning.PATHS_FOR_SIGNS:
        learned, plain, loss = in_whole_units(learned, cases), in_whole_units(plain, cases), _issued_loss
    unit = (plain.scale + learned.scale)[known]
    losses = np.array([loss(located, cases, known) / unit for located in (plain, learned)])
    before, after = np.minimum(losses, np.quantile(losses, tuning.CHOICE_CAP))
    gains = np.bincount(span[known], before - after) / np.bincount(span[known])
    hindsight = before.mean() * tuning.HINDSIGHT_PATHS / (tuning.HINDSIGHT_PATHS + paths)
    luck = gains.std(ddof=1) / np.sqrt(len(gains)) + hindsight
    return bool(gains.mean() > luck)


def _symmetric_loss(located: LocationScale, cases: Cases, known: Bools) -> Floats:
    """Each known cell's pinball loss, were all scores pooled.

    The intervals are symmetric, so that a stale learner earns nothing for a bias that refitting removes.
    """
    sizes = np.quantile(np.abs(located.scores(cases.actual))[known], tuning.CHOICE_LEVELS)
    return _loss(np.append(-sizes, sizes)[:, None], located, cases, known)


def _issued_loss(located: LocationScale, cases: Cases, known: Bools) -> Floats:
    """The same with signed scores in strata. A mix stands near the median, which for slow sellers is far off centre."""
    scores, order = located.scores(cases.actual)[known], np.argsort(located.stratum[known], kind="stable")
    bounds = np.empty((len(_TAILS), len(scores)))
    for cells in np.array_split(order, np.clip(len(order) // tuning.STRATUM_SIZE, 1, tuning.MOST_STRATA)):
        bounds[:, cells] = np.quantile(scores[cells], _TAILS)
    return _loss(bounds, located, cases, known)


def _loss(bounds: Floats, located: LocationScale, cases: Cases, known: Bools) -> Floats:
    below, above = (each[known] for each in located.tails)
    errors = (cases.actual - located.location)[known]
    return pinball(errors, bounds * np.where(bounds < 0, below, above), _TAILS).sum(axis=0)
