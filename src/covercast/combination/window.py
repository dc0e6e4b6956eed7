"""Histories in their own units, and the smoothers that run over them.

Every average here is a ratio of two weighted sums, so gaps and short histories need no special case.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.ndimage import uniform_filter1d

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.volatility import volatility
from covercast.core.arrays import Floats, Reals, fading

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Window:
    """Histories as non-negative multiples of their volatility: `target = zero + unit * value`.

    Attributes:
        values: (P, L) the history, zero where there is none.
        seen: (P, L) one where there is history and zero elsewhere.
        zero: (P, 1) the target that a value of zero stands for.
        unit: (P, 1) the volatility.
    """

    values: Singles
    seen: Singles
    zero: Floats
    unit: Floats

    @classmethod
    def of(cls, cases: Cases, dormant: float) -> Window:
        """The window of each pair, without any shift by the drivers."""
        if cases.driven is not None:
            cases = replace(cases, history=cases.history - cases.driven.shift[:, : cases.history.shape[1]])
        unit = volatility(cases, dormant)[:, None]
        seen = np.isfinite(cases.history)
        lowest = np.fmin.reduce(cases.history, axis=1, keepdims=True)
        lowest = np.nan_to_num(np.where(np.isnan(lowest), cases.step_point[:, :1], lowest))
        # Far above zero, factors act as sums do, which suits series that go negative.
        # Series that are farther still come down, to keep their digits in single precision.
        zero = np.where(
            lowest < 0, lowest - tuning.NEGATIVE_LIFT * unit, np.maximum(lowest - tuning.HIGHEST_LEVEL * unit, 0)
        )
        values = np.where(seen, (cases.history - zero) / unit, 0)
        return cls(values.astype(np.float32), seen.astype(np.float32), zero, unit)

    def to_units(self, targets: Reals | float) -> Singles:
        """Targets on the scale of `values`."""
        return ((targets - self.zero) / self.unit).astype(np.float32)


def ratio(top: Singles, bottom: Singles, default: float = 0.0) -> Singles:
    """`top / bottom`, and `default` where the bottom is next to nothing."""
    usable = bottom > 1e-6
    return top / bottom if usable.all() else np.where(usable, top / np.where(usable, bottom, 1), default)


def fading_sums(values: Singles, half_life: float) -> Singles:
    """At each period, the sum so far with weights that halve with age."""
    return (values + 1e-12) @ _fading_matrix(values.shape[1], half_life)


@lru_cache
def _fading_matrix(length: int, half_life: float) -> Singles:
    return np.triu(toeplitz(fading(length, half_life)[::-1, 0]))


def moving_average(values: Singles, exposure: Singles, width: int, growth: Singles | None = None) -> Singles:
    """Values over exposure in a centred window, carried to both ends at a rate of `growth`."""
    length = values.shape[1]
    width = min(width, length)
    periods = np.arange(length)
    centres = np.clip(periods, width // 2, length - 1 - (width - 1) // 2)
    average = ratio(uniform_filter1d(values, width), uniform_filter1d(exposure, width))
    average = average[:, centres]
    if growth is None:
        return average
    # An even window is centred half a period early.
    return average * (1 + growth * (periods - centres + (1 - width % 2) / 2).astype(np.float32))


def slots(length: int, horizon: int, cycle: int) -> NDArray[np.intp]:
    """The place in the cycle of each past and future period; the first step is at zero."""
    return np.arange(-length, horizon) % cycle


def slot_sums(values: Singles, cycle: int, half_life: float) -> Singles:
    """(P, cycle) sums by place in the cycle, with weights that halve every `half_life` cycles."""
    padded = np.pad(values, ((0, 0), (-values.shape[1] % cycle, 0)))
    by_cycle = padded.reshape(len(values), padded.shape[1] // cycle, cycle)
    return fading(by_cycle.shape[1], half_life)[:, 0] @ by_cycle
