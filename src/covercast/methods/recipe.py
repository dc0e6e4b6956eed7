"""What an engine asks of the calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.base import BaseEstimator

from covercast.core.frozen import Frozen
from covercast.core.levels import check_count
from covercast.core.trackers import Tracker
from covercast.errors import InputError
from covercast.panel.frames import Columns

Pool = str | Sequence[str]
Symmetry = bool | Literal["auto"]


@dataclass(frozen=True, eq=False)
class Recipe(Frozen):
    """An engine's options, checked and flattened.

    Attributes:
        pool: "panel", "series" or static columns.
        scale: "learned", "history", None or a regressor.
        symmetric: whether both tails share absolute scores.
        window: how many origins each step's pool keeps, or None to let the size of the panel decide.
        intervals: for quantile regression, the lower and upper column by level; empty to find them by name.
        decay: the weight of a score relative to one a period newer.
        tracker: what adapts the bounds online.
        levels: the levels that the tracker follows.
        state_by_series: whether each series has tracker states of its own.
        narrowest: whether intervals are the narrowest and not the central ones.
        training: what the engine needs of the learner, as fields of `Training`.
    """

    pool: str | tuple[str, ...]
    scale: Any
    symmetric: Symmetry
    window: int | None
    intervals: Mapping[float, tuple[str, str]] | None = None
    decay: float | None = None
    tracker: Tracker | None = None
    levels: tuple[float, ...] = ()
    state_by_series: bool = False
    narrowest: bool = False
    training: Mapping[str, Any] = field(default_factory=dict)

    def groups(self, columns: Columns) -> tuple[str, ...]:
        """The columns whose values each get a pool."""
        if isinstance(self.pool, tuple):
            return self.pool
        return (columns.id,) if self.pool == "series" else ()


class Method(BaseEstimator):
    """The base of every engine: options in the constructor, and no fitted state."""

    def recipe(self) -> Recipe:
        """Check the options, and say what the calibration has to do."""
        raise NotImplementedError


def pooled(pool: Pool, scale: Any, symmetric: Symmetry, window: int | None) -> Recipe:
    """The recipe that the engines which own a pool start from."""
    columns = (pool,) if isinstance(pool, str) else tuple(pool) if isinstance(pool, Sequence) else ()
    if not columns:
        raise InputError(f'pool must be "panel", "series" or a list of static columns, not {pool!r}.')
    if not (scale is None or hasattr(scale, "fit") or scale in ("learned", "history")):
        raise InputError(f'scale must be "learned", "history", None or a regressor, not {scale!r}.')
    if symmetric not in (True, False, "auto"):
        raise InputError(f'symmetric must be True, False or "auto", not {symmetric!r}.')
    if window is not None:
        check_count(window, "window")
    return Recipe(str(pool) if pool in ("panel", "series") else columns, scale, symmetric, window)
