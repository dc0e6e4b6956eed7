"""Run a backtest, and carry it on as actuals arrive."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from covercast.backtesting.plan import Sample, choose_origins
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Ints
from covercast.core.levels import check_count, check_levels
from covercast.errors import InputError
from covercast.learners import adapt
from covercast.learners.protocol import Learner, Paths, Request, Training, forecast_or_average
from covercast.limits import MAX_HORIZON, MAX_VALUES
from covercast.panel.frames import Columns, Frame
from covercast.panel.panel import Panel
from covercast.panel.read import read_panel

_PAIRS_A_TICK = 20_000
_LOCAL_PAIRS_A_TICK = 2_000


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
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    n_jobs: int | None = None,
    progress: bool | None = None,
    **learner_fit_options: Any,
) -> Backtest:
    """Forecast every series from rolling origins, with nothing from after an origin in its forecast.

    Args:
        learner: an MLForecast or StatsForecast. It is not changed.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        n_windows: the number of complete windows. By default there are enough origins for the data at hand,
            and the newest are scored on their first steps.
        step_size: the periods between origins. With `n_windows` it defaults to the horizon where that fits.
        refit: False trains once before the first origin, True at every origin, and `k` at every k-th.
        static_features: the static columns; other extra columns are known-future features. By default the
            columns that are constant within every series.
        input_size: the periods in a sliding training window. By default the window expands.
        level: levels at which to add a StatsForecast model's own intervals, for `TSCQR`.
        gaps: "error", or "zero" to fill missing dates with zero.
        id_col: the id column.
        time_col: the time column.
        target_col: the target column.
        n_jobs: processes for StatsForecast models; by default the learner's own setting.
        progress: whether to show a bar; by default on a terminal or in a notebook.
        **learner_fit_options: passed to `MLForecast.fit`, such as `max_horizon` or `weight_col`.
    """
    levels = () if level is None else tuple(check_levels(level))
    training = Training(learner_fit_options, input_size, levels=levels, keep_differencing=False, n_jobs=n_jobs)
    names = Columns(id_col, time_col, target_col)
    adapter, panel = prepare(learner, df, horizon, training, names, static_features, gaps)
    origins = choose_origins(panel, horizon, adapter.warm_up, n_windows, step_size)
    return run(adapter, panel, origins, horizon, refit, Sample(), progress)


def prepare(
    learner: Any,
    df: Frame,
    horizon: int,
    training: Training,
    names: Columns,
    static_features: Sequence[str] | None,
    gaps: str,
) -> tuple[Learner, Panel]:
    """Check the options and the frame, and give the learner's adapter and the panel."""
    check_count(horizon, "horizon", MAX_HORIZON)
    if training.input_size is not None:
        check_count(training.input_size, "input_size")
    if gaps not in ("error", "zero"):
        raise InputError(f'gaps must be "error" or "zero", not {gaps!r}.')
    id_is_feature = static_features is not None and names.id in list(static_features)
    adapter = adapt(learner, replace(training, id_is_feature=id_is_feature))
    names = replace(names, weight=training.options.get("weight_col"))
    return adapter, read_panel(df, names, adapter.freq, static_features, gaps)


def run(
    learner: Learner,
    panel: Panel,
    origins: Ints,
    horizon: int,
    refit: bool | int,
    sample: Sample,
    progress: bool | None,
    trained: bool = False,
) -> Backtest:
    """Forecast from each origin. A learner that is already `trained` stays as it is."""
    every = check_count(1 if refit is True else refit, "refit, if not True or False,") if refit else len(origins)
    if (sample.pairs or len(panel.keys)) * min(len(origins), panel.sizes.max()) * horizon > MAX_VALUES:
        raise InputError(f"This backtest would hold over {MAX_VALUES:,} forecasts. Use fewer windows.")
    series, origin = sample.pairs_at(panel, origins)
    result = Backtest(panel, series, origin, {}).sorted()
    request = _request(result, horizon)
    paths = request.blank(learner.names)
    hidden = None if progress is None else not progress
    with tqdm(total=len(request), desc="Backtest", unit=" forecasts", delay=hidden is None, disable=hidden) as bar:
        for start in range(0, len(origins), every):
            cuts = origins[start : start + every]
            pairs = np.flatnonzero((result.origin >= cuts[0]) & (result.origin <= cuts[-1]))
            fitted = learner
            if len(pairs) and not trained:
                fitted = _fit_until(learner, panel, int(cuts[0]), result.series[pairs], horizon, sample)
            _fill(paths, fitted, panel, request, pairs, bar)
    return replace(result, paths=paths)


