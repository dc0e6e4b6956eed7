"""Arguments that several estimators' queries share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats
from covercast.core.levels import check_levels


def levels_in_order(level: ArrayLike) -> list[float]:
    """Checked levels, in the order given."""
    check_levels(level)
    return [float(value) for value in np.atleast_1d(level)]


def tie_shares(n: int, smooth: bool, seed: Any) -> Floats | None:
    """The random share of ties that each row's smoothed p-value counts."""
    return np.random.default_rng(seed).random(n) if smooth else None
