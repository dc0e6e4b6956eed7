"""Intervals and actuals, from whatever form they come in, as pandas frames with fixed column names."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.core.arrays import Bools, Floats
from covercast.core.columns import chosen_model, find_intervals
from covercast.core.levels import check_levels, label
from covercast.errors import InputError
from covercast.evaluation.comparable import check_comparable
from covercast.forecast.forecast import Forecast
from covercast.forecast.totals import realised
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Columns, Frame, numeric_column, to_pandas
from covercast.panel.lookup import match_rows
from covercast.panel.marks import STOCKOUT_COLUMN, checked_flags


@dataclass(frozen=True)
class Intervals:
    """One model's intervals.

    Attributes:
        table: `id`, `time`, `y` (NaN where unknown), `lo-80`, `hi-80` and so on, and where the source has them
            `point`, `cutoff`, `pit` and `stockout`.
        columns: the names in the user's frames.
    """

    table: pd.DataFrame
    levels: list[float]
    columns: Columns

    @property
    def ran_out(self) -> Bools:
        return self.table.get(STOCKOUT_COLUMN, pd.Series(0, self.table.index)).to_numpy() == 1

    def bounds(self, level: float) -> tuple[Floats, Floats]:
        return self.table[f"lo-{label(level)}"].to_numpy(), self.table[f"hi-{label(level)}"].to_numpy()


def as_times(times: pd.Series) -> pd.Index:
    """A time column as integers or time stamps."""
    codes, values = distinct_times(times)
    return values.take(codes)


def read_targets(frame: Frame, columns: Columns, name: str, ids: ArrayLike | None = None) -> pd.DataFrame:
    """The `id`, `time`, `y` and any `stockout` of a long frame: of all series, or of those in `ids`."""
    table = to_pandas(frame, name, [columns.id, columns.time, columns.target])
    table = table if ids is None else table[table[columns.id].isin(ids)]
    if table.empty:
        raise InputError(f"{name} has no rows for these series. Check that its ids are of the same type.")
    y = numeric_column(table, columns.target, name)
    flag = next((column for column in (columns.stockout, STOCKOUT_COLUMN) if column and column in table), None)
    flags = {} if flag is None else {STOCKOUT_COLUMN: checked_flags(table, flag, columns, name) == 1}
    return pd.DataFrame({"id": table[columns.id].array, "time": as_times(table[columns.time]), "y": y, **flags})


def read_intervals(
    predictions: Frame | Forecast, actuals: Frame | None, model: str | None, level: ArrayLike | None, columns: Columns
) -> Intervals:
    """One model's intervals, beside those actuals that have arrived."""
    if not isinstance(predictions, Forecast):
        return _from_frame(predictions, actuals, model, level, columns, may_be_totals=True)
    forecast, columns = predictions, predictions.keys.columns
    frame = forecast.interval((80, 95) if level is None else level)
    intervals = _from_frame(
        frame, None if forecast.points.is_sum else actuals, model, None, columns, may_be_totals=False
    )
    if actuals is not None:
        if forecast.points.is_sum:
            intervals.table["y"], intervals.table[STOCKOUT_COLUMN] = realised(forecast.points, actuals)
        y = np.nan_to_num(intervals.table["y"].to_numpy())
        below, upto = forecast.distribution.below(y), np.where(intervals.ran_out, 1, forecast.distribution.cdf(y))
        intervals.table["pit"] = np.random.default_rng(0).uniform(np.minimum(below, upto), upto)
    return intervals


def _from_frame(
    frame: Frame,
    actuals: Frame | None,
    model: str | None,
    level: ArrayLike | None,
    columns: Columns,
    *,
    may_be_totals: bool,
) -> Intervals:
    source = to_pandas(frame, "predictions", [columns.id, columns.time])
    if source.empty:
        raise InputError("predictions has no rows.")
    models = find_intervals(source)
    model = chosen_model(list(models), model)
    available = models[model]
    levels = sorted(available) if level is None else check_levels(level)
    if not set(levels) <= set(available):
        raise InputError(f"predictions has {model}'s intervals at {sorted(available)}, not at all of {levels}.")
    names = {"point": model, "pit": f"{model}-pit", "y": columns.target, STOCKOUT_COLUMN: STOCKOUT_COLUMN}
    names |= {f"{side}-{label(v)}": available[v][side == "hi"] for v in levels for side in ("lo", "hi")}
    numbers = {new: numeric_column(source, old, "predictions") for new, old in names.items() if old in source}
    times = {new: as_times(source[old]) for new, old in (("time", columns.time), ("cutoff", "cutoff")) if old in source}
    table = pd.DataFrame({"id": source[columns.id], **times, "y": np.nan, **numbers})
    if actuals is not None:
        truth = read_targets(actuals, columns, "actuals")
        rows = match_rows(table[["id", "time"]], truth, "actuals", every=False)
        if (rows < 0).all():
            first, last = table["time"].agg(["min", "max"])
            raise InputError(f"actuals has no row for any series and time forecast, which run from {first} to {last}.")
        if may_be_totals:
            check_comparable(source, to_pandas(actuals, "actuals"), rows, columns)
        table["y"] = np.where(rows < 0, np.nan, truth["y"].to_numpy()[rows])
        table[STOCKOUT_COLUMN] = truth[STOCKOUT_COLUMN].to_numpy()[rows] if STOCKOUT_COLUMN in truth else False
    return Intervals(table, levels, columns)
