"""One model's calibration: a backtest's scores, kept current, and the bounds that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases, window_length
from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.calibration.launches import around_launches, is_launch, with_launches
from covercast.calibration.models import models_in, named_columns
from covercast.calibration.placement import LateSpread, back_on_learner, cases_of, is_late, stand_in_gap
from covercast.calibration.score_table import ScoreTable
from covercast.calibration.specification import Specification
from covercast.calibration.spreads.combined import combined
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.calibration.strata import Strata, choose_strata
from covercast.calibration.support import Support, depth_below_zero
from covercast.calibration.totals import KeptTotals, totals_of
from covercast.calibration.tracking import Outcomes, Tail, Tracking
from covercast.core.arrays import Floats, Ints, in_chunks
from covercast.core.columns import Bounds, raw_name
from covercast.core.distribution import Distribution
from covercast.core.frozen import Frozen
from covercast.core.pools import ScorePools
from covercast.core.weights import weights_at
from covercast.errors import InputError
from covercast.learners.prediction import Prediction, to_columns
from covercast.panel.target import Target


@dataclass(frozen=True, eq=False)
class Calibration(Frozen):
    """A method's specification, carried out on one model's backtest.

    Attributes:
        combine: whether the centre may mix baselines into the forecast.
        spread: the fitted spread model.
        held_out: each backtest forecast's centre and spread, from a spread model that never saw its outcome.
        window: how many of the latest origins each step's pool keeps.
        fitted_at: the last period that the spread model and the strata saw.
        undershoot: the greatest `depth_below_zero` of the forecasts until then.
        totals: what updates carry on of `of_totals`, so that its spread is not trained each night.
    """

    specification: Specification
    model: str
    target: Target
    combine: bool
    backtest: Backtest
    spread: SpreadModel
    held_out: LocationScale
    strata: Strata
    window: int
    random_state: int
    fitted_at: int
    undershoot: float
    tracking: Tracking | None = None
    totals: KeptTotals | None = None

    gives_distributions = True

    @classmethod
    def fit(
        cls,
        specification: Specification,
        model: str,
        target: Target,
        combine: bool,
        backtest: Backtest,
        window: int,
        random_state: int,
        like: Calibration | None = None,
    ) -> Self:
        """`like` is one on the same backtest whose spread would come out the same, and so is not trained again."""
        if not backtest.scored.any():
            raise InputError("The backtest has no forecast with an actual to calibrate on.")
        keys, prediction = backtest.panel.keys, cls._read(backtest, specification, model, combine)
        undershoot = float(depth_below_zero(backtest, prediction.point).max())
        cases = cases_of(backtest, prediction, Support.of(backtest, prediction.point, target, undershoot))
        if specification.weighted_refit and specification.weights is not None:
            cases = replace(cases, weights=weights_at(specification.weights, cases.origin.max() - cases.origin))
        if like is not None:
            spread, held_out = like.spread, like.held_out
        elif combine:
            spread, held_out = combined(specification.spread, cases, random_state)
        else:
            spread, held_out = specification.spread.cross_fit(cases, random_state)
            held_out = back_on_learner(held_out, stand_in_gap(backtest, prediction))
        group = keys.groups(specification.groups(keys.columns))[backtest.series]
        strata, now = cls._adjusted(choose_strata(specification, cases, held_out, group)), int(backtest.panel.end.max())
        self = cls(
            specification,
            model,
            target,
            combine,
            backtest,
            spread,
            held_out,
            strata,
            window,
            random_state,
            now,
            undershoot,
        )
        if specification.tracker is None:
            return self
        tails = [tail for level in specification.tracked_levels for tail in self._tails(level)]
        return replace(self, tracking=Tracking.start(specification.tracker, tails, self._outcomes()))

    def refitted(self, **changes: Any) -> Self:
        """Fitted afresh, with these fields changed."""
        new = replace(self, **changes)
        return self.fit(
            new.specification, new.model, new.target, new.combine, new.backtest, new.window, new.random_state
        )

    def refreshed(self) -> Self:
        """Fitted again on the kept errors, if the spread model is old. A tracker warms up again on the new scores."""
        return self.refitted() if self.is_old and (self.is_scaled or self.combine) else self

    def updated(self, backtest: Backtest, kept: Ints) -> Self:
        """On a backtest that has been carried on, whose pairs were at `kept` (-1 if new). Nothing is fitted."""
        old = (kept >= 0)[:, None] & ~np.isnan(self.point(self.backtest))[kept]
        arrays = [np.where(old, values[kept], np.nan) for values in self.held_out.arrays]
        if len(rows := np.flatnonzero((~old & ~np.isnan(self.point(backtest))).any(axis=1))):
            for held, values in zip(arrays, self.locate(backtest.take(rows), as_issued=True).arrays, strict=True):
                held[rows] = np.where(old[rows], held[rows], values)
        updated = replace(self, backtest=backtest, held_out=LocationScale(*arrays))
        if self.tracking is not None:
            before = backtest.positions_in(self.backtest)
            tracking = self.tracking.following(before, backtest.origin)
            restated = tracking.fed & (updated.scores[0] != self.scores[0][before])
            updated = replace(updated, tracking=tracking.advanced(updated._outcomes(), restated))
        if self.totals is None:
            return updated
        return replace(updated, totals=self.totals.updated(self, updated, kept, old))

    def keeping_totals(self) -> Self:
        """Ready to carry its totals through updates, if they have a spread to train.

        Every update starts from this, so orders never depend on whether a total was asked for earlier. Where one
        period is as long as a training lasts, there is no time to save, and a fresh spread orders better.
        """
        if self.backtest.panel.keys.calendar.periods_in(tuning.RETRAINING_DAYS) <= 1:
            return self
        if self.totals is not None or not (self._is_learned and self.gives_distributions and self.backtest.horizon > 1):
            return self
        return replace(self, totals=KeptTotals.of(self.of_totals(), self.combine))

    def of_totals(self, skipped: int = 0) -> Self:
        """The same on running totals that leave out some first steps, fitted when first asked for.

        Only single steps are combined. Their sums are wrapped, so that a total keeps whatever each step knew.
        """
        if skipped not in self._variants:
            self._variants[skipped] = (
                self.refitted(combine=False, backtest=totals_of(self, skipped))
                if self.totals is None or skipped
                else self.totals.beside(self)
            )
        return self._variants[skipped]

    def knowing(self, features: tuple[str, ...], quantiles: bool) -> Self:
        """The same for forecasts that come with just these features, and with or without their quantiles."""
        backtest, own = self.backtest, self.prediction(self.backtest)
        drops_quantiles = bool(own.quantiles) and not quantiles
        if features == backtest.panel.keys.columns.dynamic and not drops_quantiles:
            return self
        if (key := (features, drops_quantiles)) not in self._variants:
            predictions = {self.model: replace(own, quantiles={})} if drops_quantiles else backtest.predictions
            backtest = replace(backtest, panel=backtest.panel.using(features), predictions=predictions)
            self._variants[key] = self.refitted(backtest=backtest)
        return self._variants[key]

    def own_backtest(self) -> Backtest:
        return self.backtest

    def on(self, backtest: Backtest, sizes: Ints) -> Self:
        """The same on a backtest of groups of these sizes, which share one pool and the widest of their limits."""
        target = self.target
        if target.minimum not in (None, "auto"):
            target = replace(target, minimum=float((target.minimum * sizes).min()))
        if target.maximum is not None:
            target = replace(target, maximum=float((target.maximum * sizes).max()))
        return self.refitted(specification=replace(self.specification, pool="panel"), target=target, backtest=backtest)

    def columns(self) -> list[str]:
        """The forecast columns that it reads."""
        own = named_columns(self.specification).values() or to_columns({self.model: self.prediction(self.backtest)})
        return [name for name in self.backtest.models if name in (self.model, *own)]

    @property
    def with_distributions(self) -> Calibration:
        """Itself, or if it gives intervals only, one on the same backtest that gives distributions."""
        return self

    def prediction(self, pairs: Backtest) -> Prediction:
        return self._read(pairs, self.specification, self.model, self.combine)

    def point(self, pairs: Backtest) -> Floats:
        return pairs.accumulate(self.prediction(pairs).point)

    def support(self, pairs: Backtest, as_issued: bool = False) -> Support:
        return Support.of(pairs, self.prediction(pairs).point, self.target, self.undershoot, as_issued)

    def cases(self, pairs: Backtest, future: Floats | None = None, as_issued: bool = False) -> Cases:
        return cases_of(pairs, self.prediction(pairs), self.support(pairs, as_issued), future)

    def locate(self, pairs: Backtest, future: Floats | None = None, as_issued: bool = False) -> LocationScale:
        """The centre and spread of new forecasts."""

        def part(at: slice) -> Floats:
            rows = np.arange(*at.indices(len(pairs)))
            some = pairs if len(rows) == len(pairs) else pairs.take(rows)
            cases, late = self.cases(some, None if future is None else future[:, at], as_issued), is_late(some)
            located = self.spread.locate(cases)
            if late.any() and (self.combine or self._is_learned):
                located = located.where(~late, self._late_spread.locate(cases, located.stratum))
            located = located if self.combine else back_on_learner(located, stand_in_gap(some, self.prediction(some)))
            return np.array(np.broadcast_arrays(*located.arrays, cases.point, cases.is_count), np.float64).mT

        pairs.panel.drivers.work_out(pairs.series, pairs.origin)
        # A user's own spread is asked once, and on the calling thread.
        width = window_length(pairs.panel.keys.calendar.season, pairs.horizon)
        *arrays, point, is_count = (in_chunks(part, len(pairs), width) if self._is_learned else part(slice(None))).mT
        return around_launches(LocationScale(*arrays), pairs, point, is_count > 0)

    def point_columns(self, cells: Cells) -> dict[str, Floats]:
        """The point forecasts that users see.

        A combined centre is near the median. Those of slow sellers add up to far less than they sell, so the forecast
        is moved to about the mean.
        """
        pairs, own = cells.pairs, self.point(cells.pairs)
        if pairs.panel.keys.columns.shows_closures and not pairs.is_total:
            # The learner had the closure as a feature, so what it made of that is shown.
            own = np.maximum(own, _own(pairs, self.specification, self.model).point)
        own = cells.of(own)
        if not self.combine:
            return {self.model: own}
        pools, pool = self._pools(0, cells), self.pool_of(cells)
        rows = self._distribution(cells, pools, pool)
        point = (unrounded := replace(rows, discrete=False)).outcome(np.zeros(len(pool)))
        if self.spread.has_baselines and self.gives_distributions:
            # It stays inside the central 80%, or for counts rounds into it.
            low, high = (np.where(pools.sizes[pool] > 0, rows.finite_ppf(q), point) for q in (0.1, 0.9))
            slack = 0.49 * rows.discrete
            mean = unrounded.outcome(pools.trimmed_means()[pool]).clip(low - slack, high + slack)
            point = np.where((is_late(pairs) | is_launch(pairs))[cells.pair, 0], point, mean)
        return {self.model: point, raw_name(self.model): own}

    def past(self, first: int, last: int) -> Cells:
        """The scored forecasts from a run of the backtest's origins, as they were issued."""
        start, stop = np.searchsorted(self.backtest.origin, [first, last + 1])
        pair, step = np.nonzero(~np.isnan(self.scores[0][start:stop]))
        located = self.held_out.take(slice(start, stop))
        return Cells(self.backtest.take(np.arange(start, stop)), located, pair, step, as_issued=True)

    def distribution(self, cells: Cells) -> Distribution:
        """The predictive distribution of each cell."""
        pools, pool = self._pools(0, cells), self.pool_of(cells)
        if self.tracking is not None:
            pools, pool = self.tracking.adapted(pools, pool, self._slots(cells), cells.issued_at)
            pools = pools.holding_zero() if self.is_centred else pools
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
        return [ScoreTable(scores, *shared, mirror=self.mirrors, centre=self.is_centred) for scores in self.scores]

    @property
    def mirrors(self) -> bool:
        """Whether the pools hold absolute scores, on both sides of zero."""
        return self.strata.symmetric

    @property
    def is_old(self) -> bool:
        return self.now - self.fitted_at >= tuning.PERIODS_TO_REFIT

    @property
    def is_scaled(self) -> bool:
        return self.specification.spread.is_scaled

    @property
    def is_centred(self) -> bool:
        """Whether intervals are kept around the centre. Raw errors, and signed ones by request, stay as they are."""
        return self.gives_distributions and self.is_scaled and self.specification.symmetric == "auto"

    @cached_property
    def growth(self) -> float:
        """The power of their number of steps by which the errors of totals grow."""
        return HistorySpread().cross_fit(self.cases(self.backtest), 0)[0].growth if self.backtest.is_total else 1.0

    @property
    def now(self) -> int:
        return int(self.backtest.panel.end.max())

    @cached_property
    def pools(self) -> list[ScorePools]:
        """Today's pools for each channel."""
        return [table.pools(np.array([self.now])) for table in self.tables]

    @classmethod
    def _read(cls, pairs: Backtest, specification: Specification, model: str, combine: bool) -> Prediction:
        prediction = _own(pairs, specification, model)
        stand_in = prediction.stand_in if combine or specification.spread.is_scaled else None
        stand_in = None if stand_in is None else pairs.if_open(stand_in)
        return replace(prediction, point=pairs.if_open(prediction.point), stand_in=stand_in)

    @staticmethod
    def _adjusted(strata: Strata) -> Strata:
        return strata

    def _pools(self, channel: int, cells: Cells) -> ScorePools:
        return self.tables[channel].pools(np.unique(cells.pairs.origin)) if cells.as_issued else self.pools[channel]

    def _groups_in(self, pairs: Backtest) -> Ints:
        keys = pairs.panel.keys
        return self.groups if len(keys) == len(self.groups) else keys.groups(self.specification.groups(keys.columns))

    @property
    def _is_learned(self) -> bool:
        return isinstance(self.specification.spread, LearnedSpread)

    @cached_property
    def _variants(self) -> dict[Any, Self]:
        return {}

    @cached_property
    def _late_spread(self) -> LateSpread:
        return LateSpread.fit(self.specification.spread, self.cases(self.backtest), self.held_out, self.random_state)

    def _distribution(self, cells: Cells, pools: ScorePools, pool: Ints) -> Distribution:
        floor, ceiling, discrete = self.support(cells.pairs, cells.as_issued).limits(cells)
        location, scale, _, skew = map(cells.of, cells.located.arrays)
        narrowest = self.specification.narrowest
        rows = Distribution(pools, pool, location, scale, floor, discrete, narrowest, skew, ceiling)
        return with_launches(rows, cells)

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
        return Outcomes(self.backtest.origin, slot, n_slots, self.cell_pools, self.scores, lambda: self.tables)


def _own(pairs: Backtest, specification: Specification, model: str) -> Prediction:
    """Sums and adjusted forecasts hold the model alone, gathered already from any columns that the method names."""
    is_gathered = list(pairs.predictions) == [model] and not {*named_columns(specification).values()} & {*pairs.models}
    return (pairs.predictions if is_gathered else models_in(pairs.predictions, specification))[model]
