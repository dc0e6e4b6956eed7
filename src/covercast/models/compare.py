"""Rank a learner against its rivals, or score several engines on one backtest."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.backtester import Backtester
from covercast.backtesting.plan import Sample, origins_for, pairs_to_compare, slow_budget
from covercast.backtesting.run import prepare
from covercast.calibration.specification import Specification
from covercast.core.levels import check_levels
from covercast.errors import DataWarning, InputError
from covercast.evaluation.ranking import relative
from covercast.evaluation.scoring import By, evaluate
from covercast.evaluation.track_record import backtest_intervals
from covercast.learners.adapters import AdapterOptions
from covercast.methods.method import Method, specification_of
from covercast.models.calibrated import check_seed, combines
from covercast.models.contest import SharedHistory, contenders, contest, whose
from covercast.models.holdout import Holdout, split_of
from covercast.panel.frames import Columns, Frame, to_native, to_pandas
from covercast.panel.panel import Panel
from covercast.panel.target import Target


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
    """Rank a learner, `"auto"` and a naive forecast out of sample; or with `methods`, score engines on the learner.

    Each calibration is fitted on what was known 60% of the way through the origins. It then goes through the rest in
    time order, as it would through nightly updates. A ranking is of the same series, origins and steps for all, under
    the default engine. EnbPI and `weighted_refit` change the learner, so each gets a backtest of its own on the same
    windows.

    Args:
        learner: `"auto"`, an MLForecast, a StatsForecast or a `covercast.learners.Learner`. It is never changed.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        methods: engines to score in place of the ranking, as a list or by name.
        combine: as in `ConformalForecaster`; "both" scores each engine a second time, combined, as "name, combined".
            By default only `"auto"` and a list of learners are combined.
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

        A ranking starts with the best, and adds `forecaster`, which is "yours", "auto" or "naive"; `mae`, the mean
        absolute error; `loss`, the mean pinball loss of the deciles; `relative_loss`, that over the naive forecast's;
        `rank`, by the loss over all groups; and `verdict`, one sentence on which differences are beyond luck.

    Raises:
        InputError: `methods` is empty, there are too few windows to compare on, or the learner, `df` or an option is
            refused as in `ConformalForecaster.fit`.

    Warns:
        DataWarning: `"auto"` or the naive forecast cannot run on this data, and is left out of the ranking.

    Examples:
        >>> from covercast import MSCP, NexCP, compare
        >>> from covercast.datasets import load_grocery
        >>> compare("auto", load_grocery().head(730), 3, level=80).forecaster.tolist()
        ['auto', 'naive']
        >>> methods = {"default": MSCP(), "recent": NexCP(decay=0.98)}
        >>> compare("auto", load_grocery().head(730), 3, methods, level=80).method.tolist()
        ['default', 'recent']
    """
    levels, seed, target = check_levels(level), check_seed(random_state), Target(maximum=maximum)
    specifications = _specifications(methods)
    always = combines(isinstance(learner, list | tuple) if combine in (None, "both") else combine, learner)
    twinned = combine == "both" and not always
    options = AdapterOptions(learner_fit_options, n_jobs)
    names = Columns(id_col, time_col, target_col, stockout=stockout_col, closed=closed_col)
    plain, panel = prepare(
        learner, df, horizon, options, names, static_features, gaps, clean, country=country, events=events
    )
    bounds = sorted({value for each in specifications.values() for value in each.quantile_levels})
    plain = replace(plain, learner=plain.learner.with_quantiles(bounds)) if bounds else plain
    origins = origins_for(plain.learner, panel, horizon, n_windows, step_size)
    pairs = pairs_to_compare(len(origins), horizon)
    if methods is None and plain.learner.is_slow:
        pairs = min(pairs, slow_budget(len(panel.keys)) / len(origins))
    whole = n_windows is not None or any(each.needs_every_series for each in specifications.values())
    sample = Sample(None if whole else pairs, series_share=0.0, seed=seed)
    chooses_refits = not (refit or n_windows or step_size)
    holdout = Holdout(origins, split_of(origins, horizon), sample, refit, chooses_refits, target, progress)
    if methods is None:
        backtest, out_of_bag = holdout.backtest(plain, panel), plain.learner.scores_out_of_bag
        own = contenders(whose(learner), backtest, holdout, always, out_of_bag)
        own += contenders(whose(learner), backtest, holdout, True, out_of_bag) if twinned else []
        history = SharedHistory(df, panel, names, gaps)
        ranking = contest(own, history, history.plain(), holdout, levels)
        for kind, reason in ranking.absent.items():
            warnings.warn(f"The {kind} forecast could not be ranked. {reason}", DataWarning, stacklevel=2)
        table = ranking.scores(by)
    else:
        table = _engines(specifications, plain, panel, holdout, levels, by, always, twinned)
    return to_native(table, panel.keys.columns.polars)


def _specifications(methods: Sequence[Method] | Mapping[str, Method] | None) -> dict[str, Specification]:
    if methods is None:
        return {}
    named = dict(methods) if isinstance(methods, Mapping) else {" ".join(repr(m).split()): m for m in methods}
    if not named:
        raise InputError("methods is empty: give at least one engine.")
    return {name: specification_of(method) for name, method in named.items()}


def _engines(
    specifications: Mapping[str, Specification],
    plain: Backtester,
    panel: Panel,
    holdout: Holdout,
    levels: list[float],
    by: By,
    combine: bool,
    twinned: bool,
) -> pd.DataFrame:
    """Each engine's scores, and if it is `twinned` those of its combined twin."""
    backtest_of, columns = cache(partial(holdout.backtest, panel=panel)), panel.keys.columns

    def scores_of(specification: Specification, combined: bool) -> pd.DataFrame:
        backtester = specification.configure(plain, holdout.sample.seed) if specification.changes_training else plain
        backtest = backtest_of(backtester)
        calibrations = holdout.calibrations(backtest, specification, combined, backtester.learner.scores_out_of_bag)
        intervals = backtest_intervals(calibrations, holdout.scored(backtest), levels)
        scores = evaluate(intervals, by=by, id_col=columns.id, time_col=columns.time, target_col=columns.target)
        return to_pandas(scores, "scores")

    tables = []
    for name, specification in specifications.items():
        tables.append(pd.DataFrame({"method": name, **(scores := scores_of(specification, combine))}))
        if twinned:
            twin = scores_of(specification, True)
            saved = 1 - relative(twin["interval_score"], scores["interval_score"])
            tables.append(pd.DataFrame({"method": f"{name}, combined", **twin, "saved_by_combining": saved}))
    return pd.concat(tables, ignore_index=True)
