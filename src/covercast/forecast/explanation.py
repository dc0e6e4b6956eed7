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
from covercast.learners.fallback import fallbacks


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
    fell_back = cells.of(pairs.accumulate(fallbacks(calibration.prediction(pairs)).astype(float))) > 0
    below, above = cells.located.tails
    return {
        **columns,
        "centre": cells.of(cells.located.location),
        "spread": cells.of(cells.located.scale),
        "spread-below": cells.of(below),
        "spread-above": cells.of(above),
        "pool": np.where(new, "launches", pool_names(calibration)[pool]),
        "n_scores": n_scores,
        **({"fallback": fell_back} if fell_back.any() else {}),
    }


def _weights(calibration: Calibration, pairs: Backtest, future: Floats) -> dict[str, Floats]:
    """(pairs, horizon) each member's share of each single step."""
    prediction, rest = calibration.prediction(pairs), np.ones(pairs.actual.shape)
    if not calibration.combine:
        return {"learner": rest}
    baselines = calibration.spread.baseline_weights(calibration.cases(pairs, future))
    baselines = {name: weight * ~is_late(pairs) for name, weight in baselines.items()}
    rest -= sum(baselines.values())
    if prediction.stand_in is not None:
        baselines = {"recent-mean": rest * ~np.isnan(prediction.stand_in), **baselines}
        rest = rest * np.isnan(prediction.stand_in)
    names = list(prediction.members)
    members = {name: rest / len(names) + baselines.pop(str(at), 0) for at, name in enumerate(names)}
    if taken := set(members) & set(baselines):
        members = {f"{name}-learner" if name in taken else name: each for name, each in members.items()}
    return (members or {"learner": rest}) | baselines
