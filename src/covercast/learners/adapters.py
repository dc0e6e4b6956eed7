"""Find the adapter for whatever the user gave as a learner."""

import copy
import pkgutil
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.protocol import Learner
from covercast.panel.frames import Frame, is_frame
from covercast.panel.panel import Panel

# Each library takes a second to import, so adapters are named here, and only the one in use is loaded.
_ADAPTERS = {
    "mlforecast:MLForecast": "covercast.learners.ml:MLLearner.wrap",
    "statsforecast:StatsForecast": "covercast.learners.stats:StatsLearner.wrap",
    "covercast.learners:Auto": "covercast.learners.auto:build",
    "covercast.learners:Learner": "covercast.learners.adapters:_own",
}


@dataclass(frozen=True)
class Auto:
    """covercast's own forecaster, which `"auto"` stands for: one LightGBM model for all series, named `lgbm`.

    Its lags, averages and seasons follow from the frequency and the length of the history. It forecasts each
    series' departure from its recent level in units of its recent spread, so small and large sellers share what it
    learns. Of the fit options, it takes `weight_col`.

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


def checked_learner(learner: Any) -> Any:
    """The learner, which has an adapter and so a `freq`."""
    learner = Auto() if isinstance(learner, str) and learner == "auto" else learner
    _adapter_of(learner)
    return learner


def with_earlier_fit(
    learner: Any, df: Frame, options: AdapterOptions, static_features: Sequence[str] | None
) -> tuple[AdapterOptions, Sequence[str] | None]:
    """The user's options and static features, completed by those that a fitted MLForecast remembers."""
    if not (
        _adapter_of(learner) == _ADAPTERS["mlforecast:MLForecast"] and hasattr(learner, "models_") and is_frame(df)
    ):
        return options, static_features
    ts, given = learner.ts, options.fit
    earlier = {"dropna": ts.dropna, "as_numpy": ts.as_numpy, "weight_col": ts.weight_col}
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


def adapt(learner: Any, options: AdapterOptions, panel: Panel, n_times: int) -> Learner:
    """A `Learner` on a copy of the user's, for a panel whose frame held `n_times` distinct times."""
    return pkgutil.resolve_name(_adapter_of(learner))(learner, options, panel, n_times)


def _adapter_of(learner: Any) -> str:
    for kind, adapter in _ADAPTERS.items():
        if kind.partition(":")[0] in sys.modules and isinstance(learner, pkgutil.resolve_name(kind)):
            return adapter
    given = repr(learner) if isinstance(learner, str | type) else type(learner).__name__
    raise InputError(
        f'The learner must be an MLForecast or a StatsForecast, "auto" or an instance of covercast.learners.Learner, '
        f"not {given}. For any other model, give its cross-validation frame to Calibrator."
    )


def _own(learner: Learner, options: AdapterOptions, *_: object) -> Learner:
    options.check((), type(learner).__name__)
    return copy.deepcopy(learner)


def target_dtype(panel: Panel) -> type[np.floating[Any]]:
    """The dtype that Nixtla would use for the target, unless it would cost large counts their digits."""
    single = panel.keys.columns.single_precision and max(np.nanmax(panel.y), -np.nanmin(panel.y)) < 2**20
    return np.float32 if single else np.float64
