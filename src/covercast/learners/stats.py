"""The adapter for StatsForecast."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from covercast.core.arrays import Floats
from covercast.core.frozen import Frozen
from covercast.core.levels import label
from covercast.learners.adapters import AdapterOptions, target_dtype
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.panel.frames import as_numbers

# A model that fails on this much history, and on three of its seasons, is not failing for want of data.
_ENOUGH_HISTORY = 30


@dataclass(frozen=True, eq=False)
class StatsLearner(Frozen, Learner):
    """StatsForecast's models, one a series. Those without `forward` are refitted at every origin.

    Attributes:
        levels: the levels of the models' own intervals to forecast too.
        fitted: for each series number that was trained, its models; None where one has to be refitted.
    """

    models: list[Any]
    fallback: Any
    n_jobs: int | None
    levels: tuple[float, ...] = ()
    fitted: dict[int, list[Any]] = field(default_factory=dict, metadata={"foreign": True})

    is_local = True
    is_batched = True

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, *_: object) -> Self:
        options.check((), "a StatsForecast")
        n_jobs = learner.n_jobs if options.n_jobs is None else options.n_jobs
        return cls(copy.deepcopy(learner.models), copy.deepcopy(learner.fallback_model), n_jobs)

    @property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return [name for model in self.models for name in self._columns(model)]

    @property
    def warm_up(self) -> int:  # type: ignore[override]
        return max(int(np.max(getattr(model, "season_length", 1) or 1)) for model in self.models)

    def with_quantiles(self, level: Sequence[float]) -> Self:
        return replace(self, levels=tuple(level))

    def fit(self, history: History, horizon: int) -> Self:
        blank = replace(self, fitted={})
        fits = Parallel(self.n_jobs)(delayed(blank._fit_one)(*each) for each in _each_series(history))
        return replace(self, fitted=dict(zip(history.series.tolist(), fits, strict=True)))

    def predict(self, request: Request) -> Predictions:
        blank, horizon, history = replace(self, fitted={}), request.horizon, request.history
        features = _matrix(request.features)
        futures = [None] * len(request) if features is None else np.split(features, len(request))
        results = Parallel(self.n_jobs)(
            delayed(blank._forecast_one)(self.fitted.get(series), y, X, future, horizon)
            for series, (y, X), future in zip(history.series.tolist(), _each_series(history), futures, strict=True)
        )
        values = np.array(results, float).swapaxes(0, 1)
        return from_columns(dict(zip(self.outputs, values, strict=True)))

    def _columns(self, model: Any) -> dict[str, str]:
        """Our name and the model's for each of its outputs."""
        columns = {repr(model): "mean"}
        if self.levels and "level" in inspect.signature(model.forecast).parameters:
            bounds = [f"{side}-{label(level)}" for side in ("lo", "hi") for level in self.levels]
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
                arguments["level"] = [int(level) if level % 1 == 0 else level for level in self.levels]
            try:
                result = model.forecast(**arguments) if trained is None else trained.forward(**arguments)
            except Exception:
                if self.fallback is None and len(y) >= max(_ENOUGH_HISTORY, 3 * self.warm_up):
                    raise
                result = {} if self.fallback is None else self.fallback.forecast(**arguments)
            out += [result.get(key, np.full(horizon, np.nan)) for key in columns.values()]
        return out


def _matrix(features: pd.DataFrame) -> Floats | None:
    return np.column_stack([as_numbers(values) for _, values in features.items()]) if features.shape[1] else None


def _each_series(history: History) -> Iterator[tuple[Any, Floats | None]]:
    panel = history.panel
    y, X = panel.y.astype(target_dtype(panel)), _matrix(panel.features[list(panel.keys.columns.dynamic)])
    starts = panel.offsets[history.series] - panel.start[history.series] + history.first
    for rows in map(slice, starts, starts + history.sizes):
        yield y[rows], None if X is None else X[rows]
