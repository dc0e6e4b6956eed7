"""Calibration of forecasts that were made elsewhere."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.log import with_log
from covercast.backtesting.plan import origins_to_keep
from covercast.backtesting.read import (
    known_ahead,
    read_cross_validation,
    read_forecasts,
    read_point_table,
    with_history,
)
from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Ints
from covercast.core.levels import check_flag, check_levels
from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts, chosen
from covercast.learners.prediction import to_columns
from covercast.methods.method import Method, specification_of
from covercast.models.calibrated import Calibrated, calibrate, check_seed, combines
from covercast.models.state import within_window
from covercast.panel.assemble import first_changes
from covercast.panel.declarations import expecting
from covercast.panel.frames import Columns, Frame, holds_dates, is_polars, to_pandas
from covercast.panel.keys import appended
from covercast.panel.knowledge.exceptions import warn_of_gross
from covercast.panel.lookup import match_rows
from covercast.panel.marks import closures_in
from covercast.panel.target import Target


@dataclass(eq=False, repr=False)
class Calibrator(Calibrated):
    """Intervals and distributions for any model's forecasts, from a log of its past ones.

    Args:
        method: the engine; by default `MSCP()`. EnbPI and `weighted_refit` need a learner, so they are refused.
        combine: as in `ConformalForecaster`.
        discrete: as in `ConformalForecaster`.
        minimum: as in `ConformalForecaster`.
        maximum: as in `ConformalForecaster`.
        gaps: what dates that `history` lacks mean: "zero" for no sale, or "unknown". By default they are unknown, but a
            history of counts that lacks dates and has no zeros is refused.
        clean: as in `ConformalForecaster`. The forecasts themselves are never changed.
        random_state: the seed of every random choice.

    Examples:
        >>> from covercast import Calibrator
        >>> from covercast.datasets import load_grocery
        >>> sales = load_grocery().head(365)
        >>> cv = sales.assign(cutoff=sales.ds.shift(), naive=sales.y.shift()).dropna()  # any model's past forecasts
        >>> Calibrator().fit(cv).models_
        ['naive']
    """

    method: Method | None = None
    combine: bool = False
    _: KW_ONLY
    discrete: bool | str = "auto"
    minimum: float | str | None = "auto"
    maximum: float | None = None
    gaps: str | None = None
    clean: bool = True
    random_state: int = 0

    _saved_as = "calibrator"

    def fit(
        self,
        backtest_or_cv_frame: Backtest | Frame,
        history: Frame | None = None,
        *,
        models: Sequence[str] | None = None,
        freq: Any = None,
        id_col: str = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        stockout_col: str | None = None,
    ) -> Self:
        """Calibrate on past forecasts.

        Args:
            backtest_or_cv_frame: a `Backtest`, or a frame of id, time, `cutoff` and forecast columns. The target may be
                blank where it is not known yet, or left to `history`.
            history: the series themselves, with any static columns and known-future features. Scales are sharper with
                it; without it they see only the frame's own targets.
            models: the frame's forecast columns; by default its numeric ones that `history` lacks, apart from
                counters such as `fold`. Columns such as `0.1`, `q_0.1` or `lower_bound` are one model's quantiles.
            freq: the frame's frequency. It is inferred, but a custom calendar has to be given.
            id_col: the id column of a frame.
            time_col: the time column of a frame.
            target_col: the target column of a frame.
            stockout_col: as in `ConformalForecaster.fit`, in `history` or in the frame; by default any `stockout`.

        Returns:
            This calibrator, fitted.

        Raises:
            InputError: an option cannot be used, the method needs a learner, the frame lacks a key or has no forecast
                column, or `history` disagrees with its targets.

        Warns:
            DataWarning: as in `ConformalForecaster.fit`.

        Examples:
            >>> from covercast import Calibrator, backtest
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> cv = backtest("auto", sales, horizon=3).to_frame()
            >>> Calibrator().fit(cv, history=sales).models_
            ['lgbm']
        """
        specification, target = specification_of(self.method), Target(self.discrete, self.minimum, self.maximum)
        combine = combines(self.combine)
        if self.gaps not in (None, "zero", "unknown"):
            raise InputError(f'gaps must be "zero", "unknown" or None, not {self.gaps!r}.')
        if specification.changes_training:
            raise InputError("EnbPI and weighted_refit train a learner, so they need a ConformalForecaster.")
        backtest = backtest_or_cv_frame
        if isinstance(backtest, Backtest):
            panel = backtest.panel.using(backtest.panel.keys.columns.dynamic)
            if history is not None:
                panel = with_history(expecting(panel, history, stockout_col), history, self.gaps)
            backtest = replace(backtest, panel=panel)
        else:
            names = Columns(id_col, time_col, target_col, stockout=stockout_col)
            bounds = [column for pair in (specification.intervals or {}).values() for column in pair]
            groups = specification.groups(names)
            backtest = read_cross_validation(backtest, history, names, groups, models, freq, bounds, self.gaps)
        backtest = replace(backtest, panel=replace(backtest.panel, cleans=check_flag(self.clean, "clean")))
        warn_of_gross(backtest.panel)
        n_origins = len(np.unique(backtest.origin))
        self.state_ = calibrate(specification, target, combine, backtest, n_origins, check_seed(self.random_state))
        return self

    def update(
        self, forecasts: Frame | None = None, history: Frame | None = None, *, stockout_col: str | None = None
    ) -> Self:
        """Take new forecasts, new actuals or both. Each forecast is scored once its actual has come.

        Rows already seen are harmless. A restated forecast replaces the old one, as does an actual in `history`.
        If it is refused, nothing changes.

        Args:
            forecasts: new rows of the log, as in `fit`. Without `cutoff`, steps count as in `predict_interval`. A frame
                with no forecast column is taken as `history`.
            history: new actuals, with any known-future features.
            stockout_col: as in `fit`; by default the one last named.

        Returns:
            This calibrator, updated.

        Raises:
            InputError: neither frame is given, one lacks a column, or a forecast goes past the horizon.
            NotFittedError: `fit` has not been called.

        Warns:
            DataWarning: as in `ConformalForecaster.update`.

        Examples:
            >>> from covercast import Calibrator
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(365)
            >>> log = sales.assign(cutoff=sales.ds.shift(), naive=sales.y.shift()).dropna().drop(columns="y")
            >>> calibrator = Calibrator().fit(log.head(300), history=sales.head(300))
            >>> len(calibrator.update(log.tail(64), history=sales.tail(65)).backtest_.to_frame())
            364
        """
        before, calibrations = self.backtest_, self._calibrations
        if forecasts is None and history is None:
            raise InputError("update needs forecasts, history or both.")
        in_history = forecasts is None or (history is not None and stockout_col in history.columns)
        panel = expecting(before.panel, history if in_history else forecasts, stockout_col)
        panel = panel if history is None else with_history(panel, history, self.gaps)
        needed = [name for each in calibrations for name in _needed(each)]
        backtest = (
            replace(before, panel=panel) if forecasts is None else with_log(before, panel, forecasts, needed, self.gaps)
        )
        kept, window = _unchanged(before, backtest), calibrations[0].specification.window
        window = window or max(calibrations[0].window, origins_to_keep(len(backtest.panel.keys), backtest.horizon))
        ready = [replace(each.keeping_totals(), window=window) for each in calibrations]
        carried = within_window([each.updated(backtest, kept) for each in ready])
        refreshed = tuple(each.refreshed() for each in carried)
        warn_of_gross(backtest.panel, before.panel)
        self.state_ = refreshed
        return self

    def predict_interval(
        self, point_df: Frame, level: ArrayLike = (80, 95), history: Frame | None = None, *, X_df: Frame | None = None
    ) -> Frame:
        """Each model's point forecast and closed intervals.

        Args:
            point_df: the id, time and forecast columns, with any quantiles and any of the history's known-future
                features. Steps count from a `cutoff` column if there is one.
                Otherwise they count from the end of the history, or from the first row of a series whose rows go
                further past it than the horizon.
            level: one or more levels, in percent.
            history: actuals since `fit`. A series whose forecast starts later than its history ends is still
                calibrated, but by past volatility, and is not combined.
            X_df: the known-future features by id and time, if `point_df` does not hold them.

        Returns:
            A row for each row of `point_df`: the id, the time, any `cutoff`, and for each model `{model}` and a pair
            such as `{model}-lo-80` and `{model}-hi-80` at each level.

        Raises:
            InputError: `point_df` lacks a column or goes past the horizon, or a level is not a percentage.
            NotFittedError: `fit` has not been called.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> import pandas as pd
            >>> from covercast import Calibrator, backtest
            >>> from covercast.datasets import load_grocery
            >>> calibrator = Calibrator().fit(backtest("auto", load_grocery().head(730), horizon=3))
            >>> points = pd.DataFrame({"unique_id": ["AIR CARE"], "ds": pd.Timestamp("2018-01-01"), "lgbm": 9.5})
            >>> list(calibrator.predict_interval(points, level=80))
            ['unique_id', 'ds', 'lgbm', 'lgbm-lo-80', 'lgbm-hi-80']
        """
        levels = check_levels(level)
        table = self._table(point_df, X_df)
        calibrations = [_suited(each, table) for each in self._present(table)]
        return self._points(point_df, table, calibrations, history).intervals(calibrations, levels)

    def predict_distribution(
        self, point_df: Frame, model: str | None = None, history: Frame | None = None, *, X_df: Frame | None = None
    ) -> Forecast:
        """One model's predictive distributions.

        Args:
            point_df: as in `predict_interval`. Its other columns, such as costs, can be named in `newsvendor`.
            model: which model, if there are several.
            history: as in `predict_interval`.
            X_df: as in `predict_interval`.

        Returns:
            A `Forecast` with a row for each row of `point_df`.

        Raises:
            InputError: `model` does not name one model, or `point_df` is refused as in `predict_interval`.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> import pandas as pd
            >>> from covercast import Calibrator, backtest
            >>> from covercast.datasets import load_grocery
            >>> calibrator = Calibrator().fit(backtest("auto", load_grocery().head(730), horizon=3))
            >>> points = pd.DataFrame({"unique_id": ["AIR CARE"], "ds": pd.Timestamp("2018-01-01"), "lgbm": 9.5})
            >>> calibrator.predict_distribution(points)
            Forecast(model='lgbm', series=1, rows=1, counts)
        """
        table = self._table(point_df, X_df)
        calibration = chosen(self._present(table) if model is None else self._calibrations, model)
        calibration = _suited(calibration.with_distributions, table)
        points = self._points(point_df, table, [calibration], history)
        return Forecast(calibration, points, calibration.own_backtest)

    @property
    def _calibrations(self) -> Sequence[Calibration]:
        return self._fitted()

    def _table(self, point_df: Frame, X_df: Frame | None) -> pd.DataFrame:
        keys = [self.columns_.id, self.columns_.time]
        table = to_pandas(read_point_table(point_df, self.backtest_), "point_df", keys)
        if X_df is None:
            return table
        plan = to_pandas(X_df, "X_df", keys)
        plan = plan.iloc[match_rows(table[keys], plan, "X_df")].reset_index(drop=True)
        return table.join(plan[plan.columns.difference(table.columns)])

    def _present(self, table: pd.DataFrame) -> Sequence[Calibration]:
        """The models that a table has forecasts of. A log's other columns may have passed for models too."""
        return [each for each in self._calibrations if {*each.columns()} & {*table}] or self._calibrations

    def _points(
        self, point_df: Frame, table: pd.DataFrame, calibrations: Sequence[Calibration], history: Frame | None
    ) -> PointForecasts:
        backtest = calibrations[0].backtest
        columns, needed = backtest.panel.keys.columns, [name for each in calibrations for name in each.columns()]
        to_pandas(table, "point_df", needed)
        panel = backtest.panel if history is None else with_history(backtest.panel, history, self.gaps)
        columns = replace(columns, polars=is_polars(point_df), dates=holds_dates(point_df, columns.time))
        panel = panel.relabelled(replace(panel.keys, columns=columns))
        pairs, pair, step = read_forecasts(panel, table, needed, "point_df", backtest.horizon)
        if (closed := closures_in(table, columns, "point_df")) is not None:
            planned = np.zeros((len(pairs), backtest.horizon), bool)
            planned[pair, step] = closed == 1
            pairs = replace(pairs, planned_closures=planned)
        rows = np.lexsort((step, pairs.origin[pair], np.argsort(pairs.panel.keys.order)[pairs.series[pair]]))
        extras = table.drop(columns=[columns.id, columns.time, *needed]).iloc[rows].reset_index(drop=True)
        future = np.full((len(columns.dynamic), len(pairs), backtest.horizon), np.nan)
        for layer, name in zip(future, columns.dynamic, strict=True):
            layer[pair, step] = panel.numbers(appended(panel.features[name].iloc[:0], table[name]).rename(name))
        return PointForecasts(pairs, future, pair[rows], step[rows], extras, "cutoff" in table)


def _needed(calibration: Calibration) -> list[str]:
    """The columns without which it has no forecast."""
    is_point = calibration.specification.intervals is None and calibration.model in calibration.columns()
    return [calibration.model] if is_point else calibration.columns()


def _suited(calibration: Calibration, table: pd.DataFrame) -> Calibration:
    """Calibrated on what these forecasts come with, since scores that knew more would make the intervals too narrow."""
    features = known_ahead(calibration.backtest.panel, table)
    return calibration.knowing(features, {*calibration.columns()} <= {*table, *_needed(calibration)})


def _unchanged(before: Backtest, after: Backtest) -> Ints:
    """Where each pair was before, or -1 if it is new or its forecasts, or the history that sized them, have changed."""
    at, n_new = after.positions_in(before), len(after.panel.keys) - len(before.panel.keys)
    settled = np.minimum(first_changes(before.panel, after.panel) - 1, np.pad(before.panel.end, (0, n_new)))
    old, new = to_columns(before.predictions), to_columns(after.predictions)
    restated = np.any([(old[name][at] != new[name]) & ~np.isnan(old[name][at]) for name in old], axis=(0, 2))
    return np.where((after.origin <= settled[after.series]) & ~restated, at, -1)
