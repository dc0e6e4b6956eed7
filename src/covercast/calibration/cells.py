"""The forecasts that a calibration is asked about."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from covercast.backtesting.result import Backtest
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import Ints


@dataclass(frozen=True)
class Cells:
    """Forecasts to calibrate: some steps (from 0) of some pairs, with the centre and spread of those pairs.

    Attributes:
        as_issued: whether to use the pools and states of each pair's own origin, and not today's.
    """

    pairs: Backtest
    located: LocationScale
    pair: Ints
    step: Ints
    as_issued: bool = False

    @property
    def series(self) -> Ints:
        return self.pairs.series[self.pair]

    @property
    def issued_at(self) -> Ints | None:
        return self.pairs.origin[self.pair] if self.as_issued else None

    @property
    def period(self) -> Ints:
        return self.pairs.origin[self.pair] + 1 + self.step

    def of(self, values: NDArray[Any]) -> NDArray[Any]:
        """These cells of a (pairs, horizon) array."""
        return values[..., self.pair, self.step]
