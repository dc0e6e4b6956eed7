"""Array types, and helpers for flat values split into runs by offsets."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def offsets_of(sizes: Ints) -> Ints:
    """Where each run starts, followed by the total size."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def run_index(sizes: Ints) -> Ints:
    """The run that each flat position belongs to."""
    return np.repeat(np.arange(len(sizes)), sizes)


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`arange(start, start + size)` for each run, end to end."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
