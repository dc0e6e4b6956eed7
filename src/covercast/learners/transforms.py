"""Apply an MLForecast's target transforms up to any origin, with what they learned in training.

`MLForecast.update` does that too, but it only goes forward, and takes neither new series nor restated rows.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlforecast import target_transforms
from mlforecast.grouped_array import GroupedArray
from mlforecast.target_transforms import (
    AutoDifferences,
    AutoSeasonalityAndDifferences,
    BaseTargetTransform,
    Differences,
    GlobalSklearnTransformer,
    _BaseLocalScaler,
)

from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges
from covercast.learners.adapters import target_dtype
from covercast.learners.protocol import History

UNBOUNDED = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Span:
    """The periods behind each forecast.

    Attributes:
        history: those up to its origin.
        training: those that its target transforms learn from. They may end before or after the origin.
        refits_shared: whether a transform that all series share learns again too, as in `cross_validation`.
    """

    history: History
    training: History
    refits_shared: bool = False

    @property
    def first(self) -> Ints:
        """Where features start. Under `input_size` they go on from the training window, as MLForecast's do."""
        return np.minimum(self.history.first, self.training.first)

    @property
    def sizes(self) -> Ints:
        return np.maximum(self.history.last, self.training.last) + 1 - self.first


def of(ts: Any) -> list[Any]:
    return list(ts.target_transforms or [])


def is_built_in(transform: Any) -> bool:
    """Whether it is one of MLForecast's own that look at one series at a time."""
    return type(transform).__module__ == target_transforms.__name__ and not isinstance(transform, BaseTargetTransform)


def has_opaque_state(ts: Any) -> bool:
    """Whether a transform works on frames, in a way that may or may not keep state for each series."""
    return any(isinstance(each, BaseTargetTransform) and not _is_shared(each) for each in of(ts))


def learns_nothing(ts: Any) -> bool:
    return all(type(each) is Differences for each in of(ts))


def differenced(ts: Any) -> int:
    """The periods that fixed differences use up, and that a search for the season needs."""
    searches = [each.scaler_.max_diffs + 4 for each in of(ts) if isinstance(each, AutoSeasonalityAndDifferences)]
    return int(sum(sum(getattr(each, "differences", [])) for each in of(ts)) + sum(searches))


def grouped(values: Floats, sizes: Ints) -> Any:
    return GroupedArray(values, offsets_of(sizes).astype(np.int32))


def transformed(ts: Any, span: Span, length: int = UNBOUNDED) -> tuple[Any, list[Any]]:
    """At least the last `length` transformed targets up to each origin, and the transforms as they stand there."""
    history, fitted = span.history, copy.deepcopy(of(ts))
    searches = any(isinstance(each, AutoDifferences) for each in fitted)
    first = span.first if searches else np.maximum(span.first, history.last + 1 - length - differenced(ts))
    if learns_nothing(ts) or (span.training.last == history.last).all():
        targets = _Targets(history, first if learns_nothing(ts) else span.first)
        for each in fitted:
            targets.fit(each, span.refits_shared)
    else:
        targets, fitted = _Targets(history, first), _as_trained(fitted, span.training)
        for each in fitted:
            targets.carry(each, span.training.last)
    return grouped(targets.values, targets.sizes), fitted


def _is_shared(transform: Any) -> bool:
    return type(transform) is GlobalSklearnTransformer


def _can_rewind(transform: Any) -> bool:
    return is_built_in(transform) or isinstance(transform, _BaseLocalScaler)


def _as_trained(transforms: list[Any], training: History) -> list[Any]:
    """The transforms with each forecast's statistics from training, ready to be run from any period."""
    if not any(map(_can_rewind, transforms)):
        return transforms
    windows = training.last * len(training.panel.keys) + training.series
    _, distinct, window = np.unique(windows, return_index=True, return_inverse=True)
    targets = _Targets(training.take(distinct), training.first[distinct])
    for each in transforms:
        targets.fit(each)
    return [_rewound(each.take(window)) if _can_rewind(each) else each for each in transforms]


def _rewound(transform: Any) -> Any:
    """Differences keep their order, but forget the last values, from which `update` would go on."""
    if isinstance(transform, Differences):
        for each in transform.scalers_:
            each.tails_[:] = np.nan
    elif isinstance(transform, AutoDifferences):
        for tails in transform.scaler_.tails_:
            tails[:] = np.nan
    return transform


class _Targets:
    """A history's targets from `first` on, as they pass through one transform after another."""

    def __init__(self, history: History, first: Ints) -> None:
        self._history, self._first, self.sizes = history, first, history.last + 1 - first
        self.values = history.values(first).astype(target_dtype(history.panel))

    def fit(self, transform: Any, refits_shared: bool = False) -> None:
        keeps = _is_shared(transform) and not refits_shared
        self._apply(transform.update if keeps else transform.fit_transform, self._first, self.sizes)

    def carry(self, transform: Any, trained_until: Ints) -> None:
        """Apply a transform that is to learn nothing after `trained_until`."""
        if _can_rewind(transform) or _is_shared(transform):
            self._apply(transform.update, self._first, self.sizes)
        elif type(transform).update is BaseTargetTransform.update:
            # It has no `update`, so MLForecast too could only fit it again.
            self.fit(transform)
        else:
            n_early = np.minimum(trained_until + 1 - self._first, self.sizes)
            early = ranges(self._first, self.sizes) <= np.repeat(trained_until, self.sizes)
            self._apply(transform.fit_transform, self._first, n_early, early)
            if not early.all():
                self._apply(transform.update, self._first + n_early, self.sizes - n_early, ~early)

    def _apply(self, method: Any, first: Ints, sizes: Ints, rows: Bools | slice = slice(None)) -> None:
        if isinstance(method.__self__, BaseTargetTransform):
            keys, series = self._history.panel.keys, np.repeat(self._history.series, sizes)
            table = keys.table(series, ranges(first, sizes), {keys.columns.target: self.values[rows]})
            self.values[rows] = method(table)[keys.columns.target].to_numpy()
        else:
            self.values[rows] = method(grouped(self.values[rows], sizes)).data
