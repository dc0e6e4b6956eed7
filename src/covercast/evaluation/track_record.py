"""A calibration's own record: the intervals that it would have issued, and what its pools hold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covercast.calibration.calibration import Calibration
from covercast.calibration.pool_names import band_names
from covercast.core.arrays import Floats, Ints
from covercast.core.columns import bound_columns, bound_name
from covercast.core.levels import label, tails
from covercast.core.metrics import covers, interval_scores
from covercast.panel.frames import Frame

_RECENT_PERIODS = 28
_SUMMARY_LEVELS = (80.0, 95.0)


def issued(calibration: Calibration, origins: Ints, levels: Sequence[float], pit: bool = False) -> dict[str, Floats]:
    """(pairs, horizon) columns for a run of origins, each from the scores known by then; NaN elsewhere.

    With `pit`, a distribution also gives its randomised PIT.
    """
    backtest, model = calibration.backtest, calibration.model
    out: dict[str, Floats] = {}
    random = np.random.default_rng(calibration.random_state)
    for batch in calibration.tables[0].batches(origins):
        cells = calibration.past(batch[0], batch[-1])
        if not len(cells.pair):
            continue
        columns = calibration.point_columns(cells)
        if not calibration.gives_distributions:
            columns |= bound_columns(model, calibration.intervals(cells, levels))
        else:
            rows, y = calibration.distribution(cells), cells.of(cells.pairs.actual)
            columns |= bound_columns(model, {level: rows.interval(level) for level in levels})
            if pit:
                below = rows.below(y)
                columns[f"{model}-pit"] = below + random.random(len(y)) * (rows.cdf(y) - below)
        pair = np.searchsorted(backtest.origin, batch[0]) + cells.pair
        for name, values in columns.items():
            if name not in out:
                out[name] = np.full(backtest.actual.shape, np.nan)
            out[name][pair, cells.step] = values
    return out


def backtest_intervals(
    calibrations: Sequence[Calibration], origins: Ints, levels: Sequence[float], warm: bool = False
) -> Frame:
    """`issued` for each model, in the cross-validation layout. `warm` starts where all bounds are first finite."""
    backtest = calibrations[0].backtest
    columns = {name: v for each in calibrations for name, v in issued(each, origins, levels, pit=True).items()}
    if warm:
        infinite = np.any([np.isinf(values).any(axis=1) for values in columns.values()], axis=0)
        origins = origins[np.isin(origins, backtest.origin[infinite]).argmin() :]
    return backtest.frame(backtest.scored & np.isin(backtest.origin, origins)[:, None], columns)


def saved_by_combining(calibration: Calibration, origins: Ints, levels: Sequence[float]) -> float:
    """The share of a wrapped model's interval score at these origins that combining would have saved."""

    def scores(each: Calibration) -> list[Floats]:
        columns, y = issued(each, origins, levels), each.backtest.actual
        bounds = {level: [columns[bound_name(each.model, q)] for q in tails(level)] for level in levels}
        return [interval_scores(y, low, high, level)["interval_score"] for level, (low, high) in bounds.items()]

    # Both are fitted afresh, so that neither has seen more of the history.
    both = np.array([scores(calibration.refitted(combine=combine)) for combine in (False, True)])
    wrapped, combined = both[:, np.isfinite(both).all(axis=0)].sum(axis=1)
    return float(1 - combined / wrapped) if wrapped > 0 else 0.0


def pool_summary(calibration: Calibration) -> pd.DataFrame:
    """A row for each step and pool."""
    backtest, strata, keys = calibration.backtest, calibration.strata, calibration.backtest.panel.keys
    n_bands, horizon, n_groups = strata.n_strata, backtest.horizon, int(calibration.groups.max()) + 1
    step, group, band = (axis.ravel() for axis in np.indices((horizon, n_groups, n_bands)))
    pool = group * strata.pools_in_group + strata.block[step] * n_bands + band
    own = calibration.tables[0].own_pools(np.array([calibration.now]))
    reach = calibration.pools[0].support()[1][pool]
    one_sided = strata.symmetric and not calibration.mirrors

    scored = pd.DataFrame(backtest.scored).groupby(backtest.series).any().reindex(range(len(keys)), fill_value=False)
    unscored = (~scored).groupby(calibration.groups).sum().to_numpy()

    origins = np.unique(backtest.origin)
    recent = issued(calibration, origins[origins >= calibration.now - _RECENT_PERIODS - horizon], _SUMMARY_LEVELS)
    due = backtest.origin[:, None] + np.arange(1, horizon + 1)
    cells = backtest.scored & (due > calibration.now - _RECENT_PERIODS)
    row = (np.arange(horizon) * n_groups + calibration.groups[backtest.series, None]) * n_bands
    row = (row + calibration.cell_pools % n_bands)[cells]
    n_recent, coverage = np.bincount(row, minlength=len(pool)), {}
    for level in _SUMMARY_LEVELS:
        low, high = (recent.get(bound_name(calibration.model, q), np.array(np.nan)) for q in tails(level))
        hits = np.bincount(row, covers(backtest.actual, low, high)[cells], len(pool))
        coverage[f"recent_coverage_{label(level)}"] = hits / np.where(n_recent > 0, n_recent, np.nan)
    return pd.DataFrame(
        {
            "model": calibration.model,
            "step": step + 1,
            "pool": band_names(calibration)[group, band],
            "n_scores": own.sizes[pool],
            "max_level": np.floor(1e6 * np.maximum(reach if one_sided else 2 * reach - 1, 0) + 1e-6) / 1e4,
            "n_recent": n_recent,
            **coverage,
            "series_from_pool_only": unscored[group, step],
            "score": calibration.spread.description + (", absolute" if strata.symmetric else ", signed"),
        }
    )


def series_summary(calibration: Calibration) -> pd.DataFrame:
    """A row for each series."""
    backtest, panel = calibration.backtest, calibration.backtest.panel
    order = panel.keys.order
    n_scores = np.bincount(backtest.series, backtest.scored.sum(axis=1), len(order)).astype(np.int64)[order]
    answers = {
        "model": calibration.model,
        "n_periods": panel.sizes[order],
        "n_scores": n_scores,
        "from_pool_only": n_scores == 0,
    }
    return panel.keys.table(order, panel.end[order], answers)
