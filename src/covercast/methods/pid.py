"""Conformal PID control."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from covercast.calibration.specification import Specification
from covercast.core.levels import check_number
from covercast.core.trackers import ThresholdTracker
from covercast.methods.aci import tracked
from covercast.methods.method import Method


@dataclass(eq=False, repr=False)
class PID(Method):
    """Moves each bound itself, so it can reach past every score seen (Angelopoulos, Candes and Tibshirani, 2023).

    Args:
        base: any method that is not adaptive itself, whose quantile is the starting point; by default `MSCP()`.
        learning_rate: the quantile tracker's step, as a share of the scores' range. The papers use 0.1.
        integrator_gain: the weight of the running coverage error, as a share of that range; 0 turns it off.
        bias: whether to add the recent mean error to both bounds (AcMCP; Wang and Hyndman, 2024).
        level: the levels to track. Other quantiles move with their neighbours.
        state: "pool" shares states among the series of a pool; "series" gives each its own.

    Examples:
        >>> from covercast import PID, ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=PID(level=80)).fit(load_grocery().head(730))
        >>> list(model.predict_interval(80))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
    """

    base: Method | None = None
    learning_rate: float = 0.05
    integrator_gain: float = 0.33
    bias: bool = True
    level: ArrayLike = (80, 95)
    state: str = "pool"

    def specification(self) -> Specification:
        rate, gain = (check_number(getattr(self, name), name) for name in ("learning_rate", "integrator_gain"))
        tracker = ThresholdTracker(rate, gain, self.bias)
        return tracked(self.base, tracker, self.level, self.state)
