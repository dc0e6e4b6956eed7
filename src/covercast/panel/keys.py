"""The series and calendar of a panel: from ids and times to numbers, and back to frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.panel.calendar import Calendar, distinct_times
from covercast.panel.frames import Array, Columns, Frame, a_few, a_few_rows, array_of, is_numpy_number, plain, to_native


def distinct_ids(table: pd.DataFrame, columns: Columns, name: str) -> tuple[Ints, pd.Series]:
    """An id column as codes into its distinct values, which are in the learner's order."""
    ids = table[columns.id]
    # Arrow's own categories cannot be sorted.
    is_dictionary = isinstance(ids.dtype, pd.ArrowDtype) and ids.dtype.type is pd.CategoricalDtype.type
    codes, values = pd.factorize(plain(ids) if is_dictionary else ids, sort=True)
    if (codes < 0).any():
        rows = a_few(np.flatnonzero(codes < 0).tolist())
        raise InputError(f"Column '{columns.id}' of {name} is null in rows {rows}. Drop or name those rows.")
    return codes, pd.Series(values, name=columns.id)


def _check_same_type(values: pd.Index, known: pd.Index, what: str) -> None:
    kinds = {(pd.api.types.is_numeric_dtype(each), getattr(each, "tz", None) is None) for each in (values, known)}
    if len(values) and len(known) and len(kinds) > 1:
        fault = "type or time zone" if isinstance(known, pd.DatetimeIndex) else "type"
        raise InputError(
            f"{what} such as {values[0]!r} are not of the same {fault} as the panel's, such as {known[0]!r}."
        )


def _comparable(values: pd.Index) -> pd.Index:
    return values if values.dtype.kind == "M" or is_numpy_number(values.dtype) else pd.Index(np.asarray(values))


def positions_of(values: pd.Index, known: pd.Index, what: str) -> Ints:
    """Where each value is among distinct known ones, or -1. Types that could never match are refused."""
    values, known = _comparable(values), _comparable(known)
    _check_same_type(values, known, what)
    return known.get_indexer(values)


def are_alike(old: pd.Series, new: pd.Series) -> bool:
    """Whether two columns hold the same type of number, so that there is nothing to check or convert."""
    return is_numpy_number(old.dtype) and old.dtype == new.dtype


