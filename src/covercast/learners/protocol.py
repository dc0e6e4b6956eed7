"""What the backtester asks of a learner, and what it shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, ranges
from covercast.core.weights import Weights, weights_at
from covercast.learners.prediction import Prediction, Predictions, map_arrays
from covercast.panel.panel import Panel


@dataclass(frozen=True)
class History:
    """The past of some series, each up to a last period of its own. Its methods show nothing later.

    A series comes several times when it is forecast from several origins. `len` counts them all.

    Attributes:
        series: (n,) a number for each series, which never changes.
        last: (n,) the last period that each shows. Periods count on a calendar that all series share.
    """

    panel: Panel
    series: Ints
    last: Ints
    input_size: int | None = None
    weights: Weights | None = None

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def first(self) -> Ints:
        """(n,) the first period that each shows."""
        start = self.panel.start[self.series]
        return start if self.input_size is None else np.maximum(start, self.last - self.input_size + 1)

    @property
    def sizes(self) -> Ints:
        """(n,) how many periods each shows."""
        return self.last - self.first + 1

    def targets(self, length: int) -> Floats:
        """The latest targets.

        Args:
            length: how many periods to give.

        Returns:
            An (n, length) array that ends at each `last`, with NaN before a series starts.
        """
        values = self.panel.targets(self.series, self.last - length + 1, length)
        return np.where(np.arange(length) >= length - self.sizes[:, None], values, np.nan)

    def to_frame(self) -> pd.DataFrame:
        """All that it shows.

        Returns:
            A long pandas frame of the id, time, target and feature columns: `sizes` rows for each series in turn.
        """
        return self.panel.table(self.series, self.first, self.last)

    def sample_weight(self) -> Floats | None:
        """The training weights that a method with `weighted_refit` asks for.

        Returns:
            One weight for each row of `to_frame`, or None where all count alike.
        """
        if self.weights is None:
            return None
        return weights_at(self.weights, self.last.max() - ranges(self.first, self.sizes))

    def take(self, rows: Ints | Bools) -> Self:
        return replace(self, series=self.series[rows], last=self.last[rows])


@dataclass(frozen=True)
class Request:
    """Forecasts to make, one from the end of each history. `len` counts them.

    Attributes:
        history: what each forecast may see.
        horizon: the number of steps in the answer.
        steps: (n,) how many of them are needed. Later ones are ignored.
        known: each model's earlier answer to the same forecasts, NaN on the steps that it has not given yet.
    """

    history: History
    horizon: int
    steps: Ints
    future: pd.DataFrame | None = None
    known: Predictions = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.history)

    def to_frame(self) -> pd.DataFrame:
        """The rows to forecast.

        Returns:
            A pandas frame of the id, time and feature columns: `horizon` rows for each forecast in turn.
        """
        history, sizes = self.history, np.full(len(self), self.horizon)
        keys, series = history.panel.keys, np.repeat(history.series, sizes)
        statics = {column: values.array.take(series) for column, values in keys.statics.items()}
        features = {column: values.array for column, values in self.features.items()}
        return keys.table(series, ranges(history.last + 1, sizes), statics | features)

    @property
    def features(self) -> pd.DataFrame:
        history = self.history
        return history.panel.future(history.series, history.last, self.horizon) if self.future is None else self.future

    @property
    def wanted(self) -> Bools:
        return np.arange(self.horizon) < self.steps[:, None]

    def take(self, pairs: Ints) -> Self:
        future = self.future
        if future is not None:
            future = future.iloc[ranges(pairs * self.horizon, np.full(len(pairs), self.horizon))]
        known = map_arrays(lambda values: values[pairs], self.known)
        return type(self)(self.history.take(pairs), self.horizon, self.steps[pairs], future, known)


class Learner:
    """The base of a forecaster of your own. Write `predict`, and `fit` if it learns anything.

    Set the attributes on the class or the instance to say what it can do.

    Attributes:
        freq: the frequency that the data must have. None takes the data's.
        warm_up: the periods that a series needs before its forecasts mean anything. The backtest starts after
            them, and a younger series' intervals centre on its recent mean.
        needs_training: False if `fit` is never to be called, as for a pretrained model.
        scores_out_of_bag: True if its forecasts of dates that it trained on are as good as held out. It is then
            trained once, on everything, and the backtest holds nothing out.
        takes_weights: True if `fit` heeds `History.sample_weight`.
        is_local: True if each series has a model of its own, so that a backtest trains only those that it samples.
        is_batched: False if each further origin costs a call or a fit, so that a backtest uses few.
        outputs: the columns that it will forecast, if it can tell before training. A method that they do not
            suit is then refused at once.

    Examples:
        >>> from covercast import ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> class LastWeek(Learner):
        ...     needs_training, warm_up = False, 7
        ...     def predict(self, request):
        ...         return Prediction(request.history.targets(7)[:, np.arange(request.horizon) % 7])
        >>> model = ConformalForecaster(LastWeek(), horizon=3).fit(load_grocery().query("department == 'MEAT'"))
        >>> list(model.predict_interval(80))
        ['unique_id', 'ds', 'LastWeek', 'LastWeek-lo-80', 'LastWeek-hi-80']
    """

    freq: Any = None
    warm_up: int = 0
    needs_training: bool = True
    scores_out_of_bag: bool = False
    takes_weights: bool = False
    is_local: bool = False
    is_batched: bool = True
    outputs: Sequence[str] = ()

    def fit(self, history: History, horizon: int) -> "Learner":
        """Train. This is called on a copy, so it may change `self`.

        Args:
            history: the series to train on, each once.
            horizon: the most steps that will be asked for.

        Returns:
            The trained learner.
        """
        return self

    def predict(self, request: Request) -> Prediction | Predictions:
        """Forecast, without changing `self`. The request may hold series and dates that `fit` did not see.

        Args:
            request: the forecasts to make, often thousands at once.

        Returns:
            A `Prediction`, whose columns take the name of the class, or a dict of them by name. Where a value is NaN,
            as for a series that is too short, the series' recent mean stands in.
        """
        raise NotImplementedError

    def with_quantiles(self, level: Sequence[float]) -> "Learner":
        """Prepare to give quantiles, if it gives them only on request. `TSCQR` calls this before `fit`.

        Args:
            level: the central intervals that are wanted, in percent.

        Returns:
            The learner to use.
        """
        return self
