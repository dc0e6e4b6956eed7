"""Score several engines on one backtest, and rank the learner against its rivals."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.plan import Sample, origins_for, pairs_to_compare
from covercast.backtesting.run import prepare
from covercast.calibration.calibration import Calibration
from covercast.core.levels import check_levels
from covercast.errors import DataWarning, InputError
from covercast.evaluation.ranking import Contender, Ranking, relative
from covercast.evaluation.scoring import By, evaluate
from covercast.evaluation.track_record import backtest_intervals
from covercast.learners.adapters import AdapterOptions
from covercast.methods.aci import ACI
from covercast.methods.method import Method, specification_of
from covercast.methods.mscp import MSCP
from covercast.methods.nexcp import NexCP
from covercast.methods.pid import PID
from covercast.models.calibrated import check_seed, combines
from covercast.models.contest import SharedHistory, contest, whose
from covercast.models.holdout import Holdout, split_of
from covercast.panel.frames import Columns, Frame, to_native, to_pandas
from covercast.panel.target import Target

_RANKED = ["rank", "mae", "loss", "relative_loss"]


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
    """Score engines out of sample on one backtest; by default, also rank the learner, `"auto"` and a naive forecast.

    Each engine is fitted on what was known 60% of the way through the origins. It then goes through the rest in
    time order, as it would through nightly updates. EnbPI and `weighted_refit` change the learner, so each gets
    a backtest of its own on the same windows. A ranking is of the same series, origins and steps for all, under
    `MSCP()`.

    Args:
        learner: `"auto"`, an MLForecast, a StatsForecast or a `covercast.learners.Learner`. It is never changed.
        df: a long pandas or Polars frame.
        horizon: the steps to forecast.
        methods: engines, as a list or by name. By default MSCP with each scale, NexCP, ACI and PID, and the ranking.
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

        Without `methods` the rivals' rows follow, whose `method` is "auto" and "naive". Every row then has
        `forecaster`, which is "yours", "auto" or "naive", and `verdict`, one sentence on which differences are beyond
        luck. The rivals and "MSCP()" are ranked, and with `combine="both"` its twin. Their rows have `mae`, the mean
        absolute error; `loss`, the mean pinball loss of the deciles; `relative_loss`, that over the naive forecast's;
        and `rank`, by the loss over all groups. These four are null in the other rows.

    Raises:
        InputError: `methods` is empty, there are too few windows to compare on, or the learner, `df` or an option is
            refused as in `ConformalForecaster.fit`.

    Warns:
        DataWarning: `"auto"` or the naive forecast cannot run on this data, and is left out of the ranking.

    Examples:
        >>> from covercast import MSCP, NexCP, compare
        >>> from covercast.datasets import load_grocery
        >>> scores = compare("auto", load_grocery().head(730), 3, level=80)
        >>> scores.dropna(subset="rank")[["method", "forecaster", "rank"]].values.tolist()
        [['MSCP()', 'auto', 1], ['naive', 'naive', 2]]
        >>> methods = {"default": MSCP(), "recent": NexCP(decay=0.98)}
        >>> compare("auto", load_grocery().head(730), 3, methods, level=80).method.tolist()
        ['default', 'recent']
    """
    comparison = Comparison(
        learner,
        df,
        horizon,
        [MSCP(), MSCP(scale="history"), NexCP(), ACI(), PID()] if methods is None else methods,
        combine=combine,
        level=level,
        n_windows=n_windows,
        step_size=step_size,
        refit=refit,
        static_features=static_features,
        maximum=maximum,
        gaps=gaps,
        clean=clean,
        stockout_col=stockout_col,
        closed_col=closed_col,
        country=country,
        events=events,
        id_col=id_col,
        time_col=time_col,
        target_col=target_col,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        **learner_fit_options,
    )
    table = comparison.scores(by, twin_first=methods is None and combine is None)
    if methods is None:
        table = comparison.with_ranking(table, by)
    return to_native(table, comparison.columns.polars)


class Comparison:
    """The backtest that engines' scores and a ranking share. The arguments are those of `compare`."""

    def __init__(
        self,
        learner: Any,
        df: Frame,
        horizon: int,
        methods: Sequence[Method] | Mapping[str, Method],
        *,
        combine: bool | Literal["both"] | None,
        level: ArrayLike,
        static_features: Sequence[str] | None,
        maximum: float | None,
        gaps: str,
        clean: bool,
        country: str | None,
        events: Frame | None,
        id_col: str,
        time_col: str,
        target_col: str,
        progress: bool | None,
        n_windows: int | None = None,
        step_size: int | None = None,
        refit: bool | int = False,
        stockout_col: str | None = None,
        closed_col: str | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        **learner_fit_options: Any,
    ) -> None:
        self._levels, seed, target = check_levels(level), check_seed(random_state), Target(maximum=maximum)
        named = dict(methods) if isinstance(methods, Mapping) else {" ".join(repr(m).split()): m for m in methods}
        if not named:
            raise InputError("methods is empty: give at least one engine.")
        self._engines = {name: specification_of(method) for name, method in named.items()}
        self._first, self._kind, self._both = next(iter(named)), whose(learner), combine == "both"
        self._always = combines(isinstance(learner, list | tuple) if combine in (None, "both") else combine, learner)
        options = AdapterOptions(learner_fit_options, n_jobs)
        names = Columns(id_col, time_col, target_col, stockout=stockout_col, closed=closed_col)
        plain, panel = prepare(
            learner, df, horizon, options, names, static_features, gaps, clean, country=country, events=events
        )
        bounds = sorted({value for each in self._engines.values() for value in each.quantile_levels})
        self._plain = replace(plain, learner=plain.learner.with_quantiles(bounds)) if bounds else plain
        origins = origins_for(self._plain.learner, panel, horizon, n_windows, step_size)
        whole = n_windows is not None or any(each.needs_every_series for each in self._engines.values())
        sample = Sample(None if whole else pairs_to_compare(len(origins), horizon), series_share=0.0, seed=seed)
        chooses_refits = not (refit or n_windows or step_size)
        self._holdout = Holdout(origins, split_of(origins, horizon), sample, refit, chooses_refits, target, progress)
        self._backtest_of = cache(partial(self._holdout.backtest, panel=panel))
        self._history, self.columns = SharedHistory(df, panel, names, gaps), panel.keys.columns
        self._kept: dict[tuple[str, bool], list[Calibration]] = {}

    def scores(self, by: By = None, twin_first: bool = False) -> pd.DataFrame:
        """Each engine's scores, and then its combined twin's: for all under "both", or else for the first if asked."""
        tables = []
        for name in self._engines:
            tables.append(pd.DataFrame({"method": name, **(scores := self._scores(name, self._always, by))}))
            if not self._always and (self._both or (twin_first and name == self._first)):
                twin = self._scores(name, True, by)
                saved = 1 - relative(twin["interval_score"], scores["interval_score"])
                tables.append(pd.DataFrame({"method": _twin_of(name), **twin, "saved_by_combining": saved}))
        return pd.concat(tables, ignore_index=True)

    def ranking(self, twin: bool = False) -> Ranking:
        """The learner's models under the first engine, with their combined twins if asked, and then the rivals."""
        ways = sorted({self._always, self._always or twin})
        own = [Contender(self._kind, each) for combined in ways for each in self._calibrations(self._first, combined)]
        ranking = contest(own, self._history, self._history.plain(), self._holdout, self._levels)
        for kind, reason in ranking.absent.items():
            message = f"The {kind} forecast could not be ranked. {reason}"
            warnings.warn(message, DataWarning, skip_file_prefixes=(__file__.removesuffix(".py"),))
        return ranking

    def with_ranking(self, scores: pd.DataFrame, by: By) -> pd.DataFrame:
        """The engines' scores as they are, with the ranking's columns beside them and the rivals' rows below."""
        ranking, own, rivals = self.ranking(twin=self._both), [], []
        for each, table in zip(ranking.contenders, ranking.scores(by), strict=True):
            if each.kind == self._kind:
                method = self._first if each.calibration.combine == self._always else _twin_of(self._first)
                own.append(table.assign(method=method, model=each.calibration.model))
            else:
                rivals.append(table.assign(method=each.kind))
        keys = list(scores)[: list(scores).index("coverage")]
        scores = scores.assign(forecaster=self._kind).merge(pd.concat(own)[keys + _RANKED], "left", keys)
        table = pd.concat([scores, *rivals], ignore_index=True)
        return table.astype({"rank": "Int64"}).assign(verdict=ranking.verdict)

    def _scores(self, name: str, combined: bool, by: By) -> pd.DataFrame:
        calibrations = self._calibrations(name, combined)
        intervals = backtest_intervals(calibrations, self._holdout.scored(calibrations[0].backtest), self._levels)
        return to_pandas(evaluate(intervals, by=by, **self.columns.keywords), "scores")

    def _calibrations(self, name: str, combined: bool) -> list[Calibration]:
        """Only the first engine's are kept, for the ranking."""
        if kept := self._kept.get((name, combined)):
            return kept
        engine, holdout = self._engines[name], self._holdout
        backtester = engine.configure(self._plain, holdout.sample.seed) if engine.changes_training else self._plain
        found = holdout.calibrations(
            self._backtest_of(backtester), engine, combined, backtester.learner.scores_out_of_bag
        )
        if name == self._first:
            self._kept[name, combined] = found
        return found


def _twin_of(name: str) -> str:
    return f"{name}, combined"
