"""What is known of a quantity from its mean, its variance and a bound that it reached."""

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln, ndtri

from covercast.core.arrays import Bools, Floats

# One over the shapes of Weibull laws, from the one that is about normal to very long tails.
_POWERS = np.geomspace(0.28, 5, 50)
_VARIATIONS = np.sqrt(np.expm1(gammaln(1 + 2 * _POWERS) - 2 * gammaln(1 + _POWERS)))


def quantile_above(mean: Floats, variance: Floats, least: Floats, q: Floats) -> Floats:
    """Of the least plus a Weibull excess, with these moments; or far from any least, of the normal law."""
    start, deviation = np.nan_to_num(least, neginf=0), np.sqrt(variance)
    excess = np.maximum(mean - start, 0)
    power = np.interp(deviation / (excess + 1e-9 * deviation + np.finfo(float).tiny), _VARIATIONS, _POWERS)
    skewed = start + excess * (-np.log1p(-q)) ** power / np.exp(gammaln(1 + power))
    return np.where(np.isinf(least) | (power == _POWERS[0]), np.maximum(mean + deviation * ndtri(q), least), skewed)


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
