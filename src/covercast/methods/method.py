"""The base of every engine."""

import copy
from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from covercast.calibration.specification import Specification, Symmetry
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.calibration.spreads.protocol import RawErrors, SpreadModel
from covercast.calibration.spreads.regressor import RegressorSpread
from covercast.errors import InputError

Pool = str | Sequence[str]

_NAMED_SPREADS = {"learned": LearnedSpread(), "history": HistorySpread(), None: RawErrors()}


class Method(BaseEstimator):
    """The base of an engine, yours too: options in the constructor, no fitted state, and `specification`.

    Any method can be the base of `NexCP`, `ACI` or `PID`, and reaches totals, orders, updates and saved files.

    Examples:
        >>> from covercast import ACI, Method, Specification
        >>> class Tapered(Method):
        ...     def specification(self):
        ...         return Specification(weights=lambda age: 1 / (1 + age / 30))
        >>> ACI(Tapered())
        ACI(base=Tapered())
    """

    def specification(self) -> Specification:
        """Check the options, and say what the calibration has to do.

        Returns:
            The specification.

        Raises:
            InputError: an option cannot be used.
        """
        raise NotImplementedError


def specification_of(method: Method | None, name: str = "method") -> Specification:
    """An engine's specification; None is the default engine. Later changes to the method do not reach it."""
    if method is None:
        return Specification()
    if not isinstance(method, Method) or not isinstance(
        specification := copy.deepcopy(method).specification(), Specification
    ):
        raise InputError(f"{name} must be an engine such as MSCP(), which gives a Specification, not {method!r}.")
    return specification


def pooled(pool: Pool, scale: Any, symmetric: Symmetry, window: int | None, **more: Any) -> Specification:
    """The specification of an engine that owns a pool, from the options that all of them have."""
    if isinstance(pool, Sequence) and pool not in ("panel", "series"):
        pool = (pool,) if isinstance(pool, str) else tuple(pool)
    if isinstance(scale, str | None) and scale in _NAMED_SPREADS:
        scale = _NAMED_SPREADS[scale]
    elif isinstance(scale, type) or not hasattr(scale, "fit"):
        raise InputError(f'scale must be "learned", "history", None, a regressor or a SpreadModel, not {scale!r}.')
    elif not isinstance(scale, SpreadModel):
        scale = RegressorSpread(scale)
    return Specification(pool=pool, spread=scale, symmetric=symmetric, window=window, **more)
