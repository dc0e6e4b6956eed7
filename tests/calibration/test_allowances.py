"""Each allowance that earns its place does what the manual says, so none can be switched off unseen."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import seeds
from cases import naive_cases, weekly_sales

from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import independent_paths
from covercast.backtesting.volatility import volatility
from covercast.calibration.spreads.learned import LearnedSpread, _clearly_better
from covercast.calibration.spreads.protocol import LocationScale, RawErrors
from covercast.calibration.spreads.widened import WidenedSpread
from covercast.combination.mixing import Combination
from covercast.combination.network import Network

SALES = naive_cases(weekly_sales()[0], np.arange(100, 154))
KNOWN = np.ones(SALES.point.shape, bool)
FOLD = np.broadcast_to(SALES.origin[:, None] % 3, KNOWN.shape)


def test_margin_scores_of_few_paths_grow():
    cases = naive_cases(seeds.rng().normal(size=(1, 60)).cumsum(axis=1), np.arange(48, 54))
    model, scoring = LearnedSpread().cross_fit(cases, 0)
    paths = max(independent_paths(cases, scoring.scores(cases.actual)), 1)
    np.testing.assert_allclose(model.model.locate(cases).scale / scoring.scale, 1 + 0.5 / paths)


def test_shrinkage_few_paths_leave_the_network_nearly_flat():
    few, many = (Combination.cross_fit(SALES, KNOWN, FOLD, paths, True, seeds.rng())[0].network for paths in (3, 300))
    # Three paths multiply the decay by 32.
    assert np.linalg.norm(few.outer) < np.linalg.norm(many.outer) / 2


def test_folds_each_cell_is_answered_by_the_network_that_did_not_see_it():
    # A pair with no outcome is left out of training, and has to be answered all the same.
    known = KNOWN & (np.arange(len(KNOWN)) % 5 > 0)[:, None]
    combination, answers = Combination.cross_fit(SALES, known, FOLD, 300, True, seeds.rng())
    for fold in range(3):
        network = Network(*(weights[[fold]] for weights in astuple(combination.network)))
        expected = replace(combination, network=network).predict(SALES)
        np.testing.assert_allclose(answers[:, fold == FOLD], expected[:, fold == FOLD], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("paths", "believed"), [(2, False), (200, True)])
def test_hindsight_a_third_less_loss_is_believed_only_on_many_paths(paths, believed):
    # Every span has the same errors, so that the gain has no standard error.
    errors, span = np.tile(seeds.rng().normal(size=50), (9, 1)), np.repeat(np.arange(9)[:, None], 50, axis=1)
    ones = np.ones(errors.shape)
    learned, plain = (LocationScale(size * errors, ones, ones) for size in (2 / 3, 1))
    none, pairs = np.zeros((0, 9, 50)), np.arange(9)
    cases = Cases(ones, ones, 0 * ones, none, none, pairs, pairs, season=1)
    assert _clearly_better(learned, plain, cases, span, paths) == believed


@pytest.mark.parametrize("is_total", [False, True])
def test_youth_a_two_day_old_item_is_wider_and_its_total_more_so(is_total):
    cases = naive_cases(np.ones((1, 40)), [1, 29], is_total=is_total)
    young, grown = WidenedSpread(RawErrors(), least_age=20).locate(cases).scale
    periods = np.arange(1, 7) if is_total else np.ones(6)
    np.testing.assert_allclose(young, (2 * (1 + periods / 2) / (1.1 * (1 + periods / 20))) ** 0.35)
    assert (grown == 1).all()


def test_launch_a_count_far_above_its_history_is_as_unsure_as_a_poisson_count():
    cases = replace(naive_cases(np.zeros((1, 40)), [29], horizon=2, discrete=True), step_point=np.array([[0.5, 401]]))
    np.testing.assert_allclose(WidenedSpread(RawErrors(), least_age=1).locate(cases).scale, [[1, 20]])


@pytest.mark.parametrize("age", [2, 3])
def test_youth_is_not_also_counted_twice_in_the_volatility(age):
    history = np.full((4000, 8), np.nan)
    history[:, -age:] = seeds.rng().poisson(25, (4000, age))
    point, none, zero = np.full((4000, 1), 25.0), np.zeros((0, 4000, 8)), np.zeros(4000, int)
    cases = Cases(history, point, point, none, none[..., :1], zero, zero, season=7, discrete=True)
    # The true mean change, with the margin that a mean of one or two gets.
    true = 2 * np.sqrt(25 / np.pi)
    assert true <= volatility(cases, 1.0).mean() <= 1.5 * true
