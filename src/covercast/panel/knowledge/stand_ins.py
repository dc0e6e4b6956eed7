"""Demand in cells that did not show it, from a running model of each series: level, season, features and noise.

The model takes in a period that sold out as the mean of its own forecast above those sales (Tobit exponential
smoothing). To skip such periods would drag it down, as they are the busy ones.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln, ndtri

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints, in_chunks, row_mean

if TYPE_CHECKING:
    from covercast.panel.panel import Panel

# Long series are cut into blocks that run side by side, each after a warm-up of half a block.
_BLOCK = 1024
_TINY = 1e-300
# One over the shapes of Weibull laws, from the one that is about normal to very long tails.
_POWERS = np.geomspace(0.28, 5, 50)


@dataclass(frozen=True)
class Estimates:
    """The mean and variance of each cell's demand.

    Attributes:
        least: the least that it can be, or minus infinity.
        news: by how many standard deviations its own sales raised that mean.
    """

    mean: Floats
    variance: Floats
    least: Floats
    news: Floats

    @classmethod
    def of(cls, panel: "Panel", rows: Ints, sold: Floats, is_count: Bools) -> Self:
        """For these rising cells, of which those that ran out had `sold` so much. The others are NaN there."""
        if not len(rows):
            return cls(*np.zeros((4, 0)))
        series = panel.series_of(rows)
        age = rows - panel.offsets[series]
        _, head, block = np.unique(rows - age % _BLOCK, return_index=True, return_inverse=True)
        begins = np.maximum(age[head] // _BLOCK * _BLOCK - _BLOCK // 2, 0)
        step = age - begins[block]
        observed, least = panel.y.copy(), np.full(len(panel.y), np.nan)
        observed[rows], least[rows] = np.nan, sold

        def run(at: slice) -> Floats:
            cells = slice(*np.searchsorted(block, [at.start, at.stop]))
            own, length = series[head[at]], int(step[cells].max()) + 1
            first = panel.start[own] + begins[at]
            positions, real = panel.grid(own, first, length)
            whole, cut = (np.where(real, values[positions], np.nan).T.copy() for values in (observed, least))
            features = panel.feature_numbers(own, first, length).transpose(2, 0, 1).copy()
            return _smoothed(
                whole,
                cut,
                np.logical_and.accumulate(~(np.fmax(whole, cut) % 1 > 0)),
                features,
                panel.keys.calendar.season,
            )[:, step[cells], block[cells] - at.start]

        width = (int(step.max()) + 1) * (1 + len(panel.keys.columns.dynamic))
        mean, variance, news, sign = in_chunks(run, len(head), width)
        # Before its first sale the model has nothing to go by, so the first periods that it does see stand in.
        if len(blind := np.flatnonzero(np.isnan(mean))):
            seen = np.append(np.flatnonzero(~np.isnan(observed) | ~np.isnan(least)), len(observed))
            after, which = np.unique(seen[np.searchsorted(seen, rows[blind])], return_inverse=True)
            positions = np.minimum(after[:, None] + np.arange(tuning.LAUNCH_PERIODS), len(observed) - 1)
            own = np.zeros(len(after), np.int64)
            own[which] = series[blind]
            later = np.where(
                positions < panel.offsets[own + 1, None], np.fmax(observed[positions], least[positions]), np.nan
            )
            mean[blind] = np.where(after[which] < panel.offsets[series[blind] + 1], row_mean(later)[which], 0)
            variance[blind], sign[blind] = tuning.USUAL_DISPERSION * mean[blind] ** 2, np.sign(mean[blind])
        floor = np.where(sign > 1 - 2 * tuning.MOST_RETURNS, 0, -np.inf)
        # Draws of counts are rounded, so they start half a unit lower.
        return cls(np.fmax(np.maximum(mean, floor), sold), variance, np.fmax(sold, floor) - 0.5 * is_count, news)

    def quantile(self, q: Floats) -> Floats:
        """Of the Weibull excess over the least that has these moments, or far from any least of the normal law."""
        q, least = q.clip(tuning.RAREST_DRAW, 1 - tuning.RAREST_DRAW), np.nan_to_num(self.least, neginf=0)
        excess, deviation = np.maximum(self.mean - least, 0), np.sqrt(self.variance)
        variation = np.sqrt(np.expm1(gammaln(1 + 2 * _POWERS) - 2 * gammaln(1 + _POWERS)))
        power = np.interp(deviation / (excess + 1e-9 * deviation + _TINY), variation, _POWERS)
        skewed = least + excess * (-np.log1p(-q)) ** power / np.exp(gammaln(1 + power))
        is_normal = np.isinf(self.least) | (power == _POWERS[0])
        return np.where(is_normal, np.maximum(self.mean + deviation * ndtri(q), self.least), skewed)


def moments_above(mean: Floats, variance: Floats, least: Floats, is_count: Bools) -> tuple[Floats, Floats]:
    """The mean and variance of a negative binomial or gamma law with these moments, given that it reaches a bound.

    Both follow from the hazard at the bound, by Stein's identity.
    """
    ratio = np.where(is_count, np.maximum(variance / mean, 1 + 1e-6), variance / mean)
    shape, hazard = mean / (ratio - is_count), np.empty(len(mean))
    for counts, law in ((True, _negative_binomial), (False, _gamma)):
        if len(at := np.flatnonzero(is_count == counts)):
            log_mass, tail = law(shape[at], ratio[at], least[at])
            # Far out the tail underflows, and the excess is about geometric.
            gap = np.maximum(least[at] - mean[at], 1e-12 * mean[at]) / ratio[at]
            hazard[at] = np.where(
                tail > 1e-100, np.exp(log_mass) / np.maximum(tail, 1e-100), gap + (least[at] / gap - counts) / ratio[at]
            )
    above = mean + ratio * hazard
    return above, np.maximum(ratio * ((least - mean - is_count) * hazard + above) - (ratio * hazard) ** 2, 0)


def _negative_binomial(shape: Floats, ratio: Floats, least: Floats) -> tuple[Floats, Floats]:
    """The log of the bound times its probability, and the chance of reaching it."""
    chance = 1 - 1 / ratio
    return least * np.log(chance) - shape * np.log(ratio) - betaln(least, shape), betainc(least, shape, chance)


def _gamma(shape: Floats, ratio: Floats, least: Floats) -> tuple[Floats, Floats]:
    x = least / ratio
    return shape * np.log(x) - x - gammaln(shape), gammaincc(shape, x)


def _smoothed(observed: Floats, least: Floats, is_count: Bools, features: Floats, season: int) -> Floats:
    """(4, periods, n) each cell's mean, variance and `news`, and the net share of recent values that were positive.

    Every part is a ratio of two fading sums, which stand still while nothing is known. The variance is a Poisson
    count's, if it is one, plus `dispersion` times the square of the size.

    Args:
        observed: (periods, n) demand, or NaN.
        least: (periods, n) sales that ran out, or NaN.
        is_count: (periods, n).
        features: (periods, features, n) known-future features.
        season: the seasonal period.
    """
    n = observed.shape[1]
    out = np.empty((4, *observed.shape))
    fade = 1 - 0.5 ** (1 / np.array(tuning.STAND_IN_HALF_LIVES))
    sizes, exposure = np.zeros((2, n)), np.full((2, n), _TINY)
    by_slot, slot_exposure = np.zeros((2, season, n))
    net, peak, count, excess, information = np.zeros((5, n))
    centre, moment, gram, feature_squares = np.zeros((4, *features.shape[1:]))
    level = np.zeros(n)
    for period, (value, bound, whole, x) in enumerate(zip(observed, least, is_count, features, strict=True)):
        dispersion = (excess + tuning.DISPERSION_PRIOR * tuning.USUAL_DISPERSION) / (
            information + tuning.DISPERSION_PRIOR
        )
        dispersion = dispersion.clip(*tuning.DISPERSION_RANGE)
        # The noisier a series is, the more evidence it takes to believe in a season or an effect.
        slot, prior = period % season, (whole + dispersion * level) + _TINY
        factor, effect = (
            (tuning.SEASON_VARIANCE * by_slot[slot] + prior) / (tuning.SEASON_VARIANCE * slot_exposure[slot] + prior),
            np.ones(n),
        )
        if len(x):
            x = np.nan_to_num(x - centre)
            ridge = prior / tuning.FEATURE_VARIANCE * feature_squares / np.maximum(count, 1) + _TINY
            effect = (1 + (x * moment / (gram + ridge)).sum(axis=0)).clip(*tuning.EFFECT_RANGE)
        # Estimates feed on each other while a shelf stays short, so they are tied to what has really sold.
        size = np.minimum(level * factor * effect, tuning.SPIKE_RATIO * peak)
        sign = np.where(sizes[0] > 0, net / (sizes[0] + _TINY), 1)
        mean, variance, doubt = size * sign, size * (whole + dispersion * size), np.zeros(n)
        out[:, period] = np.where(count > 0, mean, np.nan), variance, doubt, sign
        peak = np.fmax(peak, np.fmax(np.abs(value), bound))
        if len(cut := np.flatnonzero(bound > 0)):
            # Sales far above the forecast say more of the level than the forecast does.
            guess = np.maximum(size[cut], bound[cut] / np.minimum(1 + count[cut], tuning.EVENT_RATIO))
            value, noise = (
                value.copy(),
                guess * np.maximum(whole[cut] * tuning.POISSON_SHARE + dispersion[cut] * guess, whole[cut]),
            )
            # Measurements are less skewed than a gamma law from zero would have them.
            lift = guess * tuning.GAMMA_LIFT * ~whole[cut]
            above, doubt[cut] = moments_above(guess + lift, noise, bound[cut] + lift, whole[cut])
            value[cut] = above - lift
            out[:3, period, cut] = value[cut], doubt[cut], (value[cut] - guess) / np.sqrt(noise)

        known = ~np.isnan(value)
        value = np.where(known, value, 0)
        amount, kept = np.abs(value), 1 - fade[:, None] * known
        # A step of Fisher scoring, in which one wild error counts for little.
        share = known * size / (whole + dispersion * size + _TINY)
        surprise = (
            np.minimum(((value - mean) ** 2 + doubt), tuning.MOST_DEVIATIONS**2 * variance) / (variance + _TINY) - 1
        )
        excess = excess * kept[2] + share * (share * dispersion + surprise)
        information = information * kept[2] + share**2
        # What was learned at a far lower dispersion would otherwise hold it there.
        outdated = np.maximum(information * fade[2] * dispersion**2, 1)
        excess, information = excess / outdated, information / outdated
        sizes, exposure = sizes * kept[:2] + amount, exposure * kept[:2] + known * factor * effect
        net, count = net * kept[0] + value, count + known
        # Seasons and effects are held against a level that includes this period, so that a rise is not taken for them.
        level = (sizes / exposure).mean(axis=0)
        by_slot[slot] = by_slot[slot] * kept[3] + amount
        slot_exposure[slot] = slot_exposure[slot] * kept[3] + known * level * effect
        if len(x):
            centre += x * known / np.maximum(count, 1)
            x *= known & (count > 1)
            feature_squares += x**2
            moment += x * (amount - level * factor)
            gram += x**2 * level * factor
    return out
