"""One model's calibration: a backtest's scores, kept current, and the bounds that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.core.arrays import Floats, Ints
from covercast.core.distribution import Distribution
from covercast.core.frozen import Frozen
from covercast.core.pools import ScorePools
from covercast.errors import InputError
from covercast.methods.cells import Cells
from covercast.methods.pooling import Layout, choose_layout
from covercast.methods.recipe import Recipe
from covercast.methods.scales.cases import Shape
from covercast.methods.scaling import Scale, Target, cases_of, fit_scale
from covercast.methods.score_table import ScoreTable
from covercast.methods.sources import Source
from covercast.methods.tracking import Edge, Outcomes, Tracking

Bounds = dict[float, tuple[Floats, Floats]]

_PERIODS_TO_REFIT = 56


@dataclass(frozen=True, eq=False)
class Calibration(Frozen):
    """A recipe carried out on one model's backtest.

    Attributes:
        shape: each backtest forecast's centre and spread, from a scale model that never saw its outcome.
        window: how many of the latest origins each step's pool keeps.
        fitted_at: the last period that the scale model and the layout saw.
        cumulative: whether step `h` stands for the total of steps 1 to `h`.
    """

    recipe: Recipe
    source: Source
    target: Target
    backtest: Backtest
    scale: Scale
    shape: Shape
    layout: Layout
    window: int
    random_state: int
    fitted_at: int
    cumulative: bool = False
    tracking: Tracking | None = None

    @classmethod
    def fit(
        cls,
        recipe: Recipe,
        source: Source,
        target: Target,
        backtest: Backtest,
        window: int,
        random_state: int,
        cumulative: bool = False,
    ) -> Self:
        if not backtest.scored.any():
            raise InputError("The backtest has no forecast with an actual to calibrate on.")
        group = backtest.panel.keys.groups(recipe.groups(backtest.panel.keys.columns))[backtest.series]
        cases = cases_of(backtest, source.centre(backtest.paths, recipe), target, cumulative)
        scale, shape = fit_scale(recipe, cases, random_state)
        layout = cls._adjusted(choose_layout(recipe, cases, shape, group))
        now = int(backtest.panel.end.max())
        self = cls(recipe, source, target, backtest, scale, shape, layout, window, random_state, now, cumulative)
        if recipe.tracker is None:
            return self
        edges = [edge for level in recipe.levels for edge in self._edges(level)]
        return replace(self, tracking=Tracking.start(recipe.tracker, edges, self._outcomes()))

    def refreshed(self) -> Self:
        """Fitted again on the kept errors, if the scale model is old. A tracker warms up again on the new scores."""
        if self.recipe.scale is None or self.now - self.fitted_at < _PERIODS_TO_REFIT:
            return self
        return self.fit(self.recipe, self.source, self.target, self.backtest, self.window, self.random_state)

    def updated(self, backtest: Backtest, kept: Ints) -> Self:
        """On a backtest that has been carried on, whose pairs were at `kept` (-1 if new). Nothing is fitted."""
        old = (kept >= 0)[:, None] & ~np.isnan(self.source.point(self.backtest.paths))[kept]
        arrays = [np.where(old, values[kept], np.nan) for values in vars(self.shape).values()]
        fresh = np.flatnonzero((~old & ~np.isnan(self.source.point(backtest.paths))).any(axis=1))
        if len(fresh):
            for held, values in zip(arrays, vars(self.shape_of(backtest.take(fresh))).values(), strict=True):
                held[fresh] = np.where(old[fresh], held[fresh], values)
        updated = replace(self, backtest=backtest, shape=Shape(*arrays))
        if self.tracking is None:
            return updated
        before = backtest.positions_in(self.backtest)
        tracking = self.tracking.following(before, backtest.origin)
        restated = tracking.fed & (updated.scores[0] != self.scores[0][before])
        return replace(updated, tracking=tracking.advanced(updated._outcomes(), restated))

    @cached_property
    def of_totals(self) -> Self:
        """The same recipe on running totals, fitted when first asked for."""
        return self.fit(self.recipe, self.source, self.target, self.backtest, self.window, self.random_state, True)

    @cached_property
    def without_shift(self) -> Self:
        """For forecasts made after the history ends: the learned centre would pull them back to it."""
        if self.recipe.scale != "learned":
            return self
        recipe = replace(self.recipe, scale="history")
        return self.fit(recipe, self.source, self.target, self.backtest, self.window, self.random_state)

    def own_backtest(self) -> Backtest:
        return self.backtest

    def on(self, backtest: Backtest, sizes: Ints) -> Self:
        """The same recipe on a backtest of groups of these sizes, which share one pool and one floor."""
        recipe, target = replace(self.recipe, pool="panel"), self.target
        if target.minimum not in (None, "auto"):
            target = replace(target, minimum=float((target.minimum * sizes).min()))
        return self.fit(recipe, self.source, target, backtest, self.window, self.random_state)

    def shape_of(self, pairs: Backtest, future: Floats | None = None) -> Shape:
        """The centre and spread of new forecasts."""
        return self.scale.predict(
            cases_of(pairs, self.source.centre(pairs.paths, self.recipe), self.target, self.cumulative, future)
        )

    def past(self, first: int, last: int) -> Cells:
        """The scored forecasts from a run of the backtest's origins, as they were issued."""
        start, stop = np.searchsorted(self.backtest.origin, [first, last + 1])
        pair, step = np.nonzero(~np.isnan(self.scores[0][start:stop]))
        shape = Shape(*(values[start:stop] for values in vars(self.shape).values()))
        return Cells(self.backtest.take(np.arange(start, stop)), shape, pair, step, as_issued=True)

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
        pool = self.layout.pool(np.minimum(group, self.n_groups - 1), cells.step, cells.of(cells.shape.kind))
        if cells.as_issued:
            pool += np.unique(cells.pairs.origin, return_inverse=True)[1][cells.pair] * self.tables[0].n_pools
        return pool

    @cached_property
    def groups(self) -> Ints:
        """The group of each series."""
        keys = self.backtest.panel.keys
        return keys.groups(self.recipe.groups(keys.columns))

    @cached_property
    def n_groups(self) -> int:
        """Unless the pool is the panel, a last group stays empty, for forecasts of groups never seen."""
        return 1 if self.recipe.pool == "panel" else int(self.groups.max()) + 2

    @cached_property
    def actual(self) -> Floats:
        return np.cumsum(self.backtest.actual, axis=1) if self.cumulative else self.backtest.actual

    @cached_property
    def scores(self) -> list[Floats]:
        """(pairs, horizon) scores for each channel. Here there is one: the scaled error."""
        return [(self.actual - self.shape.location) / self.shape.scale]

    @cached_property
    def cell_pools(self) -> Ints:
        """(pairs, horizon) the pool of each backtest forecast."""
        group, step = self.groups[self.backtest.series, None], np.arange(self.backtest.horizon)
        return self.layout.pool(group, step, self.shape.kind)

    @cached_property
    def tables(self) -> list[ScoreTable]:
        shared = self.cell_pools, self.backtest.origin, self.layout, self.n_groups, self.window, self.recipe.decay
        return [ScoreTable(scores, *shared, mirror=self.mirrors) for scores in self.scores]

    @property
    def mirrors(self) -> bool:
        """Whether the pools hold absolute scores, on both sides of zero."""
        return self.layout.symmetric

    @property
    def now(self) -> int:
        return int(self.backtest.panel.end.max())

    @cached_property
    def pools(self) -> list[ScorePools]:
        """Today's pools for each channel."""
        return [table.pools(np.array([self.now])) for table in self.tables]

    @staticmethod
    def _adjusted(layout: Layout) -> Layout:
        return layout

    def _pools(self, channel: int, cells: Cells) -> ScorePools:
        return self.tables[channel].pools(np.unique(cells.pairs.origin)) if cells.as_issued else self.pools[channel]

    def _groups_in(self, pairs: Backtest) -> Ints:
        keys = pairs.panel.keys
        return self.groups if len(keys) == len(self.groups) else keys.groups(self.recipe.groups(keys.columns))

    def _distribution(self, cells: Cells, pools: ScorePools, pool: Ints) -> Distribution:
        panel = cells.pairs.panel
        floor = self.target.floors(panel)[cells.series] * (cells.step + 1 if self.cumulative else 1)
        location, scale = cells.of(cells.shape.location), cells.of(cells.shape.scale)
        return Distribution(pools, pool, location, scale, floor, self.target.is_discrete(panel), self.recipe.narrowest)

    def _edges(self, level: float) -> list[Edge]:
        alpha = (100 - level) / 100
        return [Edge(0, -1, alpha / 2), Edge(0, 1, alpha / 2)]

    def _slots(self, cells: Cells) -> Ints:
        owner = cells.series if self.recipe.state_by_series else self._groups_in(cells.pairs)[cells.series]
        return owner * self.backtest.horizon + cells.step

    def _outcomes(self) -> Outcomes:
        owners = np.arange(len(self.groups)) if self.recipe.state_by_series else self.groups
        horizon = self.backtest.horizon
        slot = owners[self.backtest.series, None] * horizon + np.arange(horizon)
        n_slots = int(owners.max() + 1) * horizon
        return Outcomes(self.backtest.origin, slot, n_slots, self.cell_pools, self.scores, self.tables)
