"""How each row of a forecast came about."""

from typing import Any

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.calibration.launches import is_launch
from covercast.calibration.placement import is_late
from covercast.calibration.pool_names import pool_names
from covercast.core.arrays import Floats
from covercast.core.columns import raw_name
from covercast.core.sums import weighted_mean
from covercast.forecast.points import PointForecasts


def explanation(calibration: Calibration, points: PointForecasts, cells: Cells) -> dict[str, Any]:
    """The columns of `Forecast.explain`."""
    model, pairs, pool = calibration.model, points.pairs, calibration.pool_of(cells)
    columns, size = points.columns(calibration, cells), np.abs(calibration.prediction(pairs).point)
    columns.setdefault(raw_name(model), cells.of(calibration.point(pairs)))
    for name, weight in _weights(*points.combined_by or (calibration, pairs), points.future).items():
        columns[f"weight-{name}"] = cells.of(weighted_mean(weight, size, pairs.accumulate))
    if points.adjustment is not None and np.nan_to_num(change := points.adjustment.change).any():
        columns["adjustment"] = cells.of(pairs.accumulate(change))
    n_scores = calibration.tables[0].own_pools(np.array([calibration.now])).sizes[pool]
    if (new := is_launch(pairs)[cells.pair, 0]).any():
        rows = calibration.distribution(cells)
        n_scores = np.where(new, rows.pools.sizes[rows.pool], n_scores)
        columns |= {name: values * ~new for name, values in columns.items() if name.startswith("weight-")}
        columns["weight-like-items"] = 1.0 * new
    below, above = cells.located.tails
    return {
        **columns,
        "centre": cells.of(cells.located.location),
        "spread": cells.of(cells.located.scale),
        "spread-below": cells.of(below),
        "spread-above": cells.of(above),
        "pool": np.where(new, "launches", pool_names(calibration)[pool]),
        "n_scores": n_scores,
    }


def _weights(calibration: Calibration, pairs: Backtest, future: Floats) -> dict[str, Floats]:
    """(pairs, horizon) each member's share of each single step."""
    stand_in, rest = calibration.prediction(pairs).stand_in, np.ones(pairs.actual.shape)
    if not calibration.combine:
        return {"learner": rest}
    baselines = calibration.spread.baseline_weights(calibration.cases(pairs, future))
    baselines = {name: weight * ~is_late(pairs) for name, weight in baselines.items()}
    rest -= sum(baselines.values())
    if stand_in is None:
        return {"learner": rest, **baselines}
    return {"learner": rest * np.isnan(stand_in), "recent-mean": rest * ~np.isnan(stand_in), **baselines}
