"""A spread that follows the learner's own quantiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel, WrappingSpread
from covercast.core.arrays import Floats, row_mean


@dataclass(frozen=True)
class QuantileSpread(WrappingSpread):
    """Each tail is a geometric mix of the learner's own and another model's, which stands alone where there is none.

    Attributes:
        share: the learner's share of the mix.
        width: (H,) the usual size of the learner's tails over the model's, which the mix takes out.
    """

    share: float
    width: Floats

    @classmethod
    def candidates(cls, model: SpreadModel, located: LocationScale, cases: Cases) -> list[Self]:
        """A mix at each share that the learner may have."""
        ratios = _own_tails(cases, located).mean(axis=0) / located.scale
        if not (known := np.isfinite(ratios)).any():
            return [cls(model, 0.0, np.ones(ratios.shape[1]))] * len(tuning.QUANTILE_SHARES)
        ratios = np.minimum(ratios, np.quantile(ratios[known], 1 - tuning.WILD_SHARE))
        width = row_mean(ratios.T)
        width = np.where(width > 0, width, np.nanmean(ratios) or 1.0)
        return [cls(model, share, width) for share in tuning.QUANTILE_SHARES]

    @property
    def description(self) -> str:
        return self.model.description + f", with {self.share:.0%} from the learner's quantiles" * (self.share > 0)

    def locate(self, cases: Cases) -> LocationScale:
        return self.mixed(self.model.locate(cases), cases)

    def mixed(self, located: LocationScale, cases: Cases) -> LocationScale:
        own, usual = _own_tails(cases, located) / self.width, np.array(located.tails)
        ratios = np.nan_to_num(own / usual + tuning.QUANTILE_OFFSET, nan=1.0)
        return located.with_tails(*usual * ratios**self.share)


def _own_tails(cases: Cases, located: LocationScale) -> Floats:
    """(2, P, H) below and above. A total takes only its size from them, since a sum is less skewed than its steps."""
    if cases.step_tails is None:
        return np.full((2, *cases.point.shape), np.nan)
    # A new series is widened for its youth later, and the learner's own doubt would count it twice.
    tails = np.where(cases.is_new, np.nan, cases.step_tails)
    if not cases.is_total:
        return tails
    return cases.accumulate(tails.mean(axis=0)) * np.array(located.tails) / located.scale
