"""The border between users' pandas or Polars frames and the pandas frames used inside."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError

Frame = Any
"""A pandas or Polars DataFrame."""
Array = Any
"""The values of a column: a NumPy array of numbers, or else one of pandas' arrays."""


@dataclass(frozen=True)
class Columns:
    """The names and roles of a panel's columns, and what kind of frame it came in.

    Attributes:
        static: columns with one value a series, by name.
        dynamic: known-future features, by name.
        weight: training weights, which the future does not need.
        text: features that arrived as strings and are held as categories.
        dates: whether times arrived as dates without a time of day.
        single_precision: whether the target arrived in a dtype that Nixtla reads as float32.
        id_is_feature: whether the id was named among the static features.
        order: the id and the features as the frame given to `fit` had them, which is how the learner sees them.
        stockout: the column that flags stock-outs.
        closed: the column that declares closures.
        shows_closures: whether the learner gets the sales of closed days, to learn from that column as a feature.
        spare: features that are stored, but that only forecasts which come with them will use.
    """

    id: str = "unique_id"
    time: str = "ds"
    target: str = "y"
    static: tuple[str, ...] = ()
    dynamic: tuple[str, ...] = ()
    weight: str | None = None
    text: tuple[str, ...] = ()
    polars: bool = False
    dates: bool = False
    single_precision: bool = False
    id_is_feature: bool = False
    order: tuple[str, ...] = ()
    stockout: str | None = None
    closed: str | None = None
    shows_closures: bool = False
    spare: tuple[str, ...] = ()

    def in_order(self, names: Iterable[str]) -> list[str]:
        """These columns in the user's order, with any others last."""
        places = {name: place for place, name in enumerate(self.order)}
        return sorted(names, key=lambda name: places.get(name, len(places)))

    @property
    def keywords(self) -> dict[str, str]:
        """The id, time and target columns, as arguments for a `fit` of ours or of Nixtla's."""
        return {"id_col": self.id, "time_col": self.time, "target_col": self.target}

    @property
    def static_features(self) -> list[str]:
        """The static columns as a learner is told of them, with the id if that is one."""
        return [*[self.id] * self.id_is_feature, *self.static]

    @property
    def by_row(self) -> list[str]:
        """The columns besides the target that have a value in every row."""
        return [*self.dynamic, *self.spare, *([self.weight] if self.weight else [])]


def is_polars(frame: Frame) -> bool:
    return nw.dependencies.is_polars_dataframe(frame)


def is_frame(value: object) -> bool:
    return isinstance(value, pd.DataFrame) or is_polars(value)


def check_frame(frame: Frame, name: str, required: Iterable[str] = ()) -> None:
    if not is_frame(frame):
        raise InputError(f"{name} must be a pandas or Polars DataFrame, not {type(frame).__name__}.")
    missing = [column for column in required if column not in frame.columns]
    if missing:
        raise InputError(f"{name} lacks the columns {missing}; it has {list(frame.columns)}.")
    if not is_polars(frame) and frame.columns.has_duplicates:
        raise InputError(f"{name} repeats the columns {list(frame.columns[frame.columns.duplicated()])}.")


def to_pandas(frame: Frame, name: str, required: Iterable[str] = ()) -> pd.DataFrame:
    """The frame as pandas, with a fresh index and without copying pandas data."""
    check_frame(frame, name, required)
    if not is_polars(frame):
        table = frame.copy(deep=False)
        table.index = pd.RangeIndex(len(table))
        return table
    wrapped = nw.from_native(frame)
    table = wrapped.to_pandas()
    for column, dtype in wrapped.schema.items():
        if dtype == nw.Enum:
            table[column] = table[column].cat.set_categories(list(dtype.categories), ordered=True)
        elif dtype == nw.Categorical:
            table[column] = table[column].cat.set_categories(sorted(table[column].cat.categories))
    return table


