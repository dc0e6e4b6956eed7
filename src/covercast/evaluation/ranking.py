"""Rank forecasters on the forecasts that all of them made, and say which differences are beyond luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Floats, Ints
from covercast.core.columns import bound_columns, bound_name
from covercast.core.levels import label, tails
from covercast.core.metrics import covers, pinball
from covercast.errors import InputError
from covercast.evaluation.coverage import CoverageRecord
from covercast.evaluation.intervals import read_intervals
from covercast.evaluation.scoring import By, evaluate
from covercast.evaluation.track_record import issued
from covercast.panel.frames import Columns, to_pandas
from covercast.panel.marks import STOCKOUT_COLUMN

YOURS, AUTO, NAIVE = "yours", "auto", "naive"
WORTHWHILE = 0.02
"""A smaller gain on one backtest is no reason to change anything."""
# Their bounds are the deciles. The far tails alone would let a few surprises decide.
_RANKED_LEVELS = (20.0, 40.0, 60.0, 80.0)


@dataclass(frozen=True)
class Contender:
    """A calibrated model, whose `kind` is `YOURS`, `AUTO` or `NAIVE`."""

    kind: str
    calibration: Calibration

    @property
    def model(self) -> str:
        return AUTO if self.kind == AUTO else self.calibration.model

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        if self.kind == YOURS:
            is_mixed = self.calibration.combine and self.model != "combined"
            return f"your model ({self.model}{', combined' * is_mixed})"
        return "covercast's auto" if self.kind == AUTO else f"the {self.model} forecast"


@dataclass(frozen=True)
class Ranking:
    """Contenders' forecasts of the same cells.

    Attributes:
        cells: the id, time, `cutoff` and demand of each.
        points: (contenders, cells).
        bounds: (contenders, levels, 2, cells).
        losses: (contenders, cells) the mean pinball loss of the deciles, by which they are ranked.
        absent: why each kind of rival that is not here could not be ranked.
    """

    contenders: Sequence[Contender]
    cells: pd.DataFrame
    columns: Columns
    levels: Sequence[float]
    points: Floats
    bounds: Floats
    losses: Floats
    absent: Mapping[str, str]

    @classmethod
    def of(
        cls, contenders: Sequence[Contender], origins: Ints, levels: Sequence[float], absent: Mapping[str, str]
    ) -> Self:
        backtest, levels = contenders[0].calibration.backtest, sorted(levels)
        every = [*levels, *_RANKED_LEVELS]

        def forecasts(each: Calibration) -> Floats:
            """(point and bounds, pairs, horizon) on the first contender's pairs."""
            found, at = issued(each, origins, sorted(set(every))), backtest.positions_in(each.backtest)
            names = [each.model, *(bound_name(each.model, q) for level in every for q in tails(level))]
            blank = np.full(each.backtest.actual.shape, np.nan)
            return np.where(at[:, None] >= 0, [found.get(name, blank)[at] for name in names], np.nan)

        values = np.array([forecasts(each.calibration) for each in contenders])
        shared = ~np.isnan(values).any(axis=(0, 1))
        if not shared.any():
            raise InputError("No later forecast has an actual to compare on: use more windows or history.")
        # Demand, and not sales: whether a stock-out counts would otherwise depend on each contender's bound.
        columns, number = backtest.panel.keys.columns, np.arange(shared.size).reshape(shared.shape)
        cells = to_pandas(backtest.frame(shared, {columns.target: number.astype(float)}), "cells")
        at = cells[columns.target].to_numpy(np.int64)
        cells = cells.drop(columns=[STOCKOUT_COLUMN] * bool(columns.stockout))
        cells[columns.target] = backtest.actual.ravel()[at]
        values = values.reshape(*values.shape[:2], -1)[:, :, at]
        points, bounds, deciles = np.split(values, [1, 1 + 2 * len(levels)], axis=1)
        # A decile that is infinite for any contender is the point forecast for all.
        deciles = np.where(np.isfinite(deciles).all(axis=0), deciles, points)
        q = np.ravel([tails(level) for level in _RANKED_LEVELS])[:, None]
        losses = pinball(backtest.actual.ravel()[at], deciles, q).mean(axis=1)
        bounds = bounds.reshape(len(contenders), len(levels), 2, -1)
        return cls(contenders, cells, columns, levels, points[:, 0], bounds, losses, absent)

    @cached_property
    def record(self) -> CoverageRecord:
        """The cells' series and dates, row for row."""
        frame = self._frame(self.bounds[0])
        return CoverageRecord(read_intervals(frame, None, None, None, self.columns))

    @cached_property
    def errors(self) -> Floats:
        """(contenders, cells) the absolute errors of the point forecasts."""
        return np.abs(self.cells[self.columns.target].to_numpy() - self.points)

    def scores(self, by: By = None) -> list[pd.DataFrame]:
        """A table for each contender, with a row for each level and group."""

        def scored(bounds: Floats) -> pd.DataFrame:
            return evaluate(self._frame(bounds), by=by, **self.columns.keywords).drop(columns="model")

        def means(values: Floats) -> Floats:
            """As the width of intervals from zero, they are grouped just as the scores are."""
            return scored(np.broadcast_to([0 * values, values], self.bounds.shape[1:]))["width"].to_numpy()

        losses = list(map(means, self.losses))
        naive = np.nan if self._naive is None else losses[self._naive]
        parts = []
        for k, each in enumerate(self.contenders):
            table = scored(self.bounds[k])
            first = {"rank": self._ranks[k], "forecaster": each.kind, "model": each.model}
            last: dict[str, Any] = {
                "mae": means(self.errors[k]),
                "loss": losses[k],
                "relative_loss": relative(losses[k], naive),
            }
            if taken := [name for name in table if name in (*first, *last, "verdict")]:
                raise InputError(f"Cannot score by {taken}, as the result has such a column of its own. Rename it.")
            parts.append(pd.DataFrame({**first, **table, **last}))
        return parts

    def summary(self) -> pd.DataFrame:
        """A row for each contender over all levels, from the best on, with a column such as `coverage_80` for each."""
        y, loss = self.cells[self.columns.target].to_numpy(), self.losses.mean(axis=1)
        hits = covers(y, self.bounds[:, :, 0], self.bounds[:, :, 1]).mean(axis=2)
        # An infinite interval covers by saying nothing.
        hits[np.isinf(self.bounds).any(axis=(2, 3))] = np.nan
        table = {
            "rank": self._ranks,
            "forecaster": [each.kind for each in self.contenders],
            "model": [each.model for each in self.contenders],
            "loss": loss,
            "relative_loss": relative(loss, np.nan if self._naive is None else loss[self._naive]),
            "mae": self.errors.mean(axis=1),
            **{f"coverage_{label(level)}": hits[:, k] for k, level in enumerate(self.levels)},
        }
        return pd.DataFrame(table).iloc[self._order]

    def gain(self, one: int, other: int) -> float:
        """The share of the other's loss that one contender saves; zero unless it is worthwhile and beyond luck."""
        ours, theirs = self.losses[one], self.losses[other]
        # Where both are exact, their rounding errors are no evidence.
        least = max(WORTHWHILE * theirs.mean(), 1e-6 * self.cells[self.columns.target].abs().mean())
        is_clear = (theirs - ours).mean() > max(least, self.record.margin(theirs - ours))
        return float(1 - ours.mean() / theirs.mean()) if is_clear else 0.0

    @cached_property
    def verdict(self) -> str:
        """The user's best model against "auto", and each against the naive forecast."""
        best = {self.contenders[k].kind: int(k) for k in self._order[::-1]}
        entrants = [best[kind] for kind in (YOURS, AUTO, NAIVE) if kind in best]
        clauses = self._among_three(*entrants) if len(entrants) == 3 else starmap(self._duel, pairwise(entrants))
        text = "; ".join(clauses) or "there is no other forecast to compare with"
        return f"{text if text.startswith('covercast') else text[0].upper() + text[1:]}."

    def _among_three(self, yours: int, auto: int, naive: int) -> list[str]:
        first, second = sorted([yours, auto], key=lambda k: self._ranks[k])
        opening, name = self._duel(yours, auto), self.contenders[naive].name
        gains = [self.gain(k, naive) for k in (first, second)]
        if all(gains):
            return [opening, f"both beat {name}"]
        if not any([*gains, self.gain(naive, first), self.gain(naive, second)]):
            return [opening, f"neither is clearly better than {name}"]
        if gains[0] and self.gain(first, second):
            return [f"{opening} and {name} by {gains[0]:.0%}"]
        return [opening, self._duel(first, naive), self._duel(second, naive)]

    def _duel(self, one: int, other: int) -> str:
        for winner, loser in ((one, other), (other, one)):
            if gain := self.gain(winner, loser):
                return f"{self.contenders[winner].name} beats {self.contenders[loser].name} by {gain:.0%}"
        return f"{self.contenders[one].name} and {self.contenders[other].name} are too close to call"

    @cached_property
    def _ranks(self) -> Ints:
        return pd.Series(self.losses.mean(axis=1)).rank(method="min").to_numpy(np.int64)

    @cached_property
    def _order(self) -> Ints:
        return self._ranks.argsort(kind="stable")

    @cached_property
    def _naive(self) -> int | None:
        return next((k for k, each in enumerate(self.contenders) if each.kind == NAIVE), None)

    def _frame(self, bounds: Floats) -> pd.DataFrame:
        by_level = {level: (low, high) for level, (low, high) in zip(self.levels, bounds, strict=True)}
        return self.cells.assign(**bound_columns("contender", by_level))


def relative(loss: Floats, other: Floats | float) -> Floats:
    """One loss over another; NaN where that is zero or infinite."""
    return loss / np.where(np.isfinite(other) & (other > 0), other, np.nan)
