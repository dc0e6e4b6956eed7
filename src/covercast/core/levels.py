"""Levels (percentages) and probabilities (fractions): their checks and their column names."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from covercast.errors import InputError


def label(number: float) -> str:
    """A number as it appears in a column name: 90.0 is `90`, and 97.5 is `97.5`."""
    return f"{number:.12g}"


def _numbers(values: ArrayLike, name: str) -> list[float]:
    array = np.atleast_1d(np.asarray(values))
    if array.ndim != 1 or array.size == 0 or array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a number or a list of numbers, not {values!r}.")
    return [float(value) for value in array]


def check_levels(level: ArrayLike, name: str = "level") -> list[float]:
    """The distinct levels in rising order, each a percentage from 1 to below 100."""
    levels = _numbers(level, name)
    for value in levels:
        if not 1 <= value < 100:
            hint = f" Did you mean {label(100 * value)}?" if 0 < value < 1 else ""
            raise InputError(f"{name} is a percentage, at least 1 and below 100, not {label(value)}.{hint}")
    return sorted(set(levels))


def one_level(level: float) -> float:
    """A single checked level."""
    if np.ndim(level) != 0:
        raise InputError(f"level must be one percentage here, not {level!r}.")
    return check_levels(level)[0]


def nearest_level(levels: ArrayLike, level: float) -> int:
    """Which of the levels has the miss rate closest to this one's, by ratio."""
    return int(np.abs(np.log((100 - np.array(levels)) / (100 - level))).argmin())


def check_probabilities(q: ArrayLike) -> list[float]:
    """The distinct probabilities in the order given, each strictly between 0 and 1."""
    probabilities = _numbers(q, "q")
    for value in probabilities:
        if not 0 < value < 1:
            hint = f" Did you mean {label(value / 100)}?" if 1 < value < 100 else ""
            raise InputError(f"q is a fraction strictly between 0 and 1, not {label(value)}.{hint}")
    return list(dict.fromkeys(probabilities))


def tails(level: float) -> tuple[float, float]:
    """The probabilities at the two ends of a central interval."""
    return (100 - level) / 200, (100 + level) / 200


def check_number(value: object, name: str, at_most: float = np.inf) -> float:
    """A number from 0 to `at_most`."""
    if not isinstance(value, Real) or not 0 <= float(value) <= at_most:
        allowed = f"from 0 to {label(at_most)}" if np.isfinite(at_most) else "that is not negative"
        raise InputError(f"{name} must be a number {allowed}, not {value!r}.")
    return float(value)


def check_count(value: object, name: str, at_most: float = np.inf) -> int:
    """A whole number from 1 to `at_most`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 1 <= value <= at_most:
        allowed = f"from 1 to {at_most:,}" if np.isfinite(at_most) else "of at least 1"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")
    return int(value)
