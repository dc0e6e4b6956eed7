"""Real stock, period by period, under orders that someone places."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.inventory.items import Stock
from covercast.inventory.policy import Policy

# Less than this share of a period's demand is rounding, and no shortage.
_SLACK = 1e-6


@dataclass(frozen=True)
class Trade:
    """What happens to some items whatever is ordered, as (items, periods).

    Attributes:
        delay: the lead time of an order placed at the start of each period.
        chance: a random number, by which a count's demand falls before or after an arrival within the period.
        is_review: whether an order may be placed at its start.
        is_scored: whether its outcome counts, which is from the first arrival to the end of the last order's cycle.
    """

    policy: Policy
    discrete: Bools
    opening: Floats
    demand: Floats
    delay: Floats
    chance: Floats
    is_review: Bools
    is_scored: Bools

    @classmethod
    def of(cls, policy: Policy, discrete: Bools, opening: Floats, demand: Floats, last_review: int, seed: int) -> Self:
        """`demand` is NaN after an item's end."""
        random, period, review = np.random.default_rng(seed), np.arange(demand.shape[1]), policy.review[:, None]
        delay = np.broadcast_to(policy.lead.at(random.random(demand.shape)), demand.shape)
        lead, on_sale = policy.lead.mean[:, None], ~np.isnan(demand)
        stop = np.floor(lead) + (last_review // review + 1) * review
        is_review = (period % review == 0) & (period <= last_review) & on_sale
        is_scored = (period >= np.ceil(lead)) & (period < stop) & on_sale
        return cls(
            policy, discrete, opening, np.nan_to_num(demand), delay, random.random(demand.shape), is_review, is_scored
        )


class Stockroom:
    """One policy's stock, which is sold oldest first.

    Attributes:
        now: the periods that have passed.
        stock: (items, periods) what was left at each one's end, or was waiting if it is negative.
        short: the demand in each that was not met from the shelf.
    """

    def __init__(self, trade: Trade) -> None:
        self.trade, self.now, self._on_hand = trade, 0, trade.opening.copy()
        self.ordered, self.stock, self.short, self.wasted = np.zeros((4, *trade.demand.shape))
        # What arrives in each period, and the share of that period that has passed by then.
        self._arrivals, self._late = np.zeros((2, len(trade.opening), trade.demand.shape[1] + trade.policy.reach))
        self._expiring = np.zeros_like(self._arrivals)
        self._expire(np.arange(len(trade.opening)), 0, trade.opening.clip(0))
        self._fresh = trade.opening.clip(0)

    @property
    def position(self) -> Stock:
        return Stock(self._on_hand, self._arrivals[:, self.now : self.now + self.trade.policy.reach])

    def place(self, order: Floats) -> None:
        rows = np.flatnonzero((order > 0) & self.trade.is_review[:, self.now])
        late, wait = np.modf(self.trade.delay[rows, self.now])
        period = self.now + wait.astype(np.int64)
        self.ordered[rows, self.now], self._late[rows, period] = order[rows], late
        self._arrivals[rows, period] += order[rows]
        self._expire(rows, period, order[rows])

    def advance(self, until: int) -> None:
        trade = self.trade
        for now in range(self.now, until):
            demand, arriving = trade.demand[:, now], self._arrivals[:, now]
            early = demand * self._late[:, now]
            early = np.where(trade.discrete, np.floor(early + trade.chance[:, now]).clip(max=demand), early)
            for received, wanted in ((0, early), (arriving, demand - early)):
                shelf = self._on_hand + received
                self.short[:, now] += (wanted - shelf.clip(0)).clip(0)
                self._on_hand = shelf - wanted if trade.policy.backorders else (shelf - wanted).clip(0)
            # What is left is the newest, so it is wasted only as far as it passes all that has not expired.
            self._fresh = self._fresh + arriving - self._expiring[:, now]
            self.wasted[:, now] = (self._on_hand - self._fresh.clip(0)).clip(0) * (self._expiring[:, now] > 0)
            self.stock[:, now] = self._on_hand = self._on_hand - self.wasted[:, now]
        self.now = until

    def totals(self) -> dict[str, Floats]:
        """Each item's sums over the periods that count."""
        trade, policy, costs = self.trade, self.trade.policy, self.trade.policy.costs
        scored, period = trade.is_scored, np.arange(self.stock.shape[1])
        cycle, place = np.divmod(period - np.ceil(policy.lead.mean).astype(np.int64)[:, None], policy.review[:, None])
        failed, (row, at) = np.zeros(scored.shape, bool), np.nonzero(scored & (self.short > _SLACK * trade.demand))
        failed[row, cycle[row, at]] = True
        waiting = (-self.stock).clip(0) * (place == policy.review[:, None] - 1) if policy.backorders else self.short
        by_period = {"demand": trade.demand, "short": self.short, "wasted": self.wasted, "held": self.stock.clip(0)}
        sums = {name: (values * scored).sum(axis=1) for name, values in by_period.items()}
        return sums | {
            "ordered": self.ordered.sum(axis=1),
            "stock": sums["held"] / scored.sum(axis=1).clip(1),
            "cycles": (scored & (place == 0)).sum(axis=1),
            "cycles_short": failed.sum(axis=1, dtype=float),
            "holding_cost": costs.holding * sums["held"],
            "shortage_cost": costs.shortage * (waiting * scored).sum(axis=1),
            "waste_cost": costs.waste * sums["wasted"],
        }

    def _expire(self, rows: Ints, period: Ints | int, units: Floats) -> None:
        last = period + self.trade.policy.life[rows] - 1
        soon = last < self._expiring.shape[1]
        self._expiring[rows[soon], last[soon].astype(np.int64)] += units[soon]
