"""The finite-sample rank that every conformal bound rests on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Ints

# Probabilities closer than this are equal, so that 0.9 * 20 is rank 18 and not 19.
TOLERANCE = 1e-12


def conformal_rank(n: ArrayLike, probability: ArrayLike) -> Ints:
    """The rank `ceil((n + 1) * probability)`, counting from 1 and never clipped.

    A new exchangeable score is at most the score of this rank with at least that probability
    (Vovk, Gammerman and Shafer, 2005). A rank above `n` stands for an infinite bound.

    Examples:
        >>> int(conformal_rank(99, 0.9))
        90
    """
    return np.ceil((np.asarray(n) + 1) * (np.asarray(probability) - TOLERANCE)).astype(np.int64)


def scores_needed(probability: float) -> int:
    """The fewest scores that give a finite one-sided bound at this probability."""
    reachable = probability - TOLERANCE
    return max(1, math.ceil(reachable / (1 - reachable)))
