"""Point forecasts waiting to be calibrated, and the frames that their answers go out in."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.core.arrays import Floats, Ints
from covercast.core.columns import Bounds, bound_columns, chosen_model, raw_name
from covercast.core.frozen import Frozen
from covercast.core.levels import label, tails
from covercast.core.ranks import scores_needed
from covercast.errors import InputError, TooFewScoresWarning, caller_stacklevel
from covercast.forecast.adjustment import Adjustment
from covercast.panel.frames import Array, Frame, array_of, numeric_column
from covercast.panel.lookup import keyed_values

# A total's frame looks like one date's, so pandas frames carry this in `attrs` for `evaluate` to see.
TOTAL_MARK = "total_over_steps"


@dataclass(frozen=True, eq=False)
class PointForecasts(Frozen):
    """The rows of a forecast: some steps (from 0) of some (series, origin) pairs.

    Attributes:
        pairs: the point forecasts, with the panel that they follow.
        future: (features, pairs, horizon) the known-future features.
        extras: the user's other columns, row for row.
        shows_cutoff: whether frames name each row's origin.
        members: for groups of series, the forecast that they add up.
        member_of: the group of each of that forecast's pairs.
        member_means: the sum of that forecast's means, row for row.
        adjustment: the point forecasts of single steps that a planner has changed, or that these rows add up.
        combined_by: for totals of combined steps, those steps' calibration and the learner's own forecasts.
    """

    pairs: Backtest
    future: Floats
    pair: Ints
    step: Ints
    extras: pd.DataFrame
    shows_cutoff: bool = False
    members: PointForecasts | None = None
    member_of: Ints | None = None
    member_means: Floats | None = None
    adjustment: Adjustment | None = None
    combined_by: tuple[Calibration, Backtest] | None = None

    @property
    def is_sum(self) -> bool:
        """Whether rows add up steps or series."""
        return self.pairs.is_total or self.members is not None

    def take(self, rows: Ints) -> Self:
        """These rows, in this order; rows may repeat."""
        means = None if self.member_means is None else self.member_means[rows]
        extras = self.extras.iloc[rows].reset_index(drop=True)
        return replace(self, pair=self.pair[rows], step=self.step[rows], extras=extras, member_means=means)

    def cells(self, calibration: Calibration) -> Cells:
        if self.adjustment is None:
            located = calibration.locate(self.pairs, self.future)
        else:
            located = self.adjustment.locate(calibration, self.pairs, self.future)
        cells = Cells(self.pairs, located, self.pair, self.step)
        if self.member_means is None:
            return cells
        return _with_means(calibration, cells, self.member_means, self.columns(calibration, cells)[calibration.model])

    def columns(self, calibration: Calibration, cells: Cells) -> dict[str, Floats]:
        """Each row's point forecasts."""
        columns = calibration.point_columns(cells)
        if self.combined_by is not None:
            own = self.combined_by[0].point(self.combined_by[1])
            columns[raw_name(calibration.model)] = cells.of(self.pairs.accumulate(own))
        if self.adjustment is not None:
            columns[calibration.model] = cells.of(self.pairs.accumulate(self.adjustment.point))
        return columns

    def values(self, value: Any, name: str) -> Floats:
        """One number for each row, as `Forecast.values` reads it."""
        keys, series = self.pairs.panel.keys, self.pairs.series[self.pair]
        if not isinstance(value, str):
            return keyed_values(keys, series, self.pairs.origin[self.pair] + 1 + self.step, value, name)
        if value in self.extras:
            return numeric_column(self.extras, value, "X_df")
        if value in keys.statics:
            return numeric_column(keys.statics, value, "the static columns")[series]
        known = list(dict.fromkeys([*self.extras, *keys.statics]))
        raise InputError(f"{name}='{value}' is not a column of X_df or a static column; those are {known}.")

    def by_pair(self, rows: Floats) -> Floats:
        """(pairs, horizon) a value for each row, and NaN elsewhere."""
        values = np.full((len(self.pairs), self.pairs.horizon), np.nan)
        values[self.pair, self.step] = rows
        return values

    def table(self, answers: Mapping[str, Any]) -> pd.DataFrame:
        """The keys of each row and the answers, in pandas."""
        table = pd.DataFrame({**{name: values.copy() for name, values in self._keys.items()}, **answers}, copy=False)
        if self.pairs.is_total:
            table.attrs[TOTAL_MARK] = True
        return table

    def frame(self, answers: Mapping[str, Any]) -> Frame:
        """The keys of each row and the answers, in the user's kind of frame."""
        return self.pairs.panel.keys.to_native(self.table(answers))

    def intervals(self, calibrations: Sequence[Calibration], levels: Sequence[float]) -> Frame:
        """Each model's point forecast and intervals."""
        answers: dict[str, Floats] = {}
        for calibration in calibrations:
            cells = self.cells(calibration)
            answers |= self.with_bounds(calibration, cells, calibration.intervals(cells, levels))
        return self.frame(answers)

    def with_bounds(self, calibration: Calibration, cells: Cells, bounds: Bounds) -> dict[str, Floats]:
        """The point columns and the bounds. A closed day's interval still reaches any forecast of the learner's own."""
        columns = self.columns(calibration, cells)
        if not self.is_sum and (closed := cells.of(self.pairs.closed)).any():
            point, is_count = columns[calibration.model], calibration.support(self.pairs).discrete[cells.pair, 0]
            point = np.where(is_count, np.rint(point), point)
            bounds = {
                level: (low, np.where(closed, np.maximum(high, point), high)) for level, (low, high) in bounds.items()
            }
        return columns | _interval_columns(calibration.model, bounds)

    @cached_property
    def _keys(self) -> dict[str, Array]:
        keys, origin = self.pairs.panel.keys, self.pairs.origin[self.pair]
        cutoff = {"cutoff": array_of(keys.calendar.times(origin))} if self.shows_cutoff else {}
        return keys.arrays(self.pairs.series[self.pair], origin + 1 + self.step) | cutoff


