"""Play a policy over the backtest, with stock carried from one review to the next.

A backtest may hold only a sample of series and origins. So its forecasts are strung into runs: a series' own in order
of time, and then those of the next in size. Each order is judged by the demand that followed its own forecast. Where
the backtest has too few, today's forecasts make up the number, with demand drawn from their own distributions.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast import tuning
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges, run_index
from covercast.forecast.scenarios import PATH_WEIGHTS, Paths, Scenarios
from covercast.inventory.cycle import Cycle
from covercast.inventory.items import Stock
from covercast.inventory.policy import Policy
from covercast.inventory.prospects import Prospects
from covercast.inventory.shelf import Shelf

# Demand that happened is one path, copied so that each copy can count the stock at another period's end.
_COPIES = 8


@dataclass(frozen=True)
class Review:
    """One review of every run.

    Attributes:
        row: the item whose terms each order is on.
        delays: the lead times that this order and the next turn out to have.
        growth: what the stock is multiplied by first, where a run has moved on to another series.
        weight: how much each outcome counts; nothing while a run warms up.
    """

    row: Ints
    policy: Policy
    forecast: Paths
    actual: Paths
    delays: tuple[Floats, Floats]
    growth: Floats
    weight: Floats


@dataclass(frozen=True)
class Rehearsal:
    """Runs of reviews, each of items from one group."""

    reviews: list[Review]
    group: Ints

    @classmethod
    def of(cls, prospects: Prospects, policy: Policy, group: Ints) -> Self:
        """`group` numbers each item's from 0, or is -1 for an item to leave out."""
        random, warm_up = np.random.default_rng(0), np.ceil(policy.lead.mean / policy.review).astype(np.int64) + 1
        length = max(tuning.RUN_REVIEWS, 2 * int(warm_up.max()))
        budget = tuning.PLAYED_VALUES // (prospects.n_steps * tuning.N_PATHS)
        fewest, most = (max(min(each, budget) // (group.max() + 1), 4 * length) for each in tuning.PLAYED_REVIEWS)
        pair, row = _past(prospects, group, most // length * length)
        counts = np.bincount(group[row], minlength=group.max() + 1)
        drawn = _spread_over(prospects, group, -(-np.maximum(counts, fewest) // length) * length - counts)

        today = prospects.paths(drawn, policy)
        chance = (random.permutation(len(drawn)) + 0.5) / max(len(drawn), 1)
        path = np.searchsorted(np.cumsum(PATH_WEIGHTS), chance).clip(max=tuning.N_PATHS - 1)
        backtest = prospects.calibration.backtest
        happened = np.vstack([backtest.actual[pair, : today.n_steps], today.totals[1:, np.arange(len(drawn)), path].T])
        forecast = Paths.joined([_past_paths(prospects, pair, policy.cover[row]), today])
        actual = Paths.certain(happened, forecast.discrete, _COPIES)
        is_drawn, origin = np.arange(len(happened)) >= len(pair), np.append(backtest.origin[pair], 0 * drawn)
        row = np.append(row, drawn)

        level, owner = forecast.totals[-1] @ forecast.weights, 2 * row + is_drawn
        size = (np.bincount(owner, level) / np.bincount(owner).clip(1))[owner]
        terms, review = policy.cover[row], policy.review[row]
        hashes = prospects.items.keys.hashes[prospects.items.series[row]]
        runs = (
            np.lexsort((origin, origin % review, hashes, size, terms, review, is_drawn, group[row]))
            .reshape(-1, length)
            .T
        )
        earlier = np.vstack([runs[:1], runs[:-1]])
        bulk = level + np.where(forecast.discrete, 1, np.finfo(np.float32).tiny)
        moved = owner[runs] != owner[earlier]
        if tuning.X_GAP:
            moved |= (origin[runs] - origin[earlier] > tuning.X_GAP * review[runs]) | (origin[runs] < origin[earlier])
        growth = np.where(moved, bulk[runs] / bulk[earlier].astype(float), 1)
        luck, reviews = random.random((length + 1, runs.shape[1], 1)), []
        age = np.where(is_drawn, 0, origin[: len(pair)].max(initial=0) - origin) / review
        for k, at in enumerate(runs):
            own = policy.take(row[at])
            delays = own.lead.at(luck[k]), own.lead.at(luck[k + 1])
            weight = (k >= warm_up[row[at]]) * 0.5 ** (age[at] / tuning.X_HALF)
            reviews.append(Review(row[at], own, forecast.take(at), actual.take(at), delays, growth[k], weight))
        return cls(reviews, group)

    def play(self, factor: Floats) -> Floats:
        """(5, groups) with each group's correction: the cost, units short, demand, cycles short and cycles."""
        first, sums = self.reviews[0], np.zeros((5, len(factor)))
        reach = max(review.policy.reach for review in self.reviews)
        start = first.forecast.until(first.policy.lead.mean[:, None]) @ first.forecast.weights
        stock, group = Stock(start.astype(float), np.zeros((len(start), reach))), self.group[first.row]
        for review in self.reviews:
            stock, policy = _grown(stock, review.growth, review.actual.discrete), review.policy.corrected(factor[group])
            order = Cycle(review.forecast, stock, policy).order()
            cycle = Cycle(review.actual, stock, review.policy, review.delays)
            outcomes = cycle.cost(order), cycle.short(order), cycle.demand, 1 - cycle.in_stock(order), 1
            sums += [np.bincount(group, review.weight * each, len(factor)) for each in outcomes]
            stock = _at_next_review(stock, order, review)
        return sums


def _past(prospects: Prospects, group: Ints, most: int) -> tuple[Ints, Ints]:
    """The latest of each group's backtest forecasts whose outcomes are known, and their items' rows."""
    calibration = prospects.calibration
    row = prospects.items.row_of(calibration.backtest.series)
    known = np.isfinite(calibration.scores[0][:, : prospects.n_steps]).all(axis=1)
    pair = np.flatnonzero(known & (row >= 0) & (group[row] >= 0))[::-1]
    pair = pair[np.argsort(group[row[pair]], kind="stable")]
    counts = np.bincount(group[row[pair]])
    pair = pair[ranges(0 * counts, counts) < most]
    return pair, row[pair]


def _spread_over(prospects: Prospects, group: Ints, wanted: Ints) -> Ints:
    """So many rows of each group, spread evenly over its sizes."""
    hashes = prospects.items.keys.hashes[prospects.items.series]
    rising = np.lexsort((hashes, prospects.size, group))[np.count_nonzero(group < 0) :]
    counts, of = np.bincount(group[rising]), run_index(wanted)
    place = (ranges(0 * wanted, wanted) + 0.5) / wanted[of] * counts[of]
    return rising[offsets_of(counts)[of] + place.astype(np.int64)]


def _past_paths(prospects: Prospects, pair: Ints, anchor: Ints) -> Paths:
    calibration: Calibration = prospects.calibration
    located = LocationScale(*(values[pair] for values in calibration.held_out.arrays))
    at, step = np.divmod(np.arange(len(pair) * prospects.n_steps), prospects.n_steps)
    distribution = calibration.distribution(Cells(calibration.backtest.take(pair), located, at, step))
    scenarios: Scenarios = replace(prospects.scenarios, distribution=distribution)
    return scenarios.paths(np.arange(len(pair)), anchor)


def _grown(stock: Stock, growth: Floats, discrete: Bools) -> Stock:
    supply = np.cumsum(np.column_stack([stock.on_hand, stock.due]), axis=1) * growth[:, None]
    supply = np.where(discrete[:, None], np.rint(supply), supply)
    return Stock(supply[:, 0], np.diff(supply, axis=1))


def _at_next_review(stock: Stock, order: Floats, review: Review) -> Stock:
    due, runs, periods = stock.due.copy(), np.arange(len(order)), review.policy.review[:, None]
    due[runs, review.delays[0][:, 0].astype(np.int64)] += order
    on_hand = Shelf(review.actual, Stock(stock.on_hand, due), review.policy).balance(periods.astype(float))[:, 0]
    later = np.minimum(np.arange(due.shape[1]) + periods, due.shape[1])
    return Stock(on_hand.astype(float), np.take_along_axis(np.pad(due, ((0, 0), (0, 1))), later, axis=1))
