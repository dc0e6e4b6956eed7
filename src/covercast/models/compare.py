"""Score several engines on one backtest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.plan import Sample, choose_origins, pairs_to_compare
from covercast.backtesting.result import Backtest
from covercast.backtesting.run import prepare, run
from covercast.core.levels import check_levels
from covercast.errors import InputError
from covercast.evaluation.scoring import By, evaluate
from covercast.evaluation.track_record import backtest_intervals
from covercast.learners import adapt
from covercast.learners.protocol import Learner, Training
from covercast.methods.aci import ACI
from covercast.methods.mscp import MSCP, recipe_of
from covercast.methods.nexcp import NexCP
from covercast.methods.pid import PID
from covercast.methods.recipe import Method, Recipe
from covercast.methods.scaling import Target
from covercast.models.calibrated import calibrate, check_seed
from covercast.panel.frames import Columns, Frame, in_kind, to_pandas

_CALIBRATION_SHARE = 0.6


def compare(
    learner: Any,
    df: Frame,
    horizon: int,
    methods: Sequence[Method] | Mapping[str, Method] | None = None,
    *,
    level: ArrayLike = (80, 95),
    by: By = None,
    n_windows: int | None = None,
    step_size: int | None = None,
    refit: bool | int = False,
    static_features: Sequence[str] | None = None,
    gaps: str = "error",
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    n_jobs: int | None = None,
    random_state: int = 0,
    progress: bool | None = None,
    **learner_fit_options: Any,
) -> Frame:
    """Run one backtest, and score each engine out of sample on its later origins.

    Each engine is fitted on what was known 60% of the way through the origins. It then goes through the rest in
    time order, as it would through nightly updates. EnbPI and `weighted_refit` change the learner, so each gets
    a backtest of its own on the same windows.

    Args:
        learner: an MLForecast or a StatsForecast.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        methods: engines, as a list or by name. By default MSCP with each scale, NexCP, ACI and PID.
        level: the levels to score, in percent.
        by: "step", "series" or "date", to split the scores.
        n_windows: this and the remaining arguments are as in `backtest`.

    Returns:
        The table of `evaluate` with a `method` column in front; a lower `interval_score` is better.
    """
    levels, seed = check_levels(level), check_seed(random_state)
    if methods is None:
        methods = [MSCP(), MSCP(scale="history"), NexCP(), ACI(), PID()]
    named = dict(methods) if isinstance(methods, Mapping) else {" ".join(repr(m).split()): m for m in methods}
    if not named:
        raise InputError("methods is empty: give at least one engine.")
    recipes = {name: recipe_of(method) for name, method in named.items()}
    bounds = tuple(sorted({value for recipe in recipes.values() for value in recipe.training.get("levels", ())}))
    training = Training(learner_fit_options, levels=bounds, anchor_bounds=True, n_jobs=n_jobs, random_state=seed)
    plain, panel = prepare(learner, df, horizon, training, Columns(id_col, time_col, target_col), static_features, gaps)
    origins = choose_origins(panel, horizon, plain.warm_up, n_windows, step_size)
    split = int(max(origins[int(_CALIBRATION_SHARE * len(origins))], origins[0] + horizon))
    if split > origins[-1]:
        raise InputError(
            "It takes an origin at least one horizon after the first to compare: use more windows or history."
        )
    whole = n_windows is not None or any(r.pool == "series" or r.state_by_series for r in recipes.values())
    sample = Sample(None if whole else pairs_to_compare(len(origins), horizon), whole_series=True, seed=seed)

    def backtest_of(adapter: Learner) -> Backtest:
        if not adapter.training.n_members:
            return run(adapter, panel, origins, horizon, refit, sample, progress)
        series = panel.keys.training_order[panel.start[panel.keys.training_order] <= split]
        fitted = adapter.fit(panel, series, np.minimum(panel.end[series], split), horizon)
        return run(fitted, panel, origins, horizon, False, sample, progress, trained=True)

    backtests: dict[tuple[Any, ...], Backtest] = {}
    tables = []
    for name, recipe in recipes.items():
        own = {key: recipe.training[key] for key in ("decay", "n_members", "block_length") if recipe.training.get(key)}
        if tuple(own.items()) not in backtests:
            backtests[tuple(own.items())] = backtest_of(adapt(learner, replace(plain.training, **own)))
        intervals = _out_of_sample(recipe, backtests[tuple(own.items())], split, levels, seed)
        scores = evaluate(intervals, by=by, id_col=id_col, time_col=time_col, target_col=target_col)
        tables.append(pd.DataFrame({"method": name, **to_pandas(scores, "scores")}))
    return in_kind(pd.concat(tables, ignore_index=True), panel.keys.columns.polars)


def _out_of_sample(recipe: Recipe, backtest: Backtest, split: int, levels: list[float], seed: int) -> Frame:
    early, origins = backtest.until(split), np.unique(backtest.origin)
    window = len(np.unique(early.origin) if recipe.training.get("n_members") else origins)
    kept = backtest.positions_in(early)
    calibrations = [each.updated(backtest, kept) for each in calibrate(recipe, Target(), early, window, seed)]
    return backtest_intervals(calibrations, origins[origins >= split], levels)
