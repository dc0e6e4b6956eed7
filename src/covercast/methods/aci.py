"""Adaptive conformal inference."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from covercast.calibration.specification import Specification
from covercast.core.levels import check_levels, check_number
from covercast.core.trackers import LevelTracker, Tracker
from covercast.errors import InputError
from covercast.methods.method import Method, specification_of


@dataclass(eq=False, repr=False)
class ACI(Method):
    """Raises a bound's level after misses and lowers it after hits (Gibbs and Candes, 2021 and 2024).

    There is one state for each step and tail. An outcome is fed back once it is known, against the bound that
    was issued for it (for counts, before rounding). States warm up on the backtest and are never clipped, so
    a run of misses can make a bound infinite.

    Args:
        base: any method that is not adaptive itself; by default `MSCP()`. Its intervals get equal tails.
        gamma: a fixed step size, as in the textbook. By default it is chosen from the data (DtACI).
        level: the levels to track. Other quantiles move with their neighbours.
        state: "pool" shares states among the series of a pool; "series" gives each its own.

    Examples:
        >>> from covercast import ACI, ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=ACI(gamma=0.01)).fit(load_grocery().head(730))
        >>> list(model.predict_interval(80))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
    """

    base: Method | None = None
    gamma: float | None = None
    level: ArrayLike = (80, 95)
    state: str = "pool"

    def specification(self) -> Specification:
        gamma = None if self.gamma is None else check_number(self.gamma, "gamma", 1)
        return tracked(self.base, LevelTracker(gamma), self.level, self.state)


def tracked(base: Method | None, tracker: Tracker, level: ArrayLike, state: str) -> Specification:
    """A base engine's specification with an online tracker on top."""
    if state not in ("pool", "series"):
        raise InputError(f'state must be "pool" or "series", not {state!r}.')
    inner, levels = specification_of(base, "An adaptive engine's base"), tuple(check_levels(level))
    if inner.tracker is not None:
        raise InputError(f"An adaptive engine's base cannot be adaptive itself, as {base!r} is.")
    # Each tail is fed back against its own target, so the tails have to be equal.
    return replace(inner, tracker=tracker, tracked_levels=levels, state_by_series=state == "series", narrowest=False)
