"""The calibration of running totals, as it is made from that of single steps and carried along with it."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.calibration.strata import Strata
from covercast.calibration.tracking import Tracking
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.frozen import Frozen
from covercast.learners.prediction import Prediction

if TYPE_CHECKING:
    from covercast.calibration.calibration import Calibration


@dataclass(frozen=True, eq=False)
class KeptTotals(Frozen):
    """All that sets a calibration of running totals apart from that of their steps.

    Attributes:
        point: (pairs, horizon) the combined forecasts that it adds up, or None for the learner's own.
    """

    point: Floats | None
    spread: SpreadModel
    held_out: LocationScale
    strata: Strata
    fitted_at: int
    undershoot: float
    tracking: Tracking | None

    @classmethod
    def of(cls, totals: Calibration, is_combined: bool) -> Self:
        point = totals.backtest.predictions[totals.model].point if is_combined else None
        return cls(point, *(getattr(totals, field.name) for field in fields(cls)[1:]))

    def beside[C: Calibration](self, steps: C) -> C:
        """The calibration that it stands for."""
        own = dict(vars(self))
        return replace(steps, combine=False, backtest=_summed(steps, own.pop("point")), totals=None, **own)

    def updated(self, before: Calibration, after: Calibration, kept: Ints, is_old: Bools) -> Self:
        """Carried on as the steps were: pairs were at `kept`, and the cells that are old stay as they were issued."""
        issued = np.nan if self.point is None else np.where(is_old, self.point[kept], np.nan)
        return self.of(before.of_totals().updated(totals_of(after, issued=issued), kept), after.combine)


def totals_of(steps: Calibration, skipped: int = 0, issued: Floats | float = np.nan) -> Backtest:
    """The backtest of running totals. Combined forecasts are worked out where none were `issued`."""
    if not steps.combine:
        return _summed(steps, None, skipped)
    point = np.full(steps.held_out.location.shape, issued)
    wanted = np.isnan(point) & ~np.isnan(steps.point(steps.backtest))
    if len(rows := np.flatnonzero(wanted.any(axis=1))):
        located = steps.held_out.take(rows)
        pair, step = np.nonzero(wanted[rows])
        point[wanted] = steps.point_columns(Cells(steps.backtest.take(rows), located, pair, step))[steps.model]
    return _summed(steps, point, skipped)


def _summed(steps: Calibration, point: Floats | None, skipped: int = 0) -> Backtest:
    predictions = steps.backtest.predictions if point is None else {steps.model: Prediction(point)}
    return replace(steps.backtest, predictions=predictions).totals(skipped)
