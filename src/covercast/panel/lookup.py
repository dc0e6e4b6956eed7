"""Match a user's tables to rows by their keys, never by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import (
    Array,
    Columns,
    Frame,
    a_few_rows,
    array_of,
    is_frame,
    numeric_column,
    table_at,
    to_pandas,
)
from covercast.panel.keys import Keys, appended, are_alike, positions_of
from covercast.panel.marks import CLOSED, REGULAR_CLOSURES, checked_flags
from covercast.panel.panel import Panel
from covercast.panel.read import check_features, check_statics, checked_targets, may_be_blank

_ALSO_CALLED = {"steps": "lead_time"}


def match_rows(wanted: pd.DataFrame, table: pd.DataFrame, name: str, every: bool = True, by_time: bool = False) -> Ints:
    """The row of `table` for each row of `wanted`, which holds an id and perhaps a time. Other rows are ignored.

    Unless `every` one must be there, a row that is missing is -1. With `by_time`, it holds only a time.
    """
    keys, rows = list(wanted), np.arange(len(table))
    ours, theirs = np.zeros(len(wanted), np.int64), np.zeros(len(table), np.int64)
    for column, distinct in zip(keys, (distinct_times,) if by_time else (pd.factorize, distinct_times), strict=False):
        (codes, values), (given_codes, given) = distinct(wanted[column]), distinct(table[column].iloc[rows])
        at = np.append(positions_of(given, values, f"In {name}, values of '{column}'"), -1)[given_codes]
        ours, theirs, rows = ours * len(values) + codes, (theirs * len(values) + at)[at >= 0], rows[at >= 0]
    index = pd.Index(theirs)
    if index.has_duplicates:
        where = a_few_rows(table.iloc[rows], index.duplicated(), keys)
        raise InputError(f"{name} has duplicate rows for {where}. Keep one row for each.")
    found = np.append(rows, -1)[index.get_indexer(ours)]
    if every and (found < 0).any():
        where = a_few_rows(wanted, (found < 0) & ~pd.Index(ours).duplicated(), keys)
        raise InputError(f"{name} is missing rows for {where}. It needs one for each.")
    return found


def actuals_at(table: pd.DataFrame, rows: Ints, columns: Columns, gaps: str) -> tuple[Floats, Bools]:
    """The actual in each of these rows, or NaN for -1 and where a blank has a meaning; and whether it ran out."""
    y, ran_out, found = np.full(len(rows), np.nan), np.zeros(len(rows), bool), table.iloc[rows[rows >= 0]]
    y[rows >= 0] = checked_targets(found, columns, "actuals", may_be_blank(found, columns, gaps, "actuals"))
    if columns.stockout is not None and columns.stockout in table:
        ran_out[rows >= 0] = checked_flags(found, columns.stockout, columns, "actuals") == 1
    return y, ran_out


def ids_in(value: Any, columns: Columns) -> pd.Series:
    """The ids that a value by id names, in any form that `keyed_values` takes."""
    if isinstance(value, Mapping | pd.Series):
        return pd.Series(value).index.to_series()
    has_ids = is_frame(value) and columns.id in value.columns
    return to_pandas(value, "The table")[columns.id] if has_ids else pd.Series([], dtype=object)


def keyed_values(keys: Keys, series: Ints, periods: Ints, value: Any, name: str) -> Floats:
    """One number a row, from a number, a mapping by id, or a frame keyed by id and perhaps time."""
    columns = keys.columns
    if isinstance(value, Mapping | pd.Series):
        value = pd.Series(value).rename_axis(columns.id).rename(name).reset_index()
    if not is_frame(value):
        if isinstance(value, bool) or not isinstance(value, int | float | np.number):
            raise InputError(f"{name} must be a number, a mapping by id or a keyed frame, not {value!r}.")
        return np.full(len(series), float(value))
    table = to_pandas(value, name)
    if columns.id not in table and len(keys.labels) == 1:
        table = table.rename(columns={keys.labels[0]: columns.id})
    table = to_pandas(table, name, [columns.id])
    others = [column for column in table if column not in (columns.id, columns.time, *keys.labels)]
    named = [column for column in (name, _ALSO_CALLED.get(name, name), columns.target) if column in others]
    if not named and len(others) != 1:
        raise InputError(f"The {name} table needs a column '{name}' or a single value column, not {others}.")
    by = [columns.id, columns.time] if columns.time in table else [columns.id]
    rows = match_rows(keys.table(series, periods)[by], table, name)
    return numeric_column(table, (named or others)[0], name)[rows]


def future_table(panel: Panel, series: Ints, periods: Ints, X_df: Frame | None, name: str) -> pd.DataFrame:
    """The columns of `X_df`, row for row with the forecast, with features in the panel's dtypes."""
    columns = panel.keys.columns
    if (
        columns.closed
        and columns.closed not in (*columns.dynamic, *getattr(X_df, "columns", ()))
        and panel.marked(CLOSED).mean() >= REGULAR_CLOSURES
    ):
        raise InputError(f"Closures are common in the history, so X_df is needed, with '{columns.closed}'.")
    if X_df is None:
        if columns.dynamic:
            raise InputError(
                f"X_df is needed, with the future values of {list(columns.dynamic)} for each row of "
                "future_frame(). If a column never changes, name it in static_features."
            )
        return pd.DataFrame(index=pd.RangeIndex(len(series)))
    table = to_pandas(X_df, name, [columns.id, columns.time, *columns.dynamic])
    wanted = panel.keys.arrays(series, periods)
    # The rows of `future_frame` come back in their order, and need no search.
    if not all(_are_equal(wanted[column], array_of(table[column])) for column in (columns.id, columns.time)):
        table = table.iloc[match_rows(pd.DataFrame(wanted), table, name)]
    check_features(panel, table, columns.dynamic, name)
    check_statics(panel.keys, table, series)
    given = {column: array_of(values) for column, values in table.items() if column not in (columns.id, columns.time)}
    for column in columns.dynamic:
        if not are_alike(panel.features[column], table[column]):
            given[column] = array_of(appended(panel.features[column].iloc[:0], table[column]))
    return table_at(given, np.arange(len(table)))


def _are_equal(ours: Array, theirs: Array) -> bool:
    if ours.dtype != theirs.dtype:
        return False
    return bool(np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours.equals(theirs))
