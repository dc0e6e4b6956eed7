"""Refuse to hold a frame of totals against the actuals of single dates.

A total's frame has the columns of one date's. A pandas frame carries a mark, which Polars and files lose. The numbers
then have to tell: totals are too large for any one date, and fit the sum of the dates that end at their own.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from covercast.core.arrays import Floats, Ints
from covercast.core.columns import find_intervals
from covercast.core.levels import tails
from covercast.core.metrics import covers
from covercast.errors import InputError
from covercast.forecast.points import TOTAL_MARK
from covercast.limits import MAX_HORIZON
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Columns, numeric_column

# By how many of their own standard errors forecasts must exceed their actuals before anything else is looked at.
_STANDARD_ERRORS = 3
# A total of two quiet dates is about 1.4 recent means. A forecast that a slump overtook is about one.
_RECENT_MEANS, _RECENT_DATES = 1.25, 28
# Sums must leave under this share of the squared error that any one of their dates does.
_ERROR_SHARE = 0.8


def check_comparable(predictions: pd.DataFrame, actuals: pd.DataFrame, rows: Ints, columns: Columns) -> None:
    """Raise if the predictions are totals. `rows` is the position of each one's actual, or -1."""
    if predictions.attrs.get(TOTAL_MARK) and predictions[columns.id].is_unique and not actuals[columns.id].is_unique:
        raise InputError("These are totals, but actuals has single dates. Pass the Forecast, which adds them up.")
    table, rows, ids = predictions[rows >= 0], rows[rows >= 0], actuals[columns.id]
    own = np.flatnonzero(ids.isin(ids.iloc[rows].unique()))
    if len(own) == len(np.unique(rows)):
        return
    outcomes = _Outcomes(
        table, actuals[[columns.id, columns.time, columns.target]].iloc[own], own.searchsorted(rows), columns
    )
    for model, pairs in find_intervals(table).items():
        for level, pair in pairs.items():
            low, high = (numeric_column(table, name, "predictions") for name in pair)
            if outcomes.add_up_to(low, high, level):
                raise InputError(
                    f"The forecasts of {model} look like totals: they are far too large for their own dates, and fit "
                    "the sums of the actuals up to those dates. Pass the Forecast, which adds them up. To score these "
                    "rows as they are, give actuals only the rows that were forecast."
                )


@dataclass(frozen=True)
class _Outcomes:
    """Each forecast's actual, and those before it that a total could include."""

    predictions: pd.DataFrame
    actuals: pd.DataFrame
    rows: Ints
    columns: Columns

    def add_up_to(self, low: Floats, high: Floats, level: float) -> bool:
        """Whether these are plainly intervals for sums."""
        finite = np.flatnonzero(np.isfinite(low) & np.isfinite(high))
        low, high = low[finite], high[finite]
        if not _too_large(self._y[self.rows[finite]], low, high, level):
            return False
        running, last, reach = self._in_order
        last, reach, date = last[finite], reach[finite], self._dates[0][self.rows[finite]]
        centre = (_root(low) + _root(high)) / 2

        def sums(length: Ints | int) -> Floats:
            return running[last + 1] - running[last + 1 - np.minimum(length, reach)]

        def error(outcomes: Floats) -> float:
            return float(np.square(centre - _root(outcomes)).sum())

        recent = np.abs(sums(_RECENT_DATES)) / np.minimum(reach, _RECENT_DATES)
        if np.square(centre).sum() <= _RECENT_MEANS * recent.sum():
            return False
        best_single = np.inf
        for length in range(1, min(int(reach.max()), MAX_HORIZON) + 1):
            best_single = min(best_single, error(sums(length) - sums(length - 1)))
            # Totals have one length, or where lead times differ, one first date.
            for totals in (sums(length), sums(length + date - date.min())):
                if error(totals) < _ERROR_SHARE * best_single and covers(totals, low, high).mean() >= level / 200:
                    return True
        return False

    @cached_property
    def _y(self) -> Floats:
        # Rows that were not forecast may hold anything.
        y = pd.to_numeric(self.actuals[self.columns.target], errors="coerce").to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(y), y, 0)

    @cached_property
    def _dates(self) -> tuple[Ints, pd.Index]:
        """Each actual's position among the distinct times, and those times."""
        codes, times = distinct_times(self.actuals[self.columns.time])
        return times.argsort().argsort()[codes], times.sort_values()

    @cached_property
    def _in_order(self) -> tuple[Floats, Ints, Ints]:
        """The running sum of actuals by series and time, each forecast's place in it, and how far back it may go."""
        (date, times), table = self._dates, self.predictions
        series_start = pd.factorize(self.actuals[self.columns.id])[0] * len(times)
        key = series_start + date
        order, first = np.argsort(key), series_start[self.rows]
        # A cutoff may be absent, or only a label.
        with suppress(KeyError, InputError, TypeError):
            codes, cutoffs = distinct_times(table["cutoff"])
            first = first + times.searchsorted(cutoffs, side="right")[codes]
        last = np.searchsorted(key[order], key[self.rows])
        reach = np.maximum(last - np.searchsorted(key[order], first) + 1, 1)
        forecast = [table[name] for name in (self.columns.id, "cutoff") if name in table]
        # Dates that follow each other in one forecast are its steps.
        has_steps = (pd.Series(last, table.index).sort_values().groupby(forecast, observed=True).diff() == 1).any()
        return np.append(0, self._y[order].cumsum()), last, np.ones_like(reach) if has_steps else reach


def _too_large(y: Floats, low: Floats, high: Floats, level: float) -> bool:
    """Whether intervals overshoot their actuals both often, and by more than their widths can explain."""
    tail, side = tails(level)[0], np.sign(low + high)
    overshoots = np.where(side > 0, y < low, y > high)
    excess = side @ ((_root(low) + _root(high)) / 2 - _root(y))
    standard_error = np.linalg.norm(_root(high) - _root(low)) / (-2 * ndtri(tail))
    return bool(overshoots.sum() > 2 * tail * len(y) and excess > _STANDARD_ERRORS * standard_error)


def _root(values: Floats) -> Floats:
    """On this scale the intervals of counts are about symmetric, and the largest series do not drown the rest."""
    return np.sign(values) * np.sqrt(np.abs(values))
