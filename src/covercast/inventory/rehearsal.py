"""Play a policy over the backtest, with stock carried from one review to the next.

A backtest may hold only a sample of series and origins. So its forecasts are strung into runs: a series' own in order
of time, and then those of the next in size. Each order is judged by the demand that followed its own forecast.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints
from covercast.forecast.scenarios import Paths
from covercast.inventory.cycle import Cycle
from covercast.inventory.items import Stock
from covercast.inventory.lead_times import earliest
from covercast.inventory.past_reviews import PastReviews
from covercast.inventory.policy import Policy
from covercast.inventory.prospects import Prospects
from covercast.inventory.shelf import Shelf

# Demand that happened is one path, copied so that each copy can count the stock at another period's end.
_COPIES = 8


class Tally(NamedTuple):
    """Weighted sums for each group."""

    cost: Floats
    short: Floats
    demand: Floats
    cycles_short: Floats
    cycles: Floats


@dataclass(frozen=True)
class Review:
    """One review of every run.

    Attributes:
        delays: what the policy's `lead` and `next_lead` turn out to be.
        growth: what the stock is multiplied by first, where a run skips reviews or moves on to another series.
        weight: how much each outcome counts; nothing while a run warms up.
    """

    policy: Policy
    forecast: Paths
    actual: Paths
    delays: tuple[Floats, Floats]
    growth: Floats
    weight: Floats


@dataclass(frozen=True)
class Rehearsal:
    """Runs of reviews, and the group that each run's items are from."""

    reviews: list[Review]
    group: Ints

    @classmethod
    def of(cls, prospects: Prospects, policy: Policy, group: Ints) -> Self:
        """`group` is as in `PastReviews`."""
        warm_up = np.ceil(policy.lead.mean / policy.review).astype(np.int64) + 1
        length = max(tuning.RUN_REVIEWS, 2 * int(warm_up.max()))
        past = PastReviews.of(prospects, policy, group, length)
        row, forecast, actual = past.row, past.forecast, Paths.certain(past.demand, past.forecast.discrete, _COPIES)

        level, owner = forecast.totals[-1] @ forecast.weights, 2 * row + past.is_drawn
        size = (np.bincount(owner, level) / np.bincount(owner).clip(1))[owner]
        hashes = prospects.items.keys.hashes[prospects.items.series[row]]
        order = np.lexsort((-past.age, hashes, size, policy.cover[row], policy.review[row], past.is_drawn, group[row]))
        runs = order.reshape(-1, length).T
        earlier = np.vstack([runs[:1], runs[:-1]])
        bulk = level.astype(float) + np.where(forecast.discrete, 1, 1e-6 * level.mean() + np.finfo(float).tiny)
        follows = (owner[runs] == owner[earlier]) & (past.age[earlier] - past.age[runs] <= 1)
        growth = np.where(follows, 1, bulk[runs] / bulk[earlier])

        luck, reviews = np.random.default_rng(0).random((runs.shape[1], length + tuning.LATER_ORDERS)), []
        for k, at in enumerate(runs):
            own, weight = policy.take(row[at]), past.weight[at] * (k >= warm_up[row[at]])
            drawn = own.lead.at(luck[:, k : k + 1 + tuning.LATER_ORDERS])
            delays = drawn[:, :1], earliest(drawn[:, -tuning.LATER_ORDERS :].T, own.review)[:, None]
            reviews.append(Review(own, forecast.take(at), actual.take(at), delays, growth[k], weight))
        return cls(reviews, group[row[runs[0]]])

    def play(self, factor: Floats) -> Tally:
        """With each group's correction."""
        first, sums = self.reviews[0], np.zeros((len(Tally._fields), len(factor)))
        start = first.forecast.until(first.policy.lead.mean[:, None]) @ first.forecast.weights
        stock = Stock(start.astype(float), np.zeros((len(start), max(each.policy.reach for each in self.reviews))))
        for review in self.reviews:
            stock = _grown(stock, review.growth, review.actual.discrete)
            order = Cycle(review.forecast, stock, review.policy.corrected(factor[self.group])).order()
            cycle = Cycle(review.actual, stock, review.policy, review.delays)
            # A target is for the demand that an order can reach, or chasing the rest would inflate every order.
            short, demand = (each - cycle.after_expiry for each in (cycle.short(order), cycle.demand))
            outcomes = cycle.cost(order), short, demand, cycle.runs_out(order), 1
            sums += [np.bincount(self.group, review.weight * each, len(factor)) for each in outcomes]
            stock = _at_next_review(stock, order, review)
        return Tally(*sums)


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
