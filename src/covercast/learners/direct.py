"""The learner behind "auto": each series' level under its drivers, corrected by trees for all steps at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import Ints, Reals, in_chunks
from covercast.core.columns import bound_name, parse_bound
from covercast.core.frozen import Frozen
from covercast.core.levels import tails
from covercast.core.weights import weights_at
from covercast.learners.adapters import AdapterOptions, Auto, Task
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.recent import TreeInputs, window_for
from covercast.panel.calendar import Calendar

MODEL = "lgbm"
# One thread: on a busy machine LightGBM's threads wait for each other, at many times the cost.
_QUIET = {"num_threads": 1, "verbosity": -1, "force_col_wise": True, "seed": 0}


@dataclass(frozen=True, eq=False)
class DirectLearner(Frozen, Learner):
    """One LightGBM model for all series and steps, and one more for each quantile that is asked for.

    Attributes:
        n_times: how many distinct times the user's frame held.
        trees: each trained model in LightGBM's text format, by column. With nothing to train on there are none.
    """

    options: AdapterOptions
    calendar: Calendar
    n_times: int
    quantiles: tuple[float, ...] = ()
    trees: Mapping[str, str] = field(default_factory=dict)

    is_batched = takes_weights = True

    @classmethod
    def build(cls, learner: Auto, options: AdapterOptions, task: Task) -> Self:
        options.check(["weight_col"], '"auto"')
        return cls(options, task.panel.keys.calendar, task.n_times)

    @cached_property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return [MODEL, *(bound_name(MODEL, q) for q in self.quantiles)]

    @cached_property
    def models_(self) -> dict[str, lightgbm.Booster]:
        return {name: lightgbm.Booster(model_str=text) for name, text in self.trees.items()}

    def with_quantiles(self, level: Sequence[float]) -> Self:
        return replace(self, quantiles=tuple(sorted(q for each in level for q in tails(each))))

    def fit(self, history: History, horizon: int) -> Self:
        pairs, steps, last = _examples(history, horizon)
        panel, first = history.panel, pairs.last + 1
        names: list[str] = []

        def rows(at: slice) -> Reals:
            some = pairs.take(np.arange(len(pairs))[at])
            future = panel.feature_numbers(some.series, first[at], horizon)
            # Trees would learn a response that was still unknown at an origin, and then add it to the known one.
            inputs = TreeInputs.of(some, future, steps[at], responses_at=int(history.last.max()))
            names[:] = inputs.columns
            outcome = np.take_along_axis(panel.knowledge.outcomes(some.series, first[at], horizon), steps[at], axis=1)
            target = (outcome - inputs.base) / np.where(inputs.unit > 0, inputs.unit, np.nan)
            # A slow seller's sales are all far from its level, and capping them would leave only its zeros.
            cap = np.broadcast_to(
                tuning.HUBER / np.maximum(inputs.selling, tuning.HUBER / tuning.WILD_TARGET), target.shape
            )
            return np.vstack([target.ravel(), cap.ravel(), inputs.table().T], dtype=np.float32)

        if not len(pairs):
            return replace(self, trees={})
        for origin in (pairs.last, np.full(len(pairs), history.last.max()))[: 1 + bool(history.columns.dynamic)]:
            panel.drivers.work_out(pairs.series, origin)
        target, cap, *_ = table = in_chunks(rows, len(pairs), self._width(history, horizon))
        weight = _weights(pairs, first[:, None] + steps, last).ravel()
        if (used := np.isfinite(target + cap) & (weight > 0)).sum() < 2 * tuning.TREES["min_data_in_leaf"]:
            return replace(self, trees={})
        target, cap = target[used].clip(-tuning.WILD_TARGET, tuning.WILD_TARGET), cap[used]
        weight, settings = weight[used] / weight[used].mean(), tuning.TREES | _QUIET | {"feature_pre_filter": False}
        data = lightgbm.Dataset(table[2:, used].T, target, weight=weight, feature_name=names, params=settings)

        def huber(score: Reals, _: Any) -> tuple[Reals, Reals]:
            return (score - target).clip(-cap, cap) * weight, weight

        trees = {}
        for name in self.outputs:
            q = parse_bound(name)[1]
            loss = {"objective": huber} if q is None else {"objective": "quantile", "alpha": q}
            trees[name] = lightgbm.train(settings | loss, data, tuning.N_TREES).model_to_string()
        return replace(self, trees=trees)

    def predict(self, request: Request) -> Predictions:
        history, horizon = request.history, request.horizon
        future = history.panel.planned_numbers(request.features, len(request), horizon)

        def forecasts(at: slice) -> Reals:
            pairs = history.take(np.arange(len(history))[at])
            inputs = TreeInputs.of(pairs, future[:, at], np.broadcast_to(np.arange(horizon), (len(pairs), horizon)))
            table, moves = inputs.table(), np.zeros((len(self.outputs), len(pairs) * horizon))
            for move, name in zip(moves, self.outputs, strict=True):
                if name in self.trees:
                    move[:] = self.models_[name].predict(table, num_threads=1)
            return np.maximum(inputs.base + inputs.unit * moves.reshape(-1, len(pairs), horizon), inputs.floor).mT

        history.panel.drivers.work_out(history.series, history.last)
        found = in_chunks(forecasts, len(request), self._width(history, horizon)).mT
        return from_columns(dict(zip(self.outputs, found, strict=True)))

    def _width(self, history: History, horizon: int) -> int:
        """About how many values one forecast's inputs take."""
        return (window_for(self.calendar.season) + horizon * tuning.TREE_CYCLES) * (1 + len(history.columns.dynamic))


def _examples(history: History, horizon: int) -> tuple[History, Ints, Ints]:
    """A sample of past forecasts to train on, (P, steps) the steps of each, and the last period that may be used."""
    rng, vintages = np.random.default_rng(0), history.panel.vintages
    # Before the first vintage, trees would learn to do the drivers' work, and then do it twice.
    first = np.maximum(history.first + tuning.TREE_LAGS - 1, vintages[0].cut if vintages else history.first)
    ends = np.cumsum(np.maximum(history.last - first, 0))
    n_steps = min(horizon, tuning.STEPS_A_PAIR)
    drawn = np.sort(rng.choice(int(ends[-1]), min(int(ends[-1]), tuning.TREE_ROWS // n_steps), replace=False))
    owner = np.searchsorted(ends, drawn, side="right")
    steps = (rng.integers(horizon, size=(len(drawn), 1)) + np.arange(n_steps) * horizon // n_steps) % horizon
    last = history.last[owner]
    return replace(history, series=history.series[owner], last=last - (ends[owner] - drawn)), steps, last


def _weights(pairs: History, periods: Ints, last: Ints) -> Reals:
    """How much the outcomes of these (P, steps) periods count: nothing past the end of training."""
    panel, weights = pairs.panel, 1.0 * (periods <= last[:, None])
    periods = np.minimum(periods, last[:, None])
    if pairs.weights is not None:
        weights *= weights_at(pairs.weights, (last.max() - periods).ravel()).reshape(periods.shape)
    if (column := panel.keys.columns.weight) is not None:
        given = panel.features[column].array.take(panel.row_of(pairs.series[:, None], periods).ravel())
        weights *= pd.Series(given).to_numpy(float, na_value=0).reshape(periods.shape)
    return weights
