"""What the backtester asks of a learner, and what it shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, ranges
from covercast.core.weights import Weights, weights_at
from covercast.errors import InputError
from covercast.learners.prediction import Prediction, Predictions, map_arrays
from covercast.panel.frames import Columns
from covercast.panel.panel import Panel


@dataclass(frozen=True)
class History:
    """The past of some series, each up to a last period of its own. Its methods show nothing later.

    Targets are demand: where sales were unknown, cut off or set aside, an estimate stands in.
    Each series comes once, unless the learner `is_batched`: then it comes for each origin. `len` counts them all.

    covercast builds it, for `Learner.fit` and as `Request.history`.

    Attributes:
        series: (n,) a number for each series, which never changes.
        last: (n,) the last period that each shows. Periods count on a calendar that all series share.
        panel: all the data, later dates included (internal). A learner that reads it can see the future.
        input_size: the most periods that each shows, or None for all.
        weights: the function of age behind `sample_weight`, or None.

    Examples:
        >>> from covercast import backtest, datasets, learners
        >>> class Naive(learners.Learner):
        ...     def predict(self, request):
        ...         print(len(request.history), request.history.sizes.tolist())
        ...         return learners.Prediction(request.history.targets(1))
        >>> result = backtest(Naive(), datasets.load_grocery().head(730), horizon=1, n_windows=2)
        2 [363, 363]
        2 [364, 364]
    """

    panel: Panel
    series: Ints
    last: Ints
    input_size: int | None = None
    weights: Weights | None = None

    def __len__(self) -> int:
        return len(self.series)

    @property
    def columns(self) -> Columns:
        """The user's names for the `id`, `time` and `target` columns, and the `static` and `dynamic` features."""
        return self.panel.keys.columns

    @cached_property
    def first(self) -> Ints:
        """(n,) the first period that each shows. None is from before the item was on sale."""
        start = self.panel.launch[self.series]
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

        Examples:
            >>> from covercast import backtest, datasets, learners
            >>> class WeekMean(learners.Learner):
            ...     def predict(self, request):
            ...         return learners.Prediction(request.history.targets(7).mean(axis=1, keepdims=True))
            >>> backtest(WeekMean(), datasets.load_grocery().head(730), horizon=1).models
            ['WeekMean']
        """
        values = self.panel.knowledge.recent(self.series, self.last, length)
        return np.where(np.arange(length) >= length - self.sizes[:, None], values, np.nan)

    def to_frame(self) -> pd.DataFrame:
        """All that it shows.

        Returns:
            A long pandas frame of the id, time, target and feature `columns`: `sizes` rows for each series in turn.

        Raises:
            InputError: a series comes at several origins, so that its later rows would give its outcomes away.

        Examples:
            >>> from covercast import backtest, datasets, learners
            >>> class Naive(learners.Learner):
            ...     def predict(self, request):
            ...         print(list(request.history.to_frame()))
            ...         return learners.Prediction(request.history.targets(1))
            >>> result = backtest(Naive(), datasets.load_grocery().head(730), horizon=1, n_windows=1)
            ['unique_id', 'ds', 'y', 'department']
        """
        if len(np.unique(self.series)) < len(self):
            raise InputError(
                "A batched learner's history holds a series at several origins, so one frame would show the "
                "earlier forecasts their outcomes. Read it with targets(), or leave is_batched False."
            )
        return self.panel.table(self.series, self.first, self.last, self.values(self.first))

    def sample_weight(self) -> Floats | None:
        """Training weights: zero where a target is only a stand-in, and fading with age under `weighted_refit`.

        Returns:
            One weight for each row of `to_frame`, or None where all count alike.

        Examples:
            >>> from covercast import ConformalForecaster, NexCP, datasets, learners
            >>> class Naive(learners.Learner):
            ...     takes_weights = True
            ...     def predict(self, request):
            ...         print(request.history.sample_weight()[-3:].tolist())
            ...         return learners.Prediction(request.history.targets(1))
            >>> model = ConformalForecaster(Naive(), 1, n_windows=1, method=NexCP(decay=0.5, weighted_refit=True))
            >>> model = model.fit(datasets.load_grocery().head(730))
            [0.25, 0.5, 1.0]
        """
        trained = self.panel.knowledge.is_trained_on(self.series, self.first, self.last)
        if self.weights is None:
            return None if trained is None else trained.astype(float)
        by_age = weights_at(self.weights, self.last.max() - ranges(self.first, self.sizes))
        return by_age if trained is None else by_age * trained

    def values(self, first: Ints) -> Floats:
        return self.panel.knowledge.history(self.series, first, self.last)

    def take(self, rows: Ints | Bools) -> Self:
        return replace(self, series=self.series[rows], last=self.last[rows])


@dataclass(frozen=True)
class Request:
    """Forecasts to make, one from the end of each history. `len` counts them.

    covercast builds it, for `Learner.predict`.

    Attributes:
        history: what each forecast may see.
        horizon: the number of steps in the answer.
        steps: (n,) how many of them are needed. Later ones are ignored.
        known: each model's earlier answer to the same forecasts, NaN on the steps that it has not given yet.
        future: the known-future features from `X_df`, or None in a backtest. `to_frame` has them in both cases.

    Examples:
        >>> from covercast import backtest, datasets, learners
        >>> class Naive(learners.Learner):
        ...     def predict(self, request):
        ...         print(len(request), request.horizon)
        ...         return learners.Prediction(request.history.targets(1).repeat(request.horizon, axis=1))
        >>> result = backtest(Naive(), datasets.load_grocery().head(730), horizon=3, n_windows=1)
        2 3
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

        Examples:
            >>> from covercast import backtest, datasets, learners
            >>> class Day(learners.Learner):
            ...     def predict(self, request):
            ...         return learners.Prediction(request.to_frame().ds.dt.day.to_numpy().reshape(len(request), -1))
            >>> backtest(Day(), datasets.load_grocery().head(365), horizon=3, n_windows=1).to_frame().Day.tolist()
            [29.0, 30.0, 31.0]
        """
        history, sizes = self.history, np.full(len(self), self.horizon)
        keys, series = history.panel.keys, np.repeat(history.series, sizes)
        features = {column: values.array.take(series) for column, values in keys.statics.items()}
        features |= {column: values.array for column, values in self.features.items()}
        features = {column: features[column] for column in keys.columns.in_order(features)}
        return keys.table(series, ranges(history.last + 1, sizes), features)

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
            future = future.take(ranges(pairs * self.horizon, np.full(len(pairs), self.horizon)))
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
        is_batched: True if it answers each forecast from that forecast's own row of the history alone. A backtest
            then asks about many origins in one request, and not one at a time.
        is_slow: True if each forecast is dear, as a large network's is. A backtest then asks for about twice as many as
            one forecast of the panel, and at least 1,500.
        first_origin: the last time that it has learnt from already, if any. The backtest starts no earlier.
        outputs: the columns that it will forecast, if it can tell before training. A method that they do not
            suit is then refused at once.

    Examples:
        >>> from covercast import ConformalForecaster, datasets, learners
        >>> class LastWeek(learners.Learner):
        ...     needs_training, warm_up = False, 7
        ...     def predict(self, request):
        ...         return learners.Prediction(request.history.targets(7)[:, [h % 7 for h in range(request.horizon)]])
        >>> list(ConformalForecaster(LastWeek(), horizon=3).fit(datasets.load_grocery().head(730)).predict_interval(80))
        ['unique_id', 'ds', 'LastWeek', 'LastWeek-lo-80', 'LastWeek-hi-80']
    """

    freq: Any = None
    warm_up: int = 0
    needs_training: bool = True
    scores_out_of_bag: bool = False
    takes_weights: bool = False
    is_local: bool = False
    is_batched: bool = False
    is_slow: bool = False
    first_origin: Any = None
    outputs: Sequence[str] = ()

    def fit(self, history: History, horizon: int) -> Learner:
        """Train. This is always called on a copy of the untrained learner, so it may change `self`.

        Args:
            history: the series to train on, each once.
            horizon: the most steps that will be asked for.

        Returns:
            The trained learner.

        Examples:
            >>> from covercast import backtest, datasets, learners
            >>> class Mean(learners.Learner):
            ...     def fit(self, history, horizon):
            ...         self.mean = history.to_frame().y.mean()
            ...         return self
            ...     def predict(self, request):
            ...         return learners.Prediction([[self.mean] * request.horizon] * len(request))
            >>> backtest(Mean(), datasets.load_grocery().head(730), horizon=3).to_frame().Mean.nunique()
            1
        """
        return self

    def predict(self, request: Request) -> Prediction | Predictions:
        """Forecast, without changing `self`. The request may hold series and dates that `fit` did not see.

        Args:
            request: the forecasts to make, of all series or of any sample of them.

        Returns:
            A `Prediction`, whose columns take the name of the class, or a dict of them by name. Where a value is NaN,
            as for a series that is too short, the series' recent mean stands in.
        """
        raise NotImplementedError

    def with_quantiles(self, level: Sequence[float]) -> Learner:
        """Prepare to give quantiles, if it gives them only on request. `TSCQR` calls this before `fit`.

        Args:
            level: the central intervals that are wanted, in percent.

        Returns:
            The learner to use.

        Examples:
            >>> from covercast.learners import Learner
            >>> class Banded(Learner):
            ...     def __init__(self, level=()):
            ...         self.level = level  # for predict to read
            ...     def with_quantiles(self, level):
            ...         return Banded(level)
            >>> Banded().with_quantiles([80, 95]).level
            [80, 95]
        """
        return self

    def unwrapped(self) -> Any:
        """The trained model in its user's own terms, as `ConformalForecaster.learner_` gives it.

        Returns:
            This learner. One that stands for another library's model returns a fitted copy of that model.

        Examples:
            >>> from covercast.learners import Learner
            >>> learner = Learner()
            >>> learner.unwrapped() is learner
            True
        """
        return self
