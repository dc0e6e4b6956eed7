"""The adapter for MLForecast."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from mlforecast.utils import _DUMMY_FEATURE_VALUES
from sklearn.utils.validation import has_fit_parameter

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.columns import parse_bound
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.estimators import quantile_models
from covercast.learners import stacked, transforms
from covercast.learners.adapters import AdapterOptions, target_dtype
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.relative import RelativeRegressor
from covercast.learners.transforms import Span
from covercast.panel.calendar import is_polars_frequency
from covercast.panel.frames import Columns, a_few, is_text
from covercast.panel.panel import Panel

_NOT_PASSED_ON = {
    "self",
    "df",
    "id_col",
    "time_col",
    "target_col",
    "static_features",
    "prediction_intervals",
}
_RECENCY = "recency_weight_"


@dataclass(frozen=True, eq=False)
class MLLearner(Frozen, Learner):
    """An MLForecast, always forecasting from the history that it is handed and never from its own.

    Both MLForecasts are pickled when saved, so nothing of ours stays inside them.

    Attributes:
        template: the untrained MLForecast.
        relative: whether each of its models is to be a `RelativeRegressor`.
        anchors_bounds: whether `-lo-` and `-hi-` models take their lags from their point model's path.
        fitted: a copy whose features and transforms are fitted.
        regressors: the trained models, by column.
        trained_until: the last period of each series in training.
        columns: the columns in training.
        n_labels: how many categories each categorical feature had in training.
    """

    template: Any
    options: AdapterOptions
    relative: bool = False
    anchors_bounds: bool = False
    fitted: Any = None
    regressors: dict[str, Any] = field(default_factory=dict)
    trained_until: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Columns | None = None
    n_labels: dict[str, int] = field(default_factory=dict)

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, panel: Panel, *_: object) -> Self:
        if "prediction_intervals" in options.fit:
            raise InputError("Leave prediction_intervals out: covercast makes the intervals.")
        options.check(set(inspect.signature(MLForecast.fit).parameters) - _NOT_PASSED_ON, "an MLForecast")
        if hasattr(learner, "models_"):
            options = replace(options, fit=_with_earlier_options(learner.ts, options.fit, panel.keys.columns))
        template = copy.copy(learner)
        for state in [name for name in vars(template) if name.endswith("_")]:
            delattr(template, state)
        return cls(copy.deepcopy(template), options)

    @cached_property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return list(self.template.models)

    @cached_property
    def warm_up(self) -> int:  # type: ignore[override]
        keeps_incomplete_rows = not self.options.fit.get("dropna", True)
        return (stacked.differenced if keeps_incomplete_rows else stacked.warm_up)(self.template.ts)

    @cached_property
    def is_batched(self) -> bool:  # type: ignore[override]
        by_step = self.options.fit.get("horizon_features") or self.options.fit.get("horizon_feature_templates")
        return stacked.is_exact(self.template.ts) and not by_step and not _overrides(self.template, "predict")

    @cached_property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return all(has_fit_parameter(model, "sample_weight") for model in self.template.models.values())

    def with_quantiles(self, level: Sequence[float]) -> Self:
        template = copy.copy(self.template)
        if self.relative and level:
            template.models = quantile_models(template.models[self.outputs[0]], level, self.outputs[0])
        return replace(self, template=template, anchors_bounds=self.relative or not self.options.as_cross_validation)

    def fit(self, history: History, horizon: int) -> Self:
        if (self.options.fit.get("max_horizon") or horizon) < horizon:
            raise InputError(f"max_horizon must be at least the horizon, {horizon}.")
        steps = range(1, horizon + 1)
        if missing := sorted(set(steps).difference(self.options.fit.get("horizons") or steps)):
            raise InputError(f"horizons must hold every step up to the horizon, {horizon}, but lacks {a_few(missing)}.")
        if history.sizes.max(initial=0) <= self.warm_up:
            raise InputError(
                f"The learner's lags and differences need more than {self.warm_up} periods to train on, but the "
                f"longest series has {history.sizes.max(initial=0)}. Use shorter lags or more history."
            )
        # Also for series that a sample leaves out, whose forecasts have to stand for those of trained ones.
        until = np.minimum(history.panel.end, history.last.max())
        history = history.take(history.sizes > stacked.differenced(self.template.ts))
        if self.template.ts._get_pooled_tfms():
            _check_up_to_date(history, history.last.max())
        table, columns = self._table(_with_coded_ids(history), history.first), history.columns
        options = {
            "validate_data": False,
            **copy.deepcopy(dict(self.options.fit)),
            "id_col": columns.id,
            "time_col": columns.time,
            "target_col": columns.target,
            "static_features": [*([columns.id] if columns.id_is_feature else []), *columns.static],
        }
        if (weights := history.sample_weight()) is not None:
            table[_RECENCY] = weights * (table.pop(columns.weight) if columns.weight else 1.0)
            options["weight_col"] = _RECENCY
        mlf = copy.deepcopy(self.template)
        mlf.ts.freq, mlf.ts.date_features = history.panel.keys.calendar.offset, self._date_features(columns)
        if self.relative:
            mlf.models = {name: RelativeRegressor(model) for name, model in mlf.models.items()}
        with warnings.catch_warnings():
            # Short series are expected here, and the panel has been checked for gaps.
            warnings.filterwarnings("ignore", "The following series were dropped|Pooled.*validate_data")
            try:
                trained = self._train(mlf, table, options, history.panel, horizon)
            except ValueError as error:
                if "could not convert string" not in str(error):
                    raise
                text = [name for name in (*columns.static, *columns.dynamic) if table[name].dtype == "category"]
                raise InputError(
                    f"The learner's regressor cannot read the text features {text}. Encode them, or keep them "
                    f"from it with MLForecast(..., drop_auxiliary_columns={text})."
                ) from error
        if _overrides(mlf, "fit", "preprocess"):
            self._check_data_is_kept(mlf.ts, self._table(_with_coded_ids(history), history.first))
        mlf.models, mlf.models_, mlf.ts.date_features = self.template.models, {}, self.template.ts.date_features
        n_labels = {name: len(dtype.categories) for name, dtype in table.dtypes.items() if dtype == "category"}
        return replace(trained, fitted=mlf, trained_until=until, columns=columns, n_labels=n_labels)

    def predict(self, request: Request) -> Predictions:
        ts = copy.copy(self.fitted.ts)
        ts.date_features = self._date_features(request.history.columns)
        request = replace(request, history=_with_coded_ids(request.history, getattr(ts.uids, "categories", None)))
        history = request.history
        usable = np.flatnonzero(history.sizes >= max(1, stacked.differenced(ts)))
        if self.is_batched:
            sizes = (history.last + 1 - self._span(history).first)[usable]
            parts, route = [usable[pairs] for pairs in stacked.chunks(ts, sizes)], self._stacked
        else:
            part = (2 * history.last + self._need_refitting(history))[usable]
            parts, route = [usable[part == each] for each in np.unique(part)], self._from_one_origin
        shape = len(request), request.horizon
        columns, state = {name: np.full(shape, np.nan) for name in self.outputs}, dict[str, Floats]()
        for pairs in parts:
            for held, found in zip((columns, state), route(ts, request.take(pairs)), strict=True):
                for name, values in found.items():
                    held.setdefault(name, np.full(shape, np.nan))[pairs] = values
        return from_columns(columns, state)

    def unwrapped(self) -> Any:
        """A fitted copy of the MLForecast, for pandas frames. Its history ends where training did."""
        if self.columns is None:
            return self
        mlf, regressors = copy.deepcopy((self.fitted, self.regressors))
        mlf.models_ = {name: self._as_one(each) for name, each in regressors.items()}
        mlf.ts.date_features = self._date_features(self.columns)
        if self.relative:
            mlf.models = {name: RelativeRegressor(model) for name, model in mlf.models.items()}
        return mlf

    def _as_one(self, regressors: Any) -> Any:
        """One column's regressors, as `MLForecast.models_` holds them."""
        return regressors

    def _train(self, mlf: Any, table: pd.DataFrame, options: dict[str, Any], panel: Panel, horizon: int) -> Self:
        return replace(self, regressors=mlf.fit(table, **options).models_)

    def _predict(self, name: str, X: Any, step: int, periods: Ints) -> Floats:
        """One model's forecast, in the transformed target, for rows of features."""
        model = self.regressors[name]
        return self._answer(model[step] if isinstance(model, dict) else model, X)

    def _answer(self, model: Any, X: Any) -> Floats:
        """`model.predict`. If it refuses categories that are new since training, they become missing values."""
        grown = {
            name: X[name].cat.set_categories(X[name].cat.categories[:count])
            for name, count in self.n_labels.items()
            if name in getattr(X, "columns", ()) and len(X[name].cat.categories) > count
        }
        if grown:
            with suppress(ValueError):
                return np.ravel(model.predict(X))
            X = pd.DataFrame({**X, **grown})
        return _predict_complete(model, X)

    def _trained(self, history: History) -> tuple[Ints, Bools]:
        """The last period of each forecast's history that training saw, and whether it saw the series at all."""
        held = history.series < len(self.trained_until)
        until = np.minimum(self.trained_until[np.where(held, history.series, 0)], history.last)
        return until, held & (replace(history, last=until).sizes > stacked.differenced(self.template.ts))

    def _span(self, history: History) -> Span:
        """A trained series carries on from its training, as in `MLForecast.update`. Others start afresh."""
        if self.options.as_cross_validation:
            return Span.afresh(history)
        until, trained = self._trained(history)
        until = np.where(trained, until, history.last)
        return Span(history, replace(history, last=until).first, until)

    def _need_refitting(self, history: History) -> Bools:
        """The new series, if a transform of the user's own would have no state for them."""
        opaque = transforms.has_opaque_state(self.template.ts) and not self.options.as_cross_validation
        return ~self._trained(history)[1] & opaque

    def _stacked(self, ts: Any, request: Request) -> stacked.Paths:
        anchors = {name: parse_bound(name)[0] for name in self.outputs}
        leaders = {name: own if self.anchors_bounds and own in anchors else name for name, own in anchors.items()}
        return stacked.forecast(ts, request, self._span(request.history), leaders, self._predict)

    def _from_one_origin(self, ts: Any, request: Request) -> stacked.Paths:
        """The MLForecast's own `predict`, on the whole panel as it stood at the origin."""
        asked, horizon = request.history, request.horizon
        origin, keys, columns = int(asked.last[0]), asked.panel.keys, asked.columns
        shown = replace(asked, series=keys.order, last=np.minimum(asked.panel.end, origin)[keys.order])
        shown = shown.take(shown.sizes >= max(1, stacked.differenced(ts)))
        if pooled := ts._get_pooled_tfms():
            if any(mode != "local" for mode, *_ in pooled):
                _check_up_to_date(shown, origin)
            shown = shown.take(shown.last == origin)
        if self._need_refitting(asked).any():
            span = Span.afresh(shown)
        else:
            shown = shown.take(~self._need_refitting(shown))
            span = self._span(shown)
        mlf, table = copy.copy(self.fitted), self._table(shown, span.first)
        mlf.ts = transforms.carried_on(ts, self.template.ts, table, span, self.options.as_cross_validation)
        mlf.models_ = {name: self._stand_in(name, origin, horizon) for name in self.regressors}
        future = {"X_df": _future(request, shown)} if columns.dynamic else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found null values")
            table = mlf.predict(horizon, **future)
        if len(table) != len(shown) * horizon or not set(table).issuperset([columns.id, *self.outputs]):
            raise InputError(
                f"{type(mlf).__name__}.predict must give {horizon} rows for each series, with the columns "
                f"{[columns.id, *self.outputs]}."
            )
        series = keys.find(table[columns.id])
        order = np.lexsort((pd.factorize(table[columns.time], sort=True)[0], series)).reshape(-1, horizon)
        rows = order[np.searchsorted(series[order[:, 0]], asked.series)]
        return {name: table[name].to_numpy(float)[rows] for name in self.outputs}, {}

    def _stand_in(self, name: str, origin: int, horizon: int) -> Any:
        model, predict = self.regressors[name], partial(self._predict, name)
        if isinstance(model, dict):
            return {step: Stepper(each, predict, origin, [step]) for step, each in model.items()}
        return Stepper(model, predict, origin, range(horizon))

    def _table(self, history: History, first: Ints) -> pd.DataFrame:
        table, columns = history.panel.table(history.series, first, history.last), history.columns
        table[columns.target] = table[columns.target].astype(target_dtype(history.panel))
        # "auto" has no option that goes by position, so the order of a frame's columns need not reach it.
        by_name = replace(columns, order=(columns.id, *columns.static, *columns.dynamic))
        names = (by_name if self.relative else columns).in_order(table)
        return pd.DataFrame({name: table[name] for name in names}, copy=False)

    def _check_data_is_kept(self, ts: Any, table: pd.DataFrame) -> None:
        """Forecasts start from the stored history, which a subclass's `fit` never gets to change."""
        own = copy.deepcopy(self.template.ts)
        own._fit(table, ts.id_col, ts.time_col, ts.target_col, ts.static_features)
        ours, theirs = (pd.Series(each.ga.data[each.ga.indptr[1:] - 1], each.uids) for each in (own, ts))
        added = set(ts.features_order_).difference(table, ts.features)
        if added or not np.allclose(ours.reindex(theirs.index), theirs, equal_nan=True):
            raise InputError(
                f"{type(self.template).__name__} changes the {f'columns {sorted(added)}' if added else 'target'} as "
                "it fits, which covercast cannot repeat on new rows. Use target_transforms, or change the frame first."
            )

    def _date_features(self, columns: Columns) -> list[Any]:
        """The template's date features, for the pandas frames that every regressor takes."""
        ts = self.template.ts
        if not (columns.polars and (is_polars_frequency(ts.freq) or isinstance(ts.freq, int))):
            return list(ts.date_features)
        dummies = list(_DUMMY_FEATURE_VALUES) if ts.date_features_as_dummies else []
        return [each if each in dummies else _through_polars(each, columns.dates) for each in ts.date_features]


