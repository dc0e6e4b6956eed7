"""Levels (percentages) and probabilities (fractions): their checks and their column names."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from covercast.errors import InputError
from covercast.limits import MAX_VALUES

_USUAL_LEVELS = {*range(50, 90, 5), *range(90, 100)}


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


def refuses_steps_as_level[F: Callable[..., Any]](horizon_of: Callable[[Any], int]) -> Callable[[F], F]:
    """Guard a method of `(level, h, ...)` against `method(14)`, which in Nixtla's libraries asks for 14 steps.

    It takes a wrapper to tell that from `method(level=14)`.
    """

    def guard(method: F) -> F:
        @wraps(method)
        def guarded(self: Any, *args: Any, **options: Any) -> Any:
            if len(args) == 1 and options.get("h") is None and isinstance(args[0], Integral):
                number = int(args[0])
                if number not in _USUAL_LEVELS and 1 <= number <= max(min(_USUAL_LEVELS), horizon_of(self)):
                    as_level = f" For a {number}% interval, pass level={number}." if number < 100 else ""
                    raise InputError(f"The first argument is the level, in percent. Did you mean h={number}?{as_level}")
            return method(self, *args, **options)

        return cast(F, guarded)

    return guard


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


def check_forecast_size(n_forecasts: int, horizon: int, mend: str) -> None:
    """Refuse forecasts that are too many to hold. Each takes room for the whole horizon, whatever steps are wanted."""
    if n_forecasts * int(horizon) > MAX_VALUES:
        raise InputError(
            f"{n_forecasts:,} forecasts with a horizon of {horizon:,} are over the limit of {MAX_VALUES:,} values. "
            f"{mend}"
        )


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
