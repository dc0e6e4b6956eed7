"""A fitted forecaster's state. Every change builds a new one, so a refused change leaves the old whole."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.backtesting.backtester import Backtester, Run, check_same_models, thinned
from covercast.backtesting.plan import Plan, Sample, a_few_of, origins_for
from covercast.backtesting.result import Backtest
from covercast.backtesting.staleness import freshened
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.forecast.points import PointForecasts
from covercast.learners.fallback import fallbacks
from covercast.panel.assemble import first_changes
from covercast.panel.frames import Frame, array_of, table_at
from covercast.panel.lookup import future_table, match_rows
from covercast.panel.marks import closures_in
from covercast.panel.panel import Panel


@dataclass(frozen=True, eq=False)
class FittedState(Frozen):
    """The fitted learner, and one calibration for each of its models on a shared backtest.

    Attributes:
        trained_until: the last period of each series that the learner saw.
        past_learners: those that made a sampled backtest, by the last period that each saw.
    """

    backtester: Backtester
    trained_until: Ints
    plan: Plan
    calibrations: tuple[Calibration, ...]
    gaps: str
    past_learners: Mapping[int, Backtester]

    @property
    def backtest(self) -> Backtest:
        return self.calibrations[0].backtest

    @property
    def panel(self) -> Panel:
        return self.backtest.panel

    def chosen_series(self, ids: Any) -> Ints:
        """The series with these ids, or all for None, in the learner's order."""
        keys = self.panel.keys
        if ids is None:
            return keys.order
        given = pd.Series(list(ids) if pd.api.types.is_list_like(ids) else [ids])
        found = keys.find(given)
        if not len(found) or (found < 0).any():
            raise InputError(f"ids must name series in the history, which {given[found < 0].tolist()[:5]} do not.")
        return keys.order[np.isin(keys.order, found)]

    def future_rows(self, series: Ints, h: int) -> tuple[Ints, Ints]:
        """The series and period of each row to forecast."""
        series = np.repeat(series, h)
        return series, self.panel.end[series] + 1 + np.arange(len(series)) % h

    def points(self, series: Ints, h: int, X_df: Frame | None, name: str = "X_df") -> PointForecasts:
        """The point forecasts of the next `h` steps of these series."""
        panel, horizon = self.panel, self.backtest.horizon
        extras = future_table(panel, *self.future_rows(series, h), X_df, name)
        padded = (np.arange(len(series))[:, None] * h + np.minimum(np.arange(horizon), h - 1)).ravel()
        features = table_at({name: array_of(extras[name]) for name in panel.keys.columns.dynamic}, padded)
        pairs = self.backtester.forecast(panel, series, h, features)
        check_same_models(self.backtest.predictions, pairs.predictions)
        _warn_of_fallbacks(pairs)
        if (closed := closures_in(extras, panel.keys.columns, name)) is not None:
            pairs = replace(pairs, planned_closures=(closed == 1)[padded].reshape(len(series), horizon))
        future = panel.planned_numbers(features, len(series), horizon)
        _warn_of_slips(pairs, future[..., :h], name)
        return PointForecasts(pairs, future, *np.divmod(np.arange(len(extras)), h), extras)

    def points_for(self, actuals: pd.DataFrame, series: Ints, name: str) -> PointForecasts:
        """The forecasts to score: of the current series and of each row's `series`, as far as the rows reach."""
        panel, keys = self.panel, self.panel.keys
        steps = (keys.periods(actuals, name) - panel.end[series])[series >= 0]
        current = ((panel.end == panel.end.max()) & ~panel.is_new) | np.isin(np.arange(len(keys)), series)
        asked, h = keys.order[current[keys.order]], int(np.clip(steps.max(initial=1), 1, self.backtest.horizon))
        if self.gaps != "unknown":
            return self.points(asked, h, actuals, name)
        wanted = keys.table(*self.future_rows(asked, h))
        rows = match_rows(wanted, actuals, name, every=bool(keys.columns.dynamic))
        plan = actuals.drop(columns=list(keys.columns.static), errors="ignore").reindex(rows)
        return self.points(asked, h, plan.reset_index(drop=True).assign(**wanted), name)

    def carried_on(self, panel: Panel, sample: Sample) -> list[Calibration]:
        """The calibrations on a panel with new or restated rows, with no origin dropped."""
        restated = first_changes(self.panel, panel)
        panel = panel.with_own_effects(self.panel, restated)
        backtest, source = self.backtester.carry_on(self.backtest, panel, sample, restated, self.trained_until)
        return [calibration.updated(backtest, source) for calibration in self.calibrations]

    def keeping_totals(self) -> Self:
        return replace(self, calibrations=tuple(each.keeping_totals() for each in self.calibrations))

    def updated(self, panel: Panel) -> Self:
        calibrations = within_window(self.keeping_totals().carried_on(panel, self.plan.nightly))
        if panel.events is not None and panel.vintages is None:
            # The model's first events, which its spread has to be fitted for.
            backtest = replace(calibrations[0].backtest, panel=panel.with_drivers(self.backtester.input_size))
            calibrations = tuple(each.refitted(backtest=backtest) for each in calibrations)
        return replace(self, calibrations=calibrations)

    def retrained(self, may_refit: bool) -> Self:
        kept = self.backtest
        if self.panel.vintages is not None:
            kept = replace(kept, panel=self.panel.with_drivers(self.backtester.input_size))
        backtester = self.backtester.trained(kept.panel)
        if may_refit and self.calibrations[0].is_old and (run := freshened(kept, backtester, self.plan.sample, None)):
            calibrations = tuple(each.refitted(backtest=run.backtest) for each in self.calibrations)
            past = learners_to_keep(run, self.plan)
        else:
            calibrations = tuple(replace(each, backtest=kept, totals=None).refreshed() for each in self.calibrations)
            past = _serving(self._learners, kept)
        return type(self)(backtester, self.panel.end, self.plan, calibrations, self.gaps, past)

    def complete_backtest(self) -> Backtest:
        """A backtest with all series at each origin, as sums over series need. A sampled one is filled in."""
        return self._complete_backtest

    @cached_property
    def _complete_backtest(self) -> Backtest:
        panel, backtest = self.panel, self.backtest
        if not _is_sampled(backtest, self.plan):
            return backtest
        if not self.past_learners:
            origins = origins_for(self.backtester.learner, panel, backtest.horizon)
            run = self.backtester.run(panel, origins, False, self.plan.dense, None)
            return (freshened(run.backtest, self.backtester, self.plan.dense, None) or run).backtest
        cuts, learners = zip(*sorted(self._learners.items()), strict=True)
        origins = a_few_of(np.unique(backtest.origin), panel.keys.calendar.season)
        pairs = Backtest(panel, *self.plan.dense.pairs_at(panel, origins), {}).sorted()
        runs = np.split(np.arange(len(pairs)), np.searchsorted(pairs.origin, cuts))[1:]
        return Backtest.joined(
            [each.repeated(pairs.take(run)) for each, run in zip(learners, runs, strict=True) if len(run)]
        )

    @property
    def _learners(self) -> dict[int, Backtester]:
        """The past learners, if any were kept, and today's."""
        return {**self.past_learners, int(self.trained_until.max()): self.backtester} if self.past_learners else {}


