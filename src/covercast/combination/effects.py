"""How known-future features, such as promotions and closed days, move each series."""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.combination.window import Singles, Window, moving_average
from covercast.core.arrays import Floats, from_past_mean


def _deviations(cases: Cases) -> Floats:
    """(K, P, L + H) features less their mean over the window; zero where either is unknown."""
    features = np.concatenate([cases.past_features, cases.future_features], axis=2)
    return from_past_mean(features, cases.past_features.shape[2])


def _normal_equations(features: Singles, window: Window) -> tuple[Floats, Floats]:
    """Each pair's least squares of relative changes on features, in units of its noise."""
    values, seen = window.values, window.seen
    level = moving_average(values, seen, tuning.EFFECT_WIDTH) * seen
    past = features[:, :, : values.shape[1]]
    design = np.stack([(x - moving_average(x * seen, seen, tuning.EFFECT_WIDTH)) * level for x in past], axis=1)
    changes = values - level
    noise = ((changes**2).sum(axis=1) / np.maximum(seen.sum(axis=1), 1) + tuning.LEAST_NOISE).astype(float)[
        :, None, None
    ]
    design = design.astype(float)
    return design @ design.transpose(0, 2, 1) / noise, design @ changes[:, :, None] / noise


@dataclass(frozen=True)
class Effects:
    """A prior for each feature's effect, which a series overrules as its own evidence grows.

    Attributes:
        spread: (K,) the typical deviation of each feature, by which it is divided.
        shared: (K, 1) the panel's relative change in the target per deviation.
        variance: (K,) how much that effect differs between series.
    """

    spread: Floats
    shared: Floats
    variance: Floats

    @classmethod
    def fit(cls, cases: Cases, window: Window) -> Effects:
        """Estimate the prior from all windows, by the method of moments."""
        deviations = _deviations(cases)
        if not len(deviations):
            return cls(np.empty(0), np.empty((0, 1)), np.empty(0))
        spread = deviations.std(axis=(1, 2))
        # A feature that never moved has no known effect.
        size = np.abs(np.nan_to_num(cases.past_features)).max(axis=(1, 2))
        spread = np.where(spread > 1e-9 * size, spread, np.inf)
        gram, moment = _normal_equations((deviations / spread[:, None, None]).astype(np.float32), window)
        evidence = np.einsum("pkk->pk", gram)
        # No pair counts for more than a noisy one with the same number of periods.
        say = 1 / (1 + evidence.sum(axis=1) / gram.shape[1] / window.values.shape[1])[:, None, None]
        shared = np.linalg.solve((gram * say).sum(axis=0) + np.eye(len(spread)), (moment * say).sum(axis=0))
        excess = (moment - gram @ shared)[:, :, 0] ** 2 - evidence
        weights = (evidence + np.median(evidence, axis=0) + 1) ** -2
        variance = (weights * excess).sum(axis=0) / ((weights * evidence**2).sum(axis=0) + tuning.EFFECT_RIDGE)
        return cls(spread, shared, np.clip(variance, *tuning.EFFECT_VARIANCE))

    def apply(self, cases: Cases, window: Window) -> tuple[Singles, Singles]:
        """The (P, L + H) factor by which the drivers, or else features, move the target; and the features."""
        features = (_deviations(cases) / self.spread[:, None, None]).astype(np.float32)
        if cases.driven is not None:
            return cases.driven.factor.astype(np.float32, copy=False), features
        if not len(features):
            return np.ones(features.shape[1:], np.float32), features
        gram, moment = _normal_equations(features, window)
        prior = np.diag(1 / self.variance)
        own = np.linalg.solve(gram + prior, moment + prior @ self.shared)[:, :, 0].astype(np.float32)
        return np.clip(1 + np.einsum("pk,kpt->pt", own, features), *tuning.EFFECT_RANGE), features
