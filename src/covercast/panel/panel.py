"""A checked panel, as flat arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges
from covercast.core.frozen import Frozen
from covercast.panel.frames import as_numbers
from covercast.panel.keys import Keys


@dataclass(frozen=True, eq=False)
class Panel(Frozen):
    """Series without gaps, stored end to end.

    Attributes:
        start: each series' first period.
        offsets: where each series starts in `y`, followed by the total size.
        y: the target. It is NaN only between the windows of a cross-validation frame.
        features: the known-future features and weights, row for row with `y`.
    """

    keys: Keys
    start: Ints
    offsets: Ints
    y: Floats
    features: pd.DataFrame

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def end(self) -> Ints:
        """Each series' last period."""
        return self.start + self.sizes - 1

    @cached_property
    def first_fraction(self) -> float:
        """The first period with a value that is not whole, or infinity."""
        return float(self._first_period(np.abs(self.y - np.rint(self.y)) > 0).min(initial=np.inf))

    @cached_property
    def first_negative(self) -> Floats:
        """The first period in which each series was below zero, or infinity."""
        return self._first_period(self.y < 0)

    def _first_period(self, marked: Bools) -> Floats:
        rows = np.flatnonzero(marked)
        first = np.append(rows, len(self.y))[np.searchsorted(rows, self.offsets[:-1])]
        return np.where(first < self.offsets[1:], self.start + first - self.offsets[:-1], np.inf)

    def rows(self, series: Ints, first: Ints, sizes: Ints) -> Ints:
        """The positions of `sizes` periods of each series, from `first` on."""
        return ranges(self.offsets[series] + first - self.start[series], sizes)

    def grid(self, series: Ints, first: Ints, length: int) -> tuple[Ints, Bools]:
        """(n, length) positions from `first` on, held within each series, and which of them are real."""
        at = (first - self.start[series])[:, None] + np.arange(length)
        held = np.maximum(np.minimum(at, self.sizes[series, None] - 1), 0)
        positions = np.minimum(self.offsets[series, None] + held, len(self.y) - 1)
        return positions, (at >= 0) & (at < self.sizes[series, None])

    def targets(self, series: Ints, first: Ints, length: int) -> Floats:
        """(n, length) targets from `first` on, NaN outside each series."""
        positions, real = self.grid(series, first, length)
        return np.where(real, self.y[positions], np.nan)

    def numbers(self, feature: pd.Series) -> Floats:
        """Values of the known-future feature of this name, as floats. A label that `fit` did not see is NaN."""
        ranks = self.keys.ranks.get(feature.name)
        if ranks is None:
            return as_numbers(feature)
        return np.append(ranks, np.nan)[np.minimum(feature.array.codes.astype(np.int64), len(ranks))]

    def feature_numbers(self, series: Ints, first: Ints, length: int) -> Floats:
        """(features, n, length) known-future features from `first` on, NaN outside each series."""
        out = np.empty((len(self.keys.columns.dynamic), len(series), length))
        if len(out):
            positions, real = self.grid(series, first, length)
            for layer, column in zip(out, self.keys.columns.dynamic, strict=True):
                values = pd.Series(self.features[column].array.take(positions.ravel()), name=column)
                layer[:] = self.numbers(values).reshape(layer.shape)
                layer[~real] = np.nan
        return out

    def future(self, series: Ints, origin: Ints, horizon: int) -> pd.DataFrame:
        """Features for `horizon` rows after each origin; past a series' end, its last row stands in."""
        positions = self.grid(series, origin + 1, horizon)[0].ravel()
        return self._features_at(positions)[list(self.keys.columns.dynamic)]

    def table(self, series: Ints, first: Ints, last: Ints) -> pd.DataFrame:
        """The periods `first` to `last` of each series, as a pandas frame with every column."""
        sizes = np.maximum(last - first + 1, 0)
        positions, owner = self.rows(series, first, sizes), np.repeat(series, sizes)
        statics = {column: values.array.take(owner) for column, values in self.keys.statics.items()}
        columns, features = self.keys.columns, {**statics, **self._features_at(positions)}
        answers = {columns.target: self.y[positions], **{name: features[name] for name in columns.in_order(features)}}
        return self.keys.table(owner, ranges(first, sizes), answers)

    def until(self, last: int) -> Self:
        """The panel as it stood at a period; series that start later are empty."""
        sizes = np.clip(last - self.start + 1, 0, self.sizes)
        positions = ranges(self.offsets[:-1], sizes)
        return replace(self, offsets=offsets_of(sizes), y=self.y[positions], features=self._features_at(positions))

    def without_features(self) -> Self:
        """The targets and static columns alone."""
        keys = replace(self.keys, columns=replace(self.keys.columns, dynamic=(), weight=None))
        return replace(self, keys=keys, features=self.features[[]])

    def _features_at(self, positions: Ints) -> pd.DataFrame:
        columns = {column: values.array.take(positions) for column, values in self.features.items()}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(positions)), copy=False)
