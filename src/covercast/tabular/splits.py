"""Which rows train a model and which rows calibrate it."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from covercast.core.arrays import Ints
from covercast.errors import InputError
from covercast.tabular.rows import Features

Split = tuple[Ints, Ints]


def make_splits(
    cv: Any,
    X: Features,
    y: NDArray[Any],
    *,
    size: float,
    shuffle: bool,
    stratify: bool,
    rng: np.random.Generator,
) -> list[Split]:
    """Pairs of training and calibration positions; no row calibrates twice, or where it trained."""
    n = len(y)
    if not isinstance(cv, str | Integral):
        try:
            splits = list(check_cv(cv).split(X, y))
        except ValueError as error:
            raise InputError(
                f"cv could not split the rows: {error} For a splitter that needs groups, such as GroupKFold, "
                "pass cv=list(splitter.split(X, y, groups))."
            ) from error
        return _checked(splits, n)
    order = rng.permutation(n) if shuffle else np.arange(n)
    spread = shuffle and stratify
    if spread:
        # Even steps through the sorted targets stratify classes of any size, and numbers too.
        order = order[np.argsort(y[order], kind="stable")]
    if cv == "split":
        held = _held_out_count(size, n)
        steps = ((np.arange(held) + rng.random()) * n / held).astype(np.int64)
        parts = [order[steps] if spread else order[n - held :]]
    else:
        folds = n if cv == "loo" else int(cv)
        if not 2 <= folds <= n:
            raise InputError(f"cv={cv!r} needs from 2 folds to one for each row, and n_samples={n}.")
        parts = [order[fold::folds] for fold in range(folds)] if spread else np.array_split(order, folds)
    return [(np.delete(np.arange(n), part), np.sort(part)) for part in parts]


def _held_out_count(size: object, n: int) -> int:
    if isinstance(size, Integral) and not isinstance(size, bool):
        held = int(size)
    elif isinstance(size, Real) and 0 < float(size) < 1:
        held = math.ceil(round(float(size) * n, 9))
    else:
        raise InputError(f"calibration_size is a fraction between 0 and 1 or a number of rows, not {size!r}.")
    if not 0 < held < n:
        raise InputError(
            f"calibration_size={size} with n_samples={n} leaves no rows to train or none to calibrate. "
            "Change it, or pass more rows."
        )
    return held


def _checked(splits: list[Any], n: int) -> list[Split]:
    everything = np.arange(n)
    pairs = [(everything[np.asarray(train)], everything[np.asarray(held)]) for train, held in splits]
    if not pairs:
        raise InputError("cv gave no splits. Pass a splitter or a list, as a generator runs out.")
    repeats = np.bincount(np.concatenate([held for _, held in pairs])).max() > 1
    if repeats or any(np.isin(held, train).any() for train, held in pairs):
        raise InputError(
            "cv must hold out each row at most once, and never train on it in the same split. "
            "Use a splitter such as KFold or TimeSeriesSplit."
        )
    return pairs
