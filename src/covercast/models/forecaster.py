"""A learner with its calibration."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from covercast.backtesting.plan import Sample, earliest_origin, plan_calibration
from covercast.backtesting.run import prepare
from covercast.backtesting.staleness import freshened
from covercast.calibration.calibration import Calibration
from covercast.calibration.models import models_in
from covercast.core.levels import check_count, check_levels, refuses_steps_as_level
from covercast.errors import InputError
from covercast.evaluation.scoring import By, evaluate, evaluate_forecasts
from covercast.evaluation.track_record import backtest_intervals
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts, chosen
from covercast.learners.adapters import AdapterOptions
from covercast.learners.prediction import from_columns
from covercast.methods.method import Method, specification_of
from covercast.models.calibrated import Calibrated, calibrate, check_seed, combines
from covercast.models.state import FittedState, learners_to_keep
from covercast.panel.declarations import expecting, with_closed_dates, with_events, with_stockouts
from covercast.panel.frames import Columns, Frame, to_pandas
from covercast.panel.knowledge.exceptions import warn_of_gross
from covercast.panel.new_items import with_new_items
from covercast.panel.read import extend_panel
from covercast.panel.target import Target


@dataclass(eq=False, repr=False)
class ConformalForecaster(Calibrated):
    """Calibrated intervals and distributions around a point forecaster.

    Args:
        learner: `"auto"`; an MLForecast, AutoMLForecast, StatsForecast or NeuralForecast; a function `(df, h, X_df)`;
            a `Chronos`, `Trained` or `Learner` from `covercast.learners`; or with `combine=True` a list of these, whose
            model is named `combined`. It is never changed.
        horizon: the most steps to forecast.
        method: the engine; by default `MSCP()`.
        combine: False keeps the learner's forecast as the centre. True mixes it with baselines where that proves
            better: `{model}` is then the combined forecast, and `{model}-raw` the learner's. `"auto"` always combines.
        n_windows: the backtest's number of complete windows, each run for every series. By default there are
            enough origins for the data at hand, and a large panel is sampled.
        step_size: the periods between the backtest's origins.
        refit: True trains the backtest's learner at every origin, and `k` at every k-th. False trains it once, and
            again only if that proves stale and the windows are not yours.
        discrete: whether the target is a count; "auto" for each series whose values are whole, but for the odd one.
        minimum: the target's floor, or None; "auto" is 0 for each series, unless it is negative more often than
            returns are, or it is continuous and its forecast is.
        maximum: the target's ceiling, such as 100 for a percentage, or None.
        gaps: what each series' missing dates, up to the panel's last, mean: "error"; "zero" for no sale; or "unknown"
            for no record, as blank targets then do too.
        clean: whether to set aside spikes and absurd runs of zeros, which `exceptions` lists. False believes them.
        n_jobs: workers for StatsForecast models and for EnbPI's members.
        random_state: the seed of every random choice.
        progress: whether to show a bar; by default on a terminal or in a notebook.
        input_size: the periods in a sliding training window. By default the window expands.
        country: whose holidays the series follow: a code such as "US", or with a subdivision "DE-BW".

    Examples:
        >>> from covercast import ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> sales = load_grocery().head(730)  # a year of two series
        >>> model = ConformalForecaster("auto", horizon=3).fit(sales)
        >>> list(model.predict_interval(level=80))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
    """

    learner: Any
    horizon: int
    _: KW_ONLY
    method: Method | None = None
    combine: bool = False
    n_windows: int | None = None
    step_size: int | None = None
    refit: bool | int = False
    discrete: bool | str = "auto"
    minimum: float | str | None = "auto"
    maximum: float | None = None
    gaps: str = "error"
    clean: bool = True
    n_jobs: int | None = None
    random_state: int = 0
    progress: bool | None = None
    input_size: int | None = None
    country: str | None = None

    _saved_as = "forecaster"

    def fit(
        self,
        df: Frame,
        static_features: Sequence[str] | None = None,
        id_col: str = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        *,
        stockout_col: str | None = None,
        stockouts: Frame | None = None,
        closed_col: str | None = None,
        closures: Frame | None = None,
        events: Frame | None = None,
        **learner_fit_options: Any,
    ) -> Self:
        """Backtest the learner, calibrate on its errors, and train it on all the history.

        Args:
            df: a long pandas or Polars frame, in any order.
            static_features: the static columns; other extra columns are known-future features. By default the
                columns that are constant within every series.
            id_col: the id column.
            time_col: the time column.
            target_col: the target column.
            stockout_col: a column that is true where sales may have been less than demand.
            stockouts: in its place, a table of the id and time of those periods, perhaps with a `stockout` flag.
            closed_col: a column that is true on days with no demand, here and in `X_df`. By default a feature named
                `closed` or `is_closed`, or the opposite of `open` or `is_open`.
            closures: a table of past dates that were closed, for the ids beside them or for all series.
            events: a table of the time and an `event` name, with a row for each day, past or future. They hold for all
                series.
            **learner_fit_options: passed to `MLForecast.fit`, such as `max_horizon` or `weight_col`. `"auto"` takes
                only `weight_col`, an AutoMLForecast the options of its search, and a NeuralForecast `val_size`.

        Returns:
            This forecaster, fitted.

        Raises:
            InputError: an option cannot be used; the learner does not suit the method; or `df` lacks a column, has
                missing or repeated rows, or is too short to backtest.

        Warns:
            DataWarning: the history has a gross value, or an item that has gone silent.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> ConformalForecaster("auto", horizon=3).fit(sales, static_features=["department"]).models_
            ['lgbm']
        """
        specification, target = specification_of(self.method), Target(self.discrete, self.minimum, self.maximum)
        options = AdapterOptions(learner_fit_options, self.n_jobs)
        names = Columns(id_col, time_col, target_col, stockout=stockout_col, closed=closed_col)
        seed, combine = check_seed(self.random_state), combines(self.combine, self.learner)
        backtester, panel = prepare(
            self.learner,
            df,
            self.horizon,
            options,
            names,
            static_features,
            self.gaps,
            self.clean,
            self.input_size,
            stockouts,
            closures,
            country=self.country,
            events=events,
        )
        backtester = specification.configure(backtester, seed)
        learner = backtester.learner
        if outputs := from_columns(dict.fromkeys(learner.outputs, np.zeros(0))):
            # Refuses a learner that does not suit the engine, before any training.
            models_in(outputs, specification)
        plan = plan_calibration(
            panel,
            self.horizon,
            learner.warm_up,
            self.n_windows,
            self.step_size,
            Sample(groups=specification.groups(panel.keys.columns), seed=seed),
            local=learner.is_local,
            cheap=learner.is_batched and not (learner.is_local or self.refit or specification.tracker),
            whole=specification.needs_every_series,
            in_sample=learner.scores_out_of_bag,
            slow=learner.is_slow,
            earliest=earliest_origin(learner, panel),
        )
        backtester = backtester.trained(panel) if learner.scores_out_of_bag else backtester
        run = backtester.run(panel, plan.origins, self.refit, plan.sample, self.progress)
        backtester = backtester if learner.scores_out_of_bag else backtester.trained(panel)
        if self._chooses_refits:
            run = freshened(run.backtest, backtester, plan.sample, self.progress) or run
        calibrations = calibrate(specification, target, combine, run.backtest, plan.window, seed)
        warn_of_gross(panel)
        self.state_ = FittedState(backtester, panel.end, plan, calibrations, self.gaps, learners_to_keep(run, plan))
        return self

    @refuses_steps_as_level(lambda self: self.horizon)
    def predict_interval(
        self, level: ArrayLike = (80, 95), h: int | None = None, X_df: Frame | None = None, ids: Any = None
    ) -> Frame:
        """Each model's point forecast and closed intervals.

        Args:
            level: one or more levels, in percent. A lone number that looks like steps, such as 14, needs `level=`.
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features of each row of `future_frame`, in any order.
            ids: the series to forecast, to leave discontinued ones out; by default all.

        Returns:
            A row for each series and step: the id, the time, and for each model `{model}`, `{model}-raw` if it is
            combined, and a pair such as `{model}-lo-80` and `{model}-hi-80` at each level.

        Raises:
            InputError: a level is not a percentage, `h` is past the horizon, an id is unknown, or `X_df` lacks a
                feature or a row.
            NotFittedError: `fit` has not been called.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> list(model.predict_interval(level=[80, 95], h=2))
            ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-95', 'lgbm-lo-80', 'lgbm-hi-80', 'lgbm-hi-95']
        """
        levels = check_levels(level)
        return self._points(h, X_df, ids).intervals(self._calibrations, levels)

    def predict_distribution(
        self, h: int | None = None, X_df: Frame | None = None, model: str | None = None, ids: Any = None
    ) -> Forecast:
        """One model's predictive distributions.

        Args:
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features. Its other columns, such as costs, can be named in `newsvendor`.
            model: which model, if the learner has several.
            ids: the series to forecast; by default all.

        Returns:
            A `Forecast` with a row for each series and step.

        Raises:
            InputError: `model` does not name one model, or `h`, `X_df` or `ids` is refused as in
                `predict_interval`.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> model.predict_distribution()
            Forecast(model='lgbm', series=2, rows=6, counts)
        """
        calibration = chosen(self._calibrations, model).with_distributions
        return Forecast(calibration, self._points(h, X_df, ids), self._state.complete_backtest)

    def evaluate(self, df_test: Frame, level: ArrayLike = (80, 95), by: By = None) -> Frame:
        """Forecast the dates after the history and score them against `df_test`, as `covercast.evaluate` does.

        Args:
            df_test: a long frame of the actuals, with any known-future features. Dates past the horizon are ignored,
                and a series that ended early, or is not yet on sale, may be absent.
            level: one or more levels, in percent.
            by: "step", "series", "date", or columns such as static ones, to split the scores.

        Returns:
            A row for each model, level and group: `model`, `level`, the columns of `by`, `coverage`, `miss_below`,
            `miss_above`, `width`, `interval_score`, `pinball`, `crps` and `n`.

        Raises:
            InputError: `df_test` lacks a column or a forecast's row, a level is not a percentage, or `by` is unknown.
            NotFittedError: `fit` has not been called.

        Warns:
            TooFewScoresWarning: a bound of the textbook `TSCQR` is infinite. Others show that as an infinite `width`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
            >>> model.evaluate(sales[sales.ds >= "2017-12-01"], level=80)[["model", "level", "n"]].values.tolist()
            [['lgbm', 80.0, 6]]
        """
        state, columns = self._state, self.columns_
        keys = state.panel.keys
        table = to_pandas(df_test, "df_test", [columns.id, columns.time, columns.target, *columns.dynamic])
        series = keys.find(table[columns.id])
        points = state.points_for(table, series, "df_test")
        gaps = "unknown" if state.gaps == "unknown" else "error"
        if self._calibrations[0].gives_distributions:
            forecasts = [Forecast(each, points, state.complete_backtest) for each in self._calibrations]
            return evaluate_forecasts(forecasts, table, by, level, gaps=gaps)
        statics = {column: keys.static(column).array.take(series) for column in columns.static}
        intervals = points.intervals(self._calibrations, check_levels(level))
        return evaluate(
            intervals,
            table.assign(**statics),
            by,
            level=None,
            stockout_col=columns.stockout if columns.stockout in table else None,
            gaps=gaps,
            **columns.keywords,
        )

    def update(
        self,
        df: Frame,
        stockout_col: str | None = None,
        *,
        stockouts: Frame | None = None,
        closures: Frame | None = None,
        events: Frame | None = None,
    ) -> Self:
        """Take new actuals: score the forecasts that have come due, adapt, and move the origin.

        Nothing is trained. Rows already seen are harmless, a restated value replaces the old one, and `df` may
        hold only some series, or new ones. If it is refused, nothing changes.

        Args:
            df: a long frame of the new rows, with any known-future features. A new series needs its static columns.
            stockout_col: as in `fit`; by default the one last named, if `df` has it.
            stockouts: as in `fit`. It may flag earlier dates too.
            closures: as in `fit`.
            events: as in `fit`. It replaces all the days of the names that it holds, and other names are kept.

        Returns:
            This forecaster, updated.

        Raises:
            InputError: `df` lacks a column, changes a static value, or skips dates while `gaps` is "error".
            NotFittedError: `fit` has not been called.

        Warns:
            DataWarning: the new rows have a gross value, or show that an item has gone silent.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
            >>> model.update(sales[sales.ds == "2017-12-01"]).future_frame().ds.min()
            Timestamp('2017-12-02 00:00:00')
        """
        state = self._state
        panel = with_events(extend_panel(expecting(state.panel, df, stockout_col), df, state.gaps), events)
        updated = state.updated(with_closed_dates(with_stockouts(panel, stockouts, state.panel), closures))
        warn_of_gross(updated.panel, state.panel)
        self.state_ = updated
        return self

    def add_items(self, items: Frame, predecessor_col: str = "predecessor") -> Self:
        """Forecast items that have no history yet, from their predecessors or from items like them.

        Each is taken to go on sale in the next period, and its own sales take over during its first week. Items that
        the model has already are left as they are.

        Args:
            items: a row for each: the id, and the static columns. A successor may leave those to its predecessor.
            predecessor_col: an optional column with the id of the item that each replaces, or a blank.

        Returns:
            This forecaster, with the items.

        Raises:
            InputError: `items` lacks a static column or repeats an id, or a predecessor has no history.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> import pandas as pd
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> model = model.add_items(pd.DataFrame({"unique_id": ["CANDLES"], "predecessor": ["AIR CARE"]}))
            >>> model.predict_interval(h=1).unique_id.tolist()
            ['ADULT INCONTINENCE', 'AIR CARE', 'CANDLES']
        """
        state = self._state
        self.state_ = state.updated(with_new_items(state.panel, items, predecessor_col))
        return self

    def replay(self, df: Frame, level: ArrayLike = (80, 95)) -> Frame:
        """The intervals that updating with `df` one period at a time would issue, in one pass. Nothing changes.

        Args:
            df: the actuals after the history, as in `update`.
            level: one or more levels, in percent.

        Returns:
            The frame of `backtest_intervals`, for each series and each origin from the end of the history on.

        Raises:
            InputError: `df` has no dates after the history or is refused as in `update`, or a level is not a
                percentage.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
            >>> list(model.replay(sales[sales.ds >= "2017-12-01"], level=80))
            ['unique_id', 'ds', 'cutoff', 'y', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80', 'lgbm-pit']
        """
        state, levels = self._state, check_levels(level)
        calibrations = state.carried_on(extend_panel(state.panel, df, state.gaps), Sample())
        origins = np.unique(calibrations[0].backtest.origin)
        if origins[-1] < state.panel.end.max():
            raise InputError("df has no dates after the history, so there is nothing to replay.")
        return backtest_intervals(calibrations, origins[origins >= state.panel.end.max()], levels)

    def retrain(self) -> Self:
        """Train the learner on all the history so far. The backtest's errors stay, unless they have gone stale.

        Returns:
            This forecaster, retrained.

        Raises:
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
            >>> model.update(sales[sales.ds >= "2017-12-01"]).retrain() is model
            True
        """
        self.state_ = self._state.retrained(self._chooses_refits)
        return self

    def future_frame(self, h: int | None = None, ids: Any = None) -> Frame:
        """The rows that will be forecast, which is what `X_df` has to hold.

        Args:
            h: as in `predict_interval`.
            ids: as in `predict_interval`.

        Returns:
            A row for each series and step: the id and the time.

        Raises:
            InputError: `h` is past the horizon, or an id is unknown.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> model.future_frame(h=1, ids=["AIR CARE"]).values.tolist()
            [['AIR CARE', Timestamp('2018-01-01 00:00:00')]]
        """
        keys = self._state.panel.keys
        return keys.to_native(keys.table(*self._state.future_rows(self._state.chosen_series(ids), self._steps(h))))

    def history(self, last: int | None = None) -> Frame:
        """The stored history as it was given, with every update.

        Args:
            last: how many of each series' latest periods to give; by default all.

        Returns:
            A row for each series and date: the id, the time, the target, the static and known-future features, and any
            column of stock-outs or closures.

        Raises:
            InputError: `last` is not a whole number of at least 1.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> list(model.history()), len(model.history(last=7))
            (['unique_id', 'ds', 'y', 'department'], 14)
        """
        panel = self._state.panel
        return panel.keys.to_native(panel.as_given(None if last is None else check_count(last, "last")))

    @property
    def learner_(self) -> Any:
        """The learner as it was last trained: a fitted MLForecast or StatsForecast, or your own `Learner`.

        It is a copy, whose history ends where training did. `update` does not move it, and `retrain` does. That of
        `"auto"` has its LightGBM boosters in `models_`.
        """
        return copy.deepcopy(self._state.backtester.learner.unwrapped())

    @property
    def _chooses_refits(self) -> bool:
        return not (self.refit or self.n_windows or self.step_size)

    @property
    def _state(self) -> FittedState:
        return self._fitted()

    @property
    def _calibrations(self) -> Sequence[Calibration]:
        return self._state.calibrations

    def _points(self, h: int | None, X_df: Frame | None, ids: Any) -> PointForecasts:
        return self._state.points(self._state.chosen_series(ids), self._steps(h), X_df)

    def _steps(self, h: int | None) -> int:
        horizon = self._state.backtest.horizon
        return horizon if h is None else check_count(h, "h, which cannot pass the horizon,", horizon)