def _with_means(calibration: Calibration, cells: Cells, means: Floats, point: Floats) -> Cells:
    """Moved so that their distributions have these means.

    No backtest has checked that move, so a tail reaches back to where each stood, and to its point forecast.
    """
    moves, (below, above) = np.zeros((2, *cells.located.scale.shape)), cells.located.tails
    moves[:, cells.pair, cells.step] = np.nan_to_num(means - np.array([calibration.distribution(cells).mean(), point]))
    below, above = np.maximum(below + moves[0].clip(0), moves[1]), np.maximum(above - moves[0].clip(max=0), -moves[1])
    cells = replace(cells, located=cells.located.with_tails(below, above))
    # A floor holds part of each move back, so it takes a few.
    for _ in range(3):
        location = cells.located.location.copy()
        location[cells.pair, cells.step] += np.nan_to_num(means - calibration.distribution(cells).mean())
        cells = replace(cells, located=replace(cells.located, location=location))
    return cells


def chosen(calibrations: Sequence[Calibration], model: str | None) -> Calibration:
    """The calibration of the model named, or of the only one."""
    by_name = {calibration.model: calibration for calibration in calibrations}
    return by_name[chosen_model(list(by_name), model)]


def _interval_columns(model: str, bounds: Bounds) -> dict[str, Floats]:
    """The bounds by column, with a warning if any is infinite."""
    for level, (low, high) in bounds.items():
        warn_if_infinite(f"{label(level)}% interval of {model}", tails(level)[1], np.maximum(-low, high))
    return bound_columns(model, bounds)


def warn_if_infinite(what: str, probability: float, values: Floats) -> None:
    n_infinite = np.count_nonzero(np.isinf(values))
    if n_infinite:
        warnings.warn(
            f"The {what} is infinite in {n_infinite:,} of {len(values):,} rows: it takes at least "
            f"{scores_needed(probability):,} scores in a pool (more with recency weights, or after a run of misses "
            "in an adaptive engine). Use more windows, a wider pool or a lower level; summary() shows each pool.",
            TooFewScoresWarning,
            stacklevel=caller_stacklevel(),
        )
