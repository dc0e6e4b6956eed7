"""Turn the training options into a learner, a method and a fitted model."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

import covercast
from covercast import limits, tuning
from covercast.cli.learner import allow_local_imports
from covercast.cli.options import MethodName, Training
from covercast.cli.state import State
from covercast.core.levels import check_count
from covercast.learners import Auto
from covercast.learners.adapters import frequency_asked, with_frequency
from covercast.panel.calendar import Calendar
from covercast.panel.frequency import frequency_of
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.reading import sales as sales_files
from covercast.reading.events import read_events
from covercast.reading.flags import CLOSED
from covercast.reading.layout import Layout
from covercast.reading.spacing import Spacing

log = logging.getLogger(__name__)

MODEL = "model.zip"


def bar() -> bool | None:
    """The library's `progress`: a bar on a terminal, unless the run is to be quiet."""
    return None if log.isEnabledFor(logging.INFO) else False


def check_horizon(horizon: int) -> None:
    """Refuse a horizon past the limit before any file is read."""
    check_count(horizon, "--horizon", limits.MAX_HORIZON)


def load(state: State) -> covercast.ConformalForecaster:
    """The state's model. The user's own learner may refer to the module that it came from."""
    if state.notes["learner"] is not None:
        allow_local_imports()
    return covercast.ConformalForecaster.load(state.get(MODEL))


def choose_learner(training: Training, sales: pd.DataFrame, layout: Layout) -> Any:
    if training.learner:
        learner = training.own_learner
        return with_frequency(learner, layout.step) if layout.step and frequency_asked(learner) is None else learner
    freq = layout.step or covercast.infer_frequency(sales, id_col=layout.id, time_col=layout.time)
    log.info("Using covercast's own forecaster at the frequency %s.", freq)
    return Auto(freq)


def engine(method: MethodName, levels: list[float], training: Training) -> Any:
    """The calibration engine of that name, at these levels if it has any. A user's learner keeps its own quantiles."""
    kind = {name.lower(): getattr(covercast, name) for name in ("MSCP", "TSCQR", "NexCP", "ACI", "PID", "EnbPI")}[
        method
    ]
    has_levels = method in (MethodName.aci, MethodName.pid) or (method is MethodName.tscqr and not training.learner)
    return kind(level=levels) if has_levels else kind()


def flag_roles(sales: pd.DataFrame, layout: Layout) -> dict[str, Any]:
    """The library's arguments for the flags that the sales came with."""
    flags = {"stockout_col": STOCKOUT_COLUMN, "closed_col": CLOSED}
    return {
        role: name
        for role, name in flags.items()
        if name in sales and name not in (*layout.static, *layout.dynamic, layout.target)
    }


def fit_options(training: Training, sales: pd.DataFrame, layout: Layout) -> dict[str, Any]:
    """The library's arguments for the role of each column, and the events."""
    events = read_events(training.events, layout, training.dialect)
    return {"static_features": layout.static, **layout.roles, **flag_roles(sales, layout), "events": events}


def calendar_of(sales: pd.DataFrame, layout: Layout) -> Calendar:
    """The steps that a model of these sales will have."""
    distinct = pd.Index(sales[layout.time].unique())
    return Calendar.through(distinct, layout.step or frequency_of(distinct))


def steps_to_retrain(calendar: Calendar) -> int:
    """Seasons, holidays and promotions are learned only in training, so a job that is left alone has to repeat it."""
    return calendar.periods_in(tuning.RETRAINING_DAYS)


def latest(sales: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The rows of the last date, whose items are sure to be ordered for."""
    return sales[sales[layout.time] == sales[layout.time].max()]


def read_history(training: Training, future: Path | None = None) -> tuple[pd.DataFrame, Layout]:
    """The lines of the sales file, and their layout."""
    is_inferred = not training.learner or frequency_asked(training.own_learner) is None
    spacing = Spacing(training.freq, training.sum, is_inferred)
    return sales_files.read_history(
        *(training.sales, training.columns, training.dialect, spacing),
        blanks=training.gaps == "unknown",
        items=training.items,
        future=future,
    )


def build(
    training: Training, sales: pd.DataFrame, layout: Layout, method: MethodName, levels: list[float]
) -> covercast.ConformalForecaster:
    """The model that the options ask for, not yet fitted."""
    return covercast.ConformalForecaster(
        choose_learner(training, sales, layout),
        training.horizon,
        method=engine(method, levels, training),
        combine=training.combine,
        maximum=training.maximum,
        gaps=layout.gaps(training.gaps.value),
        clean=not training.no_clean,
        progress=bar(),
        country=training.country,
    )