class Stepper:
    """Stands in for a regressor in MLForecast's recursion, and knows which period each call is for."""

    def __init__(
        self, model: Any, predict: Callable[[Any, int, Ints], Floats], origin: int, steps: Iterable[int]
    ) -> None:
        self._model, self._predict, self._origin, self._steps = model, predict, origin, cycle(steps)

    def __getattr__(self, name: str) -> Any:
        # A subclass's `predict` may read its models.
        return getattr(object.__getattribute__(self, "_model"), name)

    def predict(self, X: Any) -> Floats:
        step = next(self._steps)
        return self._predict(X, step, np.full(len(X), self._origin + 1 + step))


def _predict_complete(model: Any, X: Any) -> Floats:
    """`model.predict`, with NaN for rows whose missing lags the model cannot take."""
    try:
        return np.ravel(model.predict(X))
    except ValueError:
        complete = np.asarray(pd.notna(X).all(axis=1))
        if complete.all():
            raise
    out = np.full(len(X), np.nan)
    if complete.any():
        out[complete] = np.ravel(model.predict(X[complete]))
    return out


def _overrides(mlf: Any, *methods: str) -> bool:
    return any(getattr(getattr(mlf, name), "__func__", None) is not getattr(MLForecast, name) for name in methods)


def _with_earlier_options(ts: Any, given: Mapping[str, Any], columns: Columns) -> dict[str, Any]:
    """The fit options, completed by those that a fitted MLForecast remembers."""
    if ts.weight_col and "weight_col" not in given:
        raise InputError(
            f"The MLForecast was fitted with weight_col={ts.weight_col!r}. Pass that to fit too, or weight_col=None."
        )
    if ts.id_col in (ts.static_features or ()) and not columns.id_is_feature:
        raise InputError(
            f"The MLForecast was fitted with static_features={ts.static_features!r}, which makes the id a feature. "
            "Pass that to fit too, or use an MLForecast that is not fitted."
        )
    earlier = {"dropna": ts.dropna, "as_numpy": ts.as_numpy}
    if ts.max_horizon and not {"max_horizon", "horizons"}.intersection(given):
        steps = [step + 1 for step in ts._horizons]
        earlier |= {"max_horizon": ts.max_horizon} if len(steps) == ts.max_horizon else {"horizons": steps}
        if ts.horizon_features_ and "horizon_feature_templates" not in given:
            earlier["horizon_features"] = copy.deepcopy(ts.horizon_features_)
    return {**earlier, **given}


