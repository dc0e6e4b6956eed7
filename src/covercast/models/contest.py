"""Put "auto" and a naive forecast through the same forecasts as a user's learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covercast.backtesting.backtester import Backtester
from covercast.backtesting.naive import Naive
from covercast.backtesting.plan import ChosenPairs, earliest_origin
from covercast.backtesting.result import Backtest
from covercast.backtesting.run import prepare, read_for
from covercast.calibration.specification import Specification
from covercast.errors import InputError
from covercast.evaluation.ranking import AUTO, NAIVE, YOURS, Contender, Ranking
from covercast.learners.adapters import AdapterOptions, Auto, checked_learner
from covercast.models.holdout import Holdout
from covercast.panel.frames import Columns, Frame
from covercast.panel.panel import Panel


@dataclass(frozen=True)
class SharedHistory:
    """The user's data, for covercast's own forecasters to read in their own way.

    Attributes:
        like: the panel as the user's learner has it, which settles the calendar, the columns' roles and the events.
    """

    df: Frame
    like: Panel
    names: Columns
    gaps: str
    closures: Frame | None = None

    def for_auto(self, horizon: int) -> tuple[Backtester, Panel]:
        return prepare(horizon=horizon, **self._arguments())

    def plain(self) -> Panel:
        """With stand-ins on closed days, which a naive forecast would otherwise repeat."""
        return read_for(**self._arguments())[-1]

    def _arguments(self) -> dict[str, Any]:
        keys, events = self.like.keys, self.like.events
        return {
            "learner": Auto(keys.calendar.freq),
            "df": self.df,
            "options": AdapterOptions({"weight_col": keys.columns.weight} if keys.columns.weight else {}),
            "names": self.names,
            "static_features": keys.columns.static,
            "gaps": self.gaps,
            "clean": self.like.cleans,
            "closures": self.closures,
            "country": events and events.country,
            "events": events and events.table(keys.columns.time),
        }


def whose(learner: Any) -> str:
    """The kind of contender that a user's learner is."""
    return AUTO if isinstance(checked_learner(learner), Auto) else YOURS


def contenders(kind: str, backtest: Backtest, holdout: Holdout, combine: bool) -> list[Contender]:
    """One for each model in a backtest, calibrated by the default method."""
    return [Contender(kind, each) for each in holdout.calibrations(backtest, Specification(), combine)]


def contest(
    own: Sequence[Contender], history: SharedHistory, plain: Panel, holdout: Holdout, levels: Sequence[float]
) -> Ranking:
    """Rank the user's contenders with their rivals. A rival that fails is left out, and the ranking says why."""
    pairs = own[0].calibration.backtest

    def naive() -> tuple[Backtester, Panel]:
        return Backtester(Naive.suited_to(plain, np.unique(pairs.series), holdout.split), pairs.horizon), plain

    rivals: dict[str, Callable[[], tuple[Backtester, Panel]]] = {
        AUTO: lambda: history.for_auto(pairs.horizon),
        NAIVE: naive,
    }
    rivals.pop(own[0].kind, None)
    entered, absent = list(own), {}
    for kind, build in rivals.items():
        try:
            entered += contenders(kind, _following(pairs, *build(), holdout), holdout, combine=kind == AUTO)[:1]
        except Exception as error:
            # The user did not ask for this learner, so whatever it raises must not cost them their own results.
            absent[kind] = str(error) or type(error).__name__
    return Ranking.of(entered, holdout.scored(pairs), levels, absent)


def _following(pairs: Backtest, backtester: Backtester, panel: Panel, holdout: Holdout) -> Backtest:
    """A rival's forecasts of the same pairs, from the first origin that it is ready for."""
    learner, origins = backtester.learner, np.unique(pairs.origin)
    ready = int(panel.launch.min()) + learner.warm_up
    seen = earliest_origin(learner, panel)
    origins = origins[origins >= (ready if seen is None else max(ready, seen))]
    if not len(origins) or origins[0] + pairs.horizon > holdout.split:
        raise InputError("The history is too short for it.")
    same = ChosenPairs(holdout.sample.pairs, seed=holdout.sample.seed, series=pairs.series, origin=pairs.origin)
    return replace(holdout, origins=origins).backtest(backtester, panel, same)
