"""Bring an MLForecast's history up to an origin, with its target transforms as they were trained.

`MLForecast.update` does that too, but it leaves running features stale and takes neither new series nor restated rows.
"""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from mlforecast.grouped_array import GroupedArray
from mlforecast.target_transforms import BaseTargetTransform, GlobalSklearnTransformer

from covercast.core.arrays import Floats, Ints, offsets_of, ranges
from covercast.learners.protocol import History


@dataclass(frozen=True)
class Span:
    """The periods that each forecast reads.

    Attributes:
        first: where they start, which under `input_size` may be before the history's own window.
        fitted_until: the target transforms are fitted up to here, and only applied to later periods.
    """

    history: History
    first: Ints
    fitted_until: Ints

    @classmethod
    def afresh(cls, history: History) -> Self:
        return cls(history, history.first, history.last)


def has_opaque_state(ts: Any) -> bool:
    """Whether a target transform works on frames, in a way that may or may not keep state for each series."""
    return any(
        isinstance(each, BaseTargetTransform) and type(each) is not GlobalSklearnTransformer
        for each in ts.target_transforms or []
    )


def carried_on(trained: Any, untrained: Any, table: pd.DataFrame, span: Span, refit: bool) -> Any:
    """A copy of a trained `TimeSeries` whose history is the table: the span's rows, in MLForecast's order.

    With `refit`, a transform that all series share is fitted again, as `cross_validation` does.
    """
    ts = copy.copy(trained)
    values, fitted = _transformed(trained, table, span, refit)
    ts.transforms, ts.target_transforms = copy.deepcopy(untrained.transforms), [_Given(values)] if fitted else None
    weight = span.history.columns.weight
    ts._fit(table, ts.id_col, ts.time_col, ts.target_col, ts.static_features, ts.keep_last_n, weight)
    ts._initialize_lag_transform_states()
    ts.target_transforms, ts.features_order_ = fitted or None, trained.features_order_
    if isinstance(ts.freq, pd.offsets.Day) and ts.last_dates.tz is not None:
        # To pandas 2 a `Day` is 24 hours, which lands on the wrong date after a clock change.
        ts.freq = pd.DateOffset(days=ts.freq.n)
    return ts


def _transformed(ts: Any, table: pd.DataFrame, span: Span, refit: bool) -> tuple[Floats, list[Any]]:
    """The table's transformed target, and the transforms as they stand at its end."""
    sizes = span.history.last + 1 - span.first
    n_early = span.fitted_until + 1 - span.first
    early = ranges(np.zeros_like(sizes), sizes) < np.repeat(n_early, sizes)
    rows, values = table[[ts.id_col, ts.time_col]], table[ts.target_col].to_numpy(copy=True)

    def apply(method: Any, chosen: Any, counts: Ints) -> None:
        if not counts.any():
            return
        if isinstance(method.__self__, BaseTargetTransform):
            frame = rows[chosen].reset_index(drop=True)
            frame[ts.target_col] = values[chosen]
            values[chosen] = method(frame)[ts.target_col].to_numpy()
        else:
            values[chosen] = method(GroupedArray(values[chosen], offsets_of(counts).astype(np.int32))).data

    fitted = copy.deepcopy(ts.target_transforms or [])
    for transform in fitted:
        if type(transform) is GlobalSklearnTransformer and not refit:
            apply(transform.update, slice(None), sizes)
        elif type(transform).update is BaseTargetTransform.update:
            # It cannot be updated, so MLForecast too could only fit it again.
            apply(transform.fit_transform, slice(None), sizes)
        else:
            apply(transform.fit_transform, early, n_early)
            apply(transform.update, ~early, sizes - n_early)
    return values, fitted


class _Given(BaseTargetTransform):  # type: ignore[misc]
    """Hands MLForecast a transformed target, whose missing values it would refuse in the frame itself."""

    def __init__(self, values: Floats) -> None:
        self._values = values

    def fit_transform(self, df: pd.DataFrame) -> pd.DataFrame:
        return df.assign(**{self.target_col: self._values})

    def inverse_transform(self, df: pd.DataFrame) -> pd.DataFrame:
        return df