def carry_on(
    previous: Backtest, learner: Learner, panel: Panel, sample: Sample, restated: Ints, trained_until: Ints
) -> tuple[Backtest, Ints]:
    """Add the origins that a longer panel has reached, and the steps whose features it now holds.

    Args:
        previous: the backtest so far.
        learner: the fitted learner. It is not trained.
        panel: the panel with the new rows.
        sample: which pairs to run.
        restated: for each series, the first period whose value was replaced.
        trained_until: the last period of each series that the learner saw; no earlier origin may be run with it.

    Returns:
        The backtest, and where each of its pairs was in `previous`: -1 if it is new or was run again.
    """
    n_series, latest = len(panel.keys), trained_until.max()
    trained = np.pad(trained_until, (0, n_series - len(trained_until)), constant_values=latest)
    stale_from = np.maximum(restated, trained)
    kept = previous.take(np.flatnonzero(previous.origin < stale_from[previous.series]))
    # An origin joins once it has an outcome, so the one that users last forecast from joins now.
    reached = np.pad(previous.panel.end, (0, n_series - len(previous.panel.keys)), constant_values=latest)
    first = np.maximum(np.minimum(reached, stale_from), np.maximum(trained, previous.origin.min()))
    origins = np.arange(first[first < panel.end].min(initial=panel.end.max()), panel.end.max())
    series, origin = sample.pairs_at(panel, origins)
    new = origin >= first[series]
    padding = np.full((np.count_nonzero(new), previous.horizon), np.nan)
    result = Backtest(
        panel,
        np.concatenate([kept.series, series[new]]),
        np.concatenate([kept.origin, origin[new]]),
        {name: np.concatenate([values, padding]) for name, values in kept.paths.items()},
    ).sorted()
    request = replace(_request(result, previous.horizon), known=result.paths)
    waiting = np.flatnonzero((request.wanted & np.isnan(result.paths[learner.names[0]])).any(axis=1))
    _fill(result.paths, learner, panel, request, waiting, tqdm(disable=True))
    return result, np.where(result.origin < stale_from[result.series], result.positions_in(previous), -1)


def _request(pairs: Backtest, horizon: int) -> Request:
    """All steps, or with known-future features those whose dates have arrived."""
    steps = np.full(len(pairs), horizon)
    if pairs.panel.keys.columns.dynamic:
        steps = np.minimum(steps, pairs.panel.end[pairs.series] - pairs.origin)
    return Request(pairs.series, pairs.origin, steps, horizon)


def _fit_until(learner: Learner, panel: Panel, cut: int, needed: Ints, horizon: int, sample: Sample) -> Learner:
    last = np.minimum(panel.end, cut)
    rows = np.maximum(last - panel.start + 1, 0)
    if learner.is_local:
        chosen = (rows > 0) & np.isin(np.arange(len(rows)), needed)
    else:
        chosen = rows > 0 if learner.training.id_is_feature else sample.training_series(panel, rows)
    series = panel.keys.training_order[chosen[panel.keys.training_order]]
    return learner.fit(panel, series, last[series], horizon)


def _fill(paths: Paths, learner: Learner, panel: Panel, request: Request, pairs: Ints, bar: Any) -> None:
    """Forecast these pairs into the cells of `paths` that are still empty."""
    size = _LOCAL_PAIRS_A_TICK if learner.is_local else _PAIRS_A_TICK
    for start in range(0, len(pairs), size):
        part = pairs[start : start + size]
        for name, values in forecast_or_average(learner, panel, request.take(part)).items():
            held = paths.setdefault(name, np.full((len(request), request.horizon), np.nan))
            held[part] = np.where(np.isnan(held[part]), values, held[part])
        bar.update(len(part))
