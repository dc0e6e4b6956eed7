"""The adapter for StatsForecast."""

import copy
import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from statsforecast import StatsForecast

from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen
from covercast.core.levels import label
from covercast.errors import InputError
from covercast.learners.adapters import AdapterOptions, overrides, target_dtype
from covercast.learners.fallback import FALLBACK
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.panel.frames import as_numbers
from covercast.panel.panel import Panel

Rows = tuple[Floats, Floats | None]
"""One series' targets and features."""

# A model that fails on this much history, and on three of its seasons, is not failing for want of data.
_ENOUGH_HISTORY = 30


@dataclass(frozen=True, eq=False)
class StatsLearner(Frozen, Learner):
    """StatsForecast's models, one a series. Those without `forward` are refitted at every origin.

    Attributes:
        levels: the levels of the models' own intervals to forecast too.
        fitted: for each series number that was trained, its models; None where one has to be refitted.
        trained_on: the history that they were trained on.
    """

    models: list[Any]
    fallback: Any
    n_jobs: int | None
    levels: tuple[float, ...] = ()
    fitted: dict[int, list[Any]] = field(default_factory=dict, metadata={"foreign": True})
    trained_on: History | None = None

    is_local = True
    is_batched = True

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, *_: object) -> Self:
        options.check((), "a StatsForecast")
        if overrides(learner, StatsForecast, "fit", "predict", "forecast"):
            raise InputError(
                f"covercast runs a StatsForecast's models itself, so it would skip {type(learner).__name__}'s own fit, "
                "predict or forecast. Call them from a covercast.learners.Learner, or use a plain StatsForecast."
            )
        n_jobs = learner.n_jobs if options.n_jobs is None else options.n_jobs
        return cls(copy.deepcopy(learner.models), copy.deepcopy(learner.fallback_model), n_jobs)

    @property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return [name for model in self.models for name in self._columns(model)]

    @property
    def warm_up(self) -> int:  # type: ignore[override]
        return max(length for model in self.models for length in _seasons(model))

    def with_quantiles(self, level: Sequence[float]) -> Self:
        return replace(self, levels=tuple(level))

    def fit(self, history: History, horizon: int) -> Self:
        blank, windows = replace(self, fitted={}, trained_on=None), _each_series(history, history.first)
        fits = Parallel(self.n_jobs)(delayed(blank._fit_one)(*each) for each in windows)
        return replace(self, fitted=dict(zip(history.series.tolist(), fits, strict=True)), trained_on=history)

    def predict(self, request: Request) -> Predictions:
        blank, horizon, history = replace(self, fitted={}, trained_on=None), request.horizon, request.history
        features = _matrix(history.panel, request.features)
        futures = [None] * len(request) if features is None else np.split(features, len(request))
        windows = _each_series(history, history.first), _each_series(history, self._replayed_from(history))
        results = Parallel(self.n_jobs)(
            delayed(blank._forecast_one)(self.fitted.get(series), latest, whole, future, horizon)
            for series, latest, whole, future in zip(history.series.tolist(), *windows, futures, strict=True)
        )
        values, failed = (np.array(each, float).swapaxes(0, 1) for each in zip(*results, strict=True))
        predictions = from_columns(dict(zip(self.outputs, values, strict=True)))
        if self.fallback is None:
            return predictions
        return {
            name: replace(each, state={FALLBACK: np.repeat(flags[:, None], horizon, axis=1)})
            for (name, each), flags in zip(predictions.items(), failed, strict=True)
        }

    def unwrapped(self) -> Any:
        """A StatsForecast as if fitted on the training history, in pandas, with these very models in `fitted_`."""
        if self.trained_on is None:
            return self
        panel, columns = self.trained_on.panel, self.trained_on.columns
        history = self.trained_on.take(panel.keys.order.argsort()[self.trained_on.series].argsort())
        models, fallback = copy.deepcopy((self.models, self.fallback))
        own = StatsForecast(models, panel.keys.calendar.offset, self.n_jobs or 1, fallback)
        table = history.to_frame().drop(columns=list(columns.static))
        if columns.dynamic:
            table[columns.in_order(columns.dynamic)] = _matrix(panel, table)
        table[columns.target] = table[columns.target].astype(target_dtype(panel))
        own._prepare_fit(table, columns.id, columns.time, columns.target)
        own.fitted_ = np.empty((len(history), len(models)), object)
        own.fitted_[:] = copy.deepcopy([self.fitted[series] for series in history.series.tolist()])
        for row, column in np.argwhere(pd.isna(own.fitted_)):
            series = type(own.ga)(own.ga[row], np.array([0, history.sizes[row]]))
            own.fitted_[row, column] = series.fit([models[column]], fallback)[0, 0]
        return own

    def _replayed_from(self, history: History) -> Ints:
        """Where `forward` starts. It takes the initial states of training, so a sliding window would slip the season.

        That is where training began or, if the history begins earlier, whole seasons before that.
        """
        if self.trained_on is None:
            return history.first
        at = pd.Index(self.trained_on.series).get_indexer(history.series)
        began = np.where(at < 0, history.first, np.append(self.trained_on.first, 0)[at])
        cycle = math.lcm(*(length for model in self.models for length in _seasons(model)))
        return np.minimum(began, np.minimum(history.first + (began - history.first) % cycle, history.last))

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
        self, fitted: list[Any] | None, latest: Rows, whole: Rows, future: Floats | None, horizon: int
    ) -> tuple[list[Floats], list[bool]]:
        """Each output's path, and whether each model failed."""
        out, failed = [], []
        for model, trained in zip(self.models, fitted or [None] * len(self.models), strict=True):
            columns, (y, X) = self._columns(model), latest if trained is None else whole
            arguments: dict[str, Any] = {"y": y, "h": horizon, "X": X, "X_future": future}
            if len(columns) > 1:
                arguments["level"] = [int(level) if level % 1 == 0 else level for level in self.levels]
            try:
                result = model.forecast(**arguments) if trained is None else trained.forward(**arguments)
                failed.append(False)
            except Exception:
                if self.fallback is None and len(y) >= max(_ENOUGH_HISTORY, 3 * self.warm_up):
                    raise
                result = {} if self.fallback is None else self.fallback.forecast(**arguments)
                failed.append(True)
            out += [result.get(key, np.full(horizon, np.nan)) for key in columns.values()]
        return out, failed


def _seasons(model: Any) -> list[int]:
    return [int(length) for length in np.ravel(getattr(model, "season_length", 1) or 1)]


def _matrix(panel: Panel, features: pd.DataFrame) -> Floats | None:
    """The known-future features. StatsForecast reads categories as their codes, and has no reading of text."""
    columns = panel.keys.columns
    names = columns.in_order(columns.dynamic)
    numbers = [_ranks(panel, features[name]) if name in columns.text else as_numbers(features[name]) for name in names]
    return np.column_stack(numbers) if numbers else None


def _ranks(panel: Panel, text: pd.Series) -> Floats:
    """A label that is new since `fit` counts as the commonest, since the models take no missing value."""
    return np.where(text.notna(), np.nan_to_num(panel.numbers(text)), np.nan)


def _each_series(history: History, first: Ints) -> Iterator[Rows]:
    panel = history.panel
    y, X = history.values(first).astype(target_dtype(panel)), _matrix(panel, panel.features)
    start, sizes = panel.row_of(history.series, first), history.last + 1 - first
    for values, rows in zip(
        np.split(y, np.cumsum(sizes)[:-1]), map(slice, start, start + sizes, strict=True), strict=False
    ):
        yield values, None if X is None else X[rows]
