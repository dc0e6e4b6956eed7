"""One review's decision: from the terms, the demand ahead and the stock to the orders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.levels import check_flag
from covercast.core.threads import side_by_side
from covercast.errors import InputError
from covercast.forecast.scenarios import Paths
from covercast.inventory.allocation import Limits, read_limits
from covercast.inventory.correction import correction
from covercast.inventory.cycle import Cycle, Takers
from covercast.inventory.items import Items, Stock
from covercast.inventory.policy import Aim, Policy
from covercast.inventory.prospects import Prospects
from covercast.inventory.suppliers import Suppliers, within_terms

_CHUNK_VALUES = 2_000_000


def on_paths[T](prospects: Prospects, policy: Policy, function: Callable[[Ints, Paths], T]) -> list[T]:
    """The answers for the rows and paths of so few items at a time that they take little memory."""
    size = max(1, _CHUNK_VALUES // (max(prospects.n_steps, policy.reach) * tuning.N_PATHS))
    chunks = np.split(np.arange(len(policy)), range(size, len(policy), size))
    return side_by_side(lambda rows: function(rows, prospects.paths(rows, policy)), chunks)


def on_cycles[T](prospects: Prospects, policy: Policy, stock: Stock, function: Callable[[Ints, Cycle], T]) -> list[T]:
    """The same for the coming cycle of each chunk."""
    return on_paths(
        prospects, policy, lambda rows, paths: function(rows, Cycle(paths, stock.take(rows), policy.take(rows)))
    )


def orders_under(prospects: Prospects, policies: Sequence[Policy], stocks: Sequence[Stock]) -> Floats:
    """(policies, items) each policy's orders from its own stock, with no correction and no shared limit."""

    def orders(rows: Ints, paths: Paths) -> list[Floats]:
        each = zip(policies, stocks, strict=True)
        return [Cycle(paths, stock.take(rows), policy.take(rows)).order() for policy, stock in each]

    parts = on_paths(prospects, policies[0], orders)
    return np.concatenate(parts, axis=1) * ~prospects.is_over


@dataclass(frozen=True)
class Decision:
    """Orders, and what they were made from.

    Attributes:
        policy: as corrected.
        need: the order if any amount could be placed.
        wanted: in packs, before any limit or supplier's minimum.
    """

    prospects: Prospects
    policy: Policy
    stock: Stock
    suppliers: Suppliers
    need: Floats
    wanted: Floats
    order: Floats


@dataclass(frozen=True)
class Buyer:
    """A policy, and the terms that tie items' orders together."""

    policy: Policy
    limits: Limits
    suppliers: Suppliers
    calibrates: bool

    @classmethod
    def read(cls, items: Items, **given: Any) -> Self:
        """From the arguments of `replenish`."""
        names = None if given["supplier"] is None else items.names(given["supplier"], "supplier")
        policy, unit_cost = Policy.read(items, names, **given), 1 if given["unit_cost"] is None else given["unit_cost"]
        if not check_flag(given["calibrate"], "calibrate") and policy.costs.aim is Aim.FILL_RATE:
            raise InputError(
                "A fill_rate is reached by playing the policy over the backtest, so calibrate must be True."
            )
        limits = read_limits(items, given["budget"], unit_cost, given["capacity"], given["unit_volume"])
        suppliers = Suppliers.read(items, names, given["supplier_minimum"], items.values(unit_cost, "unit_cost"))
        return cls(policy, limits, suppliers, given["calibrate"])

    def decide(self, prospects: Prospects, stock: Stock, is_due: Bools | bool = True) -> Decision:
        """The orders of the items whose review is due."""
        policy = self.policy.corrected(correction(prospects, self.policy) if self.calibrates else 1)
        takers = Takers.joined(on_cycles(prospects, policy, stock, lambda _, cycle: cycle.takers))
        live = ~prospects.is_over & is_due
        rate = takers.demand / policy.review * live
        need = takers.need(policy) * live
        wanted = takers.order(policy, need)
        spare = (stock.on_hand + stock.due.sum(axis=1) - rate * policy.cover).clip(0)
        gain, must = partial(takers.gain, policy, need=need), policy.costs.aim is Aim.SERVICE_LEVEL
        order = within_terms(wanted, gain, policy.lots, self.limits, self.suppliers, spare, rate, must)
        return Decision(prospects, policy, stock, self.suppliers, need, wanted, order)
