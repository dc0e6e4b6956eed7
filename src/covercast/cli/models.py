"""Turn the training options into a learner, a method and a fitted model."""

import logging
import pkgutil
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import covercast
from covercast import limits
from covercast.cli.layout import Layout
from covercast.cli.learner import default_estimator, default_learner
from covercast.cli.options import MethodName, Training
from covercast.cli.state import State
from covercast.core.levels import check_count
from covercast.errors import InputError

log = logging.getLogger(__name__)

MODEL = "model.zip"


def bar() -> bool | None:
    """The library's `progress`: a bar on a terminal, unless the run is to be quiet."""
    return None if log.isEnabledFor(logging.INFO) else False


def check_horizon(horizon: int) -> None:
    """Refuse a horizon past the limit before any file is read."""
    check_count(horizon, "--horizon", limits.MAX_HORIZON)


def _allow_local_imports() -> None:
    # A console script, unlike `python`, does not look for modules in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load(state: State) -> "covercast.ConformalForecaster":
    """The state's model. The user's own learner may refer to the module that it came from."""
    if state.notes["learner"] is not None:
        _allow_local_imports()
    return covercast.ConformalForecaster.load(state.get(MODEL))


def import_learner(reference: str) -> Any:
    """The learner at `module:name`, or the one that a function of that name returns."""
    _allow_local_imports()
    try:
        found = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"--learner {reference} cannot be imported: {error}. Give module:name, such as models:learner"
            " for `learner` in models.py."
        ) from error
    return found() if callable(found) else found


def set_up(
    training: Training, sales: pd.DataFrame, layout: Layout, quantile_levels: list[float]
) -> tuple[Any, dict[str, Any]]:
    """The user's learner, or the default with quantile models for these levels, and its fit options."""
    options = {"static_features": layout.static, **layout.roles}
    if training.learner:
        return import_learner(training.learner), options
    freq = training.freq or covercast.infer_frequency(sales, id_col=layout.id, time_col=layout.time)
    learner = default_learner(int(freq) if str(freq).isdigit() else freq, sales[layout.time])
    if quantile_levels:
        learner.models.update(covercast.quantile_models(default_estimator(), quantile_levels, name="lgbm"))
    log.info("Using LightGBM at the frequency %s.", freq)
    # Rows that lack their longer lags are most of what a short history has.
    return learner, {**options, "dropna": False}


def engine(method: MethodName, levels: list[float]) -> Any:
    """The calibration engine of that name, tracking these levels if it is one that tracks."""
    match method:
        case MethodName.mscp:
            return covercast.MSCP()
        case MethodName.tscqr:
            return covercast.TSCQR()
        case MethodName.nexcp:
            return covercast.NexCP()
        case MethodName.aci:
            return covercast.ACI(level=levels)
        case MethodName.pid:
            return covercast.PID(level=levels)
        case MethodName.enbpi:
            return covercast.EnbPI()


def fit(
    training: Training, sales: pd.DataFrame, layout: Layout, method: MethodName, levels: list[float]
) -> "covercast.ConformalForecaster":
    """Train and calibrate."""
    learner, options = set_up(training, sales, layout, levels if method is MethodName.tscqr else [])
    model = covercast.ConformalForecaster(
        learner, training.horizon, method=engine(method, levels), gaps=training.gaps.value, progress=bar()
    )
    return model.fit(sales, **options)
