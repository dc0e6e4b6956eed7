import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from seeds import margin, rng

from covercast.core.distribution import Distribution
from covercast.core.levels import tails
from covercast.core.pools import ScorePools
from covercast.core.ranks import conformal_rank, scores_needed

FIRST = np.array([0])
score_lists = st.lists(st.integers(-40, 40).map(lambda v: v / 4), min_size=1, max_size=60).map(np.array)


def one_row(scores, location=0.0, scale=1.0, minimum=-np.inf, discrete=False):
    arrays = (np.array([value], float) for value in (location, scale, minimum))
    return Distribution(ScorePools.from_scores(scores), FIRST, *arrays, discrete)


@pytest.mark.parametrize("level", ["80", "90", "94.5", "95", "99"])
def test_ranks_are_exact(level):
    low, high = tails(float(level))
    for n in range(1, 420):
        rank = math.ceil((n + 1) * (100 + Fraction(level)) / 200)
        pools = ScorePools.from_scores(np.arange(1.0, n + 1))
        assert conformal_rank(n, high) == rank
        assert pools.quantile(FIRST, high)[0] == (rank if rank <= n else np.inf)
        assert pools.quantile(FIRST, low)[0] == (n + 1 - rank if rank <= n else -np.inf)


def test_published_vectors():
    errors = np.arange(1.0, 100)
    assert np.ravel(one_row(errors).interval(90)).tolist() == [5, 95]
    mirrored = ScorePools.from_scores(errors).mirrored()
    assert [mirrored.quantile(FIRST, q)[0] for q in tails(90)] == [-90, 90]
    assert [scores_needed(p) for p in (0.9, 0.95, 0.975)] == [9, 19, 39]


@given(score_lists, st.floats(0.05, 0.95), st.floats(0.7, 1))
def test_weighted_bounds_match_the_definition(scores, p, decay):
    weights = decay ** np.arange(len(scores), 0, -1)

    def by_definition(values, p):
        needed = (p - 1e-12) * (weights.sum() + 1)
        return min((v for v in values if weights[values <= v].sum() >= needed), default=np.inf)

    pools = ScorePools.from_scores(scores, weights=weights)
    assert pools.upper_bound(FIRST, p)[0] == by_definition(scores, p)
    assert pools.lower_bound(FIRST, p)[0] == -by_definition(-scores, 1 - p)


@given(score_lists, st.floats(-11, 11), st.floats(0.01, 0.99))
def test_p_values_say_which_bounds_miss(scores, new, a):
    pools = ScorePools.from_scores(scores)
    low, high = pools.p_values(FIRST, np.array([new]))
    assert (low[0] <= a + 1e-12) == (new < pools.lower_bound(FIRST, a)[0])
    assert (high[0] <= a + 1e-12) == (new > pools.upper_bound(FIRST, 1 - a)[0])


def test_pools_do_not_mix_and_may_be_empty():
    pools = ScorePools.from_scores(np.array([5.0, 1e9, 1.0, 3.0]), np.array([2, 0, 2, 2]), 4)
    assert pools.quantile(np.arange(4), 0.5).tolist() == [1e9, np.inf, 3, np.inf]
    assert pools.mirrored().values.tolist() == [-1e9, 1e9, -5, -3, -1, 1, 3, 5]


def test_a_thin_pool_borrows_only_the_tails_it_lacks():
    thin = ScorePools.from_scores(np.arange(-9.0, 10), np.zeros(19, int), 2)
    wide = ScorePools.from_scores(np.arange(-99.0, 100))
    both = thin.extended(wide, np.array([0, 0]))
    got = [both.quantile(FIRST, q)[0] for q in (0.001, 0.01, 0.05, 0.5, 0.95, 0.99, 0.999)]
    assert got == [-np.inf, -98, -9, 0, 9, 98, np.inf]
    assert [both.quantile(FIRST + 1, q)[0] for q in (0.05, 0.95)] == [-90, 90]
    assert (np.diff(both.cdf(np.zeros(241, int), np.arange(-120.0, 121))) >= 0).all()


@given(score_lists, st.floats(-5, 20), st.floats(0.1, 3), st.floats(0.01, 0.99), st.booleans())
def test_cdf_inverts_ppf(scores, location, scale, q, discrete):
    row = one_row(scores, location, scale, 0.0, discrete)
    quantile = row.finite_ppf(q)
    assert row.cdf(quantile)[0] >= q - 1e-11
    assert row.below(quantile)[0] < q + 1e-11


@given(score_lists, st.floats(-5, 20), st.floats(0.1, 3), st.floats(-3, 30), st.booleans(), st.booleans())
def test_means_and_shortages_match_sums_over_the_outcomes(scores, location, scale, stock, discrete, floored):
    row = one_row(scores, location, scale, 0.0 if floored else -np.inf, discrete)
    outcomes = np.unique(row.outcome(scores))
    mass = row.take(np.zeros(len(outcomes), int)).pmf(outcomes)
    assert mass.sum() == pytest.approx(1)
    assert row.mean()[0] == pytest.approx(mass @ outcomes, abs=1e-8)
    shortage = mass @ np.maximum(outcomes - stock, 0)
    assert row.shortage(np.array([stock]))[0] == pytest.approx(shortage, abs=1e-8)


def test_crps_of_a_normal_pool():
    z = rng().normal(size=100_000)
    # To first order each score adds |z| - E|z - Z| to the CRPS at zero.
    influence = np.abs(z) - 2 * norm.pdf(z) - z * (2 * norm.cdf(z) - 1)
    crps = one_row(z, scale=2).crps(np.zeros(1))[0]
    assert crps == pytest.approx(2 * (2**0.5 - 1) / np.pi**0.5, abs=2 * margin(influence))


@given(st.lists(score_lists, min_size=1, max_size=3), st.sampled_from(["plain", "weighted", "mirrored", "thinned"]))
def test_draws_are_the_finite_quantiles(parts, kind):
    random, scores = rng(0), np.concatenate(parts)
    pool = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    weights = random.random(len(scores)) if kind == "weighted" else None
    # The last pool is empty.
    pools = ScorePools.from_scores(np.abs(scores), pool, len(parts) + 1, weights)
    pools = getattr(pools, kind)() if kind in ("mirrored", "thinned") else pools
    every, uniform = np.arange(len(pools)), random.random((200, len(pools)))
    np.testing.assert_array_equal(pools.drawn(every, uniform), pools.finite_quantile(every, uniform))
