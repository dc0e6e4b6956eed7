"""A planner's changes to a forecast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import Floats
from covercast.core.sums import stretch, weighted_mean
from covercast.errors import InputError
from covercast.panel.frames import Frame, a_few_rows, numeric_column, to_pandas
from covercast.panel.lookup import match_rows


@dataclass(frozen=True)
class Adjustment:
    """Each (pairs, horizon) single step's forecast becomes `factor` times its `value`, or times the `original`.

    Attributes:
        original: the point forecasts before any change.
        value: NaN where there is none.
    """

    original: Floats
    factor: Floats
    value: Floats

    @classmethod
    def none(cls, original: Floats) -> Self:
        return cls(original, np.ones_like(original), np.full_like(original, np.nan))

    @property
    def unscaled(self) -> Floats:
        return np.where(np.isnan(self.value), self.original, self.value)

    @property
    def point(self) -> Floats:
        return self.factor * self.unscaled

    @property
    def change(self) -> Floats:
        return self.point - self.original

    def then(self, cells: Cells, factor: Floats, value: Floats, floor: Floats) -> Self:
        """With each row's new factor or value, or NaN, on top. A value of zero on a floor of zero is certain."""
        factors, values, at = self.factor.copy(), self.value.copy(), (cells.pair, cells.step)
        nothing = (value == 0) & (floor == 0)
        factors[at] = np.where(np.isnan(value), factors[at] * np.where(np.isnan(factor), 1, factor), ~nothing)
        values[at] = np.where(np.isnan(value) | nothing, values[at], value)
        return replace(self, factor=factors, value=values)

    def locate(self, calibration: Calibration, pairs: Backtest, future: Floats) -> LocationScale:
        """A value gets the spread that such a forecast would have, and a factor multiplies the whole distribution."""
        own = located = calibration.locate(pairs, future)
        kept, add_up = np.isnan(self.value), pairs.accumulate
        if kept.all() and (self.factor == 1).all():
            return own
        if len(rows := np.flatnonzero(~kept.all(axis=1))):
            some = pairs.take(rows)
            given = calibration.prediction(some)
            stand_in = None if given.stand_in is None else np.where(kept[rows], given.stand_in, np.nan)
            point = np.where(kept[rows], given.point, self.value[rows])
            # The learner's quantiles say nothing of a planner's value.
            quantiles = {q: np.where(kept[rows], values, np.nan) for q, values in given.quantiles.items()}
            given = replace(given, point=point, quantiles=quantiles, stand_in=stand_in)
            valued = calibration.locate(replace(some, predictions={calibration.model: given}), future[:, rows])
            located = LocationScale(*map(np.array, own.arrays))
            for held, values in zip(vars(located).values(), valued.arrays, strict=True):
                held[rows] = values
        # The centre may lie apart from the point forecast, and that distance stays in proportion.
        offset = (own.location - add_up(self.original)) * weighted_mean(kept * self.factor, abs(self.original), add_up)
        scale = located.scale * stretch(self.factor, abs(self.unscaled), add_up, calibration.growth)
        changed = replace(located, location=add_up(self.point) + offset, scale=scale)
        return own.where(add_up(~kept + np.abs(self.factor - 1)) == 0, changed)


def read_changes(table: Frame, rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """The factor and the value of each of a forecast's `rows`, which hold the id and the time."""
    table = to_pandas(table, "The adjustments")
    id_col, time_col = rows.columns[:2]
    changes = [column for column in ("factor", "value") if column in table]
    keys = [column for column in (id_col, time_col) if column in table]
    # A key under another name would otherwise change every date, or every series.
    others = [column for column in table if column not in (*keys, *changes)]
    if not (changes and keys) or (others and len(keys) < 2):
        raise InputError(
            f"The adjustments need a column 'factor' or 'value', and '{id_col}' and '{time_col}', but have "
            f"{list(table)}. With just one of those two keys and no other column, a row stands for all dates or series."
        )
    if table.empty:
        return np.full(len(rows), np.nan), np.full(len(rows), np.nan)
    factor, value = (
        numeric_column(table, name, "the adjustments") if name in changes else np.full(len(table), np.nan)
        for name in ("factor", "value")
    )
    wrong = (np.isnan(factor) == np.isnan(value)) | (factor < 0) | np.isinf(factor) | np.isinf(value)
    if wrong.any():
        raise InputError(
            f"Each adjustment needs either a factor of at least 0 or a value, but not {a_few_rows(table, wrong, keys)}."
        )
    at = match_rows(rows[keys], table, "The table of adjustments", every=False, by_time=keys == [time_col])
    if (unused := ~np.isin(np.arange(len(table)), at)).any():
        raise InputError(f"The adjustments for {a_few_rows(table, unused, keys)} match no row of the forecast.")
    return np.append(factor, np.nan)[at], np.append(value, np.nan)[at]
