"""Adaptive conformal inference."""

from dataclasses import replace

from numpy.typing import ArrayLike

from covercast.core.levels import check_levels
from covercast.core.trackers import LevelTracker, Tracker
from covercast.errors import InputError
from covercast.methods.mscp import MSCP, recipe_of
from covercast.methods.nexcp import NexCP
from covercast.methods.recipe import Method, Recipe
from covercast.methods.tscqr import TSCQR


class ACI(Method):
    """Raises a bound's level after misses and lowers it after hits (Gibbs and Candes, 2021 and 2024).

    There is one state for each step and tail. An outcome is fed back once it is known, against the bound that
    was issued for it (for counts, before rounding). States warm up on the backtest and are never clipped, so
    a run of misses can make a bound infinite.

    Args:
        base: an `MSCP`, `TSCQR` or `NexCP`; by default `MSCP()`.
        gamma: a fixed step size, as in the textbook. By default it is chosen from the data (DtACI).
        level: the levels to track. Other quantiles move with their neighbours.
        state: "pool" shares states among the series of a pool; "series" gives each its own.
    """

    def __init__(
        self,
        base: Method | None = None,
        gamma: float | None = None,
        level: ArrayLike = (80, 95),
        state: str = "pool",
    ) -> None:
        self.base = base
        self.gamma = gamma
        self.level = level
        self.state = state

    def recipe(self) -> Recipe:
        if self.gamma is not None and not 0 <= self.gamma <= 1:
            raise InputError(f"gamma must be from 0 to 1, or None to choose it from the data, not {self.gamma!r}.")
        return tracked(self.base, LevelTracker(self.gamma), self.level, self.state)


def tracked(base: Method | None, tracker: Tracker, level: ArrayLike, state: str) -> Recipe:
    """A base engine's recipe with an online tracker on top."""
    if state not in ("pool", "series"):
        raise InputError(f'state must be "pool" or "series", not {state!r}.')
    recipe = recipe_of(base, "An adaptive engine's base", (MSCP, TSCQR, NexCP))
    return replace(recipe, tracker=tracker, levels=tuple(check_levels(level)), state_by_series=state == "series")
