"""Keep a repeat order within a budget and a capacity, and each supplier's part of it at its minimum or at nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError
from covercast.inventory.allocation import Gain, Limits, allocate
from covercast.inventory.items import Items
from covercast.inventory.terms import Lots
from covercast.panel.frames import a_few, is_frame, numeric_column, to_pandas
from covercast.panel.lookup import match_rows

# A search over cover runs from this many doublings below one cycle to as many above.
_DOUBLINGS, _HALVINGS = 30, 50


@dataclass(frozen=True)
class Suppliers:
    """Each item's supplier as a number, each supplier's least value of an order, and each item's value a unit."""

    of: Ints
    minimum: Floats
    price: Floats

    @classmethod
    def read(cls, items: Items, names: pd.Series | None, minimum: Any, price: Floats) -> Self:
        """With no names, there is one supplier."""
        if names is None:
            of, distinct = np.zeros(len(items), np.int64), pd.Index([None])
        elif names.isna().any():
            raise InputError(f"supplier is missing for {items.describe(names.isna().to_numpy())}.")
        else:
            of, distinct = pd.factorize(names)
        if names is not None and isinstance(minimum, Mapping | pd.Series):
            minimum = pd.Series(minimum).rename_axis(names.name).rename("supplier_minimum").reset_index()
        if names is not None and is_frame(minimum) and items.keys.columns.id not in minimum.columns:
            table = to_pandas(minimum, "supplier_minimum", [names.name, "supplier_minimum"])
            rows = match_rows(pd.DataFrame({names.name: distinct}), table, "supplier_minimum")
            by_item = pd.Series(numeric_column(table, "supplier_minimum", "supplier_minimum")[rows][of], items.ids)
            minimum = by_item
        least = pd.Series(items.values(minimum, "supplier_minimum")).groupby(of)
        if (differs := (least.nunique() > 1).to_numpy()).any():
            whose = "the one supplier, as none is named" if names is None else a_few(distinct[differs].tolist())
            raise InputError(f"supplier_minimum differs between the items of {whose}.")
        return cls(of, least.first().to_numpy(), price)

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.of, values, len(self.minimum)).astype(float)

    def falls_short(self, order: Floats) -> Bools:
        return self.total(self.price * order) < self.minimum * (1 - 1e-9)

    def at_minimum(self, lots: Lots, want: Floats, rate: Floats) -> Floats:
        """The orders that just reach each minimum, when all of a supplier's items get the same cover more or less."""

        def orders(position: Floats) -> Floats:
            amount = want + (np.sinh(position) / 2**_DOUBLINGS)[self.of] * rate
            below, above = lots.below(amount), lots.above(amount)
            return np.where(amount - below < above - amount, below, above)

        high = np.full(len(self.minimum), 2 * _DOUBLINGS * np.log(2))
        low = -high
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            short = self.falls_short(orders(middle))
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        reached = orders(high)
        return np.where((self.minimum > 0)[self.of] & ~self.falls_short(reached)[self.of], reached, 0)


def within_terms(
    wanted: Floats,
    gain: Gain,
    lots: Lots,
    limits: Limits,
    suppliers: Suppliers,
    spare: Floats,
    rate: Floats,
    must: bool,
) -> Floats:
    """The orders to place.

    Args:
        wanted: the orders with no limit or minimum.
        gain: what more of them is worth.
        lots: the orders that can be placed.
        limits: any budget and capacity.
        suppliers: their minimums.
        spare: the stock that each item has beyond its needs.
        rate: each item's demand in a period, or 0 if none may be added.
        must: whether a minimum is to be reached even where waiting would cost less.
    """
    order = allocate(gain, lots, wanted, limits)
    short = suppliers.falls_short(order) & (suppliers.total(wanted) > 0)
    if not short.any():
        return order
    rows, is_cut = np.arange(len(order)), suppliers.total(wanted - order) > 0
    floor = (
        suppliers.at_minimum(lots, np.where(order > 0, order, -spare), rate)
        * (suppliers.total(wanted) > 0)[suppliers.of]
    )
    value, worth = suppliers.total(suppliers.price * floor), suppliers.total(gain(rows, 0 * floor, floor))
    # Where a limit binds, a supplier that it left under half of its minimum waits, unless nothing else is bought.
    earned = ~is_cut | (2 * suppliers.total(suppliers.price * order) >= suppliers.minimum)
    wants = (value > 0) & (~short | must | (worth > 0))
    queue = np.lexsort((-worth / np.where(value > 0, value, 1), short, ~earned, ~wants))
    others = wanted * ((suppliers.minimum == 0) | (wants & earned))[suppliers.of]
    kept = wants.copy()
    for total, usage in limits:
        used = np.cumsum((suppliers.total(usage * floor) * wants)[queue])
        kept[queue] &= used <= total * (1 + 1e-12) - np.where(earned[queue], 0, usage @ (others - floor).clip(0))
    floor *= kept[suppliers.of]
    more = (wanted * (kept | (suppliers.minimum == 0))[suppliers.of] - floor).clip(0)
    steps = Lots(lots.pack, np.where(floor > 0, lots.pack, lots.smallest))
    left = [(max(total - usage @ floor, 0), usage) for total, usage in limits]
    return floor + allocate(lambda at, low, high: gain(at, floor[at] + low, floor[at] + high), steps, more, left)
