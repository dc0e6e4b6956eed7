"""Lengths of time in the forecast's periods, and how long deliveries take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from covercast import tuning
from covercast.core.arrays import Floats, Ints, offsets_of
from covercast.errors import InputError
from covercast.inventory.items import Items
from covercast.limits import MAX_HORIZON
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Frame, a_few, is_frame, numeric_column, to_pandas
from covercast.panel.keys import positions_of

# The endings by which a column's name gives its unit.
DAYS_IN = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12}
_DRAWS = 15
_DAY = pd.Timedelta(1, "D")
_QUANTILES = (np.arange(tuning.N_LEAD_TIMES) + 0.5) / tuning.N_LEAD_TIMES


def in_periods(items: Items, value: Any, name: str) -> Floats:
    """Each item's length of time: a number of periods, a duration, or a column whose name ends in its unit."""
    if isinstance(value, str) and not items.has_column(value):
        value = _duration(value, name)
    if isinstance(value, Mapping | pd.Series):
        column = getattr(value, "name", None)
        value = pd.Series(value).rename_axis(items.keys.columns.id).rename(column if _unit(column) else name)
        value = value.reset_index()
    days = None
    if isinstance(value, timedelta | np.timedelta64):
        value, days = pd.Timedelta(value) / _DAY, 1.0
    elif isinstance(value, str):
        days = _unit(value)
    elif is_frame(value):
        value, days = _as_numbers(to_pandas(value, name), name, items)
    return _periods(items, items.values(value, name), days, name)


def review_periods(items: Items, value: Any) -> Ints:
    review = in_periods(items, value, "review_period")
    if (wrong := (review < 1) | (review % 1 != 0) | (review > MAX_HORIZON)).any():
        raise InputError(
            f"review_period must be a whole number of periods from 1 to {MAX_HORIZON:,}, but is {review[wrong][0]:g} "
            f"for {items.describe(wrong)}. For a single buy, use newsvendor."
        )
    return review.astype(np.int64)


