"""The adapter for StatsForecast."""

import copy
import inspect
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed

from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen
from covercast.core.levels import label
from covercast.errors import InputError
from covercast.learners.protocol import Paths, Request, Training, target_dtype
from covercast.panel.frames import as_numbers
from covercast.panel.panel import Panel

# A model that fails on this much history, and on three of its seasons, is not failing for want of data.
_ENOUGH_HISTORY = 30


@dataclass(frozen=True, eq=False)
class StatsLearner(Frozen):
    """StatsForecast's models, one a series. Those without `forward` are refitted at every origin.

    Attributes:
        fitted: for each series number that was trained, its models; None where one has to be refitted.
    """

    models: list[Any]
    fallback: Any
    freq: Any
    training: Training
    fitted: dict[int, list[Any]] = field(default_factory=dict, metadata={"foreign": True})

    is_local = True
    is_batched = False

    @classmethod
    def wrap(cls, learner: Any, training: Training) -> Self:
        if training.options:
            raise InputError(f"Unknown fit options {sorted(training.options)}; a StatsForecast takes none.")
        if training.decay is not None:
            raise InputError("weighted_refit needs sample weights, which StatsForecast models do not take.")
        if training.n_members:
            raise InputError("EnbPI resamples a regressor's training rows, so it needs an MLForecast.")
        if training.n_jobs is None:
            training = replace(training, n_jobs=learner.n_jobs)
        return cls(copy.deepcopy(learner.models), copy.deepcopy(learner.fallback_model), learner.freq, training)

    @property
    def names(self) -> list[str]:
        return [name for model in self.models for name in self._columns(model)]

    @property
    def warm_up(self) -> int:
        return max(int(np.max(getattr(model, "season_length", 1) or 1)) for model in self.models)

    def fit(self, panel: Panel, series: Ints, last: Ints, horizon: int) -> Self:
        first = self.training.first_period(panel, series, last)
        y, X = _arrays(panel)
        spans = zip(*_spans(panel, series, first, last), strict=True)
        blank = replace(self, fitted={})
        fits = Parallel(self.training.n_jobs)(delayed(blank._fit_one)(y[a:b], _rows(X, a, b)) for a, b in spans)
        return replace(self, fitted=dict(zip(series.tolist(), fits, strict=True)))

    def forecast(self, panel: Panel, request: Request) -> Paths:
        first = self.training.first_period(panel, request.series, request.origin)
        starts, stops = _spans(panel, request.series, first, request.origin)
        y, X = _arrays(panel)
        future = None
        if X is not None:
            future = np.column_stack([as_numbers(values) for _, values in request.features(panel).items()])
        blank, horizon = replace(self, fitted={}), request.horizon
        results = Parallel(self.training.n_jobs)(
            delayed(blank._forecast_one)(
                self.fitted.get(series),
                y[a:b],
                _rows(X, a, b),
                _rows(future, i * horizon, (i + 1) * horizon),
                horizon,
            )
            for i, (series, a, b) in enumerate(zip(request.series.tolist(), starts, stops, strict=True))
        )
        values = np.reshape(results, (len(request), len(self.names), horizon))
        return {name: np.where(request.wanted, values[:, i], np.nan) for i, name in enumerate(self.names)}

    def _columns(self, model: Any) -> dict[str, str]:
        """Our name and the model's for each of its outputs."""
        columns = {repr(model): "mean"}
        if self.training.levels and "level" in inspect.signature(model.forecast).parameters:
            bounds = [f"{side}-{label(level)}" for side in ("lo", "hi") for level in self.training.levels]
            columns |= {f"{model!r}-{bound}": bound for bound in bounds}
        return columns

    def _fit_one(self, y: Floats, X: Floats | None) -> list[Any]:
        fitted = []
        for model in self.models:
            try:
                fitted.append(model.new().fit(y=y, X=X) if hasattr(model, "forward") else None)
            except Exception:
                # It is tried again at forecast time, where a failure is dealt with.
                fitted.append(None)
        return fitted

    def _forecast_one(
        self, fitted: list[Any] | None, y: Floats, X: Floats | None, future: Floats | None, horizon: int
    ) -> list[Floats]:
        out = []
        for model, trained in zip(self.models, fitted or [None] * len(self.models), strict=True):
            columns = self._columns(model)
            arguments: dict[str, Any] = {"y": y, "h": horizon, "X": X, "X_future": future}
            if len(columns) > 1:
                arguments["level"] = [int(level) if level % 1 == 0 else level for level in self.training.levels]
            try:
                result = model.forecast(**arguments) if trained is None else trained.forward(**arguments)
            except Exception:
                if self.fallback is None and len(y) >= max(_ENOUGH_HISTORY, 3 * self.warm_up):
                    raise
                result = {} if self.fallback is None else self.fallback.forecast(**arguments)
            out += [result.get(key, np.full(horizon, np.nan)) for key in columns.values()]
        return out


def _arrays(panel: Panel) -> tuple[Any, Floats | None]:
    features = [as_numbers(panel.features[column]) for column in panel.keys.columns.dynamic]
    return panel.y.astype(target_dtype(panel)), np.column_stack(features) if features else None


def _spans(panel: Panel, series: Ints, first: Ints, last: Ints) -> tuple[Ints, Ints]:
    base = panel.offsets[series] - panel.start[series]
    return base + first, base + last + 1


def _rows(X: Floats | None, start: int, stop: int) -> Floats | None:
    return None if X is None else X[start:stop]
