"""Find the adapter for whatever the user gave as a learner."""

import copy
import pkgutil
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.protocol import Learner
from covercast.learners.several import Committee
from covercast.panel.frames import Frame, is_frame
from covercast.panel.panel import Panel

# Each library takes a second to import, so adapters are named here, and only the one in use is loaded.
_ADAPTERS = {
    "mlforecast:MLForecast": "covercast.learners.ml:MLLearner.wrap",
    "mlforecast.auto:AutoMLForecast": "covercast.learners.tuned:tune",
    "statsforecast:StatsForecast": "covercast.learners.stats:StatsLearner.wrap",
    "neuralforecast:NeuralForecast": "covercast.learners.neural:NeuralLearner.wrap",
    "covercast.learners:Auto": "covercast.learners.direct:DirectLearner.build",
    "covercast.learners:Chronos": "covercast.learners.chronos:Chronos.pinned",
    "covercast.learners:Trained": "covercast.learners.trained:as_trained",
    "covercast.learners:Learner": "covercast.learners.adapters:_own",
    "builtins:list": "covercast.learners.adapters:_committee",
    "collections.abc:Callable": "covercast.learners.function:FunctionLearner.wrap",
}


@dataclass(frozen=True)
class Auto:
    """covercast's own forecaster, which `"auto"` stands for. Its model is named `lgbm`.

    It learns seasons, events and responses to prices and promotions, which items borrow from their groups. One LightGBM
    model for all series and steps then corrects each item's level under those. Of the fit options, it takes
    `weight_col`.

    Args:
        freq: the data's frequency, for dates too sparse to show it. By default it is inferred.

    Examples:
        >>> from covercast import ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> from covercast.learners import Auto
        >>> ConformalForecaster(Auto("D"), horizon=3).fit(load_grocery().head(730)).models_
        ['lgbm']
    """

    freq: Any = None


@dataclass(frozen=True, eq=False)
class AdapterOptions(Frozen):
    """What the user's call says to another library's learner.

    Attributes:
        fit: keywords for the learner's own `fit`.
        as_cross_validation: whether to forecast as MLForecast's own cross-validation does. It chooses automatic
            differences again at each origin, under a model that learned the old ones, and runs each model alone.
    """

    fit: Mapping[str, Any] = field(default_factory=dict)
    n_jobs: int | None = None
    as_cross_validation: bool = False

    def check(self, allowed: Collection[str], learner: str) -> None:
        if unknown := sorted(set(self.fit).difference(allowed)):
            raise InputError(f"Unknown fit options {unknown}; {learner} takes {sorted(allowed) or 'none'}.")


@dataclass(frozen=True)
class Task:
    """What a learner is adapted for.

    Attributes:
        n_times: how many distinct times the user's frame held.
    """

    panel: Panel
    horizon: int
    n_times: int

    def latest(self, times: Sequence[Any]) -> Any:
        """The latest of some times, however each is written, as a time on the panel's calendar."""
        calendar = self.panel.keys.calendar
        return calendar.times(np.array([max(calendar.period_of(time) for time in times)]))[0]


def checked_learner(learner: Any) -> Any:
    """The learner, which has an adapter."""
    if isinstance(learner, list | tuple):
        if not learner or any(isinstance(each, list | tuple) for each in learner):
            raise InputError("A list of learners must hold at least one, and no other list.")
        return list(map(checked_learner, learner))
    learner = Auto() if isinstance(learner, str) and learner == "auto" else learner
    kind_of(learner)
    return learner


def kind_of(learner: Any) -> str:
    """The name of the class by which its adapter is found."""
    return _class_of(learner).partition(":")[2]


def frequency_asked(learner: Any) -> Any:
    """The frequency that the data must have, or None for its own."""
    if isinstance(learner, list):
        return next((freq for freq in map(frequency_asked, learner) if freq is not None), None)
    freq = getattr(learner, "freq", None)
    return frequency_asked(learner.model) if freq is None and kind_of(learner) == "Trained" else freq


def with_frequency(learner: Any, freq: Any) -> Any:
    """A copy that asks for this frequency."""
    if isinstance(learner, list):
        return [with_frequency(learner[0], freq), *learner[1:]]
    if kind_of(learner) == "Callable":
        learner = pkgutil.resolve_name(_ADAPTERS[_class_of(learner)])(learner, AdapterOptions())
    learner = copy.copy(learner)
    vars(learner)["freq"] = freq
    return learner


