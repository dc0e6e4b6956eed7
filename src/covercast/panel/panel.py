"""A checked panel, as flat arrays."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges
from covercast.core.frozen import Frozen
from covercast.panel.drivers.model import Drivers, fit_vintages
from covercast.panel.drivers.vintage import Vintage
from covercast.panel.events import Events
from covercast.panel.frames import Array, array_of, arrays_of, as_numbers, table_at
from covercast.panel.keys import Keys
from covercast.panel.knowledge.cells import Knowledge
from covercast.panel.knowledge.likeness import Likeness
from covercast.panel.marks import CLOSED, STOCKOUT, Marks, with_flags


@dataclass(frozen=True, eq=False)
class Panel(Frozen):
    """Series without gaps, stored end to end.

    Attributes:
        start: each series' first period.
        offsets: where each series starts in `y`, followed by the total size.
        y: the target as it was given, and NaN where it was not. `knowledge` says what that means for demand.
        features: the known-future features and weights, row for row with `y`.
        marks: stock-outs, closures and dates without a row, row for row; or None.
        cleans: whether spikes and absurd runs of zeros are looked for.
        events: the holidays and the user's own events, or None if there are neither.
        vintages: what drives demand, as it was known on some dates; None if no forecast is to use that.
    """

    keys: Keys
    start: Ints
    offsets: Ints
    y: Floats
    features: pd.DataFrame
    marks: Marks | None = None
    cleans: bool = False
    events: Events | None = None
    vintages: tuple[Vintage, ...] | None = None

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def end(self) -> Ints:
        """Each series' last period."""
        return self.start + self.sizes - 1

    @cached_property
    def is_known(self) -> Bools:
        """Whether each cell says anything of demand. A blank does not, nor a closed day, nor a shelf that was empty."""
        if self.marks is None:
            return ~np.isnan(self.y)
        return ~(np.isnan(self.y) | self.marked(CLOSED) | (self.marked(STOCKOUT) & (self.y <= 0)))

    @cached_property
    def launch(self) -> Ints:
        """The period from which each series was on sale, or the one after its end if it has not been yet."""
        shown = (
            self.is_known | (self.marked(CLOSED) & ~np.isnan(self.y))
            if self.keys.columns.shows_closures
            else self.is_known
        )
        if shown.all():
            return self.start
        begins = np.flatnonzero(shown & ~np.append(False, shown[:-1]))
        first = np.append(begins, len(shown))[np.searchsorted(begins, self.offsets[:-1])]
        first = np.where(np.append(shown, False)[self.offsets[:-1]], self.offsets[:-1], first)
        return self.start + np.minimum(first - self.offsets[:-1], self.sizes)

    @cached_property
    def is_new(self) -> Bools:
        """Whether each series has rows, but has not been on sale yet."""
        return (self.launch > self.end) & (self.sizes > 0)

    @cached_property
    def knowledge(self) -> Knowledge:
        return Knowledge.of(self)

    @cached_property
    def drivers(self) -> Drivers:
        return Drivers(self)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness.of(self)

    @cached_property
    def feature_arrays(self) -> dict[str, Array]:
        return arrays_of(self.features)

    @cached_property
    def nonzero(self) -> Ints:
        return np.flatnonzero(np.abs(self.y) > 0)

    @cached_property
    def negatives(self) -> Ints:
        return np.flatnonzero(self.y < 0)

    @cached_property
    def fractions(self) -> Ints:
        return np.flatnonzero(np.abs(self.y - np.rint(self.y)) > 0)

    def marked(self, mark: np.uint8) -> Bools:
        """Whether each cell has this mark."""
        return np.broadcast_to(False, len(self.y)) if self.marks is None else self.marks & mark > 0

    def series_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def period_of(self, rows: Ints, series: Ints) -> Ints:
        return rows - self.offsets[series] + self.start[series]

    def row_of(self, series: Ints, period: Ints) -> Ints:
        return self.offsets[series] + period - self.start[series]

    def holds(self, series: Ints, period: Ints) -> Bools:
        """Whether each series has a cell at a period. The -1 of an unknown id has none."""
        return (series >= 0) & (period >= self.start[series]) & (period <= self.end[series])

    def count(self, rows: Ints, series: Ints, at: Ints) -> Ints:
        """How many of some rising positions each of these series had reached at a period."""
        stop = self.offsets[series] + np.minimum(np.maximum(at - self.start[series] + 1, 0), self.sizes[series])
        return rows.searchsorted(stop) - rows.searchsorted(self.offsets[series])

    def count_before(self, rows: Ints) -> Ints:
        """For how many periods each cell's series had been on sale before it."""
        series = self.series_of(rows)
        return self.period_of(rows, series) - self.launch[series]

    def count_after(self, rows: Ints) -> Ints:
        return self.offsets[self.series_of(rows) + 1] - rows - 1

    def rows(self, series: Ints, first: Ints, sizes: Ints) -> Ints:
        """The positions of `sizes` periods of each series, from `first` on."""
        return ranges(self.row_of(series, first), sizes)

    def grid(self, series: Ints, first: Ints, length: int) -> tuple[Ints, Bools]:
        """(n, length) positions from `first` on, held within each series, and which of them are real."""
        wanted, sizes = self.row_of(series, first)[:, None] + np.arange(length), self.sizes[series, None]
        lowest = np.minimum(self.offsets[series, None], len(self.y) - 1)
        positions = wanted.clip(lowest, lowest + np.maximum(sizes - 1, 0))
        return positions, (positions == wanted) & (sizes > 0)

    def targets(self, series: Ints, first: Ints, length: int) -> Floats:
        """(n, length) targets as they were given, from `first` on, NaN outside each series."""
        positions, real = self.grid(series, first, length)
        return np.where(real, self.y[positions], np.nan)

    def has_mark(self, mark: np.uint8, series: Ints, first: Ints, length: int) -> Bools:
        """(n, length) whether each cell from `first` on has this mark."""
        if self.marks is None:
            return np.zeros((len(series), length), bool)
        positions, real = self.grid(series, first, length)
        return real & (self.marks[positions] & mark > 0)

    def numbers(self, feature: pd.Series) -> Floats:
        """Values of the known-future feature of this name, as floats. A label that `fit` did not see is NaN."""
        return self._numbers(feature.name, array_of(feature))

    def feature_numbers(self, series: Ints, first: Ints, length: int) -> Floats:
        """(features, n, length) known-future features from `first` on, NaN outside each series."""
        out = np.empty((len(self.keys.columns.dynamic), len(series), length))
        if len(out):
            positions, real = self.grid(series, first, length)
            for layer, column in zip(out, self.keys.columns.dynamic, strict=True):
                values = self.feature_arrays[column].take(positions.ravel())
                layer[:] = self._numbers(column, values).reshape(layer.shape)
                layer[~real] = np.nan
        return out

    def planned_numbers(self, features: pd.DataFrame, n: int, horizon: int) -> Floats:
        """(features, n, horizon) from a table with `horizon` rows for each of `n` forecasts in turn."""
        return np.reshape([self.numbers(values) for _, values in features.items()], (features.shape[1], n, horizon))

    def future(self, series: Ints, origin: Ints, horizon: int) -> pd.DataFrame:
        """Features for `horizon` rows after each origin; past a series' end, its last row stands in."""
        positions = self.grid(series, origin + 1, horizon)[0].ravel()
        return table_at({name: self.feature_arrays[name] for name in self.keys.columns.dynamic}, positions)

    def table(self, series: Ints, first: Ints, last: Ints, y: Floats | None = None) -> pd.DataFrame:
        """The periods `first` to `last` of each series, as a pandas frame of all columns, or with another `y`."""
        sizes = np.maximum(last - first + 1, 0)
        positions, owner = self.rows(series, first, sizes), np.repeat(series, sizes)
        statics = {column: values.array.take(owner) for column, values in self.keys.statics.items()}
        columns, features = self.keys.columns, {**statics, **table_at(self.feature_arrays, positions)}
        answers = {
            columns.target: self.y[positions] if y is None else y,
            **{name: features[name] for name in columns.in_order(features)},
        }
        return self.keys.table(owner, ranges(first, sizes), answers)

    def as_given(self, last: int | None = None, series: Ints | None = None) -> pd.DataFrame:
        """The last periods, or all, of these series or of all, with the user's columns and flags."""
        series, columns = self.keys.order if series is None else series, self.keys.columns
        first = (self.start if last is None else np.maximum(self.start, self.end - last + 1))[series]
        marks = None if self.marks is None else self.marks[self.rows(series, first, self.end[series] - first + 1)]
        table = with_flags(self.table(series, first, self.end[series]), marks, columns)
        return table.astype(dict.fromkeys(columns.text, object))

    def until(self, last: int) -> Self:
        """The panel as it stood at a period; series that start later are empty."""
        sizes = np.clip(last - self.start + 1, 0, self.sizes)
        positions = ranges(self.offsets[:-1], sizes)
        marks, features = (
            None if self.marks is None else self.marks[positions],
            table_at(self.feature_arrays, positions),
        )
        vintages = self.vintages and tuple(each for each in self.vintages if each.cut <= last)
        cells = {"offsets": offsets_of(sizes), "y": self.y[positions], "features": features, "marks": marks}
        return replace(self, **cells, vintages=vintages)

    def with_drivers(self, input_size: int | None = None) -> Self:
        """With seasons, events and responses to features learned afresh, from no more than so many periods."""
        return self._with_same_cells(vintages=fit_vintages(self, input_size))

    def following(self, base: Panel) -> Self:
        """With the settings and drivers of a panel that it extends, but no own effects that new rows could change."""
        vintages = base.vintages and tuple(replace(each, own_effects=None) for each in base.vintages)
        return replace(self, cleans=base.cleans, events=base.events, vintages=vintages)

    def with_own_effects(self, base: Panel, restated: Ints) -> Self:
        """With the own effects of a panel that it extends, given the period from which each series was restated."""
        if not base.vintages:
            return self
        # Rows that come late may be dated before the last training, as restated ones are.
        changed, late = restated.copy(), np.flatnonzero(self.end[: len(base.end)] > base.end)
        changed[late] = np.minimum(changed[late], base.end[late] + 1)
        newest = base.vintages[-1].keeping_own(self, changed if self.events is base.events else None)
        return self._with_same_cells(vintages=(*base.vintages[:-1], newest))

    def relabelled(self, keys: Keys) -> Self:
        """The same cells, with their ids or times in another form."""
        return self._with_same_cells(keys=keys)

    def using(self, features: Collection[str]) -> Self:
        """With these known-future features in use, and the others spare. Weights and closures are no features here."""
        columns = self.keys.columns
        held = sorted({*columns.dynamic, *columns.spare} - {columns.closed}, key=str)
        dynamic, spare = (tuple(name for name in held if (name in features) is used) for used in (True, False))
        keys = replace(self.keys, columns=replace(columns, dynamic=dynamic, spare=spare, weight=None))
        return replace(self, keys=keys, features=self.features[[*dynamic, *spare]])

    def _with_same_cells(self, **changes: Any) -> Self:
        """What is known of the cells is not worked out again."""
        panel = replace(self, **changes)
        vars(panel).update(knowledge=self.knowledge, launch=self.launch, is_known=self.is_known)
        return panel

    def _numbers(self, name: str, values: Array) -> Floats:
        ranks = self.keys.ranks.get(name)
        if ranks is None:
            return as_numbers(values)
        return np.append(ranks, np.nan)[np.minimum(values.codes.astype(np.int64), len(ranks))]
