"""A running model of each series' level, season, features and noise, which needs no learner and takes any gap.

It takes in a period that sold out as the mean of its own forecast above those sales (Tobit exponential smoothing). To
skip such periods would drag it down, as they are the busy ones.
"""

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.censoring import moments_above

_TINY = 1e-300


class Smoother:
    """Many series, a period at a time. Each part is a ratio of fading sums, which stand still while nothing is known.

    Seasons and effects multiply a series' size. The variance is a Poisson count's while all values are whole, plus
    the `dispersion` times the square of the size.
    """

    def __init__(self, n_series: int, n_features: int, season: int) -> None:
        fades = 1 - 0.5 ** (1 / np.array(tuning.STAND_IN_HALF_LIVES))
        self._level_fades, (self._noise_fade, self._season_fade) = fades[:2, None], fades[2:]
        self._period, self._whole = 0, np.ones(n_series, bool)
        self._level, self._peak = np.zeros((2, n_series))
        self._count, self._net = np.zeros((2, n_series))
        self._freshness = np.zeros(n_series)
        self._sizes, self._exposure = np.zeros((2, n_series)), np.full((2, n_series), _TINY)
        self._by_slot, self._slot_exposure = np.zeros((2, season, n_series))
        self._centre, self._squares = np.zeros((2, n_features, n_series))
        self._moment, self._gram = np.zeros((2, n_features, n_series))
        self._excess, self._information = np.zeros((2, n_series))

    def step(self, value: Floats, sold_out: Floats, features: Floats) -> tuple[Floats, ...]:
        """Estimate one period, and then take it in.

        Args:
            value: (series,) demand, or NaN.
            sold_out: (series,) sales that ran out, or NaN.
            features: (features, series).

        Returns:
            The mean, which is NaN before any value; the variance; by how many standard deviations selling out raised
            the mean; and the net share of recent values that were positive.
        """
        self._whole &= ~(np.fmax(value, sold_out) % 1 > 0)
        prior, slot = tuning.DISPERSION_PRIOR, self._period % len(self._by_slot)
        dispersion = ((self._excess + prior * tuning.USUAL_DISPERSION) / (self._information + prior)).clip(
            *tuning.DISPERSION_RANGE
        )
        # The noisier a series is, the more evidence it takes to believe in a season or an effect.
        noise = self._whole + dispersion * self._level + _TINY
        factor = (self._by_slot[slot] + noise / tuning.SEASON_VARIANCE) / (
            self._slot_exposure[slot] + noise / tuning.SEASON_VARIANCE
        )
        deviations = np.nan_to_num(features - self._centre) if len(features) else features
        effect = self._effect(deviations, noise)
        # Estimates feed on each other while a shelf stays short, so they are tied to what has really sold.
        size = np.minimum(self._level * factor * effect, tuning.SPIKE_RATIO * self._peak)
        sign = np.where(self._sizes[0] > 0, self._net / (self._sizes[0] + _TINY), 1)
        forecast, expected = size * sign, size * (self._whole + dispersion * size)
        mean, variance = np.where(self._count > 0, forecast, np.nan), expected.copy()
        value, (doubt, news) = value.copy(), np.zeros((2, len(value)))
        self._peak = np.fmax(self._peak, np.fmax(np.abs(value), sold_out))
        if len(cut := np.flatnonzero(sold_out > 0)):
            value[cut], doubt[cut], news[cut] = self._above(cut, sold_out[cut], size[cut], dispersion[cut])
            mean[cut], variance[cut] = value[cut], doubt[cut]

        known = ~np.isnan(value)
        value[~known] = 0
        self._learn_noise(known, size, dispersion, ((value - forecast) ** 2 + doubt, expected))
        self._learn_pattern(known, value, factor, effect, deviations)
        return mean, variance, news, sign

    def _effect(self, deviations: Floats, noise: Floats) -> Floats | float:
        if not len(deviations):
            return 1.0
        ridge = noise / tuning.FEATURE_VARIANCE * self._squares / np.maximum(self._count, 1) + _TINY
        return (1 + (deviations * self._moment / (self._gram + ridge)).sum(axis=0)).clip(*tuning.EFFECT_RANGE)

    def _above(self, cut: Ints, sold: Floats, size: Floats, dispersion: Floats) -> tuple[Floats, Floats, Floats]:
        # Sales far above the forecast say more of the level than the forecast does.
        guess, whole = np.maximum(size, sold / np.minimum(1 + self._count[cut], tuning.EVENT_RATIO)), self._whole[cut]
        variance = guess * np.maximum(whole * tuning.POISSON_SHARE + dispersion * guess, whole)
        # Measurements are less skewed than a gamma law from zero would have them.
        lift = guess * tuning.GAMMA_LIFT * ~whole
        above, doubt = moments_above(guess + lift, variance, sold + lift, whole)
        return above - lift, doubt, (above - lift - guess) / np.sqrt(variance)

    def _learn_noise(self, known: Bools, size: Floats, dispersion: Floats, squares: tuple[Floats, Floats]) -> None:
        """A step of Fisher scoring from the squared error and what was expected of it. A wild one counts for little."""
        found, expected = squares
        weight, kept = known * size / (self._whole + dispersion * size + _TINY), 1 - self._noise_fade * known
        surprise = np.minimum(found, tuning.MOST_DEVIATIONS**2 * expected) / (expected + _TINY) - 1
        excess, information = (
            self._excess * kept + weight * (weight * dispersion + surprise),
            self._information * kept + weight**2,
        )
        # What was learned at a far lower dispersion would otherwise hold it there.
        outdated = np.maximum(information * self._noise_fade * dispersion**2, 1)
        self._excess, self._information = excess / outdated, information / outdated

    def _learn_pattern(
        self, known: Bools, value: Floats, factor: Floats, effect: Floats | float, deviations: Floats
    ) -> None:
        amount, kept, slot = np.abs(value), 1 - self._level_fades * known, self._period % len(self._by_slot)
        self._sizes, self._exposure = self._sizes * kept + amount, self._exposure * kept + known * factor * effect
        self._net, self._count, self._period = self._net * kept[0] + value, self._count + known, self._period + 1
        # Seasons and effects are held against a level that includes this period, so that a rise is not taken for them.
        (short, long), kept = self._sizes / self._exposure, 1 - self._season_fade * known
        # The latest values say less and less as a gap goes on.
        self._freshness = np.where(known, 1, self._freshness * (1 - self._level_fades[0] / tuning.GAP_PATIENCE))
        self._level = long + (short - long) * self._freshness / 2
        self._by_slot[slot] = self._by_slot[slot] * kept + amount
        self._slot_exposure[slot] = self._slot_exposure[slot] * kept + known * self._level * effect
        if len(deviations):
            self._centre += deviations * known / np.maximum(self._count, 1)
            deviations, plain = deviations * (known & (self._count > 1)), self._level * factor
            self._squares += deviations**2
            self._moment += deviations * (amount - plain)
            self._gram += deviations**2 * plain
