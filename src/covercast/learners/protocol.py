"""What the backtester asks of a learner."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from covercast.core.arrays import Bools, Floats, Ints, ranges
from covercast.core.frozen import Frozen
from covercast.core.levels import tails
from covercast.panel.panel import Panel

Paths = dict[str, Floats]
"""(pairs, horizon) forecasts by column name."""

# A column with this prefix is not for users. A learner gets its own notes back, to resume a forecast.
NOTE = "note:"
# Trees answer for lags that are missing, though they never trained on any. Intervals centre on this instead.
STAND_IN = NOTE + "recent average"
BOUND_NAME = re.compile(r"(?P<model>.+)-(?P<side>lo|hi)-(?P<level>\d+(\.\d+)?)")
_FALLBACK_WINDOW = 28
_FIRST_DEVIATION = 0.5


@dataclass(frozen=True, eq=False)
class Training(Frozen):
    """How to fit a learner.

    Attributes:
        options: keywords for the learner's own `fit`.
        input_size: the periods in a sliding window of history, or None for all of it.
        id_is_feature: whether the id was named among the static features.
        levels: the levels of a StatsForecast model's own intervals to forecast too.
        anchor_bounds: whether `-lo-` and `-hi-` models take their lags from their point model's path.
        keep_differencing: whether automatic differences stay as they were in training. MLForecast's own
            cross-validation chooses them again at each origin, under a model that learned the old ones.
        decay: the weight of a training row relative to one a period newer.
        n_members: the size of a bootstrap ensemble, or 0 for none.
        block_length: the periods in one bootstrap block.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    input_size: int | None = None
    id_is_feature: bool = False
    levels: tuple[float, ...] = ()
    anchor_bounds: bool = False
    keep_differencing: bool = True
    decay: float | None = None
    n_members: int = 0
    block_length: int | None = None
    n_jobs: int | None = None
    random_state: int = 0

    def first_period(self, panel: Panel, series: Ints, last: Ints) -> Ints:
        """Where the history that ends at `last` begins."""
        start = panel.start[series]
        return start if self.input_size is None else np.maximum(start, last - self.input_size + 1)


@dataclass(frozen=True)
class Request:
    """Forecasts to make from (series, origin) pairs, each from the history up to its origin alone.

    Attributes:
        steps: how many steps each pair needs; the rest are left NaN.
        future: `horizon` rows of known-future features for each pair, or None to use the panel's.
        known: steps forecast earlier, NaN elsewhere, which a learner need not work out again.
    """

    series: Ints
    origin: Ints
    steps: Ints
    horizon: int
    future: pd.DataFrame | None = None
    known: Paths = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.series)

    @property
    def wanted(self) -> Bools:
        return np.arange(self.horizon) < self.steps[:, None]

    def take(self, pairs: Ints) -> Self:
        future = self.future
        if future is not None:
            future = future.iloc[ranges(pairs * self.horizon, np.full(len(pairs), self.horizon))]
        known = {name: values[pairs] for name, values in self.known.items()}
        return type(self)(self.series[pairs], self.origin[pairs], self.steps[pairs], self.horizon, future, known)

    def features(self, panel: Panel) -> pd.DataFrame:
        return panel.future(self.series, self.origin, self.horizon) if self.future is None else self.future

    def blank(self, names: Iterable[str]) -> Paths:
        return {name: np.full((len(self), self.horizon), np.nan) for name in names}


class Learner(Protocol):
    """A point forecaster. It is immutable: `fit` returns a fitted copy."""

    @property
    def training(self) -> Training: ...

    @property
    def freq(self) -> Any: ...

    @property
    def names(self) -> list[str]:
        """The columns that it forecasts."""

    @property
    def warm_up(self) -> int:
        """The periods of history that a series needs before it gives a training row."""

    @property
    def is_local(self) -> bool:
        """Whether each series has a model of its own."""

    @property
    def is_batched(self) -> bool:
        """Whether forecasts from many origins share one call."""

    def fit(self, panel: Panel, series: Ints, last: Ints, horizon: int) -> "Learner":
        """Train on these series, each up to its `last` period."""

    def forecast(self, panel: Panel, request: Request) -> Paths:
        """Forecast without training; NaN where the history is too short for the model."""


def target_dtype(panel: Panel) -> type[np.floating[Any]]:
    """The dtype that Nixtla would use for the target, unless it would cost large counts their digits."""
    single = panel.keys.columns.single_precision and max(panel.y.max(), -panel.y.min()) < 2**20
    return np.float32 if single else np.float64


def forecast_or_average(learner: Learner, panel: Panel, request: Request) -> Paths:
    """The learner's forecasts; a series too short for it gets its recent average."""

    def fill(values: Floats, cells: Bools, column: str) -> None:
        pairs = np.flatnonzero(cells.any(axis=1))
        recent = panel.targets(request.series[pairs], request.origin[pairs] - _FALLBACK_WINDOW + 1, _FALLBACK_WINDOW)
        values[pairs] = np.where(cells[pairs], _from_recent(recent, column)[:, None], values[pairs])

    paths = learner.forecast(panel, request)
    for name in learner.names:
        fill(paths[name], request.wanted & ~np.isfinite(paths[name]), name)
    young = request.origin - panel.start[request.series] + 1 < learner.warm_up
    if young.any() and not learner.is_local:
        paths |= request.blank([STAND_IN])
        fill(paths[STAND_IN], request.wanted & young[:, None], STAND_IN)
    return paths


def _from_recent(recent: Floats, column: str) -> Floats:
    """Each row's mean, or for a quantile column the normal bound around it."""
    mean, count = np.nanmean(recent, axis=1), np.isfinite(recent).sum(axis=1)
    bound = BOUND_NAME.fullmatch(column)
    if bound is None:
        return mean
    # One imagined deviation keeps a single observation from having no spread.
    variance = (np.nanvar(recent, axis=1) + (_FIRST_DEVIATION * mean) ** 2 / count) * (1 + 1 / count)
    return mean + ndtri(tails(float(bound["level"]))[bound["side"] == "hi"]) * np.sqrt(variance)
