"""One model's calibration: a backtest's scores, kept current, and the bounds that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.calibration.score_table import ScoreTable
from covercast.calibration.specification import Specification
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.calibration.strata import Strata, choose_strata
from covercast.calibration.tracking import Outcomes, Tail, Tracking
from covercast.core.arrays import Floats, Ints
from covercast.core.columns import Bounds
from covercast.core.distribution import Distribution
from covercast.core.frozen import Frozen
from covercast.core.pools import ScorePools
from covercast.core.weights import weights_at
from covercast.errors import InputError
from covercast.learners.prediction import Prediction, Predictions, to_columns
from covercast.panel.target import Target


@dataclass(frozen=True, eq=False)
class Calibration(Frozen):
    """A method's specification, carried out on one model's backtest.

    Attributes:
        spread: the fitted spread model.
        held_out: each backtest forecast's centre and spread, from a spread model that never saw its outcome.
        window: how many of the latest origins each step's pool keeps.
        fitted_at: the last period that the spread model and the strata saw.
    """

    specification: Specification
    model: str
    target: Target
    backtest: Backtest
    spread: SpreadModel
    held_out: LocationScale
    strata: Strata
    window: int
    random_state: int
    fitted_at: int
    tracking: Tracking | None = None

    gives_distributions = True

    @staticmethod
    def models_in(predictions: Predictions, specification: Specification) -> Predictions:
        """The models that can be calibrated, as they will be read."""
        if points := {name: each for name, each in predictions.items() if each.has_point}:
            return points
        raise InputError(f"{list(to_columns(predictions))} are all quantile columns: add a point model, or use TSCQR.")

    @classmethod
    def fit(
        cls,
        specification: Specification,
        model: str,
        target: Target,
        backtest: Backtest,
        window: int,
        random_state: int,
    ) -> Self:
        if not backtest.scored.any():
            raise InputError("The backtest has no forecast with an actual to calibrate on.")
        keys, prediction = backtest.panel.keys, cls.models_in(backtest.predictions, specification)[model]
        cases = Cases.of(backtest, _centre(prediction, specification.spread), target)
        if specification.weighted_refit and specification.weights is not None:
            cases = replace(cases, weights=weights_at(specification.weights, cases.origin.max() - cases.origin))
        spread, held_out = specification.spread.cross_fit(cases, random_state)
        group = keys.groups(specification.groups(keys.columns))[backtest.series]
        strata, now = cls._adjusted(choose_strata(specification, cases, held_out, group)), int(backtest.panel.end.max())
        self = cls(specification, model, target, backtest, spread, held_out, strata, window, random_state, now)
        if specification.tracker is None:
            return self
        tails = [tail for level in specification.tracked_levels for tail in self._tails(level)]
        return replace(self, tracking=Tracking.start(specification.tracker, tails, self._outcomes()))

    def refitted(self, **changes: Any) -> Self:
        """Fitted afresh, with these fields changed."""
        new = replace(self, **changes)
        return self.fit(new.specification, new.model, new.target, new.backtest, new.window, new.random_state)

    def refreshed(self) -> Self:
        """Fitted again on the kept errors, if the spread model is old. A tracker warms up again on the new scores."""
        is_old = self.spread.is_scaled and self.now - self.fitted_at >= tuning.PERIODS_TO_REFIT
        return self.refitted() if is_old else self

    def updated(self, backtest: Backtest, kept: Ints) -> Self:
        """On a backtest that has been carried on, whose pairs were at `kept` (-1 if new). Nothing is fitted."""
        old = (kept >= 0)[:, None] & ~np.isnan(self.point(self.backtest))[kept]
        arrays = [np.where(old, values[kept], np.nan) for values in self.held_out.arrays]
        fresh = np.flatnonzero((~old & ~np.isnan(self.point(backtest))).any(axis=1))
        if len(fresh):
            for held, values in zip(arrays, self.locate(backtest.take(fresh)).arrays, strict=True):
                held[fresh] = np.where(old[fresh], held[fresh], values)
        updated = replace(self, backtest=backtest, held_out=LocationScale(*arrays))
        if self.tracking is None:
            return updated
        before = backtest.positions_in(self.backtest)
        tracking = self.tracking.following(before, backtest.origin)
        restated = tracking.fed & (updated.scores[0] != self.scores[0][before])
        return replace(updated, tracking=tracking.advanced(updated._outcomes(), restated))

    @cached_property
    def of_totals(self) -> Self:
        """The same on running totals, fitted when first asked for."""
        return self.refitted(backtest=self.backtest.totals())

    @cached_property
    def without_shift(self) -> Self:
        """For forecasts made after the history ends: the learned centre would pull them back to it."""
        if not self.specification.spread.moves_centre:
            return self
        return self.refitted(specification=replace(self.specification, spread=HistorySpread()))

    def own_backtest(self) -> Backtest:
        return self.backtest

    def on(self, backtest: Backtest, sizes: Ints) -> Self:
        """The same on a backtest of groups of these sizes, which share one pool and one floor."""
        target = self.target
        if target.minimum not in (None, "auto"):
            target = replace(target, minimum=float((target.minimum * sizes).min()))
        return self.refitted(specification=replace(self.specification, pool="panel"), target=target, backtest=backtest)

    def columns(self) -> list[str]:
        """The forecast columns that it reads."""
        return [self.model]

    def prediction(self, pairs: Backtest) -> Prediction:
        return pairs.predictions[self.model]

    def point(self, pairs: Backtest) -> Floats:
        return pairs.accumulate(self.prediction(pairs).point)

    def locate(self, pairs: Backtest, future: Floats | None = None) -> LocationScale:
        """The centre and spread of new forecasts."""
        return self.spread.locate(Cases.of(pairs, _centre(self.prediction(pairs), self.spread), self.target, future))

    def past(self, first: int, last: int) -> Cells:
        """The scored forecasts from a run of the backtest's origins, as they were issued."""
        start, stop = np.searchsorted(self.backtest.origin, [first, last + 1])
        pair, step = np.nonzero(~np.isnan(self.scores[0][start:stop]))
        located = LocationScale(*(values[start:stop] for values in self.held_out.arrays))
        return Cells(self.backtest.take(np.arange(start, stop)), located, pair, step, as_issued=True)

    def distribution(self, cells: Cells) -> Distribution:
        """The predictive distribution of each cell."""
        pools, pool = self._pools(0, cells), self.pool_of(cells)
        if self.tracking is not None:
            pools, pool = self.tracking.adapted(pools, pool, self._slots(cells), cells.issued_at)
        return self._distribution(cells, pools, pool)

    def intervals(self, cells: Cells, levels: Sequence[float]) -> Bounds:
        """The closed interval of each cell at each level."""
        distribution = self.distribution(cells)
        return {level: distribution.interval(level) for level in levels}

    def pool_of(self, cells: Cells) -> Ints:
        group = self._groups_in(cells.pairs)[cells.series]
        pool = self.strata.pool(np.minimum(group, self.n_groups - 1), cells.step, cells.of(cells.located.stratum))
        if cells.as_issued:
            pool += np.unique(cells.pairs.origin, return_inverse=True)[1][cells.pair] * self.tables[0].n_pools
        return pool

    @cached_property
    def groups(self) -> Ints:
        """The group of each series."""
        keys = self.backtest.panel.keys
        return keys.groups(self.specification.groups(keys.columns))

    @cached_property
    def n_groups(self) -> int:
        """Unless the pool is the panel, a last group stays empty, for forecasts of groups never seen."""
        return 1 if self.specification.pool == "panel" else int(self.groups.max()) + 2

    @cached_property
    def scores(self) -> list[Floats]:
        """(pairs, horizon) scores for each channel. Here there is one: the scaled error."""
        return [self.held_out.scores(self.backtest.actual)]

    @cached_property
    def cell_pools(self) -> Ints:
        """(pairs, horizon) the pool of each backtest forecast."""
        group, step = self.groups[self.backtest.series, None], np.arange(self.backtest.horizon)
        return self.strata.pool(group, step, self.held_out.stratum)

    @cached_property
    def tables(self) -> list[ScoreTable]:
        shared = (
            self.cell_pools,
            self.backtest.origin,
            self.strata,
            self.n_groups,
            self.window,
            self.specification.weights,
        )
        return [ScoreTable(scores, *shared, mirror=self.mirrors) for scores in self.scores]

    @property
    def mirrors(self) -> bool:
        """Whether the pools hold absolute scores, on both sides of zero."""
        return self.strata.symmetric

    @property
    def now(self) -> int:
        return int(self.backtest.panel.end.max())

    @cached_property
    def pools(self) -> list[ScorePools]:
        """Today's pools for each channel."""
        return [table.pools(np.array([self.now])) for table in self.tables]

    @staticmethod
    def _adjusted(strata: Strata) -> Strata:
        return strata

    def _pools(self, channel: int, cells: Cells) -> ScorePools:
        return self.tables[channel].pools(np.unique(cells.pairs.origin)) if cells.as_issued else self.pools[channel]

    def _groups_in(self, pairs: Backtest) -> Ints:
        keys = pairs.panel.keys
        return self.groups if len(keys) == len(self.groups) else keys.groups(self.specification.groups(keys.columns))

    def _distribution(self, cells: Cells, pools: ScorePools, pool: Ints) -> Distribution:
        panel = cells.pairs.panel
        floor = self.target.floors(panel)[cells.series] * self.backtest.periods[cells.step]
        location, scale = cells.of(cells.located.location), cells.of(cells.located.scale)
        return Distribution(
            pools, pool, location, scale, floor, self.target.is_discrete(panel), self.specification.narrowest
        )

    def _tails(self, level: float) -> list[Tail]:
        alpha = (100 - level) / 100
        return [Tail(0, -1, alpha / 2), Tail(0, 1, alpha / 2)]

    def _slots(self, cells: Cells) -> Ints:
        owner = cells.series if self.specification.state_by_series else self._groups_in(cells.pairs)[cells.series]
        return owner * self.backtest.horizon + cells.step

    def _outcomes(self) -> Outcomes:
        owners = np.arange(len(self.groups)) if self.specification.state_by_series else self.groups
        horizon = self.backtest.horizon
        slot = owners[self.backtest.series, None] * horizon + np.arange(horizon)
        n_slots = int(owners.max() + 1) * horizon
        return Outcomes(self.backtest.origin, slot, n_slots, self.cell_pools, self.scores, self.tables)


def _centre(prediction: Prediction, spread: SpreadModel) -> Floats:
    """What a spread model takes as the forecast: the point, unless the series was too young for the learner."""
    stand_in = prediction.stand_in if spread.is_scaled else None
    return prediction.point if stand_in is None else np.where(np.isnan(stand_in), prediction.point, stand_in)