def learners_to_keep(run: Run, plan: Plan) -> dict[int, Backtester]:
    """Those that can fill a sampled backtest in. One that is fitted series by series knows only the sample."""
    is_needed = _is_sampled(run.backtest, plan) and not any(each.learner.is_local for each in run.learners.values())
    return thinned(run.learners) if is_needed else {}


def _serving(learners: Mapping[int, Backtester], backtest: Backtest) -> dict[int, Backtester]:
    """Without those whose origins have all been dropped."""
    first = max((cut for cut in learners if cut <= backtest.origin[0]), default=-np.inf)
    return thinned({cut: each for cut, each in learners.items() if cut >= first})


def _is_sampled(backtest: Backtest, plan: Plan) -> bool:
    panel, origins = backtest.panel, np.unique(backtest.origin)
    live = np.searchsorted(origins, panel.end) - np.searchsorted(origins, panel.launch)
    return plan.sample.pairs is not None and len(backtest) < int(np.maximum(live, 0).sum())


def within_window(calibrations: Sequence[Calibration]) -> tuple[Calibration, ...]:
    """Without the origins that no pool needs."""
    backtest = calibrations[0].backtest
    # Beyond its window, a pool needs the origins that served forecasts which are not yet due.
    oldest = np.unique(backtest.origin)[-(calibrations[0].window + 2 * backtest.horizon) :][0]
    kept = np.flatnonzero(backtest.origin >= oldest)
    if len(kept) == len(backtest):
        return tuple(calibrations)
    backtest = backtest.take(kept)
    return tuple(calibration.updated(backtest, kept) for calibration in calibrations)


def _warn_of_slips(pairs: Backtest, future: Floats, name: str) -> None:
    keys = pairs.panel.keys
    for column, slips in zip(keys.columns.dynamic, pairs.panel.drivers.slips(pairs.series, future), strict=True):
        pair, step = np.nonzero(slips)
        if len(pair):
            where = keys.describe(pairs.series[pair], pairs.origin[pair] + 1 + step)
            warnings.warn(
                f"Column '{column}' of {name} is so far beyond its history at {where} that it is taken for a slip. "
                "Mend it or, if it is right, set those forecasts with Forecast.adjust.",
                DataWarning,
                stacklevel=caller_stacklevel(),
            )


def _warn_of_fallbacks(pairs: Backtest) -> None:
    for model, prediction in pairs.predictions.items():
        if len(series := pairs.series[fallbacks(prediction).any(axis=1)]):
            warnings.warn(
                f"{model} failed on {len(series):,} series, whose forecasts are a fallback's: "
                f"{pairs.panel.keys.describe(series)}. Forecast.explain() marks their rows in 'fallback'.",
                DataWarning,
                stacklevel=caller_stacklevel(),
            )
