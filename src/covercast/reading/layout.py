"""The roles of a source's columns, and files read under those roles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from covercast.errors import InputError
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.reading.dates import parse_dates
from covercast.reading.dialect import Dialect
from covercast.reading.files import read_table
from covercast.reading.flags import CLOSED, CLOSURE_NAMES, STOCKOUT_NAMES, closures_in_file, stockouts_in
from covercast.reading.margins import without_total_series
from covercast.reading.shapes import PART_NAMES, as_long, by_item
from covercast.reading.table import Table, column_name
from covercast.reading.values import holds_numbers, parse_keys, parse_numbers, parse_text, shown_mark

# Between the parts of an id that spans several columns.
JOINT = " ¦ "
ALL = "all"


@dataclass
class Layout:
    """The roles of a source's columns, under the names that results carry.

    Attributes:
        keys: The columns that together name a series; none if the file is one series.
        time: The column of dates.
        target: The column to forecast.
        static: Features that are constant within a series.
        dynamic: Features that change and are known ahead.
        numeric: Those features that are numbers; the others are labels.
        blanks: Whether a blank target is a period with no record.
        closures: Whether a column such as `closed`, if it is no feature, is taken to declare closures.
        summed_to: The frequency that finer rows are summed to, if they are.
        across: Where items run across the sheet, their columns, or `ALL`.
        planned: Those dynamic features whose past values come from the plan too.
        adds: Whether several rows for an item and time are added up.
        freq: The frequency, unless that is left to a learner or to integer times.
        anchor: A local time on the calendar that rows must keep, unless they are summed.
        moves: Whether a time off that calendar is moved to it.
        drops_totals: Whether a series that is called a total, and is the sum of the others, is left out.
        lags: For weekly series on different weekdays, the days from each one's to the calendar's.
    """

    keys: list[str]
    time: str
    target: str
    static: list[str] = field(default_factory=list)
    dynamic: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    blanks: bool = False
    closures: bool = True
    summed_to: str | None = None
    across: list[str] = field(default_factory=list)
    planned: list[str] = field(default_factory=list)
    adds: bool = False
    freq: str | None = None
    anchor: str | None = None
    moves: bool = False
    drops_totals: bool = False
    lags: dict[str, int] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The one id column that the library sees."""
        return self.keys[0] if len(self.keys) == 1 else "unique_id"

    @property
    def roles(self) -> dict[str, str]:
        """The library's column arguments."""
        return {"id_col": self.id, "time_col": self.time, "target_col": self.target}

    @property
    def step(self) -> str | int | None:
        """The frequency as the library takes it."""
        return int(self.freq) if self.freq and self.freq.isdigit() else self.freq

    def gaps(self, asked: str) -> str:
        """Among sums, a period with no row sold nothing, unless the user says otherwise."""
        return "zero" if (self.summed_to or self.adds) and asked == "error" else asked

    def open(
        self,
        path: Path,
        dialect: Dialect,
        others: Collection[str] = (),
        may_be_empty: bool = False,
        value: str | None = None,
    ) -> Table:
        """Read a further file that shares some of these columns. With a `value` to name its cells, it may be wide."""
        names = [*self.keys, self.time, *self.dynamic, *others, *(PART_NAMES if value else ())]
        table = read_table(path, set(map(column_name, names)), dialect, may_be_empty)
        table = as_long(table, column_name(self.time), value and column_name(value))
        return self.by_item(table, value, self.across) if value and self.across and not table.across else table

    def by_item(self, table: Table, value: str, columns: Sequence[str] = (ALL,)) -> Table:
        """With the items that run across a sheet in one column, if it has neither that nor the value's."""
        key, value = column_name(self.id), column_name(value)
        if len(self.keys) != 1 or key in table.cells or value in table.cells or table.cells.empty:
            return table
        if ALL in columns:
            others = {*map(column_name, [self.time, *self.dynamic]), *STOCKOUT_NAMES, *CLOSURE_NAMES, *PART_NAMES}
            columns = [name for name in table.cells if name not in others and holds_numbers(table.column(name))]
        if not (names := [table.column(column_name(name)).name for name in columns]):
            raise InputError(f"{table.path} has no column {key!r}, nor items across. {table.listing()}")
        return by_item(table, names, key, value)

    def parse(self, table: Table, names: Sequence[str], dialect: Dialect) -> pd.DataFrame:
        """Type the named columns as their roles require."""
        columns = {}
        for name in names:
            source = column_name(name)
            if name == self.time:
                columns[name] = parse_dates(table.filled(source), dialect)
            elif name == self.target:
                # Counts go in as integers, which learners train on in half the memory.
                values = parse_numbers(table.column(source), dialect)
                columns[name] = values.astype(int) if (values % 1 == 0).all() and values.abs().max() < 2**53 else values
            elif name in self.numeric:
                columns[name] = parse_numbers(table.column(source), dialect)
            else:
                columns[name] = parse_keys(table, source) if name in self.keys else parse_text(table.column(source))
        return pd.DataFrame(columns, index=table.cells.index, copy=False)

    def sales(self, table: Table, dialect: Dialect) -> pd.DataFrame:
        """A sales file as the library takes it. Static columns that the file lacks are left out."""
        static = [name for name in self.static if column_name(name) in table.cells and name not in self.keys]
        dynamic = [name for name in self.dynamic if name not in self.planned]
        table = replace(table, usual_decimal=dialect.sales_decimal)
        frame = self.parse(table, [*self.keys, self.time, self.target, *static, *dynamic], dialect)
        dialect.sales_decimal = shown_mark(table.column(column_name(self.target))) or dialect.sales_decimal
        flags = self.flags(table)
        blank = frame[self.target].isna() & (flags != 1).all(axis=1)
        if blank.any() and not self.blanks:
            problem = f"column {column_name(self.target)!r} is empty. Fill it in, or if it was not recorded"
            table.refuse(blank.to_numpy(), f"{problem} give --gaps unknown to `forecast`.")
        frame[list(flags)] = flags
        if not self.keys:
            frame.insert(0, self.id, self.target)
        elif len(self.keys) > 1:
            frame.insert(0, self.id, self._joined(table, frame))
            frame = frame.drop(columns=[name for name in self.keys if name not in (self.id, *self.static)])
        return (without_total_series(frame, *self.roles.values()) if self.drops_totals else frame).reset_index(
            drop=True
        )

    def flags(self, table: Table) -> pd.DataFrame:
        """The file's stock-outs and closures, under the library's names. A column with another role is neither."""
        roles = map(column_name, [*self.keys, self.time, self.target, *self.static, *self.dynamic])
        spare = replace(table, cells=table.cells.drop(columns=list(roles), errors="ignore"))
        found = {STOCKOUT_COLUMN: stockouts_in(spare), CLOSED: closures_in_file(spare) if self.closures else None}
        return pd.DataFrame({name: each for name, each in found.items() if each is not None}, table.cells.index)

    def ids(self, table: Table, dialect: Dialect) -> pd.Series | pd.Categorical | str:
        """The library's id for each row of a further file."""
        frame = self.parse(table, self.keys, dialect)
        return self._joined(table, frame) if len(self.keys) > 1 else frame[self.id] if self.keys else self.target

    def _joined(self, table: Table, frame: pd.DataFrame) -> pd.Categorical:
        for name in self.keys:
            if (clash := frame[name].str.contains(JOINT.strip()).to_numpy(bool)).any():
                table.refuse(clash, f"{JOINT.strip()!r} cannot be part of an id that spans several columns.")
        groups = frame.groupby(self.keys, observed=True)
        return pd.Categorical.from_codes(groups.ngroup(), groups.size().index.map(JOINT.join))

    def with_keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with the source's own id columns in front, in place of their joined form."""
        if len(self.keys) < 2:
            return frame
        ids = frame[self.id].astype("category")
        parts = pd.DataFrame(ids.cat.categories.astype(str).str.split(JOINT).tolist(), columns=self.keys, dtype=object)
        keys = parts.iloc[ids.cat.codes].set_axis(frame.index)
        return pd.concat([keys, frame.drop(columns=[self.id, *self.keys], errors="ignore")], axis=1)