@dataclass(frozen=True)
class LeadTimes:
    """(items, k) equally likely lead times, in periods and rising; `k` is 1 where all are certain."""

    values: Floats

    @classmethod
    def read(cls, items: Items, lead_time: Any, spread: Any, deliveries: Frame | None, suppliers: Any) -> Self:
        usual, spread = in_periods(items, lead_time, "lead_time"), in_periods(items, spread, "lead_time_spread")
        if deliveries is not None:
            if spread.any():
                raise InputError("Give either lead_time_spread or deliveries, not both.")
            return cls(_delivered(items, usual, to_pandas(deliveries, "deliveries"), suppliers))
        if not spread.any():
            return cls(usual[:, None])
        if (wrong := (usual == 0) & (spread > 0)).any():
            raise InputError(f"A lead time of 0 cannot have a spread, as it has for {items.describe(wrong)}.")
        shapes, kind = np.unique((usual / np.where(spread > 0, spread, 1)) ** 2, return_inverse=True)
        gamma = gammaincinv(np.maximum(shapes, 0.01)[:, None], _QUANTILES)
        gamma /= gamma.mean(axis=1, keepdims=True)
        return cls(usual[:, None] * np.where(spread[:, None] > 0, gamma[kind], 1))

    @cached_property
    def mean(self) -> Floats:
        return self.values.mean(axis=1).round(6)

    def take(self, rows: Ints) -> LeadTimes:
        return LeadTimes(self.values[rows])

    def overtaken(self, review: Ints) -> LeadTimes:
        """The time from a review until its order or any later one arrives."""
        if self.values.shape[1] == 1:
            return self
        kinds, kind = np.unique(np.column_stack([review, self.values]), axis=0, return_inverse=True)
        review, values, random = kinds[:, :1], kinds[:, 1:], np.random.default_rng(0)
        n_orders = min(int((np.ptp(values, axis=1) / review[:, 0]).max()) + 1, tuning.LATER_ORDERS)
        # Each order takes every value equally often, in its own random order.
        places = np.repeat(np.arange(tuning.N_LEAD_TIMES), _DRAWS)
        first = earliest((values[:, random.permutation(places)] for _ in range(n_orders)), review)
        return LeadTimes(np.sort(first, axis=1)[:, _DRAWS // 2 :: _DRAWS][kind.ravel()])

    def at(self, q: Floats) -> Floats:
        """The quantiles at (1, n) or (items, n) probabilities; one column if all are certain."""
        k = self.values.shape[1]
        return self.values if k == 1 else np.take_along_axis(self.values, (q * k).astype(np.int64), axis=1)


def earliest(lead_times: Iterable[Floats], review: Ints) -> Floats:
    """The first arrival of orders that are placed at one review after another, counted from the first review."""
    return reduce(np.minimum, (each + k * review for k, each in enumerate(lead_times)))


def _unit(column: Any) -> float | None:
    return DAYS_IN.get(str(column).lower().rpartition("_")[2])


def _duration(text: str, name: str) -> Any:
    """Text such as "10 days" as a duration. Any other stays, to be refused as an unknown column."""
    number, _, unit = text.strip().partition(" ")
    try:
        return _DAY * float(number) * DAYS_IN[unit.strip().lower().removesuffix("s") + "s"]
    except KeyError, ValueError:
        if text[:1].isdigit():
            raise InputError(
                f"{name}={text!r} must be a number and one of {list(DAYS_IN)}, such as '10 days'."
            ) from None
        return text


def _as_numbers(table: pd.DataFrame, name: str, items: Items) -> tuple[pd.DataFrame, float | None]:
    """With the column of lengths under `name`, as numbers; and the days in their unit, unless that is the period."""
    keys = (items.keys.columns.id, items.keys.columns.time, *items.keys.labels)
    others = [column for column in table if column not in keys]
    named = [column for column in others if column in (name, *(f"{name}_{unit}" for unit in DAYS_IN))]
    if len(named) > 1:
        raise InputError(f"The {name} table has both {named[0]!r} and {named[1]!r}. Keep one.")
    if not named and len(others) != 1:
        return table, None
    values = table[(named or others)[0]]
    if values.dtype.kind == "m":
        return table.assign(**{name: values / _DAY}), 1.0
    return table.assign(**{name: values}), _unit(values.name)


def _periods(items: Items, lengths: Floats, days: float | None, name: str) -> Floats:
    if days is None:
        return lengths
    if (period := items.keys.calendar.days) is None:
        raise InputError(f"{name} is a length of time, but the times are integers. Give it as a number of periods.")
    # Months differ in length, so their ratio is only nearly whole.
    periods = lengths * days / period
    return np.where((period > 27) & np.isclose(periods, periods.round(), rtol=0.02), periods.round(), periods.round(6))


def _delivered(items: Items, usual: Floats, table: pd.DataFrame, suppliers: pd.Series | None) -> Floats:
    """The quantiles of each item's past lead times, or its supplier's, or everyone's. `usual` counts as one more."""
    if {"ordered", "received"} <= set(table):
        (first, ordered), (second, received) = (distinct_times(table[column]) for column in ("ordered", "received"))
        table = table.assign(lead_time=received[second] - ordered[first])
    elif not any(str(column).startswith("lead_time") for column in table):
        raise InputError(
            f"deliveries needs the dates 'ordered' and 'received', or a 'lead_time'; it has {list(table)}."
        )
    table, days = _as_numbers(table, "lead_time", items)
    past = _periods(items, numeric_column(table, "lead_time", "deliveries"), days, "A delivery's lead time")
    if (wrong := ~(np.isfinite(past) & (past >= 0))).any():
        raise InputError(
            f"Row {np.argmax(wrong)} of deliveries has no lead time, or was received before it was ordered."
        )
    id_col = items.keys.columns.id
    if id_col in table:
        owner, theirs = pd.Series(items.ids), table[id_col]
    elif suppliers is not None and suppliers.name in table:
        owner, theirs = suppliers, table[suppliers.name]
    elif spare := [column for column in table if column not in ("ordered", "received") and "lead_time" not in column]:
        raise InputError(f"deliveries has {spare}, but neither '{id_col}' nor the column that supplier= names.")
    else:
        owner, theirs = pd.Series(np.zeros(len(usual))), pd.Series(np.zeros(len(past)))
    own, names = pd.factorize(owner)
    of = positions_of(pd.Index(theirs), pd.Index(names), "In deliveries, names")
    if len(of) and (of < 0).all() and not items.is_partition:
        ours = a_few(list(map(repr, names.tolist())))
        raise InputError(f"deliveries names {a_few(list(map(repr, theirs.unique().tolist())))}, but none of {ours}.")
    past, of = past[of >= 0], of[of >= 0]
    counts = np.bincount(of, minlength=len(names))
    rising, start = np.append(past[np.lexsort((past, of))], 0), offsets_of(counts)[own, None]
    rank = (_QUANTILES * (counts[own, None] + 1)).astype(np.int64)
    # The usual lead time, put in its place among the others.
    below = np.where(rank > 0, rising[start + rank - 1], 0)
    above = np.where(rank < counts[own, None], rising[start + rank], np.inf)
    return usual[:, None].clip(below, above)
