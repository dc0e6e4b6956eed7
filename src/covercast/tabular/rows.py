"""Rows of features in any container, and the Mondrian group and weight of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError

# Anything that the wrapped estimator accepts: an array, a sparse matrix, a frame or a list.
Features = Any
GroupBy = str | int | Callable[[Features], ArrayLike] | None

_CHUNK_CELLS = 200_000


@dataclass(frozen=True)
class Rows:
    """What calibration knows about rows apart from their scores.

    Attributes:
        group: (n,) each row's Mondrian group, from 0.
        weight: (n,) each row's weight.
        draw: (n,) each row's uniform draw, where scores are randomised.
    """

    group: Ints
    weight: Floats
    draw: Floats | None = None

    def __len__(self) -> int:
        return len(self.group)

    def take(self, rows: Ints | slice) -> Self:
        """These rows."""
        return type(self)(self.group[rows], self.weight[rows], None if self.draw is None else self.draw[rows])


def count(X: Features) -> int:
    """The number of rows."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take(X: Features, rows: Ints | slice) -> Features:
    """These rows by position, in the container that they came in."""
    return _safe_indexing(X, rows)


def take_params(params: dict[str, Any], rows: Ints, n: int) -> dict[str, Any]:
    """Fit parameters for these rows: those with one value for each of `n` rows are cut to match."""

    def is_per_row(value: Any) -> bool:
        is_sequence = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return is_sequence and count(value) == n

    return {name: take(value, rows) if is_per_row(value) else value for name, value in params.items()}


def chunks(n: int, cells_per_row: int, cells: int = _CHUNK_CELLS) -> Iterator[slice]:
    """The positions up to `n`, in blocks that bound memory and by default fit a processor's cache."""
    size = max(1, cells // max(1, cells_per_row))
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def group_labels(X: Features, group_by: GroupBy, groups: ArrayLike | None) -> pd.Index | None:
    """Each row's group as the user names it, or None without groups."""
    if groups is None and callable(group_by):
        groups = group_by(X)
    elif groups is None and group_by is not None:
        try:
            groups = _safe_indexing(np.array(X, object) if isinstance(X, list) else X, group_by, axis=1)
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(
                f"group_by={group_by!r} is not a column of X. Name a column, or pass groups= in each call."
            ) from error
    if groups is None:
        return None
    if np.shape(groups) != (count(X),):
        raise InputError(f"groups needs one label for each of the {count(X)} rows, not {np.shape(groups)}.")
    labels = pd.Index(np.asarray(groups))
    if labels.hasnans:
        raise InputError(f"The group is missing in rows {some(labels.isna())}. Give each row a group.")
    return labels


def check_weights(weights: ArrayLike, n: int, name: str) -> Floats:
    """One finite, non-negative weight for each of `n` rows; a single number serves all."""
    values = np.asarray(weights, dtype=float)
    if values.shape not in ((), (n,)):
        raise InputError(f"{name} needs one value for each of the {n} rows, not {values.shape}.")
    values = np.full(n, values)
    bad = ~np.isfinite(values) | (values < 0)
    if bad.any():
        raise InputError(f"{name} must be finite and not negative, unlike rows {some(bad)}.")
    return values


def some(mask: ArrayLike) -> str:
    """The first few positions where `mask` holds, for a message."""
    positions = np.flatnonzero(mask)
    return ", ".join(map(str, positions[:5])) + (" and others" if len(positions) > 5 else "")
