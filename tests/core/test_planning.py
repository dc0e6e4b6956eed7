import numpy as np
import pytest
from scipy import stats

from covercast.core.planning import adjusted_level, calibration_size, coverage_distribution
from covercast.core.ranks import conformal_rank
from covercast.errors import InputError


def stays_within(n, level, slack, delta):
    rank = conformal_rank(n, level / 100)
    low, high = stats.beta(rank, n + 1 - rank).interval(1 - delta)
    return (low >= level / 100 - slack) & (high <= level / 100 + slack)


def test_coverage_law_is_beta_of_the_conformal_rank():
    assert coverage_distribution(99, 90).args == (90, 10)
    assert coverage_distribution(100, 90).args == (91, 10)
    assert coverage_distribution(9, 90).args == (9, 1)


@pytest.mark.parametrize(
    ("level", "slack", "delta"),
    [(90, 0.05, 0.1), (90, 0.01, 0.1), (50, 0.1, 0.01), (99, 0.005, 0.05), (99, 0.02, 0.2), (80, 0.5, 0.5)],
)
def test_size_is_the_first_from_which_every_size_passes(level, slack, delta):
    size = calibration_size(level, slack, delta)
    assert stays_within(np.arange(size, 2 * size + 300), level, slack, delta).all()
    assert not stays_within(size - 1, level, slack, delta)


@pytest.mark.parametrize(("slack", "published", "ours"), [(0.05, 102, 110), (0.01, 2491, 2520)])
def test_published_sizes_are_earlier_teeth_of_the_same_condition(slack, published, ours):
    assert calibration_size(90, slack) == ours
    assert stays_within(published, 90, slack, 0.1)
    assert not stays_within(published - 1, 90, slack, 0.1)


@pytest.mark.parametrize("n", [22, 100, 999, 54_321])
def test_adjusted_level_is_the_lowest_that_guarantees(n):
    level = adjusted_level(n, 90, delta=0.1)
    assert coverage_distribution(n, level).cdf(0.9) <= 0.1
    assert coverage_distribution(n, level - 100 / (n + 1)).cdf(0.9) > 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coverage_distribution(8, 90), "takes 9"),
        (lambda: coverage_distribution(100, 0.9), "Did you mean 90"),
        (lambda: coverage_distribution(100, [80, 90]), "one percentage"),
        (lambda: adjusted_level(21, 90), "takes 22"),
        (lambda: adjusted_level(100, 90, delta=10), "delta is a fraction"),
        (lambda: calibration_size(90, 5), "slack is a fraction"),
        (lambda: calibration_size(90, 1e-9), "at least"),
    ],
)
def test_impossible_requests_say_what_would_work(call, message):
    with pytest.raises(InputError, match=message):
        call()
