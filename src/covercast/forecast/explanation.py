"""How each row of a forecast came about."""

from typing import Any

import numpy as np

from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.calibration.placement import is_late
from covercast.calibration.pool_names import pool_names
from covercast.core.arrays import Floats
from covercast.core.columns import raw_name
from covercast.forecast.points import PointForecasts


def explanation(calibration: Calibration, points: PointForecasts, cells: Cells) -> dict[str, Any]:
    """The columns of `Forecast.explain`."""
    model, pairs, pool = calibration.model, points.pairs, calibration.pool_of(cells)
    columns = {**points.columns(calibration, cells), raw_name(model): cells.of(calibration.point(pairs))}
    columns |= {f"weight-{name}": cells.of(values) for name, values in _weights(calibration, points).items()}
    if points.adjustment is not None and np.nan_to_num(change := points.adjustment.change).any():
        columns["adjustment"] = cells.of(pairs.accumulate(change))
    below, above = cells.located.tails
    return {
        **columns,
        "centre": cells.of(cells.located.location),
        "spread": cells.of(cells.located.scale),
        "spread-below": cells.of(below),
        "spread-above": cells.of(above),
        "pool": pool_names(calibration)[pool],
        "n_scores": calibration.tables[0].own_pools(np.array([calibration.now])).sizes[pool],
    }


def _weights(calibration: Calibration, points: PointForecasts) -> dict[str, Floats]:
    """(pairs, horizon) each member's share of the centre."""
    pairs, stand_in = points.pairs, calibration.prediction(points.pairs).stand_in
    rest = np.ones(pairs.actual.shape)
    if not calibration.combine:
        return {"learner": rest}
    baselines = calibration.spread.baseline_weights(calibration.cases(pairs, points.future))
    baselines = {name: weight * ~is_late(pairs) for name, weight in baselines.items()}
    rest -= sum(baselines.values())
    if stand_in is None:
        return {"learner": rest, **baselines}
    return {"learner": rest * np.isnan(stand_in), "recent-mean": rest * ~np.isnan(stand_in), **baselines}
