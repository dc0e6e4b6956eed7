"""Seeds that COVERCAST_TEST_SEED shifts, and the tolerances that let a statistical test hold on any of them."""

import os

import numpy as np
from scipy import stats

# The chance that one assertion fails on correct code: about four standard errors.
FALSE_ALARM = 1e-4


def seed(n=0):
    """Stream `n`'s seed. Shifts are far apart, so that no two runs share a stream."""
    return n + 1000 * int(os.environ.get("COVERCAST_TEST_SEED", "0"))


def rng(n=0):
    return np.random.default_rng(seed(n))


def sigmas(checks=1):
    """How many standard errors the worst of some `checks` may stray."""
    return stats.norm.isf(FALSE_ALARM / 2 / checks)


def slack(p, *sizes, checks=1):
    """How far a rate may stray from `p`, given the size of each independent sample behind it.

    Coverage given n calibration scores is Beta(k, n + 1 - k), and hits among n new outcomes are binomial: each
    adds a variance of about p (1 - p) / n.
    """
    p = np.asarray(p)
    return sigmas(checks) * np.sqrt(p * (1 - p) * sum(1 / n for n in sizes))


def margin(values):
    """How far the mean of independent values may stray from its expectation, by Student's t."""
    return stats.t.isf(FALSE_ALARM / 2, len(values) - 1) * stats.sem(values)


def ks_slack(*sizes):
    """How far ranks may stray from uniform, by Kolmogorov's law; `sizes` are as in `slack`."""
    return stats.kstwobign.isf(FALSE_ALARM) * np.sqrt(sum(1 / n for n in sizes))
