"""What an order does between its arrival and the next one's, and the marginal rule that sizes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Floats, Ints, in_chunks
from covercast.forecast.scenarios import Paths, Values, evenly
from covercast.inventory.items import Stock
from covercast.inventory.policy import Aim, Policy
from covercast.inventory.shelf import Shelf

# An amount that is not a count is found to this share of the most that could sell.
_PRECISION = 2.0**-16


@dataclass(frozen=True)
class Takers:
    """On each path, how many units of the order would find a buyer by three times.

    Attributes:
        in_cycle: by the next arrival.
        while_held: by the end of one of the cycle's periods, which the paths take in turn.
        in_life: by the order's expiry; None if nothing expires.
        demand: (items,) the cycle's mean demand.
        bare: the share of that which would not be met with no order.
    """

    in_cycle: Values
    while_held: Values
    in_life: Values | None
    demand: Floats
    bare: Floats
    weights: Values
    discrete: Bools

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        in_cycle, while_held, demand, bare, discrete = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("in_cycle", "while_held", "demand", "bare", "discrete")
        )
        lives = [part.in_cycle if part.in_life is None else part.in_life for part in parts]
        in_life = None if all(part.in_life is None for part in parts) else np.concatenate(lives)
        return cls(in_cycle, while_held, in_life, demand, bare, parts[0].weights, discrete)

    def need(self, policy: Policy) -> Floats:
        """The most units of which the last saves more than it costs, whatever the packs."""
        most = self.in_cycle.max(axis=1).astype(float)
        unit = np.where(self.discrete, np.maximum(np.floor(most * _PRECISION**1.5), 1), most * _PRECISION)
        low, high = np.zeros(len(most)), np.ceil(np.divide(most, unit, out=np.zeros_like(most), where=unit > 0)) + 1
        costs = policy.costs
        while len(rows := np.flatnonzero(high - low > 1)):
            middle = np.floor((low[rows] + high[rows]) / 2)
            # The middle of the unit decides, so that a fraction of stock counts as it rounds.
            last = ((middle - 0.5) * unit[rows]).astype(np.float32)[:, None]
            sells = (self.in_cycle[rows] > last) @ self.weights
            held = 1 - sells if self.while_held is self.in_cycle else (self.while_held[rows] <= last) @ self.weights
            if costs.aim is Aim.FILL_RATE:
                # Steady demand has nothing left at a period's end, so its fill would leap from none to all.
                turn = (1 - self.bare[rows] + last[:, 0] / self.demand[rows].clip(1e-30)).clip(max=1)
                held = held + tuning.EVENNESS * (turn - held)
            cost = costs.holding[rows] * policy.review[rows] * held
            if self.in_life is not None:
                cost += costs.waste[rows] * ((self.in_life[rows] <= last) @ self.weights)
            pays = costs.shortage[rows] * sells > cost
            low[rows[pays]], high[rows[~pays]] = middle[pays], middle[~pays]
        return low * unit

    def order(self, policy: Policy, need: Floats) -> Floats:
        """The better of the two orders around the need that can be placed; for a service level, the larger."""
        below, above = policy.lots.below(need), policy.lots.above(need)
        if policy.costs.aim is not Aim.SERVICE_LEVEL and len(rows := np.flatnonzero(below < above)):
            worse = rows[self.gain(policy, rows, below[rows], above[rows], need) <= 0]
            above[worse] = below[worse]
        return above

    def gain(self, policy: Policy, rows: Ints, before: Floats, after: Floats, need: Floats) -> Floats:
        """The expected cost saved by raising these rows' orders from one amount to another.

        Putting off a large lot saves a cycle's holding on all of it. But where sales are lost meanwhile, the lot is
        only moved, and what is saved is its mean stock, which is half.
        """

        def sold(takers: Values) -> Floats:
            def part(at: slice) -> Floats:
                low, high = (each[at, None].astype(np.float32) for each in (before, after))
                return (takers[rows[at]].clip(low, high) - low) @ self.weights

            return in_chunks(part, len(rows), len(self.weights))

        costs, units = policy.costs.take(rows), after - before
        surplus = np.maximum(after - np.maximum(before, need[rows]), 0) * (before == 0) * (not policy.backorders)
        held = (units - sold(self.while_held) - surplus * self.bare[rows] / 2).clip(0)
        wasted = 0 if self.in_life is None else units - sold(self.in_life)
        return costs.shortage * sold(self.in_cycle) - costs.holding * policy.review[rows] * held - costs.waste * wasted


class Cycle:
    """From the arrival of today's order to that of the next, on each path of a shelf."""

    def __init__(self, paths: Paths, stock: Stock, policy: Policy, delays: tuple[Floats, Floats] | None = None) -> None:
        """`delays` are values of the policy's `lead` and `next_lead`; by default the paths share out all of them."""
        self.shelf, self.policy, self.weights = Shelf(paths, stock, policy), policy, paths.weights
        n_paths, review = len(self.weights), policy.review[:, None]
        first, second = delays or (
            policy.lead.at(evenly(n_paths, 1)[None]),
            policy.next_lead.at(evenly(n_paths, 2)[None]),
        )
        self.start, self.stop = first, np.maximum(review + second, first)
        turn = np.floor(evenly(n_paths, 3) * review) if review.max() > 1 else 0
        self._period_end = np.floor(first) + 1 + turn
        self._earlier = self.shelf.unmet(first)

    @cached_property
    def demand(self) -> Floats:
        """(items,) the mean."""
        return self.mean(self.shelf.paths.until(self.stop) - self.shelf.paths.until(self.start))

    @cached_property
    def takers(self) -> Takers:
        policy, in_cycle, in_life = self.policy, self._unmet, None
        if (perishes := np.isfinite(policy.life)[:, None]).any():
            in_life = self._taken_by(np.where(perishes, np.floor(self.start) + policy.life[:, None], self.stop))
            in_cycle = np.minimum(in_cycle, in_life)
        # A service level is a quantile of the need, however long its units are held.
        at_stop = policy.costs.aim is Aim.SERVICE_LEVEL or (in_life is None and (self._period_end == self.stop).all())
        bare = np.divide(self.mean(in_cycle), self.demand, out=np.zeros(len(policy)), where=self.demand > 0)
        while_held = in_cycle if at_stop else self._held_takers
        return Takers(
            in_cycle, while_held, in_life, self.demand, bare.clip(0, 1), self.weights, self.shelf.paths.discrete
        )

    def order(self) -> Floats:
        return self.takers.order(self.policy, self.takers.need(self.policy))

    def waiting(self, order: Floats) -> Values:
        """The demand that the cycle loses, or that still waits at its end."""
        return self._unmet - np.minimum(order[:, None], self.takers.in_cycle)

    def short(self, order: Floats) -> Floats:
        """The mean of the cycle's demand that is not met from the shelf."""
        older = (self._earlier - order[:, None]).clip(0) if self.policy.backorders else 0
        return self.mean((self.waiting(order) - older).clip(0))

    @cached_property
    def after_expiry(self) -> Floats:
        """The mean shortage that comes after the order has expired, so that no size of it would help."""
        return self.mean(self._unmet - self.takers.in_cycle)

    def runs_out(self, order: Floats) -> Floats:
        """The chance of a shortage that a larger order would have prevented."""
        return self.mean(self.takers.in_cycle - order[:, None] > _PRECISION * order[:, None].clip(max=1))

    def in_stock(self, order: Floats) -> Floats:
        """The chance of no shortage."""
        return self.mean(self.waiting(order) <= _PRECISION * order[:, None].clip(max=1)).clip(0, 1)

    def wasted(self, order: Floats) -> Floats:
        in_life = self.takers.in_life
        return (
            0 * order
            if in_life is None
            else self.mean((order[:, None] - in_life).clip(0)) * np.isfinite(self.policy.life)
        )

    def cost(self, order: Floats) -> Floats:
        """The mean cost of all the stock and shortages in the cycle."""
        stock = self.shelf.balance(self._period_end).clip(0) + (order[:, None] - self._held_takers).clip(0)
        costs = self.policy.costs
        holding = costs.holding * self.policy.review * self.mean(stock)
        return holding + costs.shortage * self.mean(self.waiting(order)) + costs.waste * self.wasted(order)

    def mean(self, values: Values) -> Floats:
        return (np.broadcast_to(values, (len(self.policy), len(self.weights))) @ self.weights).astype(float)

    @cached_property
    def _unmet(self) -> Values:
        return self._taken_by(self.stop)

    @cached_property
    def _held_takers(self) -> Values:
        return self._taken_by(self._period_end)

    def _taken_by(self, time: Floats) -> Values:
        """Back orders wait for the order, but sales that were lost before it came are not bought again."""
        unmet = self.shelf.unmet(time)
        return unmet if self.policy.backorders else (unmet - self._earlier).clip(0)
