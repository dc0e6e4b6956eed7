"""Forecasts with what was known at their origins, as the combination and the spread models see them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from covercast import tuning
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Bools, Floats, Ints, running_sums
from covercast.panel.drivers.model import Driven


def window_length(season: int, horizon: int) -> int:
    """How many periods of history a case holds."""
    by_season = tuning.WINDOW_BY_SEASON.get(season, max(tuning.SHORTEST_WINDOW, int(tuning.WINDOW_SEASONS * season)))
    return max(by_season, min(tuning.WINDOW_HORIZONS * horizon, tuning.LONGEST_WINDOW_FOR_HORIZON))


@dataclass(frozen=True)
class Cases:
    """Forecasts of H steps from P (series, origin) pairs, each with what was known at its origin.

    covercast builds it for a `SpreadModel`. Build one by hand to test yours.

    Attributes:
        history: (P, L) the last L periods' demand up to the origin, NaN where it is unknown or set aside.
        step_point: (P, H) the learner's forecast of each single step, NaN on steps that were not forecast.
        step_actual: (P, H) the outcome of each single step, NaN where it is not known or is held out.
        past_features: (K, P, L) known-future features on the dates of `history`.
        future_features: (K, P, H) the same features on the forecast dates.
        series: (P,) a number for each series, the same for all of its pairs.
        origin: (P,) the origin, in periods on a calendar that all series share.
        season: periods in the calendar's shortest cycle, or 1 where there is none.
        discrete: (P, 1) or one for all: whether the target is a count.
        minimum: (P, 1) or one for all: the floor of a single step, or minus infinity.
        is_total: whether `point`, `actual` and `errors` are running totals over the steps up to h.
        weights: (P,) how much each pair is to count in a fit, or None for all alike.
        skipped: how many of the first steps the totals leave out. They are NaN there.
        step_tails: (2, P, H) how far the learner's own quantiles of each single step lie below and above its forecast,
            as the deviation of a normal law; NaN or None where it gave none.
        step_members: (M, P, H) how far each of several learners is from `step_point`, their mean; None for one learner.
        driven: what seasons, events and features are known to do, or None (internal).

    Examples:
        >>> import numpy as np
        >>> from covercast import Cases
        >>> history, point, actual = np.array([[4.0, 6.0]]), np.array([[5.0, 5.0]]), np.array([[7.0, 4.0]])
        >>> none, zero = np.zeros((0, 1, 2)), np.array([0])
        >>> Cases(history, point, actual, none, none, series=zero, origin=zero, season=7, is_total=True).errors.tolist()
        [[2.0, 1.0]]
    """

    history: Floats
    step_point: Floats
    step_actual: Floats
    past_features: Floats
    future_features: Floats
    series: Ints
    origin: Ints
    season: int
    discrete: Bools | bool = False
    minimum: Floats | float = -np.inf
    is_total: bool = False
    weights: Floats | None = None
    skipped: int = 0
    step_tails: Floats | None = None
    step_members: Floats | None = None
    driven: Driven | None = None

    @classmethod
    def of(cls, pairs: Backtest, point: Floats, discrete: Bools, minimum: Floats, future: Floats | None = None) -> Self:
        panel, horizon = pairs.panel, point.shape[1]
        length = window_length(panel.keys.calendar.season, horizon)
        # A forecast made after the history ends is sized by the last of it.
        last = np.minimum(pairs.origin, panel.end[pairs.series])
        history = panel.knowledge.evidence(pairs.series, last, length, if_open=panel.vintages is not None)
        past = panel.feature_numbers(pairs.series, last - length + 1, length)
        future = panel.feature_numbers(pairs.series, pairs.origin + 1, horizon) if future is None else future
        return cls(
            # Returns are no demand.
            np.maximum(history, np.where(minimum == 0, 0, -np.inf), out=history),
            point,
            pairs.step_actual,
            past,
            future,
            (panel.keys.hashes[pairs.series] >> np.uint64(12)).astype(np.int64),
            pairs.origin,
            panel.keys.calendar.season,
            discrete,
            minimum,
            pairs.is_total,
            skipped=pairs.skipped,
            driven=None if panel.vintages is None else panel.drivers.of(pairs.series, last, past, future),
        )

    @cached_property
    def point(self) -> Floats:
        """(P, H) the forecasts whose spread is wanted: of single steps, or of running totals."""
        return self.accumulate(self.step_point)

    @property
    def members(self) -> Floats:
        """(M, P, H) how far each of several learners is from `point`."""
        return np.zeros((0, *self.point.shape)) if self.step_members is None else self.accumulate(self.step_members)

    @cached_property
    def ages(self) -> Floats:
        """(P, 1) how many periods of history each pair has, counting none as one."""
        return np.maximum(np.isfinite(self.history).sum(axis=1, keepdims=True), 1.0)

    @property
    def is_new(self) -> Bools:
        """(P, 1) whether a series is too young for its values to say how it varies."""
        return self.ages < tuning.TREND_WIDTH

    @property
    def is_count(self) -> Bools:
        return np.broadcast_to(self.discrete, (len(self.series), 1))

    @property
    def mostly_counts(self) -> bool:
        return bool(np.mean(self.discrete) > tuning.COUNT_PANEL)

    @property
    def floored(self) -> Floats:
        return self.accumulate(np.maximum(self.step_point, self.minimum))

    @cached_property
    def actual(self) -> Floats:
        """(P, H) their outcomes."""
        return self.accumulate(self.step_actual)

    @cached_property
    def errors(self) -> Floats:
        """(P, H) `actual - point`."""
        return self.accumulate(self.step_actual - self.step_point)

    @property
    def periods(self) -> Floats:
        """(H,) how many periods each step stands for: one, or `h` for totals."""
        return self.accumulate(np.ones(self.step_point.shape[1]))

    def accumulate(self, steps: Any) -> Any:
        return running_sums(steps, self.skipped) if self.is_total else steps

    def steps(self) -> Self:
        return replace(self, is_total=False, skipped=0)

    def hiding(self, cells: Any = True) -> Self:
        return replace(self, step_actual=np.where(cells, np.nan, self.step_actual))

    def take(self, rows: slice | Ints) -> Self:
        by_pair = {
            name: getattr(self, name)[rows] for name in ("history", "step_point", "step_actual", "series", "origin")
        }
        layers = {
            name: getattr(self, name) for name in ("past_features", "future_features", "step_tails", "step_members")
        }
        by_feature: dict[str, Any] = {name: each[:, rows] for name, each in layers.items() if each is not None}
        by_pair["minimum"] = np.broadcast_to(self.minimum, (len(self.series), 1))[rows]
        by_pair["driven"] = self.driven and self.driven.take(rows)
        by_pair["discrete"] = self.is_count[rows]
        return replace(self, **by_pair, **by_feature, weights=None if self.weights is None else self.weights[rows])
