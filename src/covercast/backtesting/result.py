"""The result of a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints, running_sums
from covercast.core.frozen import Frozen
from covercast.learners.prediction import Predictions, map_arrays, to_columns
from covercast.panel.frames import Frame
from covercast.panel.marks import CLOSED, STOCKOUT, STOCKOUT_COLUMN
from covercast.panel.panel import Panel


@dataclass(frozen=True, eq=False)
class Backtest(Frozen):
    """Forecasts from (series, origin) pairs, in order of origin, with the panel that holds their actuals.

    It comes from `backtest`, or a fitted model's `backtest_`. `len` counts the pairs.

    Attributes:
        series: the series of each pair.
        origin: the last period that each pair's forecast saw.
        predictions: each model's forecasts of single steps; NaN on steps that wait for their features.
        is_total: whether step `h` stands for the sum of the steps up to `h`.
        skipped: how many of the first steps such sums leave out.
        panel: the history of all series (internal).
        planned_closures: (pairs, horizon) for forecasts past the history, the steps that will be closed (internal).

    Examples:
        >>> from covercast import backtest
        >>> from covercast.datasets import load_grocery
        >>> result = backtest("auto", load_grocery().head(730), horizon=3, n_windows=4)
        >>> len(result), result.predictions["lgbm"].point.shape
        (8, (8, 3))
    """

    panel: Panel
    series: Ints
    origin: Ints
    predictions: Predictions
    is_total: bool = False
    skipped: int = 0
    planned_closures: Bools | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        series, origin = (np.concatenate([getattr(part, name) for part in parts]) for name in ("series", "origin"))
        predictions = map_arrays(lambda *arrays: np.concatenate(arrays), *(part.predictions for part in parts))
        return cls(parts[0].panel, series, origin, predictions).sorted()

    def __len__(self) -> int:
        return len(self.series)

    def __repr__(self) -> str:
        return (
            f"Backtest(models={self.models}, horizon={self.horizon}, "
            f"origins={len(np.unique(self.origin))}, series={len(np.unique(self.series))})"
        )

    @property
    def models(self) -> list[str]:
        """The names of the forecast columns."""
        return list(to_columns(self.predictions))

    @property
    def horizon(self) -> int:
        """The number of steps."""
        return int(next(iter(self.predictions.values())).point.shape[1])

    @property
    def periods(self) -> Floats:
        """(horizon,) how many periods each step stands for."""
        return self.accumulate(np.ones(self.horizon))

    @cached_property
    def actual(self) -> Floats:
        """(pairs, horizon) the demand that forecasts are scored against, NaN where it is not known."""
        return self.accumulate(self.step_actual)

    @cached_property
    def step_actual(self) -> Floats:
        return self.panel.knowledge.outcomes(self.series, self.origin + 1, self.horizon, self.is_total)

    @cached_property
    def closed(self) -> Bools:
        if self.planned_closures is not None:
            return self.planned_closures
        return self.panel.has_mark(CLOSED, self.series, self.origin + 1, self.horizon)

    def if_open(self, steps: Floats) -> Floats:
        return np.where(self.closed & ~np.isnan(steps), 0.0, steps) if self.closed.any() else steps

    @property
    def scored(self) -> Bools:
        """(pairs, horizon) where there is both a forecast and an outcome."""
        return ~np.isnan(self.actual + self.point(next(iter(self.predictions))))

    def is_complete(self, n_steps: int) -> Bools:
        """The windows that are over, and whose first steps are known but for closed days and short holes."""
        return replace(self, is_total=True).scored[:, n_steps - 1]

    def point(self, model: str) -> Floats:
        """(pairs, horizon) a model's point forecasts of `actual`."""
        return self.accumulate(self.if_open(self.predictions[model].point))

    def accumulate(self, steps: Floats) -> Floats:
        return running_sums(steps, self.skipped) if self.is_total else steps

    def totals(self, skipped: int = 0) -> Self:
        """The backtest of running totals."""
        return replace(self, is_total=True, skipped=skipped)

    def take(self, pairs: Ints) -> Self:
        """These pairs alone."""
        predictions = map_arrays(lambda values: values[pairs], self.predictions)
        planned = None if self.planned_closures is None else self.planned_closures[pairs]
        series, origin = self.series[pairs], self.origin[pairs]
        return replace(self, series=series, origin=origin, predictions=predictions, planned_closures=planned)

    def sorted(self) -> Self:
        """The pairs by origin, and within one in an order that the ids' dtype cannot change."""
        return self.take(np.lexsort((self.panel.keys.hashes[self.series], self.origin)))

    def until(self, last: int) -> Self:
        """The backtest as it stood at a period."""
        return replace(self.take(np.flatnonzero(self.origin <= last)), panel=self.panel.until(last))

    def positions_in(self, other: Backtest) -> Ints:
        """Where each pair is in an earlier backtest of the same panel, or -1."""
        width = len(self.panel.keys)
        theirs, ours = other.origin * width + other.series, self.origin * width + self.series
        order = np.argsort(theirs)
        at = order[np.minimum(np.searchsorted(theirs[order], ours), len(order) - 1)]
        return np.where(theirs[at] == ours, at, -1)

    def to_frame(self) -> Frame:
        """The forecasts beside their actuals, in Nixtla's cross-validation layout.

        Returns:
            A row for each origin, series and step whose actual is known: the id, the time, `cutoff`, the target as it
            was given, `stockout` if those were flagged, and each model's `{model}` with any bounds of its own.

        Examples:
            >>> from covercast import backtest
            >>> from covercast.datasets import load_grocery
            >>> list(backtest("auto", load_grocery().head(730), horizon=3, n_windows=4).to_frame())
            ['unique_id', 'ds', 'cutoff', 'y', 'lgbm']
        """
        return self.frame(self.scored, to_columns(self.predictions))

    def frame(self, cells: Bools, answers: dict[str, Floats]) -> Frame:
        """The cross-validation layout of some (pairs, horizon) cells, by cutoff, id and time."""
        keys = self.panel.keys
        order = np.lexsort((np.argsort(keys.order)[self.series], self.origin))
        row, step = np.nonzero(cells[order])
        pair, window = order[row], (self.series, self.origin + 1, self.horizon)
        columns = {
            "cutoff": keys.calendar.times(self.origin[pair]),
            keys.columns.target: self.accumulate(self.panel.targets(*window))[pair, step],
            **({STOCKOUT_COLUMN: self.panel.has_mark(STOCKOUT, *window)[pair, step]} if keys.columns.stockout else {}),
            **{name: values[pair, step] for name, values in answers.items()},
        }
        return keys.to_native(keys.table(self.series[pair], self.origin[pair] + 1 + step, columns))
