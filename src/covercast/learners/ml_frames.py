"""A panel as an MLForecast is handed it: always in pandas, which every regressor takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from mlforecast.utils import _DUMMY_FEATURE_VALUES

from covercast.core.arrays import Ints
from covercast.errors import InputError
from covercast.learners.adapters import target_dtype
from covercast.learners.protocol import History
from covercast.panel.calendar import Calendar, is_polars_frequency
from covercast.panel.frames import Columns, is_text


def table(history: History, first: Ints) -> pd.DataFrame:
    """The rows from `first` on, with the id and the features in the user's order."""
    rows, columns = history.panel.table(history.series, first, history.last, history.values(first)), history.columns
    rows[columns.target] = rows[columns.target].astype(target_dtype(history.panel))
    return pd.DataFrame({name: rows[name] for name in columns.in_order(rows)}, copy=False)


def with_coded_ids(history: History, known: pd.Index | None = None) -> History:
    """Text ids as categories, which MLForecast sorts many times as fast and regressors can read.

    The `known` ones, from training, keep their codes.
    """
    panel, ids = history.panel, history.panel.keys.ids
    if not is_text(ids):
        return history
    labels = pd.Index(ids.to_numpy(object))
    categories = labels[panel.keys.order] if known is None else known.append(labels[~labels.isin(known)])
    coded = pd.Series(pd.Categorical(labels, categories), name=ids.name)
    return replace(history, panel=panel.relabelled(replace(panel.keys, ids=coded)))


def steppable(history: History) -> History:
    """Without its time zone if the clocks ever skip or repeat its time of day, from where MLForecast cannot step."""
    panel, calendar = history.panel, history.panel.keys.calendar
    if not calendar.follows_local_clock:
        return history
    naive = replace(calendar, anchor=calendar.anchor.dt.tz_localize(None))
    first, last = naive.times(np.array([history.first.min(), history.last.max()]))
    days = pd.date_range(first, last + pd.DateOffset(years=1))
    if not days.tz_localize(calendar.anchor.dt.tz, ambiguous="NaT", nonexistent="NaT").hasnans:
        return history
    return replace(history, panel=panel.relabelled(replace(panel.keys, calendar=naive)))


def frequency(calendar: Calendar) -> Any:
    """The calendar's step. To pandas 2 a `Day` is 24 hours, which lands on the wrong date after a clock change."""
    is_local_day = isinstance(calendar.offset, pd.offsets.Day) and calendar.follows_local_clock
    return pd.DateOffset(days=calendar.offset.n) if is_local_day else calendar.offset


def date_features(ts: Any, columns: Columns) -> list[Any]:
    """An untrained `TimeSeries`' date features, which may have been written for Polars."""
    if not (columns.polars and (is_polars_frequency(ts.freq) or isinstance(ts.freq, int))):
        return list(ts.date_features)
    dummies = list(_DUMMY_FEATURE_VALUES) if ts.date_features_as_dummies else []
    return [each if each in dummies else _through_polars(each, columns.dates) for each in ts.date_features]


def _through_polars(feature: Any, as_dates: bool) -> Callable[[pd.Index], Any]:
    def compute(times: pd.Index) -> Any:
        import polars

        values = polars.Series(times.to_series())
        values = values.cast(polars.Date) if as_dates else values
        return (feature(values) if callable(feature) else getattr(values.dt, feature)()).to_numpy()

    compute.__name__ = feature.__name__ if callable(feature) else feature
    return compute


@contextmanager
def explained(history: History) -> Iterator[None]:
    """Name the cause where the user's own code cannot take these frames."""
    columns, panel = history.columns, history.panel
    try:
        yield
    except AttributeError as error:
        if not (columns.polars and "'DataFrame' object has no attribute" in str(error)):
            raise
        raise InputError(
            f"An MLForecast is handed pandas frames, even for Polars data, and its own code needs Polars: {error}. "
            "Write that code for pandas."
        ) from error
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        text = [
            name
            for name, values in (*panel.keys.statics.items(), *panel.features.items())
            if values.dtype == "category"
        ]
        raise InputError(
            f"The learner's regressor cannot read the text features {text}. Encode them, or keep them "
            f"from it with MLForecast(..., drop_auxiliary_columns={text})."
        ) from error
