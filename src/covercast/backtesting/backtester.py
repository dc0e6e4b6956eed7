"""Train a learner up to a period, forecast from origins, and carry a backtest on as actuals arrive."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from covercast import tuning
from covercast.backtesting.plan import Sample
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.frozen import Frozen
from covercast.core.levels import check_count
from covercast.core.weights import Weights
from covercast.errors import InputError
from covercast.learners.fallback import predict_or_average
from covercast.learners.prediction import Predictions, map_arrays
from covercast.learners.protocol import History, Learner, Request
from covercast.limits import MAX_VALUES
from covercast.panel.knowledge.likeness import is_launching, launch_forecasts
from covercast.panel.panel import Panel

_PAIRS_A_TICK = 20_000
_LOCAL_PAIRS_A_TICK = 2_000


class Run(NamedTuple):
    """A backtest, and a few of the learners that made it, by the last period that each saw."""

    backtest: Backtest
    learners: dict[int, Backtester]


@dataclass(frozen=True, eq=False)
class Backtester(Frozen):
    """A learner, and how it is shown the past.

    Attributes:
        input_size: the periods in a sliding window of history, or None for all of it.
        weights: the weight of a training row by its age, or None for all alike.
    """

    learner: Learner
    horizon: int
    input_size: int | None = None
    weights: Weights | None = None
    untrained: Learner | None = None

    def trained(self, panel: Panel, until: int | None = None, chosen: Bools | bool = True) -> Self:
        """With a copy of the learner trained on the chosen series up to a period; by default on everything."""
        if not self.learner.needs_training:
            return self
        last, order = panel.end if until is None else np.minimum(panel.end, until), panel.keys.training_order
        series = order[((last >= panel.launch) & chosen)[order]]
        history = History(panel, series, last[series], self.input_size, self.weights)
        untrained = self.learner if self.untrained is None else self.untrained
        learner = copy.deepcopy(untrained).fit(history, self.horizon)
        if not isinstance(learner, Learner):
            raise InputError(f"{type(self.learner).__name__}.fit must return the trained learner, not {learner!r}.")
        return replace(self, learner=learner, untrained=untrained)

    def forecast(self, panel: Panel, series: Ints, steps: int, future: pd.DataFrame) -> Backtest:
        """The next steps after these series' ends."""
        history = History(panel, series, panel.end[series], self.input_size, self.weights)
        request = Request(history, self.horizon, np.full(len(series), steps), future)
        if not (new := is_launching(panel)[series]).any():
            return Backtest(panel, series, history.last, predict_or_average(self.learner, request))
        # The learner is asked about one series at least, to show which forecasts it makes.
        known, spare = np.flatnonzero(~new), panel.likeness.established[:1]
        other = replace(history, series=spare, last=panel.end[spare])
        asked = request.take(known) if len(known) else Request(other, self.horizon, request.steps[:1])
        source = np.maximum(np.cumsum(~new) - 1, 0)
        predictions = map_arrays(lambda values: values[source], predict_or_average(self.learner, asked))
        level = np.where(request.wanted[new], launch_forecasts(panel, series[new])[:, None], np.nan)
        for each in predictions.values():
            for values in (each.point, *each.quantiles.values(), *([] if each.stand_in is None else [each.stand_in])):
                values[new] = level
        return Backtest(panel, series, history.last, predictions)

    def run(self, panel: Panel, origins: Ints, refit: bool | int, sample: Sample, progress: bool | None) -> Run:
        """Forecast from each origin. A learner that scores out of bag must be trained already, and stays as it is."""
        every = check_count(1 if refit is True else refit, "refit, if not True or False,") if refit else len(origins)
        n_windows = min(len(origins), int(panel.sizes.max()))
        if (sample.pairs or len(panel.keys)) * n_windows * self.horizon > MAX_VALUES:
            raise InputError(f"This backtest would hold over {MAX_VALUES:,} forecasts. Use fewer windows.")
        result, parts = Backtest(panel, *sample.pairs_at(panel, origins), {}).sorted(), []
        if not len(result):
            raise InputError("The backtest has no forecast with an actual to calibrate on.")
        made_by: dict[int, Backtester] = {}
        request, hidden = self._request(result), None if progress is None else not progress
        with tqdm(total=len(result), desc="Backtest", unit=" forecasts", delay=hidden is None, disable=hidden) as bar:
            for start in range(0, len(origins), every):
                cuts = origins[start : start + every]
                pairs = np.flatnonzero((result.origin >= cuts[0]) & (result.origin <= cuts[-1]))
                if len(pairs):
                    fitted = self.as_of(panel, int(cuts[0]), result.series[pairs], sample)
                    parts += fitted._predict(request, pairs, bar)
                    made_by = thinned(made_by | {int(cuts[0]): fitted})
        return Run(replace(result, predictions=map_arrays(_stacked, *parts)), made_by)

    def repeated(self, pairs: Backtest) -> Backtest:
        """The same pairs, as this learner forecasts them."""
        pairs = replace(pairs, predictions={})
        parts = self._predict(self._request(pairs), np.arange(len(pairs)), tqdm(disable=True))
        return replace(pairs, predictions=map_arrays(_stacked, *parts))

    def carry_on(
        self, previous: Backtest, panel: Panel, sample: Sample, restated: Ints, trained_until: Ints
    ) -> tuple[Backtest, Ints]:
        """Add the origins that a longer panel has reached, and the steps whose features it now holds.

        Args:
            previous: the backtest so far.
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
        padding = np.full((np.count_nonzero(new), self.horizon), np.nan)
        padded = map_arrays(lambda values: _stacked(values, padding), kept.predictions)
        result = Backtest(
            panel, np.append(kept.series, series[new]), np.append(kept.origin, origin[new]), padded
        ).sorted()
        request = self._request(result)
        waiting = np.flatnonzero((request.wanted & np.isnan(result.point(next(iter(padded))))).any(axis=1))

        def filled(held: Floats, *parts: Floats) -> Floats:
            held[waiting] = np.where(np.isnan(held[waiting]), _stacked(*parts), held[waiting])
            return held

        if parts := self._predict(request, waiting, tqdm(disable=True)):
            check_same_models(previous.predictions, parts[0])
            result = replace(result, predictions=map_arrays(filled, result.predictions, *parts))
        return result, np.where(result.origin < stale_from[result.series], result.positions_in(previous), -1)

    def as_of(self, panel: Panel, cut: int, needed: Ints, sample: Sample) -> Self:
        """Trained on no more than it takes to forecast the needed series, with nothing from after the cut."""
        if self.learner.scores_out_of_bag:
            return self
        rows = np.maximum(np.minimum(panel.end, cut) - panel.launch + 1, 0)
        if self.learner.is_local:
            return self.trained(panel, cut, np.isin(np.arange(len(rows)), needed))
        # A learner that reads ids, or one series' features off the others, is another learner on a sample.
        needs_all = panel.keys.columns.id_is_feature or not self.learner.is_batched
        return self.trained(panel, cut, needs_all or sample.training_series(panel, rows))

    def _request(self, pairs: Backtest) -> Request:
        """All steps, or with known-future features those whose dates have arrived."""
        panel, steps = pairs.panel, np.full(len(pairs), self.horizon)
        if panel.keys.columns.dynamic:
            steps = np.minimum(steps, panel.end[pairs.series] - pairs.origin)
        history = History(panel, pairs.series, pairs.origin, self.input_size, self.weights)
        return Request(history, self.horizon, steps, known=pairs.predictions)

    def _predict(self, request: Request, pairs: Ints, bar: Any) -> list[Predictions]:
        size, parts = _LOCAL_PAIRS_A_TICK if self.learner.is_local else _PAIRS_A_TICK, []
        # One origin at a time, a request cannot show any forecast its outcome.
        origins_start = np.flatnonzero(np.diff(request.history.last[pairs])) + 1
        cuts = np.arange(size, len(pairs), size) if self.learner.is_batched else origins_start
        for part in np.split(pairs, cuts) if len(pairs) else []:
            parts.append(predict_or_average(self.learner, request.take(part)))
            bar.update(len(part))
        return parts


def thinned(learners: Mapping[int, Backtester]) -> dict[int, Backtester]:
    """A few of these learners, by the last period that each saw: the first, and others spread over the dates."""
    cuts = sorted(learners)
    while len(cuts) > tuning.REFITS + 1:
        del cuts[1 + int(np.argmin(np.subtract(cuts[2:], cuts[:-2])))]
    return {cut: learners[cut] for cut in cuts}


def check_same_models(fitted: Predictions, now: Predictions) -> None:
    if not set(fitted) <= set(now):
        raise InputError(
            f"The learner forecast {list(fitted)} in fit, but now {list(now)}. Change it back, or fit again."
        )


def _stacked(*parts: Floats) -> Floats:
    return np.concatenate(parts)