def _check_up_to_date(history: History, last: int) -> None:
    if (behind := history.last < last).any():
        keys = history.panel.keys
        raise InputError(
            f"The learner pools lag features over series, so it needs them all up to the same date, but "
            f"{keys.describe(history.series[behind])} end before {keys.calendar.times(np.array([last]))[0]}. "
            'Add their rows, or pass gaps="zero" if they sold nothing.'
        )


def _future(request: Request, shown: History) -> pd.DataFrame:
    """`X_df` for all the series shown. The request may hold only some, and labels that the panel does not."""
    others = shown.take(~np.isin(shown.series, request.history.series))
    asked, rest = request.to_frame(), Request(others, request.horizon, np.full(len(others), request.horizon)).to_frame()
    rest = rest.astype({name: dtype for name, dtype in asked.dtypes.items() if dtype == "category"})
    return pd.concat([asked, rest] if len(rest) else [asked], ignore_index=True).drop(
        columns=list(shown.columns.static)
    )


def _with_coded_ids(history: History, known: pd.Index | None = None) -> History:
    """Text ids as categories, which MLForecast sorts many times as fast and regressors can read.

    The `known` ones, from training, keep their codes.
    """
    panel, ids = history.panel, history.panel.keys.ids
    if not is_text(ids):
        return history
    labels = pd.Index(ids.to_numpy(object))
    categories = labels[panel.keys.order] if known is None else known.append(labels[~labels.isin(known)])
    coded = pd.Series(pd.Categorical(labels, categories), name=ids.name)
    return replace(history, panel=replace(panel, keys=replace(panel.keys, ids=coded)))


def _through_polars(feature: Any, as_dates: bool) -> Callable[[pd.Index], Any]:
    """A date feature written for Polars, for pandas times."""

    def compute(times: pd.Index) -> Any:
        import polars

        values = polars.Series(times.to_series())
        values = values.cast(polars.Date) if as_dates else values
        return (feature(values) if callable(feature) else getattr(values.dt, feature)()).to_numpy()

    compute.__name__ = feature.__name__ if callable(feature) else feature
    return compute
