"""Whether a target is a count, and how low and how high it can go."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.panel.panel import Panel

# Where fewer series than this have gone below zero, those are returns, and the rest keep their floor.
_RARE_NEGATIVES = 0.1


@dataclass(frozen=True, eq=False)
class Target(Frozen):
    """The user's word on the target. "auto" reads it from the history up to a period `at`, by default all."""

    discrete: Any = "auto"
    minimum: Any = "auto"
    maximum: Any = None

    def __post_init__(self) -> None:
        if self.discrete not in (True, False, "auto"):
            raise InputError(f'discrete must be True, False or "auto", not {self.discrete!r}.')
        if not (_is_number(self.minimum) or self.minimum in (None, "auto")):
            raise InputError(f'minimum must be a number, None or "auto", not {self.minimum!r}.')
        if not (self.maximum is None or _is_number(self.maximum)):
            raise InputError(f"maximum must be a number or None, not {self.maximum!r}.")
        if self.maximum is not None and _is_number(self.minimum) and self.maximum <= self.minimum:
            raise InputError(f"maximum must be above minimum, but they are {self.maximum!r} and {self.minimum!r}.")

    def is_discrete(self, panel: Panel, at: int | None = None) -> bool:
        if self.discrete != "auto":
            return bool(self.discrete)
        return bool(panel.first_fraction > (panel.end.max() if at is None else at))

    def alike(self, panel: Panel, origins: Ints) -> list[Ints]:
        """The positions of rising origins, in runs over which the target stayed a count or not one."""
        runs = np.split(np.arange(len(origins)), [np.searchsorted(origins, panel.first_fraction)])
        return [run for run in runs if len(run)]

    def floors(self, panel: Panel, series: Ints, at: Ints | None = None) -> Floats:
        """The lowest possible value of each of these series, or minus infinity."""
        if self.minimum != "auto":
            return np.full(len(series), -np.inf if self.minimum is None else float(self.minimum))
        now, since = panel.end.max() if at is None else at, panel.first_negative
        if since.min() > np.max(now, initial=panel.start.min()):
            return np.zeros(len(series))
        n_negative, n_started = (np.searchsorted(np.sort(each), now, side="right") for each in (since, panel.start))
        return np.where((since[series] <= now) | (n_negative >= _RARE_NEGATIVES * np.maximum(n_started, 1)), -np.inf, 0)

    @property
    def ceiling(self) -> float:
        return np.inf if self.maximum is None else float(self.maximum)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and bool(np.isfinite(value))
