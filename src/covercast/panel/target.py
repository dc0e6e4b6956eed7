"""Whether a target is a count, and how low and how high it can go."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.panel.knowledge.kinds import is_count, is_signed
from covercast.panel.panel import Panel


@dataclass(frozen=True, eq=False)
class Target(Frozen):
    """The user's word on the target. "auto" reads it from each series' history up to a period `at`."""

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

    def is_discrete(self, panel: Panel, series: Ints, at: Ints) -> Bools:
        return is_count(panel, series, at) if self.discrete == "auto" else np.full(len(series), bool(self.discrete))

    def floors(self, panel: Panel, series: Ints, at: Ints) -> Floats:
        """The lowest possible value of each of these series, or minus infinity."""
        if self.minimum != "auto":
            return np.full(len(series), -np.inf if self.minimum is None else float(self.minimum))
        return np.where(is_signed(panel, series, at), -np.inf, 0)

    @property
    def ceiling(self) -> float:
        return np.inf if self.maximum is None else float(self.maximum)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and bool(np.isfinite(value))
