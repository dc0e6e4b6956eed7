"""Score several engines on one backtest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast import tuning
from covercast.backtesting.backtester import Backtester
from covercast.backtesting.plan import Sample, origins_for, pairs_to_compare
from covercast.backtesting.result import Backtest
from covercast.backtesting.run import prepare
from covercast.backtesting.staleness import freshened
from covercast.calibration.specification import Specification
from covercast.core.levels import check_levels
from covercast.errors import InputError
from covercast.evaluation.scoring import By, evaluate
from covercast.evaluation.track_record import backtest_intervals
from covercast.learners.adapters import AdapterOptions
from covercast.methods.aci import ACI
from covercast.methods.method import Method, specification_of
from covercast.methods.mscp import MSCP
from covercast.methods.nexcp import NexCP
from covercast.methods.pid import PID
from covercast.models.calibrated import calibrate, check_seed, combines
from covercast.panel.frames import Columns, Frame, to_native, to_pandas
from covercast.panel.target import Target

_CALIBRATION_SHARE = 0.6


def compare(
    learner: Any,
    df: Frame,
    horizon: int,
    methods: Sequence[Method] | Mapping[str, Method] | None = None,
    *,
    combine: bool | Literal["both"] | None = None,
    level: ArrayLike = (80, 95),
    by: By = None,
    n_windows: int | None = None,
    step_size: int | None = None,
    refit: bool | int = False,
    static_features: Sequence[str] | None = None,
    maximum: float | None = None,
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
    random_state: int = 0,
    progress: bool | None = None,
    **learner_fit_options: Any,
) -> Frame:
    """Run one backtest, and score each engine out of sample on its later origins.

    Each engine is fitted on what was known 60% of the way through the origins. It then goes through the rest in
    time order, as it would through nightly updates. EnbPI and `weighted_refit` change the learner, so each gets
    a backtest of its own on the same windows.

    Args:
        learner: `"auto"`, an MLForecast, a StatsForecast or a `covercast.learners.Learner`. It is never changed.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        methods: engines, as a list or by name. By default MSCP with each scale, NexCP, ACI and PID.
        combine: as in `ConformalForecaster`; "both" scores each engine a second time, combined, as "name, combined".
            By default engines wrap the learner, and the first of the default ones is scored combined too.
        level: the levels to score, in percent.
        by: "step", "series" or "date", to split the scores.
        n_windows: as in `backtest`.
        step_size: as in `backtest`.
        refit: as in `ConformalForecaster`.
        static_features: as in `backtest`.
        maximum: as in `ConformalForecaster`.
        gaps: as in `backtest`.
        clean: as in `backtest`.
        stockout_col: as in `backtest`.
        closed_col: as in `backtest`.
        country: as in `backtest`.
        events: as in `backtest`.
        id_col: as in `backtest`.
        time_col: as in `backtest`.
        target_col: as in `backtest`.
        n_jobs: as in `backtest`.
        random_state: the seed of every random choice.
        progress: as in `backtest`.
        **learner_fit_options: as in `backtest`.

    Returns:
        A row for each method, model, level and group: `method`, and then the columns of `evaluate`. A lower
        `interval_score` is better. Beside a wrapped engine, its combined twin has `saved_by_combining`, the share of
        that score that it saved.

    Raises:
        InputError: `methods` is empty, there are too few windows to compare on, or the learner, `df` or an option is
            refused as in `ConformalForecaster.fit`.

    Examples:
        >>> from covercast import MSCP, NexCP, compare
        >>> from covercast.datasets import load_grocery
        >>> methods = {"default": MSCP(), "recent": NexCP(decay=0.98)}
        >>> compare("auto", load_grocery().head(730), 3, methods, level=80).method.tolist()
        ['default', 'recent']
    """
    levels, seed, target = check_levels(level), check_seed(random_state), Target(maximum=maximum)
    is_default = methods is None
    if methods is None:
        methods = [MSCP(), MSCP(scale="history"), NexCP(), ACI(), PID()]
    named = dict(methods) if isinstance(methods, Mapping) else {" ".join(repr(m).split()): m for m in methods}
    if not named:
        raise InputError("methods is empty: give at least one engine.")
    specifications = {name: specification_of(method) for name, method in named.items()}
    always = combines(isinstance(learner, list | tuple) if combine in (None, "both") else combine, learner)
    twinned = [] if always else list(named) if combine == "both" else list(named)[: is_default and combine is None]
    options = AdapterOptions(learner_fit_options, n_jobs)
    names = Columns(id_col, time_col, target_col, stockout=stockout_col, closed=closed_col)
    plain, panel = prepare(
        learner, df, horizon, options, names, static_features, gaps, clean, country=country, events=events
    )
    bounds = sorted({value for each in specifications.values() for value in each.quantile_levels})
    plain = replace(plain, learner=plain.learner.with_quantiles(bounds)) if bounds else plain
    origins = origins_for(plain.learner, panel, horizon, n_windows, step_size)
    split = int(max(origins[int(_CALIBRATION_SHARE * len(origins))], origins[0] + horizon))
    if split > origins[-1]:
        raise InputError(
            "It takes an origin at least one horizon after the first to compare: use more windows or history."
        )
    whole = n_windows is not None or any(each.needs_every_series for each in specifications.values())
    sample = Sample(None if whole else pairs_to_compare(len(origins), horizon), series_share=0.0, seed=seed)

    @cache
    def backtest_of(backtester: Backtester) -> Backtest:
        fitted = backtester.trained(panel, split) if backtester.learner.scores_out_of_bag else backtester
        backtest = fitted.run(panel, origins, refit, sample, progress)
        if refit or n_windows or step_size or backtester.learner.scores_out_of_bag:
            return backtest
        # A stale learner would flatter combining, and whichever engine adapts fastest.
        final = backtester.as_of(panel, int(panel.end.max()), backtest.series, sample)
        if freshened(backtest, final, sample, progress) is backtest:
            return backtest
        return fitted.run(panel, origins, -(-len(origins) // tuning.REFITS), sample, progress)

    def scores_of(specification: Specification, combined: bool) -> pd.DataFrame:
        backtester = specification.configure(plain, seed) if specification.changes_training else plain
        backtest = backtest_of(backtester)
        early, scored = backtest.until(split), np.unique(backtest.origin)
        window = len(np.unique(early.origin) if backtester.learner.scores_out_of_bag else scored)
        fitted, kept = calibrate(specification, target, combined, early, window, seed), backtest.positions_in(early)
        calibrations = [each.updated(backtest, kept) for each in fitted]
        intervals = backtest_intervals(calibrations, scored[scored >= split], levels)
        return to_pandas(evaluate(intervals, by=by, id_col=id_col, time_col=time_col, target_col=target_col), "scores")

    tables = []
    for name, specification in specifications.items():
        tables.append(pd.DataFrame({"method": name, **(scores := scores_of(specification, always))}))
        if name in twinned:
            twin = scores_of(specification, True)
            saved = 1 - twin["interval_score"] / scores["interval_score"].where(
                scores["interval_score"].between(0, np.inf, "neither")
            )
            tables.append(pd.DataFrame({"method": f"{name}, combined", **twin, "saved_by_combining": saved}))
    return to_native(pd.concat(tables, ignore_index=True), panel.keys.columns.polars)
