"""Where a model's forecasts are centred and how far they spread, before any score is ranked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast.backtesting.cases import Cases
from covercast.backtesting.result import Backtest
from covercast.calibration.spreads.learned import LearnedSpread, best_spread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.calibration.support import Support
from covercast.core.arrays import Bools, Floats
from covercast.learners.prediction import Prediction, tails_of

# Two spreads are put on one footing by this quantile of the sizes of their scores.
_MATCHED_QUANTILE = 0.9


def cases_of(pairs: Backtest, prediction: Prediction, support: Support, future: Floats | None = None) -> Cases:
    """A series that is too young for the learner is sized around its recent mean."""
    point, stand_in = prediction.point, prediction.stand_in
    tails = tails_of(prediction)
    if stand_in is not None:
        point = np.where(np.isnan(stand_in), point, stand_in)
        tails = None if tails is None else np.where(np.isnan(stand_in), tails, np.nan)
    cases = Cases.of(pairs, point, support.discrete, support.floor, future)
    return replace(
        cases, step_tails=None if tails is None else pairs.if_open(tails), step_members=_departures(prediction, point)
    )


def _departures(prediction: Prediction, point: Floats) -> Floats | None:
    """Each learner's distance from their mean. Where a closure or a planner has replaced that mean, none has a say."""
    if not prediction.members:
        return None
    members = np.array([each.point for each in prediction.members.values()])
    return np.where(np.isclose(members.mean(axis=0), point, atol=0), members - point, 0.0)


def stand_in_gap(pairs: Backtest, prediction: Prediction) -> Floats | float:
    """How far the recent means of young series are above the learner's forecasts."""
    if prediction.stand_in is None:
        return 0.0
    return pairs.accumulate(np.nan_to_num(prediction.stand_in - prediction.point))


def back_on_learner(located: LocationScale, gap: Floats | float) -> LocationScale:
    """Moved back by the gap, with the tail on that side long enough to reach where it was."""
    if not np.any(gap):
        return located
    below, above = located.tails
    moved = located.with_tails(below + np.maximum(-gap, 0), above + np.maximum(gap, 0))
    return located.where(np.asarray(gap) == 0, replace(moved, location=located.location - gap))


def is_late(pairs: Backtest) -> Bools:
    """(pairs, 1) whether each forecast was made after its series' stored history ends."""
    panel = pairs.panel
    return ((pairs.origin > panel.end[pairs.series]) & (panel.sizes[pairs.series] > 0))[:, None]


@dataclass(frozen=True)
class LateSpread:
    """For late forecasts, which baselines would pull back to an old history. `factor` suits it to the usual scores."""

    spread: SpreadModel
    factor: float

    @classmethod
    def fit(cls, spread: SpreadModel, cases: Cases, usual: LocationScale, random_state: int) -> Self:
        if isinstance(spread, LearnedSpread):
            fitted, located = best_spread(cases, random_state, [], spread.follows_quantiles)
        else:
            fitted, located = spread.cross_fit(cases, random_state)
        own, theirs = (np.abs(each.scores(cases.actual)) for each in (located, usual))
        sizes = np.nanquantile(own, _MATCHED_QUANTILE), np.nanquantile(theirs, _MATCHED_QUANTILE)
        return cls(fitted, float(sizes[0] / sizes[1]) if min(sizes) > 0 else 1.0)

    def locate(self, cases: Cases, stratum: Floats) -> LocationScale:
        located = self.spread.locate(cases)
        return replace(located, scale=located.scale * self.factor, stratum=stratum)
