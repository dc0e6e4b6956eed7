"""The terms of a repeat order, and what it aims at."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.core.levels import check_flag
from covercast.errors import InputError
from covercast.inventory.items import Items
from covercast.inventory.lead_times import LeadTimes, in_periods, review_periods
from covercast.inventory.terms import Lots
from covercast.limits import MAX_HORIZON


class Aim(StrEnum):
    COST = "cost"
    FILL_RATE = "fill_rate"
    SERVICE_LEVEL = "service_level"


@dataclass(frozen=True)
class Costs:
    """Of a unit that is short, held for a period, or thrown away. For a target they are only weights.

    Attributes:
        target: each item's fill rate or service level, as a fraction; 0 where the aim is cost.
    """

    aim: Aim
    target: Floats
    shortage: Floats
    holding: Floats
    waste: Floats

    @classmethod
    def read(cls, items: Items, review: Ints, life: Floats, given: dict[str, Any]) -> Self:
        named = [
            name for name in ("holding_cost", "shortage_cost", "fill_rate", "service_level") if given[name] is not None
        ]
        if named not in (["holding_cost", "shortage_cost"], ["fill_rate"], ["service_level"]):
            raise InputError("Give either both holding_cost and shortage_cost, or a fill_rate, or a service_level.")
        if len(named) == 1:
            return cls.aiming(Aim(named[0]), items.percentages(given[named[0]], named[0]) / 100, review, life)
        perishes = np.isfinite(life)
        if perishes.any() and given["unit_cost"] is None:
            raise InputError("With a shelf_life and costs, give unit_cost too: it is what a wasted unit costs.")
        waste = items.values(given["unit_cost"], "unit_cost") * perishes if perishes.any() else np.zeros(len(items))
        holding = items.values(given["holding_cost"], "holding_cost")
        if (free := holding + waste == 0).any():
            raise InputError(f"holding_cost is zero for {items.describe(free)}, so no order would be too large.")
        return cls(
            Aim.COST, np.zeros(len(items)), items.values(given["shortage_cost"], "shortage_cost"), holding, waste
        )

    @classmethod
    def aiming(cls, aim: Aim, target: Floats, review: Ints, life: Floats) -> Self:
        """A first guess, which playing the policy corrects. For a fill rate, waste counts as a whole life's holding."""
        waste = np.where(np.isfinite(life) & (aim is Aim.FILL_RATE), life, 0.0)
        return cls(aim, target, review * target / (1 - target), np.ones(len(target)), waste)

    def take(self, rows: Ints) -> Costs:
        return Costs(self.aim, self.target[rows], self.shortage[rows], self.holding[rows], self.waste[rows])


@dataclass(frozen=True)
class Policy:
    """How each item is ordered.

    Attributes:
        next_lead: the time from the next review to the next arrival, which may be a later order's.
        review: the periods between its orders.
        life: the periods in which a unit can be sold, that of its arrival included; or infinity.
    """

    lead: LeadTimes
    next_lead: LeadTimes
    review: Ints
    life: Floats
    lots: Lots
    costs: Costs
    backorders: bool

    @classmethod
    def read(cls, items: Items, suppliers: Any, **given: Any) -> Self:
        """From the arguments of `replenish`."""
        lead = LeadTimes.read(items, given["lead_time"], given["lead_time_spread"], given["deliveries"], suppliers)
        review = review_periods(items, given["review_period"])
        cover = np.ceil(lead.mean + review)
        if (wrong := cover > items.n_steps).any():
            raise InputError(
                f"The lead time and review period of {items.describe(wrong)} come to {cover[wrong].max():g} periods, "
                f"but the forecast has {items.n_steps[wrong].min()}. It takes a horizon of {cover.max():g} or more."
            )
        if (wrong := lead.values[:, -1] > MAX_HORIZON).any():
            raise InputError(f"A lead time of {items.describe(wrong)} is over the limit of {MAX_HORIZON:,} periods.")
        life = np.full(len(items), np.inf)
        if given["shelf_life"] is not None:
            days = in_periods(items, given["shelf_life"], "shelf_life")
            life = np.where(days > 0, np.maximum(np.floor(days), 1), np.inf)
        lots, costs = (
            Lots.read(items, items.discrete, given["pack_size"], given["minimum_order"]),
            Costs.read(items, review, life, given),
        )
        return cls(
            lead, lead.overtaken(review), review, life, lots, costs, check_flag(given["backorders"], "backorders")
        )

    def __len__(self) -> int:
        return len(self.review)

    def take(self, rows: Ints) -> Policy:
        times = self.lead.take(rows), self.next_lead.take(rows), self.review[rows], self.life[rows]
        return Policy(*times, self.lots.take(rows), self.costs.take(rows), self.backorders)

    def corrected(self, factor: Floats | float) -> Self:
        """With shortages weighed so many times as heavily."""
        return replace(self, costs=replace(self.costs, shortage=self.costs.shortage * factor))

    def at_odds(self, odds: float) -> Self:
        """Aiming at a target, with the same critical ratio for all items."""
        aim = Aim.FILL_RATE if self.costs.aim is Aim.COST else self.costs.aim
        return replace(self, costs=Costs.aiming(aim, np.full(len(self), odds / (1 + odds)), self.review, self.life))

    @property
    def cover(self) -> Ints:
        """The periods until the next order is expected to have arrived."""
        return np.ceil(self.lead.mean + self.review).astype(np.int64)

    @property
    def reach(self) -> int:
        """The most periods that any such wait can take."""
        return int(np.ceil(self.lead.values[:, -1] + self.review).max())

    @property
    def critical_ratio(self) -> Floats:
        return self.costs.shortage / (
            self.costs.shortage + self.costs.holding * self.review + self.costs.waste * (self.life <= self.review)
        )