def reads_closures(learner: Any) -> bool:
    """Whether it is the user's own, and so is left to use a feature for closures. Ours get stand-ins for those days."""
    return (
        any(map(reads_closures, learner)) if isinstance(learner, list) else kind_of(learner) not in ("Auto", "Chronos")
    )


def has_auto(learner: Any) -> bool:
    return any(map(has_auto, learner)) if isinstance(learner, list) else isinstance(learner, Auto)


def with_earlier_fit(
    learner: Any, df: Frame, options: AdapterOptions, static_features: Sequence[str] | None
) -> tuple[AdapterOptions, Sequence[str] | None]:
    """The user's options and static features, completed by those that a fitted MLForecast remembers."""
    if kind_of(learner) == "Trained" and kind_of(learner.model) == "MLForecast" and hasattr(learner.model, "models_"):
        if static_features is None:
            # A feature that has not varied since training would pass for static.
            own = learner.model.ts.static_features_.columns[1:]
            static_features = [name for name in own if name in getattr(df, "columns", ())]
        return options, static_features
    if not (kind_of(learner) == "MLForecast" and hasattr(learner, "models_") and is_frame(df)):
        return options, static_features
    ts, given = learner.ts, options.fit
    earlier = {"dropna": getattr(ts, "dropna", True), "as_numpy": ts.as_numpy, "weight_col": ts.weight_col}
    if ts.weight_col and "weight_col" not in given and ts.weight_col not in df.columns:
        raise InputError(
            f"The MLForecast was fitted with weight_col={ts.weight_col!r}, which df lacks. Add that column, or pass "
            "weight_col=None."
        )
    if ts.max_horizon and not {"max_horizon", "horizons"}.intersection(given):
        steps = [step + 1 for step in ts._horizons]
        earlier |= {"max_horizon": ts.max_horizon} if len(steps) == ts.max_horizon else {"horizons": steps}
        if ts.horizon_features_ and "horizon_feature_templates" not in given:
            earlier["horizon_features"] = copy.deepcopy(ts.horizon_features_)
    # Only naming the id changes the model: any other column is a feature whether it is static or not.
    if static_features is None and ts.id_col in (ts.static_features or ()):
        static_features = [name for name in ts.static_features if name in df.columns]
    return replace(options, fit=earlier | dict(given)), static_features


def overrides(learner: Any, base: type, *methods: str) -> bool:
    """Whether the learner has its own version of any of these methods of a library's class."""
    return any(getattr(getattr(learner, name), "__func__", None) is not getattr(base, name) for name in methods)


def adapt(learner: Any, options: AdapterOptions, task: Task) -> Learner:
    """A `Learner` on a copy of the user's."""
    return pkgutil.resolve_name(_ADAPTERS[_class_of(learner)])(learner, options, task)


def _class_of(learner: Any) -> str:
    for kind in _ADAPTERS:
        is_loaded = kind.partition(":")[0] in sys.modules
        if is_loaded and isinstance(learner, pkgutil.resolve_name(kind)) and not isinstance(learner, type):
            return kind
    given = repr(learner) if isinstance(learner, str | type) else type(learner).__name__
    raise InputError(
        f'The learner must be an MLForecast or a StatsForecast, an AutoMLForecast or a NeuralForecast, "auto", a '
        f"function (df, h, X_df) or an instance of covercast.learners.Learner, not {given}. Call any other model from "
        "such a function, or give its cross-validation frame to Calibrator."
    )


def _committee(learners: list[Any], options: AdapterOptions, task: Task) -> Committee:
    """Fit options go to the members that are made of MLForecasts."""
    takes_options = [kind_of(each) in ("MLForecast", "AutoMLForecast", "Auto") for each in learners]
    if not any(takes_options):
        options.check((), "this list of learners")
    columns, members = task.panel.keys.columns, []
    for learner, takes in zip(learners, takes_options, strict=True):
        own = options if takes else replace(options, fit={})
        own = with_earlier_fit(learner, pd.DataFrame(columns=columns.by_row), own, ())[0]
        members.append(adapt(learner, own, task))
    seen = [each.first_origin for each in members if each.first_origin is not None]
    return Committee(members, task.latest(seen) if seen else None)


def _own(learner: Learner, options: AdapterOptions, *_: object) -> Learner:
    options.check((), type(learner).__name__)
    return copy.deepcopy(learner)


def target_dtype(panel: Panel) -> type[np.floating[Any]]:
    """The dtype that Nixtla would use for the target, unless it would cost large counts their digits."""
    single = panel.keys.columns.single_precision and max(np.nanmax(panel.y), -np.nanmin(panel.y)) < 2**20
    return np.float32 if single else np.float64
