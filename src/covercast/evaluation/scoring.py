"""Coverage, width and proper scores of intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from covercast.core.arrays import Bools, Floats
from covercast.core.columns import Bounds, find_intervals
from covercast.core.levels import check_levels, tails
from covercast.core.metrics import interval_scores, is_decided, pinball
from covercast.errors import InputError
from covercast.evaluation.comparable import check_comparable
from covercast.forecast.forecast import Forecast
from covercast.forecast.totals import realised
from covercast.panel.calendar import time_ranks
from covercast.panel.frames import (
    Columns,
    Frame,
    a_few_rows,
    holds_dates,
    is_polars,
    numeric_column,
    to_native,
    to_pandas,
)
from covercast.panel.lookup import actuals_at, match_rows
from covercast.panel.marks import STOCKOUT_COLUMN

By = str | Sequence[str] | None
_CRPS_QUANTILES = (np.arange(50) + 0.5) / 50


def evaluate(
    predictions: Frame | Forecast,
    actuals: Frame | None = None,
    by: By = None,
    *,
    level: ArrayLike | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    stockout_col: str | None = None,
    gaps: str = "error",
) -> Frame:
    """Score intervals against actuals, which are matched by id and time.

    Args:
        predictions: a `Forecast`, or any frame with `{model}-lo-{level}` and `{model}-hi-{level}` columns.
        actuals: one actual for each predicted row; other rows are ignored. None reads them from `predictions`, if that
            is a frame.
        by: "step", "series", "date", or columns of either frame, such as static ones.
        level: the levels to score: by default all in a frame, or 80 and 95 for a `Forecast`.
        id_col: the id column of a frame.
        time_col: the time column of a frame.
        target_col: the target column.
        stockout_col: the column of `actuals` that flags stock-outs; by default the model's, or `stockout`. Such a row
            is a miss if it is above the upper bound. Otherwise it is not known to be a hit, and is not counted.
        gaps: "error", or "unknown" to leave out the forecasts whose actuals are missing.

    Returns:
        A row for each `model`, `level` and group, with the columns of `by`: `coverage`, `miss_below` and `miss_above`
        as fractions, the mean `width`, `interval_score` (Gneiting and Raftery, 2007), `pinball` loss of the two bounds
        and `crps`, and `n`. A frame's CRPS is that of the distribution interpolated through its bounds.

    Raises:
        InputError: `predictions` has no intervals at any of the levels, an actual is missing or repeated, `by` is
            unknown, or a frame holds totals and `actuals` single dates.

    Examples:
        >>> import pandas as pd
        >>> from covercast import evaluate
        >>> frame = pd.DataFrame({"unique_id": "a", "ds": range(4), "y": [3, 5, 4, 9], "m-lo-80": 2, "m-hi-80": 6})
        >>> evaluate(frame)[["model", "level", "coverage", "width", "n"]].values.tolist()
        [['m', 80.0, 0.75, 4.0, 4]]
    """
    if gaps not in ("error", "unknown"):
        raise InputError(f'gaps must be "error" or "unknown", not {gaps!r}.')
    if isinstance(predictions, Forecast):
        return evaluate_forecasts([predictions], actuals, by, (80, 95) if level is None else level, stockout_col, gaps)
    columns = Columns(id_col, time_col, target_col, stockout=stockout_col)
    table, truth = _beside_actuals(predictions, actuals, columns, gaps)
    names = _group_names(by, columns)
    sources = {**truth, **table}
    if "step" in names and "step" not in sources:
        sources["step"] = _steps(table, columns)
    scores = _score_frame(table, truth, columns, _groups(names, sources), level, gaps)
    dated = [time_col] if time_col in names and is_polars(predictions) and holds_dates(predictions, time_col) else []
    return to_native(scores, is_polars(predictions), dated)


def scores_by_date_and_step(predictions: Frame, actuals: Frame | None, columns: Columns) -> pd.DataFrame:
    """As `evaluate`, with the groups under `date` and `step` whatever the frames' own columns are called."""
    table, truth = _beside_actuals(predictions, actuals, columns, "error")
    states_steps = "step" in table and "step" not in (columns.id, columns.time, columns.target)
    groups = {"date": table[columns.time], "step": table["step"] if states_steps else _steps(table, columns)}
    return _score_frame(table, truth, columns, pd.DataFrame(groups), None, "error")


