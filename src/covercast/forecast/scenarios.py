"""Weighted paths of running demand, whose totals have the calibrated distributions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import qmc, rankdata

from covercast import tuning
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.distribution import Distribution

Values = NDArray[Any]
"""(items, paths) quantities, in single precision to halve the time; or (items, 1) where all paths agree."""

_EDGES = 1 - np.linspace(1, 0, tuning.N_PATHS + 1) ** tuning.TAIL_FOCUS
PATH_WEIGHTS = np.diff(_EDGES).astype(np.float32)
"""The probability of each path. They rise in demand, and crowd into the upper tail, where orders are set."""
_PROBABILITIES = (_EDGES[1:] + _EDGES[:-1]) / 2


def evenly(n: int, dimension: int) -> Floats:
    """Numbers from 0 to 1 that spread evenly over any stretch, and apart from those of another dimension."""
    return (0.5 + np.arange(n) * np.sqrt((2, 3, 5, 7)[dimension])) % 1


_ROUNDING = evenly(tuning.N_PATHS, 0).astype(np.float32)


def at_step(values: Values, step: Ints) -> Values:
    """From (steps, items, paths) values, those at each item's step, or at each path's."""
    if step.shape[1] > 1:
        return np.take_along_axis(values, step[None], axis=0)[0]
    return values[step[0, 0]] if (step == step[0]).all() else values[step[:, 0], np.arange(len(step))]


@dataclass(frozen=True)
class Paths:
    """Demand from an origin on.

    Attributes:
        totals: (steps + 1, items, paths) the running totals, from zero.
        weights: (paths,) adding up to one.
        discrete: (items,) whether demand is a count.
    """

    totals: Values
    weights: Values
    discrete: Bools

    @classmethod
    def certain(cls, totals: Floats, discrete: Bools, copies: int) -> Self:
        """From (items, steps) running totals. Returns are no demand."""
        rising = np.maximum.accumulate(np.pad(totals, ((0, 0), (1, 0))), axis=1).T.astype(np.float32)
        return cls(np.repeat(rising[..., None], copies, axis=2), np.full(copies, 1 / copies, np.float32), discrete)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        totals = np.concatenate([part.totals for part in parts], axis=1)
        return cls(totals, parts[0].weights, np.concatenate([part.discrete for part in parts]))

    @property
    def n_steps(self) -> int:
        return len(self.totals) - 1

    def take(self, items: Ints) -> Self:
        return replace(self, totals=self.totals.take(items, axis=1), discrete=self.discrete[items])

    def after(self, skipped: Ints) -> Self:
        """Without so many of each item's first periods."""
        totals = np.array([self.until(skipped[:, None].astype(float) + k) for k in range(self.n_steps + 1)])
        return replace(self, totals=np.maximum.accumulate(totals - totals[0]))

    def until(self, time: Floats) -> Values:
        """Demand up to a time, in periods from the origin. Within a period it comes evenly."""
        whole = np.minimum(time.astype(np.int64), self.n_steps)
        demand = at_step(self.totals, whole)
        if (time == whole).all():
            return demand
        demand = demand + (at_step(self.totals, np.minimum(whole + 1, self.n_steps)) - demand) * (time - whole)
        if (time > self.n_steps).any():
            mean, stretch = (self.totals[-1] @ self.weights)[:, None], time / self.n_steps
            later = mean * stretch + (self.totals[-1] - mean) * stretch**tuning.LATER_GROWTH
            demand = np.where(stretch > 1, np.maximum(later, demand), demand)
        counted = np.floor(demand + evenly(len(self.weights), 0))
        return np.where(self.discrete[:, None], counted, demand).astype(np.float32)


