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
from covercast.cli.options import MethodName, Training
from covercast.cli.state import State
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.learners import Auto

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


def choose_learner(training: Training, sales: pd.DataFrame, layout: Layout) -> Any:
    if training.learner:
        return import_learner(training.learner)
    freq = training.freq or covercast.infer_frequency(sales, id_col=layout.id, time_col=layout.time)
    log.info("Using LightGBM at the frequency %s.", freq)
    return Auto(int(freq) if str(freq).isdigit() else freq)


def engine(method: MethodName, levels: list[float], training: Training) -> Any:
    """The calibration engine of that name, at these levels if it has any. A user's learner keeps its own quantiles."""
    kind = {name.lower(): getattr(covercast, name) for name in ("MSCP", "TSCQR", "NexCP", "ACI", "PID", "EnbPI")}[
        method
    ]
    has_levels = method in (MethodName.aci, MethodName.pid) or (method is MethodName.tscqr and not training.learner)
    return kind(level=levels) if has_levels else kind()


def fit(
    training: Training, sales: pd.DataFrame, layout: Layout, method: MethodName, levels: list[float]
) -> "covercast.ConformalForecaster":
    """Train and calibrate."""
    learner, chosen = choose_learner(training, sales, layout), engine(method, levels, training)
    model = covercast.ConformalForecaster(
        learner,
        training.horizon,
        method=chosen,
        combine=training.combine,
        maximum=training.maximum,
        gaps=training.gaps.value,
        progress=bar(),
    )
    return model.fit(sales, layout.static, **layout.roles)