def to_native(table: pd.DataFrame, polars: bool, dates: Iterable[str] = ()) -> Frame:
    """A pandas frame in the user's kind of frame, with the `dates` columns as plain dates."""
    if not polars:
        return table.assign(**{column: table[column].dt.date for column in dates}) if dates else table
    enums = [
        nw.col(column).cast(nw.String).cast(nw.Enum(list(dtype.categories)))
        for column, dtype in table.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and is_text(dtype.categories)
    ]
    casts, frame = [*enums, *(nw.col(column).cast(nw.Date) for column in dates)], nw.from_native(table).to_polars()
    return nw.from_native(frame).with_columns(*casts).to_native() if casts else frame


def holds_dates(frame: Frame, column: str) -> bool:
    """Whether a time column holds dates without a time of day."""
    if is_polars(frame):
        return bool(nw.from_native(frame).schema[column] == nw.Date)
    return bool(pd.api.types.infer_dtype(frame[column].iloc[:1]) == "date")


def is_text(values: pd.Series | pd.Index) -> bool:
    return bool(values.dtype == object or values.dtype.type is str)


def plain(values: pd.Series) -> pd.Series:
    """A feature out of Arrow's types, and as numbers if it holds them as objects, as a database's decimals are."""
    if isinstance(values.dtype, pd.ArrowDtype):
        values = values.array.__arrow_array__().to_pandas().set_axis(values.index).rename(values.name)
    if values.dtype != object:
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind in ("mixed", "mixed-integer") and all(isinstance(each, Number) for each in values.dropna().unique()):
        kind = "floating"
    if kind not in ("decimal", "floating", "integer", "mixed-integer-float", "boolean"):
        return values
    exact = values.infer_objects()
    return exact if exact.dtype != object else values.where(values.notna(), np.nan).astype(float)


def is_numpy_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def array_of(values: pd.Series | pd.Index) -> Array:
    """A column's values, uncopied. Numbers come without pandas' wrapper, which costs more than a small job does."""
    return values.to_numpy() if is_numpy_number(values.dtype) else values.array


def arrays_of(table: pd.DataFrame) -> dict[str, Array]:
    return {name: array_of(values) for name, values in table.items()}


def table_at(arrays: Mapping[str, Array], rows: Ints) -> pd.DataFrame:
    """A new frame of these rows."""
    columns = {name: values.take(rows) for name, values in arrays.items()}
    return pd.DataFrame(columns, index=None if columns else pd.RangeIndex(len(rows)), copy=False)


def as_numbers(values: pd.Series | Array) -> Floats:
    """A feature as floats: categories by their codes, and anything missing as NaN."""
    values = array_of(values) if isinstance(values, pd.Series) else values
    if isinstance(values, np.ndarray):
        return values.astype(float, copy=False)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.where(values.codes < 0, np.nan, values.codes.astype(float))
    if not pd.api.types.is_numeric_dtype(values):
        return np.zeros(len(values))
    return values.to_numpy(float, na_value=np.nan)


def numeric_column(table: pd.DataFrame, column: str, name: str) -> Floats:
    """A column that must hold numbers, as float64."""
    try:
        return table[column].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column '{column}' of {name} must hold numbers: {error}.") from None


def has_match(table: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> Bools:
    """Whether each row's keys are those of some row in the other table."""
    return pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(other[keys]))


def restated(old: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The old rows and then the new ones, which replace any with the same keys."""
    return pd.concat([old[~has_match(old, new, keys)], new], ignore_index=True)


def a_few(items: Sequence[object], total: int | None = None) -> str:
    """The first offenders, for an error message."""
    shown = [str(item) for item in items[:5]]
    more = (len(items) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def a_few_rows(table: pd.DataFrame, offending: Any, keys: Sequence[str]) -> str:
    """The keys of the first rows where the mask `offending` is set."""
    rows = np.flatnonzero(offending)
    shown = table.iloc[rows[:5]][list(keys)]
    if len(keys) == 1:
        return a_few(list(map(repr, shown[keys[0]].tolist())), len(rows))
    return a_few([f"({', '.join(map(str, row))})" for row in shown.astype(str).to_numpy()], len(rows))