def _beside_actuals(
    predictions: Frame, actuals: Frame | None, columns: Columns, gaps: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predictions, and their actuals row for row."""
    keys = [columns.id, columns.time]
    table = to_pandas(predictions, "predictions", keys)
    truth = to_pandas(
        table if actuals is None else actuals, "actuals", [*keys, columns.target, *filter(None, [columns.stockout])]
    )
    if actuals is None:
        return table, truth
    if "cutoff" not in table and (twice := table.duplicated(keys)).any():
        raise InputError(f"predictions has duplicate rows for {a_few_rows(table, twice, keys)}.")
    rows = match_rows(table[keys], truth, "actuals", every=gaps != "unknown")
    check_comparable(table, truth, rows, columns)
    return table, truth.reindex(rows).reset_index(drop=True)


def _steps(table: pd.DataFrame, columns: Columns) -> pd.Series:
    """Each row's place in its own forecast, from 1."""
    forecast = [table[column] for column in (columns.id, "cutoff") if column in table]
    return time_ranks(table[columns.time]).groupby(forecast, observed=True).rank().astype(int)


def _score_frame(
    table: pd.DataFrame, truth: pd.DataFrame, columns: Columns, groups: pd.DataFrame, level: ArrayLike | None, gaps: str
) -> pd.DataFrame:
    columns = replace(columns, stockout=columns.stockout or STOCKOUT_COLUMN)
    y, ran_out = actuals_at(truth, np.arange(len(truth)), columns, gaps)
    found: dict[str, Bounds] = {}
    for model, pairs in find_intervals(table).items():
        for value, pair in pairs.items():
            low, high = (numeric_column(table, name, "predictions") for name in pair)
            if (missing := np.isnan(low) | np.isnan(high)).any():
                rows = a_few_rows(table, missing, [columns.id, columns.time])
                raise InputError(f"The columns {pair} are missing at {rows}.")
            found.setdefault(model, {})[value] = low, high
    crps = {model: _interpolated_crps(y, bounds) for model, bounds in found.items()}
    if level is not None:
        found = {model: {v: bounds[v] for v in check_levels(level) if v in bounds} for model, bounds in found.items()}
        if not any(found.values()):
            raise InputError(f"predictions has no pair of columns at the levels {level}: {list(table)}.")
    return _score_table(y, ran_out, found, crps, groups)


def evaluate_forecasts(
    forecasts: Sequence[Forecast],
    actuals: Frame | None,
    by: By,
    level: ArrayLike,
    stockout_col: str | None = None,
    gaps: str = "error",
) -> Frame:
    """As `evaluate`, for several models' forecasts of the same rows."""
    first, levels = forecasts[0], check_levels(level)
    (y, ran_out), keys = realised(first.points, actuals, stockout_col, gaps), first.keys
    names = _group_names(by, keys.columns)
    statics = {column: keys.static(column).array.take(first.cells.series) for column in keys.statics}
    sources = {**first.points.extras, **statics, **first.points.table({"step": first.cells.step + 1})}
    bounds = {each.model: {value: each.distribution.interval(value) for value in levels} for each in forecasts}
    crps = {each.model: each.distribution.crps(y) for each in forecasts}
    return keys.to_native(_score_table(y, ran_out, bounds, crps, _groups(names, sources)))


def _score_table(
    y: Floats, ran_out: Bools, bounds: Mapping[str, Bounds], crps: Mapping[str, Floats], groups: pd.DataFrame
) -> pd.DataFrame:
    """The mean scores of each model, level and group."""
    code, labels = np.zeros(len(y), np.int64), pd.DataFrame(index=[0])
    if not groups.columns.empty:
        code = groups.groupby(list(groups), observed=True, dropna=False).ngroup().to_numpy()
        labels = groups.iloc[np.unique(code, return_index=True)[1]].reset_index(drop=True)
    parts = []
    for model, by_level in bounds.items():
        for level, (low, high) in sorted(by_level.items()):
            scores = {**interval_scores(y, low, high, level), "crps": crps[model]}
            counted = is_decided(y, ran_out, high)
            n = np.bincount(code[counted], minlength=len(labels))
            means = {
                name: np.bincount(code, np.where(counted, values, 0)) / np.maximum(n, 1)
                for name, values in scores.items()
            }
            if taken := [name for name in labels if name in ("model", "level", "n", *means)]:
                raise InputError(f"Cannot score by {taken}, as the result has such a column of its own. Rename it.")
            parts.append(pd.DataFrame({"model": model, "level": level, **labels, **means, "n": n})[n > 0])
    return pd.concat(parts, ignore_index=True)


def _group_names(by: By, columns: Columns) -> list[str]:
    aliases = {"series": columns.id, "date": columns.time}
    return [aliases.get(name, name) for name in ([by] if isinstance(by, str) else by or [])]


def _groups(names: list[str], sources: Mapping[str, Any]) -> pd.DataFrame:
    unknown = [name for name in names if name not in sources]
    if unknown:
        raise InputError(f'Cannot score by {unknown}: use "step", "series", "date" or one of {list(sources)}.')
    return pd.DataFrame({name: sources[name] for name in names})


def _interpolated_crps(y: Floats, bounds: Bounds) -> Floats:
    """Quantiles run straight between the bounds on the normal scale, so this is exact for normal forecasts."""
    levels = sorted(bounds)
    knots = ndtri([*(tails(level)[0] for level in levels[::-1]), *(tails(level)[1] for level in levels)])
    values = [*(bounds[level][0] for level in levels[::-1]), *(bounds[level][1] for level in levels)]
    total = np.zeros(len(y))
    with np.errstate(invalid="ignore"):
        for q in _CRPS_QUANTILES:
            at = int(np.clip(np.searchsorted(knots, ndtri(q)), 1, len(knots) - 1))
            share = (ndtri(q) - knots[at - 1]) / (knots[at] - knots[at - 1])
            total += pinball(y, values[at - 1] + share * (values[at] - values[at - 1]), q)
    return np.where(np.isnan(total), np.inf, 2 * total / len(_CRPS_QUANTILES))
