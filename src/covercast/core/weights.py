"""How much an observation counts, by its age."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError

Weights = Callable[[Ints], Floats]
"""From ages in periods to weights from 0 to 1."""


@dataclass(frozen=True)
class Decay:
    rate: float

    def __call__(self, age: Ints) -> Floats:
        return np.float64(self.rate) ** age


def weights_at(weights: Weights, age: Ints) -> Floats:
    """The weight of each age, from one call on their range."""
    ages = np.arange(age.min(initial=1), age.max(initial=1) + 1)
    table = np.asarray(weights(ages), float)
    if table.shape != ages.shape or not ((table >= 0) & (table <= 1)).all():
        raise InputError(f"The weights {weights!r} must give one number from 0 to 1 for each age.")
    return table[age - ages[0]]
