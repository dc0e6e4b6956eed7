"""Scoring rules for quantiles and intervals."""

from typing import Any

import numpy as np

from covercast.core.arrays import Bools, Floats
from covercast.core.levels import tails


def pinball(actual: Floats, quantile: Floats, q: Floats | float) -> Floats:
    """The pinball loss of a forecast of the `q` quantile: `max(q * e, (q - 1) * e)` for an error `e`."""
    error = actual - quantile
    return np.maximum(q * error, (q - 1) * error)


def covers(actual: Floats, low: Floats, high: Floats) -> Bools:
    """Whether each closed interval holds its outcome."""
    return (low <= actual) & (actual <= high)


def is_decided(actual: Floats, ran_out: Bools, high: Floats) -> Bools:
    """Whether an outcome shows a hit or a miss. Sales that ran out do only if they passed the upper bound."""
    return ~np.isnan(actual) & (~ran_out | (actual > high))


def interval_scores(actual: Floats, low: Floats, high: Floats, level: float) -> dict[str, Any]:
    """Each interval's hit, misses, width, interval score (Gneiting and Raftery, 2007) and mean pinball loss.

    An infinite bound is never missed, and makes the width and both losses infinite.

    Examples:
        >>> interval_scores(np.array([12.0]), np.array([0.0]), np.array([10.0]), 80)["interval_score"].round(9)
        array([30.])
    """
    q_low, q_high = tails(level)
    loss = (pinball(actual, low, q_low) + pinball(actual, high, q_high)) / 2
    return {
        "coverage": covers(actual, low, high),
        "miss_below": actual < low,
        "miss_above": actual > high,
        "width": high - low,
        "interval_score": 2 * loss / q_low,
        "pinball": loss,
    }
