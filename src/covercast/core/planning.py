"""How the size of a calibration set governs the coverage that it delivers.

These laws hold for split conformal prediction on independent, identically distributed rows whose scores
have no ties (Vovk, 2012; Angelopoulos and Bates, 2023). They do not hold for time series.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from covercast.core.arrays import Bools
from covercast.core.levels import check_count, label, one_level
from covercast.core.ranks import conformal_rank, scores_needed
from covercast.errors import InputError

_SMALLEST_SLACK = 1e-4
_SCAN = 1024


def coverage_distribution(n: int, level: float) -> Any:
    """The law of the coverage that one calibration set gives on new rows: `Beta(k, n + 1 - k)`.

    Args:
        n: the number of calibration scores.
        level: the nominal coverage, in percent; `k` is its conformal rank.

    Returns:
        A frozen `scipy.stats.beta`, with `mean`, `std`, `cdf`, `ppf` and `interval`.

    Raises:
        InputError: `level` is not one percentage, or `n` is too few scores for a finite bound at it.

    Examples:
        >>> from covercast import coverage_distribution
        >>> round(float(coverage_distribution(99, 90).mean()), 6)
        0.9
    """
    n, probability = check_count(n, "n"), one_level(level) / 100
    rank = int(conformal_rank(n, probability))
    if rank > n:
        raise InputError(
            f"With {n} scores a {label(level)}% bound is infinite and always covers. "
            f"A finite one takes {scores_needed(probability)}."
        )
    return stats.beta(rank, n + 1 - rank)


def calibration_size(level: float, slack: float, delta: float = 0.1) -> int:
    """The smallest calibration set from which on coverage stays within `slack` of the level.

    Ranks are whole numbers, so a few smaller sizes pass too, between others that fail.

    Args:
        level: the nominal coverage, in percent.
        slack: how far coverage may stray either way, as a fraction: 0.01 is one percentage point.
        delta: the chance of straying further, half of it on each side. The confidence is `1 - delta`.

    Returns:
        The number of calibration scores.

    Raises:
        InputError: `level` is not one percentage, `slack` or `delta` is not a fraction, or `slack` is under 0.0001.

    Examples:
        >>> from covercast import calibration_size
        >>> calibration_size(90, slack=0.05)
        110
    """
    probability = one_level(level) / 100
    _check_fraction(delta, "delta")
    _check_fraction(slack, "slack")
    if slack < _SMALLEST_SLACK:
        raise InputError(f"slack must be at least {label(_SMALLEST_SLACK)}, not {label(slack)}.")

    def passes(n: ArrayLike, rank: ArrayLike) -> Bools:
        law = stats.beta(rank, np.add(n, 1) - rank)
        return (law.cdf(probability - slack) <= delta / 2) & (law.sf(probability + slack) <= delta / 2)

    def passes_however_rounded(n: int) -> bool:
        return bool(passes(n, (n + 1) * probability + np.arange(2)).all())

    fewest = scores_needed(probability)
    failing, safe = fewest, 2 * fewest
    while not passes_however_rounded(safe):
        failing, safe = safe, 2 * safe
    while safe - failing > 1:
        middle = (failing + safe) // 2
        failing, safe = (failing, middle) if passes_however_rounded(middle) else (middle, safe)
    for stop in range(safe, fewest, -_SCAN):
        sizes = np.arange(max(fewest, stop - _SCAN), stop)
        failed = sizes[~passes(sizes, conformal_rank(sizes, probability))]
        if len(failed):
            return int(failed[-1]) + 1
    return fewest


def adjusted_level(n: int, level: float, delta: float = 0.1) -> float:
    """The level to ask for, so that coverage is at least `level` with probability `1 - delta`.

    Args:
        n: the number of calibration scores.
        level: the coverage to guarantee, in percent.
        delta: the chance of drawing a calibration set that falls short.

    Returns:
        The level, in percent.

    Raises:
        InputError: `level` is not one percentage, `delta` is not a fraction, or `n` is too few for the guarantee.

    Examples:
        >>> from covercast import adjusted_level
        >>> adjusted_level(999, 90)
        91.2
    """
    n, probability = check_count(n, "n"), one_level(level) / 100
    _check_fraction(delta, "delta")
    # The k-th score covers this much exactly when fewer than k scores lie under the true quantile.
    rank = int(stats.binom.isf(delta, n, probability)) + 1
    if rank > n:
        raise InputError(
            f"{n} scores cannot guarantee {label(level)}% with probability {label(1 - delta)}. "
            f"That takes {math.ceil(math.log(delta) / math.log(probability))}."
        )
    return 100 * rank / (n + 1)


def _check_fraction(value: object, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is a fraction strictly between 0 and 1, such as 0.05, not {value!r}.")
