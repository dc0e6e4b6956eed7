"""Array types, and helpers for flat values split into runs by offsets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covercast.core.threads import side_by_side, slices

Floats = NDArray[np.float64]
Reals = NDArray[np.floating[Any]]
"""In single precision where that is enough."""
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

NEVER = np.iinfo(np.int64).max // 4
"""A period later than any."""
_CHUNK_VALUES = 400_000
_MOST_HALVINGS = 40


def offsets_of(sizes: Ints) -> Ints:
    """Where each run starts, followed by the total size."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    offsets[1:] = np.cumsum(sizes)
    return offsets


def run_index(sizes: Ints) -> Ints:
    """The run that each flat position belongs to."""
    return np.repeat(np.arange(len(sizes)), sizes)


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`arange(start, start + size)` for each run, end to end."""
    offsets = offsets_of(sizes)
    values = np.arange(offsets[-1])
    values += np.repeat(starts - offsets[:-1], sizes)
    return values


def run_cumsum(values: Floats, offsets: Ints) -> Floats:
    """Running sums that start again with each run."""
    totals = np.concatenate([[0.0], np.cumsum(values)])
    return totals[1:] - np.repeat(totals[offsets[:-1]], np.diff(offsets))


def run_keys(run: Ints, values: Floats | float) -> NDArray[np.complex128]:
    """Keys that sort by run and then by value, so that one `searchsorted` searches within runs."""
    keys = np.empty(np.broadcast_shapes(np.shape(run), np.shape(values)), np.complex128)
    keys.real, keys.imag = run, values
    return keys


def run_order(run: Ints, values: Floats) -> Ints:
    """The order that sorts by run and then by value."""
    by_value = np.argsort(values)
    # A stable sort of small integers is a radix sort, several times as fast as `lexsort`.
    narrow = run.astype(np.min_scalar_type(int(run.max(initial=0))))
    return by_value[np.argsort(narrow[by_value], kind="stable")]


def running_sums(steps: Floats, skipped: int = 0) -> Floats:
    """Sums along the last axis that leave out the first steps, where they are NaN."""
    sums = np.cumsum(steps[..., skipped:], axis=-1)
    return np.concatenate([np.full_like(steps[..., :skipped], np.nan), sums], axis=-1) if skipped else sums


def row_mean(values: Reals) -> Floats:
    """The mean of each row's known values, or zero where there are none."""
    known = np.isfinite(values)
    return (values if known.all() else np.where(known, values, 0)).sum(axis=1) / np.maximum(known.sum(axis=1), 1)


def from_past_mean(values: Reals, n_past: int) -> Floats:
    """Values less their mean over the first periods of the last axis; zero where either is unknown."""
    known = np.isfinite(values)
    count = known[..., :n_past].sum(axis=-1, keepdims=True)
    usual = np.where(known[..., :n_past], values[..., :n_past], 0).sum(axis=-1, keepdims=True) / np.maximum(count, 1)
    return np.where(known & (count > 0), values - usual, 0)


def fading(length: int, half_lives: ArrayLike) -> NDArray[Any]:
    """Weights that are one on the last period and halve with age, one column per half-life."""
    halvings = np.arange(length)[::-1, None] / np.atleast_1d(half_lives)
    # Subnormal numbers are slow to multiply.
    return np.where(halvings < _MOST_HALVINGS, 0.5**halvings, 0).astype(np.float32)


def in_chunks(function: Callable[[slice], Any], n: int, width: int, chunk_values: int = _CHUNK_VALUES) -> Any:
    """The answers for `n` items, joined along their last axis, asked for so few at a time that memory is bounded."""
    return np.concatenate(side_by_side(function, slices(n, max(1, chunk_values // width))), axis=-1)


def hashed_uniform(hashes: NDArray[np.uint64], salt: Ints) -> Floats:
    """A number from 0 to 1 for each hash and salt, which looks random and is always the same."""
    mixed = hashes + salt.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed / 2.0**64
