"""Any spread, around the combined forecast."""

from dataclasses import dataclass, replace

from covercast.backtesting.cases import Cases
from covercast.calibration.spreads.learned import LearnedSpread, best_spread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.core.arrays import Floats


def combined(spread: SpreadModel, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
    """As `spread.cross_fit`, with baselines mixed into the forecast where that proves better."""
    follows_quantiles = isinstance(spread, LearnedSpread) and spread.follows_quantiles
    centre, held_out = best_spread(cases, random_state, [True, False], follows_quantiles)
    if isinstance(spread, LearnedSpread):
        return centre, held_out
    fitted, located = spread.cross_fit(replace(cases, step_point=held_out.location), random_state)
    return AroundCombination(centre, fitted), located


@dataclass(frozen=True)
class AroundCombination(SpreadModel):
    """One model's centre, with another's spread."""

    centre: SpreadModel
    spread: SpreadModel

    @property
    def description(self) -> str:
        return self.spread.description + ", around a combined forecast" * self.has_baselines

    def locate(self, cases: Cases) -> LocationScale:
        return self.spread.locate(replace(cases, step_point=self.centre.locate(cases).location))

    @property
    def has_baselines(self) -> bool:
        return self.centre.has_baselines

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        return self.centre.baseline_weights(cases)
