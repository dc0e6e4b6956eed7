"""The plain spread: each series' past volatility."""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.volatility import dormant_volatility, volatility
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.core.arrays import Floats, row_mean


@dataclass(frozen=True)
class HistorySpread(SpreadModel):
    """Past volatility times a power of the step, around the learner's own forecast.

    Attributes:
        dormant: the volatility of a series that has only ever been zero.
        growth: the power of the step.
    """

    dormant: float = 1.0
    growth: float = 0.0

    description = "errors over past volatility"

    def locate(self, cases: Cases) -> LocationScale:
        steps = cases.periods if cases.is_total else np.arange(1, cases.point.shape[1] + 1)
        unit = volatility(cases, self.dormant)[:, None]
        stratum = row_mean(np.abs(cases.history))[:, None] / unit
        return LocationScale(cases.point, unit * steps**self.growth, np.repeat(stratum, len(steps), axis=1))

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[HistorySpread, LocationScale]:
        """One power is too little to overfit, so nothing is held out."""
        dormant = dormant_volatility(cases)
        least, most = tuning.TOTAL_GROWTH if cases.is_total else tuning.STEP_GROWTH
        errors = cases.errors[:, cases.skipped :] / volatility(cases, dormant)[:, None]
        growth = _growth_with_step(errors, least + tuning.GROWTH_GUESS)
        model = HistorySpread(dormant, float(np.clip(growth, least, most)))
        return model, model.locate(cases)


def _growth_with_step(errors: Floats, default: float) -> float:
    """The power of the step by which (P, H) errors grow, or `default` where they cannot tell."""
    sizes, known = np.abs(errors), np.isfinite(errors)
    if not known.any():
        return default
    # Capped, so that one wild series does not set the growth of all.
    typical = row_mean(np.minimum(sizes, np.quantile(sizes[known], 1 - tuning.WILD_SHARE)).T)
    steps = np.flatnonzero(typical > 0)
    if len(steps) < 2:
        return default
    weights = np.sqrt(known.sum(axis=0)[steps])
    return float(np.polyfit(np.log(steps + 1), np.log(typical[steps]), 1, w=weights)[0])
