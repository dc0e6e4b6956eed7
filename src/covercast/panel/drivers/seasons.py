"""Seasons and events: the whole panel's, then each group's departure from those, and then each series' own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from covercast import tuning
from covercast.core.arrays import Bools, Ints, Reals
from covercast.core.frozen import Frozen
from covercast.panel.drivers.demand import RelativeDemand, inherited, local_mean
from covercast.panel.drivers.regression import Regression, spectrum


@dataclass(frozen=True, eq=False)
class Seasons(Frozen):
    """Effects of the calendar's regressors.

    A group counts as one series, its index, so a shock that all its members share is not mistaken for much evidence.

    Attributes:
        shared: for the panel and then for each grouping, (groups, columns) what belonging to a group adds.
        prior: the `Regression`'s prior for what a series shows beyond that.
        leverage: the share of a series' noise that all those effects take up.
        width: the periods whose mean counts as a level, when a lasting shift is looked for.
    """

    shared: list[Reals]
    prior: Reals
    leverage: float
    width: int

    @classmethod
    def fit(cls, demand: RelativeDemand, effect: Reals, regression: Regression, groups: list[Ints], width: int) -> Self:
        """From the demand that another `effect` leaves unexplained."""
        (of_group, of_series), shared, leverage = tuning.USUAL_SIGNAL, list[Reals](), 0.0
        for group in groups if len(effect) > 1 else []:
            spectra, noise = _spectra(demand, effect, width, group)
            prior = _prior(regression, spectra, of_group)
            shared.append(regression.effects(spectra, prior) * noise)
            effect = effect + (shared[-1].astype(np.float32) @ regression.columns)[group]
            leverage += (1 - leverage) * regression.leverage(prior) * len(np.unique(group)) / len(group)
        prior = _prior(regression, _spectra(demand, effect, width)[0], of_series)
        leverage += (1 - leverage) * regression.leverage(prior)
        return cls(shared or [np.zeros((1, len(regression.columns)))], prior, leverage, width)

    def of(self, demand: RelativeDemand, effect: Reals, regression: Regression, groups: list[Ints]) -> Reals:
        """(n, columns) each series' effects."""
        shared = inherited(self.shared, groups)
        spectra, noise = _spectra(demand, effect + shared.astype(np.float32) @ regression.columns, self.width)
        return shared + regression.effects(spectra, self.prior) * noise


def _prior(regression: Regression, spectra: Reals, usual_signal: float) -> Reals:
    telling = spectra[moves] if (moves := spectra.any(axis=1)).any() else spectra
    return regression.prior_for(telling[:: 1 + len(telling) // tuning.PRIOR_SERIES], usual_signal)


def _spectra(demand: RelativeDemand, effect: Reals, width: int, group: Ints | None = None) -> tuple[Reals, Reals]:
    """The spectra of what the effect leaves unexplained of each series or group, over its (n, 1) noise."""
    seen = demand.seen
    actual, grain = demand.values, demand.grain * seen
    expected = demand.expected(effect if demand.is_additive else effect.clip(*tuning.LOG_EFFECT_RANGE)) * seen
    if group is not None:
        # A steadier series has more say, but at most twice the usual.
        steps = np.abs(np.diff(actual - expected, axis=1)) * seen[:, 1:] * seen[:, :-1]
        variance = ((steps.sum(axis=1) + 1) / (seen.sum(axis=1) + 1)) ** 2
        say = 1 / (variance + np.median(variance))
        members = csr_array((say, (group, np.arange(len(group)))))
        actual, expected, seen = (members @ each for each in (actual, expected, seen))
        grain = (members * say) @ grain / np.maximum(seen, 1e-12)
    if demand.is_additive:
        excess: Reals = (actual - expected) / np.maximum(seen, 1e-12)
    else:
        lift = tuning.LOG_LIFT * expected + grain + 1e-12
        excess = np.log((actual + lift) / (expected + lift)) * (1 + tuning.LOG_LIFT)
    excess = _levelled(_bridged(excess, known := seen > 0), width)
    noise = np.sqrt((np.diff(excess, axis=1) ** 2).sum(axis=1) / np.maximum(known.sum(axis=1), 1))[:, None]
    return spectrum(excess / np.where(noise > 1e-5, noise, np.inf)), noise


def _levelled(values: Reals, width: int) -> Reals:
    """Without each row's sudden, lasting shift, if it has one. A smooth drift would leave half of it to the season."""
    n, length = values.shape
    if length < 2 * width:
        return values
    sums = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1, dtype=float)
    means = (sums[:, width:] - sums[:, :-width]) / width
    jumps = means[:, width:] - means[:, :-width]
    at, rows = np.abs(jumps).argmax(axis=1), np.arange(n)
    jump, place = jumps[rows, at, None], np.arange(means.shape[1]) - at[:, None]
    # A season comes back. After a shift, no level is near any from before it.
    rising = means * np.sign(jump)
    before = rising.max(axis=1, keepdims=True, where=place <= 0, initial=-np.inf)
    is_shift = rising.min(axis=1, keepdims=True, where=place >= width, initial=np.inf) > before
    is_shift &= np.abs(jump) > tuning.SHIFT_JUMPS * np.median(np.abs(jumps), axis=1, keepdims=True)
    return values - (jump * is_shift).astype(values.dtype) * (np.arange(length) >= at[:, None] + width)


def _bridged(values: Reals, known: Bools) -> Reals:
    """Gaps hold the level of the periods before them, so that they show no pattern of their own."""
    rows = np.flatnonzero(~known.all(axis=1))
    known, weights = known[rows], known[rows].astype(np.float32)
    level = local_mean(values[rows] * weights, weights, tuning.TREND_WIDTH + 1)
    before = np.maximum.accumulate(np.where(known, np.arange(known.shape[1]), -1), axis=1)
    nearest = np.where(before < 0, known.argmax(axis=1)[:, None], before)
    values[rows] = np.where(known, values[rows], np.take_along_axis(level, nearest, axis=1))
    return values
