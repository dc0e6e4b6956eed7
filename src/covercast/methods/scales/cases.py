"""What a scale model sees and what it answers."""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Cases:
    """Forecasts from P (series, origin) pairs, each with what was known at its origin.

    Attributes:
        history: (P, L) the last L targets up to the origin, NaN where there is none.
        point: (P, H) the learner's forecast, NaN on steps that were not forecast.
        actual: (P, H) the outcome, NaN where it is not known.
        past_features: (K, P, L) known-future features on the dates of `history`.
        future_features: (K, P, H) the same features on the forecast dates.
        series: (P,) a number for each series, the same for all of its pairs.
        origin: (P,) the origin, in periods on a calendar that all series share.
        season: periods in the calendar's shortest cycle, or 1 where there is none.
        discrete: whether the target is a count.
        minimum: the target's floor, or minus infinity.
        cumulative: whether to model running totals over steps 1 to h. The arrays above still
            hold single steps; the `Shape` that comes back is that of the running totals.
    """

    history: Floats
    point: Floats
    actual: Floats
    past_features: Floats
    future_features: Floats
    series: Ints
    origin: Ints
    season: int
    discrete: bool = False
    minimum: float = -np.inf
    cumulative: bool = False


@dataclass(frozen=True)
class Shape:
    """The centre and spread of each forecast; a score is `(actual - location) / scale`.

    Attributes:
        location: (P, H) the centre, in the target's units.
        scale: (P, H) the spread, finite and positive wherever there is a forecast.
        kind: (P, H) a unit-free number that orders forecasts by the shape of their errors, such as
            slow against fast sellers. Large pools are split by its quantiles.
    """

    location: Floats
    scale: Floats
    kind: Floats
