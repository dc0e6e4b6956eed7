"""Demand in the cells that did not show it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints, in_chunks, row_mean
from covercast.core.censoring import quantile_above
from covercast.panel.knowledge.smoothing import Smoother
from covercast.panel.knowledge.windows import around

if TYPE_CHECKING:
    from covercast.panel.panel import Panel

# Long series are cut into blocks that run side by side, each after a warm-up of half a block.
_BLOCK = 1024
# Each period is a step in Python, so it pays to take many series at once.
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class Estimates:
    """The mean and variance of each cell's demand.

    Attributes:
        least: the least that it can be, or minus infinity.
        news: by how many standard deviations its own sales raised that mean.
    """

    mean: Floats
    variance: Floats
    least: Floats
    news: Floats

    @classmethod
    def of(cls, panel: Panel, rows: Ints, sold: Floats, is_count: Bools) -> Self:
        """For these rising cells, of which those that ran out had `sold` so much. The others are NaN there."""
        if not len(rows):
            return cls(*np.zeros((4, 0)))
        sales = panel.y.copy()
        sales[rows] = sold
        seen = np.flatnonzero(~np.isnan(sales))
        mean, variance, news, sign = _smoothed(panel, rows, sales, seen)
        # Before its first value the model has nothing to go by, so the first periods that it does see stand in.
        if len(blind := np.flatnonzero(np.isnan(mean))):
            series = panel.series_of(rows[blind])
            first = np.minimum(
                np.append(seen, len(sales))[np.searchsorted(seen, rows[blind])], panel.offsets[series + 1] - 1
            )
            mean[blind] = row_mean(around(panel, sales, first, 0, tuning.LAUNCH_PERIODS, np.nan))
            variance[blind], sign[blind] = tuning.USUAL_DISPERSION * mean[blind] ** 2, np.sign(mean[blind])
        floor = np.where(sign > 1 - 2 * tuning.MOST_RETURNS, 0, -np.inf)
        # Draws of counts are rounded, so they start half a unit lower.
        return cls(np.fmax(np.maximum(mean, floor), sold), variance, np.fmax(sold, floor) - 0.5 * is_count, news)

    def quantile(self, q: Floats) -> Floats:
        return quantile_above(self.mean, self.variance, self.least, q.clip(tuning.RAREST_DRAW, 1 - tuning.RAREST_DRAW))


def _smoothed(panel: Panel, rows: Ints, sales: Floats, seen: Ints) -> Floats:
    """(4, cells) what `Smoother.step` says of each. `sales` holds the `seen` values, which in those cells ran out."""
    series = panel.series_of(rows)
    starts, head, block = np.unique(
        rows - (rows - panel.offsets[series]) % _BLOCK, return_index=True, return_inverse=True
    )
    # The warm-up ends with the last value before the block, however long ago that was.
    before = np.append(seen, 0)[np.searchsorted(seen, starts) - 1]
    begins = np.maximum(np.minimum(before, starts) - _BLOCK // 2, panel.offsets[series[head]])
    step, ran_out = rows - begins[block], np.zeros(len(sales), bool)
    ran_out[rows] = True

    def run(at: slice) -> Floats:
        cells, own = slice(*np.searchsorted(block, [at.start, at.stop])), series[head[at]]
        length = int(step[cells].max()) + 1
        values, is_bound = (
            around(panel, sales, begins[at], 0, length, np.nan).T,
            around(panel, ran_out, begins[at], 0, length).T,
        )
        features = panel.feature_numbers(own, panel.period_of(begins[at], own), length).transpose(2, 0, 1)
        inputs = map(
            np.ascontiguousarray, (np.where(is_bound, np.nan, values), np.where(is_bound, values, np.nan), features)
        )
        smoother = Smoother(len(own), features.shape[1], panel.keys.calendar.season)
        return np.array(list(map(smoother.step, *inputs, strict=True)))[step[cells], :, block[cells] - at.start].T

    return in_chunks(run, len(head), (int(step.max()) + 1) * (1 + len(panel.keys.columns.dynamic)), _CHUNK_VALUES)
