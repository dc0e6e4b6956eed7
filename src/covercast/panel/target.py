"""Whether a target is a count, and how low it can go."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covercast.core.arrays import Floats
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.panel.panel import Panel

# Where fewer series than this have gone below zero, those are returns, and the rest keep their floor.
_RARE_NEGATIVES = 0.1


@dataclass(frozen=True, eq=False)
class Target(Frozen):
    """The user's word on the target; "auto" reads it from the history each time."""

    discrete: Any = "auto"
    minimum: Any = "auto"

    def __post_init__(self) -> None:
        if self.discrete not in (True, False, "auto"):
            raise InputError(f'discrete must be True, False or "auto", not {self.discrete!r}.')
        number = isinstance(self.minimum, int | float | np.number) and np.isfinite(self.minimum)
        if not (number or self.minimum in (None, "auto")):
            raise InputError(f'minimum must be a number, None or "auto", not {self.minimum!r}.')

    def is_discrete(self, panel: Panel) -> bool:
        return panel.is_integer if self.discrete == "auto" else bool(self.discrete)

    def floors(self, panel: Panel) -> Floats:
        """Each series' lowest possible value, or minus infinity."""
        if self.minimum == "auto":
            negative = panel.has_negatives
            return np.where(negative | (negative.mean() >= _RARE_NEGATIVES), -np.inf, 0.0)
        floor = -np.inf if self.minimum is None else float(self.minimum)
        return np.full(len(panel.keys), np.ceil(floor) if self.is_discrete(panel) else floor)