@dataclass(frozen=True)
class Scenarios:
    """The distributions of some items' running totals, joined by a normal copula.

    Attributes:
        distribution: a row for each item and step.
        probabilities: (steps, steps, paths) for each step that an item's paths are spread evenly at, where they lie at
            every step.
        closed: (items, steps) where nothing can be sold, which the totals alone do not show.
    """

    distribution: Distribution
    probabilities: Floats
    closed: Bools

    @classmethod
    def of(cls, calibration: Calibration, distribution: Distribution, closed: Bools) -> Self:
        """With the dependence of the scores of a calibration of totals."""
        n_steps = closed.shape[1]
        correlation = _correlation(calibration.scores[0][:, :n_steps])
        strengths, axes = np.linalg.eigh(correlation)
        noise = (axes * np.sqrt(strengths.clip(0)))[:, ::-1] @ ndtri(
            qmc.Sobol(n_steps, seed=0).random(tuning.N_PATHS)
        ).T
        given = (ndtri(_PROBABILITIES) - noise)[:, None]
        return cls(distribution, ndtr(noise + correlation[..., None] * given), closed)

    def paths(self, items: Ints, anchor: Ints) -> Paths:
        """These items' paths. Each one's total over `anchor` steps has exactly its distribution."""
        n_steps = len(self.probabilities)
        step, anchor = np.arange(n_steps)[:, None], np.minimum(anchor, n_steps) - 1
        rows = self.distribution.take((items * n_steps + step).ravel())
        kinds, kind = np.unique(
            (rows.pool.reshape(n_steps, -1) * n_steps + anchor) * n_steps + step, return_inverse=True
        )
        pool, place = np.divmod(kinds, n_steps**2)
        scores = rows.pools.finite_quantile(pool[:, None], self.probabilities.reshape(n_steps**2, -1)[place])
        totals = np.zeros((n_steps + 1, len(items), tuning.N_PATHS), np.float32)
        totals[1:] = _outcomes(rows, scores.astype(np.float32)[kind.ravel()]).reshape(totals[1:].shape)
        discrete = np.broadcast_to(rows.discrete, len(rows))[: len(items)]
        for k in range(n_steps - 1, 0, -1):
            totals[k] = np.where((k <= anchor)[:, None], _kept_under(totals[k], totals[k + 1], discrete), totals[k])
        for k in range(n_steps):
            np.maximum(totals[k], totals[k + 1], out=totals[k + 1])
            shut = np.flatnonzero(self.closed[items, k])
            totals[k + 1, shut] = totals[k, shut]
        return Paths(totals, PATH_WEIGHTS, discrete)


def _kept_under(earlier: Values, later: Values, discrete: Bools) -> Values:
    """With no path above its later total. The others make up for that, or demand would shift to the later steps."""
    lowered = np.minimum(earlier, later)
    room = later - lowered
    share = np.minimum(((earlier - lowered) @ PATH_WEIGHTS) / (room @ PATH_WEIGHTS).clip(np.finfo(np.float32).tiny), 1)
    rise = share[:, None] * room
    return lowered + np.where(discrete[:, None], np.floor(rise + _ROUNDING), rise)


def _correlation(scores: Floats) -> Floats:
    """Between the steps of running totals. Where scores are few, it leans on that of sums of independent steps."""
    scores, steps = scores[np.isfinite(scores).all(axis=1)], np.arange(1, scores.shape[1] + 1)
    normal = ndtri(rankdata(scores, axis=0) / (len(scores) + 1)) if len(scores) else scores
    independent = np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps))
    products = normal.T @ normal + tuning.INDEPENDENT_PATHS * independent
    return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


def _outcomes(rows: Distribution, scores: Values) -> Values:
    """`Distribution.outcome` for (rows, paths) scores."""
    names = ("location", "scale", "skew", "minimum", "maximum")
    columns: dict[str, Any] = {name: getattr(rows, name).astype(np.float32)[:, None] for name in names}
    discrete = rows.discrete if isinstance(rows.discrete, bool) else rows.discrete[:, None]
    return replace(rows, **columns, discrete=discrete).outcome(scores)
