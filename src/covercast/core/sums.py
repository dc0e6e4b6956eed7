"""What becomes of a sum when its terms are multiplied by factors."""

from collections.abc import Callable

import numpy as np

from covercast.core.arrays import Floats

# A weight has to stay above zero, and so has a spread.
_SLIVER = 1e-12

AddUp = Callable[[Floats], Floats]


def weighted_mean(factor: Floats, size: Floats, add_up: AddUp) -> Floats:
    """The mean factor of each sum's terms, by their sizes."""
    return add_up(factor * (size + _SLIVER)) / add_up(size + _SLIVER)


def stretch(factor: Floats, size: Floats, add_up: AddUp, growth: float) -> Floats:
    """The factor on each sum's error, which grows by the power `growth` of the number of its terms.

    That is a half for independent terms, and one for those that move together.
    """
    growth = float(np.clip(growth, 0.5, 1))
    return np.maximum(weighted_mean(factor ** (1 / growth), size, add_up) ** growth, _SLIVER)
