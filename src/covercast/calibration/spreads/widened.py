"""Allowances for forecasts that a backtest seldom holds."""

from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel, WrappingSpread
from covercast.core.arrays import Floats


@dataclass(frozen=True)
class WidenedSpread(WrappingSpread):
    """A model, widened for what its backtest seldom held: series younger than `least_age`, gaps, events, launches."""

    least_age: float

    @classmethod
    def of(cls, model: SpreadModel, cases: Cases) -> WidenedSpread:
        return cls(model, float(np.quantile(cases.ages, tuning.YOUNG_QUANTILE)))

    def locate(self, cases: Cases) -> LocationScale:
        def doubt(age: Floats | float) -> Floats:
            # A young series' volatility is unsure, and so is its level, whose error repeats in a total.
            return ((1 + tuning.YOUNG_DOUBT / age) * (1 + cases.periods / age)) ** tuning.YOUNG_POWER

        located = around_events(in_whole_units(self.model.locate(cases), cases), cases)
        # The level may have moved since demand was last seen.
        unseen_for = np.isfinite(cases.history[:, ::-1]).argmax(axis=1, keepdims=True)
        blind = (1 + unseen_for / tuning.TREND_WIDTH) ** tuning.BLIND_POWER
        located = replace(
            located, scale=located.scale * blind * np.maximum(doubt(cases.ages) / doubt(self.least_age), 1)
        )
        if not np.any(cases.discrete):
            return located
        # A few values cannot show that a seller is lumpy, and the tails of lumpy ones would come on top of its youth.
        as_poisson = np.sqrt(np.abs(located.location)) * (cases.is_new & cases.is_count)
        located = replace(located, stratum=np.maximum(located.stratum, as_poisson))
        # Demand that a count has never come near is at least as unsure as a Poisson count, however quiet it was.
        unseen = cases.step_point - 2 * np.nan_to_num(np.fmax.reduce(cases.history, axis=1, keepdims=True)) - 1
        least = np.sqrt(cases.accumulate(np.maximum(unseen, 0) * cases.discrete))
        return located.where(least == 0, located.with_tails(*np.maximum(located.tails, least)))


def around_events(located: LocationScale, cases: Cases) -> LocationScale:
    """With room for events that the history holds seldom or never. Their error repeats from step to step."""
    if cases.driven is None or not cases.driven.doubt.any():
        return located
    size, doubt = np.abs(cases.step_point), cases.driven.doubt
    room = (cases.accumulate(size * np.abs(np.expm1(side * doubt))) for side in (-1, 1))
    return located.with_tails(*(np.hypot(tail, more) for tail, more in zip(located.tails, room, strict=True)))


def in_whole_units(located: LocationScale, cases: Cases) -> LocationScale:
    """With a floor under a count's spread. Without it, a quiet item's first sale would score in the hundreds, and
    become the tail of every item that shares its pool.
    """
    scale = np.maximum(located.scale, tuning.LEAST_COUNT_SPREAD * cases.is_count)
    return replace(located, scale=scale, stratum=located.stratum * located.scale / scale)
