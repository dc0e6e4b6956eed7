"""Which scores calibrate which forecasts."""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import independent_paths
from covercast.calibration.specification import Specification
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import Floats, Ints
from covercast.core.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Strata(Frozen):
    """A group's scores are split by blocks of steps, and by strata of the spread model's `stratum`.

    Attributes:
        block: the block of each step.
        edges: the values of `stratum` between one stratum and the next.
        symmetric: whether absolute scores serve both tails.
        borrows: whether a pool takes the tails that it lacks from its whole group, and then from the panel.
    """

    block: Ints
    edges: Floats
    symmetric: bool
    borrows: bool

    @property
    def n_strata(self) -> int:
        return len(self.edges) + 1

    @property
    def pools_in_group(self) -> int:
        return int(self.block[-1] + 1) * self.n_strata

    def pool(self, group: Ints, step: Ints, stratum: Floats) -> Ints:
        """The pool of each forecast; `step` counts from 0."""
        place = np.searchsorted(self.edges, np.nan_to_num(stratum))
        return group * self.pools_in_group + self.block[step] * self.n_strata + place


def choose_strata(specification: Specification, cases: Cases, located: LocationScale, group: Ints) -> Strata:
    """As fine a split as keeps the pools large. Raw errors are only comparable within a step."""
    scored = ~np.isnan(cases.actual + cases.point)
    horizon = scored.shape[1]
    if not specification.spread.is_scaled:
        return Strata(np.arange(horizon), np.zeros(0), specification.symmetric is True, borrows=False)
    n_groups = len(np.unique(group))
    by_step = scored.sum(axis=0) / n_groups
    edges = _edges(located.stratum[scored], min(tuning.MOST_STRATA, int(by_step.sum() // tuning.STRATUM_SIZE)))
    # The scale already grows with the step, so steps are told apart only where scores are plentiful.
    n_blocks = int(np.clip(by_step.sum() // (tuning.BLOCK_SIZE * (len(edges) + 1)), 1, horizon))
    middle = (np.cumsum(by_step) - by_step / 2) / max(by_step.sum(), 1)
    block = np.unique(np.minimum((middle * n_blocks).astype(np.int64), n_blocks - 1), return_inverse=True)[1]
    few = independent_paths(cases, located.scores(cases.actual), n_groups) < tuning.PATHS_FOR_SIGNS
    return Strata(
        block, edges, bool(few if specification.symmetric == "auto" else specification.symmetric), borrows=True
    )


def _edges(stratum: Floats, count: int) -> Floats:
    """Edges that cut `stratum` into at most `count` strata, none of which ties have left thin."""
    if count < 2:
        return np.zeros(0)
    edges = np.unique(np.quantile(stratum, np.arange(1, count) / count))
    sizes = np.bincount(np.searchsorted(edges, stratum), minlength=len(edges) + 1)
    return edges[sizes[1:] >= len(stratum) / count / 2]
