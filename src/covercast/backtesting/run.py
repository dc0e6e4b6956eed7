"""From a user's learner and frame to a backtest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from covercast.backtesting.backtester import Backtester
from covercast.backtesting.plan import Sample, origins_for
from covercast.backtesting.result import Backtest
from covercast.core.levels import check_count, check_flag, check_forecast_size, check_levels
from covercast.errors import InputError
from covercast.learners.adapters import (
    AdapterOptions,
    Task,
    adapt,
    checked_learner,
    frequency_asked,
    has_auto,
    reads_closures,
    with_earlier_fit,
)
from covercast.limits import MAX_HORIZON
from covercast.panel.declarations import with_closed_dates, with_events, with_stockouts
from covercast.panel.frames import Columns, Frame
from covercast.panel.panel import Panel
from covercast.panel.read import read_panel


def backtest(
    learner: Any,
    df: Frame,
    horizon: int,
    *,
    n_windows: int | None = None,
    step_size: int | None = None,
    refit: bool | int = False,
    static_features: Sequence[str] | None = None,
    input_size: int | None = None,
    level: ArrayLike | None = None,
    gaps: str = "error",
    clean: bool = True,
    stockout_col: str | None = None,
    closed_col: str | None = None,
    country: str | None = None,
    events: Frame | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    n_jobs: int | None = None,
    progress: bool | None = None,
    **learner_fit_options: Any,
) -> Backtest:
    """Forecast every series from rolling origins, with nothing from after an origin in its forecast.

    Args:
        learner: `"auto"`, an MLForecast, a StatsForecast or a `covercast.learners.Learner`. It is never changed.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        n_windows: the number of complete windows. By default there are enough origins for the data at hand,
            and the newest are scored on their first steps.
        step_size: the periods between origins. With `n_windows` it defaults to the horizon where that fits.
        refit: False trains once before the first origin, True at every origin, and `k` at every k-th.
        static_features: the static columns; other extra columns are known-future features. By default the
            columns that are constant within every series.
        input_size: the periods in a sliding training window. By default the window expands.
        level: levels at which to ask a StatsForecast model, `"auto"` or a `Learner` for its intervals, for `TSCQR`.
        gaps: as in `ConformalForecaster`.
        clean: as in `ConformalForecaster`.
        stockout_col: as in `ConformalForecaster.fit`.
        closed_col: as in `ConformalForecaster.fit`.
        country: as in `ConformalForecaster`.
        events: as in `ConformalForecaster.fit`.
        id_col: the id column.
        time_col: the time column.
        target_col: the target column.
        n_jobs: processes for StatsForecast models; by default the learner's own setting.
        progress: whether to show a bar; by default on a terminal or in a notebook.
        **learner_fit_options: as in `ConformalForecaster.fit`.

    Returns:
        A `Backtest`, to give to `Calibrator.fit` or to read with `to_frame`.

    Raises:
        InputError: the learner or an option cannot be used; or `df` lacks a column, has missing or repeated rows, or is
            too short to backtest.

    Examples:
        >>> from covercast import backtest
        >>> from covercast.datasets import load_grocery
        >>> backtest("auto", load_grocery().head(730), horizon=3, n_windows=4)
        Backtest(models=['lgbm'], horizon=3, origins=4, series=2)
    """
    options = AdapterOptions(learner_fit_options, n_jobs, as_cross_validation=True)
    names = Columns(id_col, time_col, target_col, stockout=stockout_col, closed=closed_col)
    backtester, panel = prepare(
        learner, df, horizon, options, names, static_features, gaps, clean, input_size, country=country, events=events
    )
    if level is not None:
        backtester = replace(backtester, learner=backtester.learner.with_quantiles(check_levels(level)))
    origins = origins_for(backtester.learner, panel, horizon, n_windows, step_size)
    if backtester.learner.scores_out_of_bag:
        backtester = backtester.trained(panel)
    return backtester.run(panel, origins, refit, Sample(), progress).backtest


def prepare(
    learner: Any,
    df: Frame,
    horizon: int,
    options: AdapterOptions,
    names: Columns,
    static_features: Sequence[str] | None,
    gaps: str,
    clean: bool,
    input_size: int | None = None,
    stockouts: Frame | None = None,
    closures: Frame | None = None,
    *,
    country: str | None = None,
    events: Frame | None = None,
) -> tuple[Backtester, Panel]:
    """Check the options and the frame, and give the learner's backtester and the panel."""
    check_count(horizon, "horizon", MAX_HORIZON)
    if input_size is not None:
        check_count(input_size, "input_size")
    learner, options, panel = read_for(
        learner, df, options, names, static_features, gaps, clean, stockouts, closures, country=country, events=events
    )
    check_forecast_size(len(panel.keys), horizon, "Shorten the horizon, or split the series as a cluster does.")
    if has_auto(learner) or panel.events is not None:
        panel = panel.with_drivers(input_size)
    task = Task(panel, horizon, len(df[names.time].unique()))
    return Backtester(adapt(learner, options, task), horizon, input_size), panel


def read_for(
    learner: Any,
    df: Frame,
    options: AdapterOptions,
    names: Columns,
    static_features: Sequence[str] | None,
    gaps: str,
    clean: bool,
    stockouts: Frame | None = None,
    closures: Frame | None = None,
    *,
    country: str | None = None,
    events: Frame | None = None,
) -> tuple[Any, AdapterOptions, Panel]:
    """The checked learner, its completed options, and the frame as it is to see it. Nothing is tuned or loaded."""
    if gaps not in ("error", "zero", "unknown"):
        raise InputError(f'gaps must be "error", "zero" or "unknown", not {gaps!r}.')
    learner = checked_learner(learner)
    options, static_features = with_earlier_fit(learner, df, options, static_features)
    # A column that was named as the closures is no feature.
    shows_closures = names.closed is None and reads_closures(learner)
    names = replace(names, weight=options.fit.get("weight_col"), shows_closures=shows_closures)
    panel = read_panel(df, names, frequency_asked(learner), static_features, gaps)
    panel = with_closed_dates(with_stockouts(replace(panel, cleans=check_flag(clean, "clean")), stockouts), closures)
    if not panel.is_known.any():
        raise InputError("No row of df says anything of demand: all are blank, closed or out of stock.")
    return learner, options, with_events(panel, events, country)
