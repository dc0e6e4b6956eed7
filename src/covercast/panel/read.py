"""Check a user's frame and build or extend a panel from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, ranges
from covercast.errors import InputError
from covercast.limits import MAX_ROWS
from covercast.panel.assemble import Observations, assemble
from covercast.panel.calendar import Calendar, distinct_times
from covercast.panel.frames import (
    Columns,
    Frame,
    a_few_rows,
    array_of,
    as_numbers,
    holds_dates,
    is_polars,
    is_text,
    numeric_column,
    plain,
    to_pandas,
)
from covercast.panel.frequency import frequency_of, usual_times
from covercast.panel.keys import Keys, distinct_ids
from covercast.panel.marks import CLOSED, STOCKOUT, marks_in, with_closures
from covercast.panel.panel import Panel


def read_panel(
    df: Frame, names: Columns, freq: Any, static_features: Sequence[str] | None, gaps: str, name: str = "df"
) -> Panel:
    """A panel from a long frame.

    Args:
        df: the frame.
        names: the id, time, target, weight, stock-out and closure columns.
        freq: the frequency that the times must have, or None for their own.
        static_features: the static columns; None takes those that are constant within every series.
        gaps: "error", "zero", "unknown", or "missing" for forecasts from elsewhere, whose ends may differ.
        name: what to call the frame in errors.
    """
    declared = [static_features] if isinstance(static_features, str) else list(static_features or [])
    roles = [names.id, names.time, names.target, *filter(None, [names.weight, names.stockout, names.closed])]
    table = to_pandas(df, name, [*roles, *declared])
    if len(set(roles)) < len(roles):
        raise InputError(f"A column can have only one role, but these repeat: {roles}.")
    y = checked_targets(table, names, name, blanks=may_be_blank(table, names, gaps, name))
    series, ids = distinct_ids(table, names, name)
    calendar, periods = _calendar(table, names, freq, sparse=gaps == "missing")

    extra = [column for column in table if column not in roles]
    for column in (*extra, *roles[3:]):
        table[column] = plain(table[column])
    text = tuple(sorted((column for column in extra if is_text(table[column])), key=str))
    for column in text:
        table[column] = table[column].astype("category")
    sample = _one_row_each(series, len(ids))
    if static_features is None:
        declared = [column for column in extra if _looks_static(table[column], series, sample)]
    # Sorted, so that the order of a frame's columns reaches the learner alone, and not the calibration.
    static = tuple(sorted(set(extra) & set(declared), key=str))
    dynamic = tuple(sorted(set(extra) - set(declared), key=str))
    columns = replace(
        names,
        static=static,
        dynamic=dynamic,
        text=text,
        polars=is_polars(df),
        dates=holds_dates(df, names.time),
        id_is_feature=names.id in declared,
        single_precision=plain(table[names.target]).dtype not in (np.float64, pd.Float64Dtype()),
        order=tuple(column for column in table if column not in roles[1:]),
    )
    columns = with_closures(columns, table, y)
    keys = Keys(columns, calendar, ids, table[list(static)].iloc[sample].reset_index(drop=True))
    check_statics(keys, table, series)
    features = {column: table[column] for column in columns.by_row}
    panel = assemble(keys, Observations(series, periods, y, features, *marks_in(table, columns, name)), gaps, name)
    ranks = {column: _label_ranks(panel, column) for column in dynamic if table[column].dtype == "category"}
    return replace(panel, keys=replace(keys, ranks=ranks))


def extend_panel(panel: Panel, df: Frame, gaps: str, name: str = "df", needs_features: bool = True) -> Panel:
    """The panel with new and restated rows, and new series, merged in."""
    columns = panel.keys.columns
    needed = columns.by_row if needs_features else []
    table = to_pandas(df, name, [columns.id, columns.time, columns.target, *needed])
    if table.empty:
        return panel
    y = checked_targets(table, columns, name, blanks=may_be_blank(table, columns, gaps, name))
    check_features(panel, table, needed, name)
    keys, series = admit_series(panel.keys, table, name)
    periods = keys.periods(table, name)
    stored = _stored_features(panel, set(columns.by_row) - set(table), series, periods)
    features = {column: pd.Series(stored[column]) if column in stored else table[column] for column in columns.by_row}
    rows = Observations(series, periods, y, features, *marks_in(table, columns, name))
    return assemble(keys, rows, gaps, name, panel)


def _stored_features(panel: Panel, names: set[str], series: Ints, periods: Ints) -> dict[str, Any]:
    """What the panel holds for rows that came without these features, and blanks where it holds nothing."""
    if not names:
        return {}
    is_held = series < len(panel.keys)
    positions, real = panel.grid(np.where(is_held, series, 0), periods, 1)
    at = np.where(real[:, 0] & is_held, positions[:, 0], -1)
    held = {name: panel.features[name] for name in names}
    held = {name: values.astype(float) if values.dtype == bool else values for name, values in held.items()}
    return {name: values.array.take(at, allow_fill=True) for name, values in held.items()}


def may_be_blank(table: pd.DataFrame, columns: Columns, gaps: str, name: str) -> Bools | bool:
    """Where a blank target has a meaning: anywhere if gaps are unknown, and on a closed day or an empty shelf."""
    marks = None if gaps in ("unknown", "missing") else marks_in(table, columns, name)[0]
    return gaps in ("unknown", "missing") if marks is None else marks & (STOCKOUT | CLOSED) > 0


def admit_series(keys: Keys, table: pd.DataFrame, name: str, need_statics: bool = True) -> tuple[Keys, Ints]:
    """Keys that include every id in the table, and the series of each row."""
    codes, ids = distinct_ids(table, keys.columns, name)
    numbers = keys.find(ids)
    new = np.flatnonzero(numbers < 0)
    if len(new):
        absent = [column for column in keys.statics if column not in table]
        if absent and need_statics:
            rows = a_few_rows(ids.to_frame(), numbers < 0, [keys.columns.id])
            raise InputError(f"{name} has new series {rows}, so it needs their static columns {absent}.")
        numbers[new] = len(keys) + np.arange(len(new))
        statics = table.iloc[_one_row_each(codes, len(ids))[new]].reindex(columns=keys.statics.columns)
        keys = keys.with_series(ids.iloc[new], statics)
    check_statics(keys, table, numbers[codes])
    return keys, numbers[codes]


def checked_targets(table: pd.DataFrame, columns: Columns, name: str, blanks: Bools | bool = False) -> Floats:
    """The target column, which must be finite, apart from any `blanks` that are allowed."""
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{name} has {len(table):,} rows; it must have from 1 to {MAX_ROWS:,}.")
    y = numeric_column(table, columns.target, name)
    if not np.isfinite(y).all() and (wrong := np.isinf(y) | (np.isnan(y) & ~np.asarray(blanks))).any():
        rows = a_few_rows(table, wrong, [columns.id, columns.time])
        mend = ', or pass gaps="unknown" if they were not recorded' if np.isnan(y[wrong]).any() else ""
        raise InputError(f"Column '{columns.target}' of {name} is missing or infinite at {rows}. Fill those in{mend}.")
    return y


def check_features(panel: Panel, table: pd.DataFrame, features: Sequence[str], name: str) -> None:
    """A feature may be missing only if the learner has met that in training."""
    columns = panel.keys.columns
    for feature in features:
        values = table[feature]
        unusable = pd.isna(array_of(values)) | np.isinf(as_numbers(plain(values)))
        if unusable.any() and np.isfinite(as_numbers(panel.features[feature])).all():
            rows = a_few_rows(table, unusable, [columns.id, columns.time])
            raise InputError(f"Column '{feature}' of {name} is missing at {rows}. Give finite values.")


def _calendar(table: pd.DataFrame, names: Columns, freq: Any, sparse: bool) -> tuple[Calendar, Ints]:
    codes, times = distinct_times(table[names.time])
    integers = pd.api.types.is_integer_dtype(times)
    freq = frequency_of(usual_times(table[names.id], codes, times)) if freq is None else freq
    on_grid: Bools = np.zeros(len(times), bool)
    if integers == isinstance(freq, int | np.integer):
        calendar = Calendar.through(times, freq, table[names.time].dtype if integers else None)
        periods, on_grid = calendar.periods(times)
        # With no two dates in a row, the data is coarser than the learner's frequency, not gappy.
        adjacent = sparse or len(times) < 3 or (np.diff(np.sort(periods)) == 1).any()
        if on_grid.all() and (adjacent or Calendar.through(times, frequency_of(times)).offset == calendar.offset):
            return calendar, periods[codes]
    usual = usual_times(table[names.id], codes, times)
    found = frequency_of(usual)
    if len(usual) < len(times):
        stray = a_few_rows(table, ~times.isin(usual)[codes], [names.id, names.time])
        raise InputError(
            f"Column '{names.time}' has the frequency {found!r}, but not at {stray}. Correct those times, or read the "
            f"file with read_sales(freq={found!r}), which moves them into their periods."
        )
    stray = a_few_rows(table, ~on_grid[codes], [names.id, names.time])
    raise InputError(
        f"The learner's frequency is {freq!r}, but column '{names.time}' has the frequency {found!r}. "
        f"Build the learner with freq={found!r}" + (f", or mend the times at {stray}." if stray else ".")
    )


def _label_ranks(panel: Panel, column: str) -> Floats:
    """Each label's rank, from the commonest and then from the earliest; NaN for one that never occurs.

    Unlike codes, ranks owe nothing to spelling. Unlike mean targets, they show a backtest none of its outcomes.
    """
    values, n_series = panel.features[column].array, len(panel.keys)
    known = values.codes >= 0
    when = ranges(panel.start, panel.sizes) * n_series + np.repeat(panel.keys.training_order.argsort(), panel.sizes)
    counts = np.bincount(values.codes[known], minlength=len(values.categories))
    first = np.full(len(counts), when.max())
    np.minimum.at(first, values.codes[known], when[known])
    return np.where(counts > 0, np.lexsort((first, -counts)).argsort(), np.nan)


def _one_row_each(series: Ints, n_series: int) -> Ints:
    rows = np.empty(n_series, np.int64)
    rows[series] = np.arange(len(series))
    return rows


def _looks_static(values: pd.Series, series: Ints, sample: Ints) -> bool:
    codes = pd.factorize(values)[0]
    # A number that never varies at all, such as a flag that was never set, may yet vary in the future.
    informative = codes.max() > 0 or not pd.api.types.is_numeric_dtype(values)
    return bool(informative and (codes == codes[sample][series]).all())


def check_statics(keys: Keys, table: pd.DataFrame, series: Ints) -> None:
    """Any static column in the table must hold its series' own value."""
    for column in (column for column in keys.statics if column in table):
        given, held = table[column], keys.statics[column]
        given = given if held.dtype == "category" else plain(given)
        if given.dtype.kind == held.dtype.kind == "f":
            given, held = given.astype(np.float32), held.astype(np.float32)
        codes, values = pd.factorize(given)
        expected = pd.Index(np.asarray(values)).get_indexer(held.to_numpy())
        expected[(expected < 0) & held.notna().to_numpy()] = -2
        changed = codes != expected[series]
        if changed.any():
            raise InputError(
                f"Column '{column}' is static but changes within the series {keys.describe(series[changed])}. "
                "Mend it, or leave it out of static_features to make it a known-future feature."
            )
