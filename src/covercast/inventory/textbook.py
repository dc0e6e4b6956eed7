"""The usual ways of ordering: up to a seasonal moving average, plus safety stock or times some cover."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from covercast.core.arrays import Floats, Ints, row_mean
from covercast.inventory.policy import Aim, Policy
from covercast.inventory.stockroom import Stockroom, Trade

NORMAL, COVER = "normal safety stock", "periods of cover"
# The settings from which each rule's curve is drawn, and the best is picked in hindsight.
SETTINGS = {NORMAL: np.arange(-1, 6.1, 0.25), COVER: np.geomspace(0.7, 5, 30)}
_MEMORY_DAYS, _FEWEST_PERIODS = 56, 13
_LEAST_FACTOR = 0.05


def memory_of(days: float | None) -> int:
    """The periods in the moving average: eight weeks, or a quarter of weeks, or a year of months."""
    return max(_FEWEST_PERIODS, round(_MEMORY_DAYS / days) if days else 0)


@dataclass(frozen=True)
class Textbook:
    """The (reviews, items) mean and standard deviation of demand until the next arrival."""

    times: Ints
    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, demand: Floats, start: int, times: Ints, policy: Policy, season: int, memory: int) -> Self:
        """`demand` is (items, periods) with NaN for none, and `start` of its periods come before the first review."""
        lead, span = policy.lead, policy.lead.mean + policy.review
        means, deviations = [], []
        for now in start + times:
            factor = _seasonal_factors(demand[:, :now], season, now + policy.reach + 1)
            recent = (demand[:, :now] / factor[:now])[:, -memory:]
            level = row_mean(recent)
            variance = span * row_mean((recent - level[:, None]) ** 2) + level**2 * lead.values.var(axis=1)
            means.append(level * np.interp(span, np.arange(policy.reach + 2), np.append(0, np.cumsum(factor[now:]))))
            deviations.append(np.sqrt(variance))
        return cls(times, np.array(means), np.array(deviations))

    def by_the_book(self, policy: Policy) -> Floats:
        """The normal rule's levels, with the safety factor that its formula gives for the aim."""
        costs, z = policy.costs, np.linspace(6, -3, 181)
        if costs.aim is not Aim.FILL_RATE:
            return self.mean + ndtri(policy.critical_ratio.clip(1e-6, 1 - 1e-6)) * self.deviation
        loss = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)
        allowed = (1 - costs.target) * self.mean * policy.review / (policy.lead.mean + policy.review)
        return self.mean + np.interp(allowed / np.maximum(self.deviation, 1e-300), loss, z) * self.deviation

    def levels(self, rule: str, setting: float) -> Floats:
        return self.mean + setting * self.deviation if rule == NORMAL else self.mean * setting

    def play(self, trade: Trade, levels: Floats) -> Stockroom:
        """Order up to these levels, in the nearest whole units and then in packs."""
        room = Stockroom(trade)
        for now, level in zip(self.times, levels, strict=True):
            room.advance(now)
            need = level - room.position.on_hand - room.position.due.sum(axis=1)
            room.place(trade.policy.lots.above(np.where(trade.discrete, need.round(), need)))
        room.advance(trade.demand.shape[1])
        return room


def _seasonal_factors(history: Floats, season: int, length: int) -> Floats:
    """The whole panel's pattern for so many periods, or ones until it has been seen twice."""
    if history.shape[1] < 2 * season:
        return np.ones(length)
    slot = np.arange(length) % season
    pattern = np.bincount(slot[: history.shape[1]], row_mean(history.T)) / np.bincount(slot[: history.shape[1]])
    return np.maximum(pattern / pattern.mean(), _LEAST_FACTOR)[slot] if pattern.mean() > 0 else np.ones(length)
