"""How demand responds to known-future features: the panel's response, its groups', and each series' own."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Ints, Reals
from covercast.core.frozen import Frozen
from covercast.panel.drivers.demand import RelativeDemand, inherited, local_mean
from covercast.panel.drivers.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Responses(Frozen):
    """A prior for each series' response to each column, which its own evidence overrules as it grows.

    Attributes:
        shared: for the panel and then for each grouping, (groups, columns) what belonging to a group adds.
        variance: (columns,) how much series differ beyond that.
        width: the periods in the moving level that responses are measured against.
    """

    encoding: Encoding
    shared: list[Reals]
    variance: Reals
    width: int

    @classmethod
    def fit(cls, demand: RelativeDemand, encoding: Encoding, columns: Reals, groups: list[Ints], width: int) -> Self:
        """By Fisher scoring on a quasi-likelihood, with a random effect for each group and series."""
        size = columns.shape[1]
        shared: list[Reals] = [np.zeros((group.max() + 1, size)) for group in groups]
        own: Reals = np.zeros(columns.shape[:2])
        variances = np.full((len(groups) + 1, size), tuning.RESPONSE_VARIANCE)
        for _ in range(tuning.RESPONSE_ROUNDS):
            gram, moment = _evidence(demand, columns, own, width)
            for _ in range(2):
                # What a series says of its groups is limited by how much it may differ from them.
                blend = np.linalg.inv(np.eye(size) + gram * variances[-1])
                say, said = blend @ gram, np.matvec(blend, moment)
                variances[0] = 1
                for level, group in enumerate(groups):
                    rest = said - np.matvec(say, inherited(shared, groups) - shared[level][group])
                    shared[level], variances[level] = _posterior(
                        _sums(say, group), _sums(rest, group), variances[level]
                    )
                prior = inherited(shared, groups)
                departure, variances[-1] = _posterior(gram, moment - np.matvec(gram, prior), variances[-1])
            own = _stepped(own, prior + departure, columns, demand.is_additive)
        return cls(encoding, shared, variances[-1], width)

    def of(self, demand: RelativeDemand, columns: Reals, groups: list[Ints]) -> Reals:
        """(n, columns) each series' response."""
        own = prior = inherited(self.shared, groups)
        for _ in range(tuning.OWN_ROUNDS):
            gram, moment = _evidence(demand, columns, own, self.width)
            departure = _posterior(gram, moment - np.matvec(gram, prior), self.variance)[0]
            own = _stepped(own, prior + departure, columns, demand.is_additive)
        return own


def effect_of(responses: Reals, columns: Reals, is_additive: bool) -> Reals:
    """(n, periods) what some responses make of some columns."""
    # NumPy 2.6 types these products as arrays of objects.
    effect: Any = np.vecmat(responses.astype(np.float32), columns)
    return effect if is_additive else effect.clip(*tuning.LOG_EFFECT_RANGE)


def _evidence(demand: RelativeDemand, columns: Reals, responses: Reals, width: int) -> tuple[Reals, Reals]:
    """Each series' normal equations for a step from these responses, in units of its noise."""
    expected = demand.expected(effect_of(responses, columns, demand.is_additive), width)
    damping = weights = demand.seen
    if not demand.is_additive:
        # Errors are taken to grow as a count's do below the series' mean, and in proportion above it.
        damping = demand.seen / (expected + 1 + demand.grain)
        weights = damping * expected
    errors = (demand.values - expected) * damping
    centred = columns - local_mean(columns * weights[:, None], weights[:, None], width)
    noise = ((errors**2).sum(axis=1, dtype=float) + tuning.RESPONSE_NOISE) / (weights.sum(axis=1) + 1)
    gram = (centred * weights[:, None]) @ centred.mT / noise[:, None, None]
    return gram, np.matvec(centred, errors) / noise[:, None] + np.matvec(gram, responses)


def _posterior(gram: Reals, moment: Reals, variance: Reals) -> tuple[Reals, Reals]:
    """Each row's effects under a prior around zero, and the variance of that prior as the rows then suggest it."""
    covariance = np.linalg.inv(gram + np.diag(1 / variance))
    effects: Any = np.matvec(covariance, moment)
    learned = np.maximum(1 - np.einsum("nkk->nk", covariance) / variance, 0).sum(axis=0)
    return effects, ((effects**2).sum(axis=0) + tuning.RESPONSE_VARIANCE) / (learned + 1)


def _stepped(old: Reals, new: Reals, columns: Reals, is_additive: bool) -> Reals:
    """A step that is sized as if factors were linear overshoots, so a large one goes only to its log."""
    if is_additive:
        return new
    rise = np.maximum(np.vecmat((new - old).astype(np.float32), columns).max(axis=1, keepdims=True), 1e-6)
    return old + (new - old) * np.log1p(rise) / rise


def _sums(values: Reals, group: Ints) -> Reals:
    sums = np.zeros((group.max() + 1, *values.shape[1:]))
    np.add.at(sums, group, values)
    return sums