def appended(old: pd.Series, new: pd.Series) -> pd.Series:
    """One column after another, in the first one's dtype. New categories go last, so codes are stable."""
    if are_alike(old, new):
        return pd.Series(np.concatenate([old.to_numpy(), new.to_numpy()]), name=old.name, copy=False)
    if isinstance(old.dtype, pd.CategoricalDtype):
        values = pd.Index(list(new.dropna().unique()))
        _check_same_type(values, old.cat.categories, f"Values of '{old.name}'")
        old = old.cat.add_categories(values.difference(old.cat.categories))
        new = pd.Series(pd.Categorical(new, old.cat.categories, ordered=old.cat.ordered), name=old.name)
    elif isinstance(new.dtype, pd.CategoricalDtype) or not pd.api.types.is_numeric_dtype(old):
        new = new.astype(old.dtype)
    elif not pd.api.types.is_numeric_dtype(new := plain(new)):
        raise InputError(f"Column '{old.name}' held numbers, but now holds values such as {new.iloc[0]!r}.")
    elif new.notna().all() and (new.astype(old.dtype) == new).all():
        new = new.astype(old.dtype)
    elif old.dtype == bool or new.dtype == bool:
        old, new = old.astype(float), new.astype(float)
    return pd.concat([old, new], ignore_index=True) if len(old) else new.reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Keys(Frozen):
    """Who and when. Series are numbered as they arrive, so a number never changes.

    Attributes:
        ids: each series' id, in the user's dtype.
        statics: one row for each series.
        labels: static columns that go out in every frame, as the names of groups do.
        ranks: for each categorical known-future feature, the number that stands for each of its codes.
        predecessors: for each series that was added with no history, the one that it replaces, or -1.
    """

    columns: Columns
    calendar: Calendar
    ids: pd.Series
    statics: pd.DataFrame
    labels: tuple[str, ...] = ()
    ranks: Mapping[str, Floats] = field(default_factory=dict)
    predecessors: Mapping[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def order(self) -> Ints:
        """The series, sorted as the learner sorts them."""
        return pd.factorize(self.ids, sort=True, use_na_sentinel=False)[0].argsort()

    @cached_property
    def training_order(self) -> Ints:
        """The series by the value of their ids, whatever the dtype, because row order reaches a regressor."""
        text = self.ids.astype(str).to_numpy(object)
        return np.lexsort((pd.factorize(text, sort=True)[0], pd.to_numeric(text, errors="coerce")))

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """A hash of each id's text: the same whatever its dtype, its position or the process."""
        return pd.util.hash_array(self.ids.astype(str).to_numpy(object))

    @cached_property
    def _index(self) -> pd.Index:
        """Kept, since it holds the hash table that finds ids."""
        return _comparable(pd.Index(self.ids))

    def find(self, ids: pd.Series) -> Ints:
        """The number of each id, or -1 for one that is not here."""
        codes, values = pd.factorize(ids)
        return np.append(positions_of(values, self._index, "Ids"), -1)[codes]

    def periods(self, table: pd.DataFrame, name: str, column: str | None = None) -> Ints:
        """The period of each row, which must be on the calendar."""
        column = column or self.columns.time
        periods, on_grid = self.periods_or_not(table[column])
        if not on_grid.all():
            rows = a_few_rows(table, ~on_grid, [self.columns.id, column])
            raise InputError(f"Column '{column}' of {name} is off the {self.calendar.freq!r} calendar at {rows}.")
        return periods

    def periods_or_not(self, times: pd.Series) -> tuple[Ints, Bools]:
        """The period of each time, and whether it is on the calendar."""
        if times.empty:
            return np.zeros(0, np.int64), np.zeros(0, bool)
        codes, values = distinct_times(times)
        periods, on_grid = self.calendar.periods(values)
        return periods[codes], on_grid[codes]

    def with_series(self, ids: pd.Series, statics: pd.DataFrame) -> Self:
        """These keys with new series at the end."""
        grown = {column: appended(self.statics[column], statics[column]) for column in self.statics}
        ids = appended(self.ids, ids)
        return replace(self, ids=ids, statics=pd.DataFrame(grown, index=ids.index))

    def groups(self, by: Sequence[str]) -> Ints:
        """Each series' group under static columns, numbered by first appearance."""
        if not by:
            return np.zeros(len(self), np.int64)
        table = pd.DataFrame({column: self.static(column) for column in by})
        return table.groupby(list(by), sort=False, observed=True, dropna=False).ngroup().to_numpy(np.int64)

    def static(self, column: str) -> pd.Series:
        """A static column or the id, one value a series, as the user gave it."""
        if column == self.columns.id:
            return self.ids
        if column not in self.statics:
            raise InputError(f"'{column}' is not a static column; those are {list(self.statics)}.")
        return self.statics[column].astype(object) if column in self.columns.text else self.statics[column]

    def table(self, series: Ints, periods: Ints, answers: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """A pandas frame of the id and time of each row, and the answers."""
        return pd.DataFrame({**self.arrays(series, periods), **(answers or {})})

    def arrays(self, series: Ints, periods: Ints) -> dict[str, Array]:
        """The id, any labels and the time of each row."""
        names = {column: array_of(self.static(column)).take(series) for column in (self.columns.id, *self.labels)}
        return {**names, self.columns.time: array_of(self.calendar.times(periods))}

    def to_native(self, table: pd.DataFrame) -> Frame:
        """A pandas frame in the kind that the user gave."""
        times = [column for column in (self.columns.time, "cutoff") if column in table]
        return to_native(table, self.columns.polars, times if self.columns.dates else ())

    def describe(self, series: Ints, periods: Ints | None = None) -> str:
        """The first few series, or series and times, for an error message."""
        if periods is None:
            series = np.unique(series)
            return a_few([repr(name) for name in self.ids.iloc[series[:5]].tolist()], len(series))
        shown = self.table(series[:5], periods[:5])[[self.columns.id, self.columns.time]].astype(str)
        return a_few([f"({name}, {time})" for name, time in shown.to_numpy()], len(series))
