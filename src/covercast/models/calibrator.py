"""Calibration of forecasts that were made elsewhere."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from covercast.backtesting.read import read_cross_validation, read_forecasts, read_point_table
from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.core.levels import check_flag, check_levels
from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts, chosen
from covercast.methods.method import Method, specification_of
from covercast.models.calibrated import Calibrated, calibrate, check_seed, combines
from covercast.panel.declarations import expecting
from covercast.panel.frames import Columns, Frame, holds_dates, is_polars, to_pandas
from covercast.panel.knowledge.exceptions import warn_of_gross
from covercast.panel.marks import closures_in
from covercast.panel.read import extend_panel
from covercast.panel.target import Target


@dataclass(eq=False, repr=False)
class Calibrator(Calibrated):
    """Intervals and distributions for any model's point forecasts, from its cross-validation frame.

    Args:
        method: the engine; by default `MSCP()`. EnbPI and `weighted_refit` need a learner, so they are refused.
        combine: as in `ConformalForecaster`.
        discrete: as in `ConformalForecaster`.
        minimum: as in `ConformalForecaster`.
        maximum: as in `ConformalForecaster`.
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
            backtest_or_cv_frame: a `Backtest`, or a frame of id, time, `cutoff`, target and forecast columns.
            history: the series themselves, with any static columns. Scales are sharper with it; without it they
                see only the frame's own targets.
            models: the frame's forecast columns; by default its numeric ones that `history` lacks, apart from
                counters such as `fold`. Columns such as `0.1` to `0.9` are one model's quantiles.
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
        if specification.changes_training:
            raise InputError("EnbPI and weighted_refit train a learner, so they need a ConformalForecaster.")
        backtest = backtest_or_cv_frame
        if isinstance(backtest, Backtest):
            panel = backtest.panel.without_features()
            if history is not None:
                panel = extend_panel(expecting(panel, history, stockout_col), history, "missing", "history")
            backtest = replace(backtest, panel=panel)
        else:
            names = Columns(id_col, time_col, target_col, stockout=stockout_col)
            bounds = [column for pair in (specification.intervals or {}).values() for column in pair]
            groups = specification.groups(names)
            backtest = read_cross_validation(backtest, history, names, groups, models, freq, bounds)
        backtest = replace(backtest, panel=replace(backtest.panel, cleans=check_flag(self.clean, "clean")))
        warn_of_gross(backtest.panel)
        n_origins = len(np.unique(backtest.origin))
        self.state_ = calibrate(specification, target, combine, backtest, n_origins, check_seed(self.random_state))
        return self

    def predict_interval(self, point_df: Frame, level: ArrayLike = (80, 95), history: Frame | None = None) -> Frame:
        """Each model's point forecast and closed intervals.

        Args:
            point_df: the id, time and forecast columns. Steps count from a `cutoff` column if there is one.
                Otherwise they count from the end of the history, or from the first row of a series whose rows go
                further past it than the horizon.
            level: one or more levels, in percent.
            history: actuals since `fit`. A series whose forecast starts later than its history ends is still
                calibrated, but by past volatility, and is not combined.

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
        points = self._points(point_df, self._calibrations, history)
        return points.intervals(self._calibrations, levels)

    def predict_distribution(self, point_df: Frame, model: str | None = None, history: Frame | None = None) -> Forecast:
        """One model's predictive distributions.

        Args:
            point_df: as in `predict_interval`. Its other columns, such as costs, can be named in `newsvendor`.
            model: which model, if there are several.
            history: as in `predict_interval`.

        Returns:
            A `Forecast` with a row for each row of `point_df`.

        Raises:
            InputError: `model` does not name one model; the engine is `TSCQR`, which gives no distribution; or
                `point_df` is refused as in `predict_interval`.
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
        calibration = chosen(self._calibrations, model)
        points = self._points(point_df, [calibration], history)
        return Forecast(calibration, points, calibration.own_backtest)

    @property
    def _calibrations(self) -> Sequence[Calibration]:
        return self._fitted()

    def _points(self, point_df: Frame, calibrations: Sequence[Calibration], history: Frame | None) -> PointForecasts:
        backtest, columns = self.backtest_, self.columns_
        needed = [name for each in calibrations for name in each.columns()]
        table = to_pandas(read_point_table(point_df, backtest), "point_df", [columns.id, columns.time, *needed])
        panel = backtest.panel if history is None else extend_panel(backtest.panel, history, "missing", "history")
        columns = replace(columns, polars=is_polars(point_df), dates=holds_dates(point_df, columns.time))
        panel = panel.relabelled(replace(panel.keys, columns=columns))
        pairs, pair, step = read_forecasts(panel, table, needed, "point_df", backtest.horizon)
        if (closed := closures_in(table, columns, "point_df")) is not None:
            planned = np.zeros((len(pairs), backtest.horizon), bool)
            planned[pair, step] = closed == 1
            pairs = replace(pairs, planned_closures=planned)
        rows = np.lexsort((step, pairs.origin[pair], np.argsort(pairs.panel.keys.order)[pairs.series[pair]]))
        extras = table.drop(columns=[columns.id, columns.time, *needed]).iloc[rows].reset_index(drop=True)
        future = np.zeros((0, len(pairs), backtest.horizon))
        return PointForecasts(pairs, future, pair[rows], step[rows], extras, "cutoff" in table)
