"""Share a budget or capacity among items by marginal benefit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from covercast.core.arrays import Bools, Floats, Ints, ranges, run_index
from covercast.errors import InputError
from covercast.inventory.terms import Lots, OrderRows, in_packs

_MOST_LOTS = 3_000_000
_LOTS_WITHOUT_PACKS = 200
# The lots around the cut-off that are chosen exactly; a small problem is all of them.
_EXACT_LOTS = 300
_SEARCH_NODES = 2_000

Limits = Sequence[tuple[Any, Floats]]
"""For a budget or a capacity, its total and what a unit of each item uses."""
Gain = Callable[[Ints, Floats, Floats], Floats]
"""The expected cost saved by raising these rows' orders from one amount to another."""


def read_limits(rows: OrderRows, budget: Any, unit_cost: Any, capacity: Any, unit_volume: Any) -> Limits:
    given = {"budget": (budget, unit_cost, "unit_cost"), "capacity": (capacity, unit_volume, "unit_volume")}
    limits = []
    for name, (total, usage, usage_name) in given.items():
        if total is not None:
            if not (isinstance(total, int | float | np.number) and total >= 0):
                raise InputError(f"{name} must be a number that is not negative, not {total!r}.")
            limits.append((float(total), rows.values(usage, usage_name)))
    return limits


def allocate(gain_of: Gain, lots: Lots, wanted: Floats, limits: Limits) -> Floats:
    """Orders of at most `wanted` that keep within the limits.

    Orders are cut into lots, which are taken by their gain for what they use. Lots are indivisible, so those
    near the cut-off are a knapsack problem, which is solved as an integer program.
    """
    if all(usage @ wanted <= total for total, usage in limits):
        return wanted
    row, before, after = _cut(lots, wanted)
    gain = gain_of(row, before, after)
    totals = np.array([total for total, _ in limits])
    usage = np.array([use[row] * (after - before) for _, use in limits])
    tiny = 1e-300
    pressure = (usage / (totals[:, None] + 1e-12 * usage.sum() + tiny)).sum(axis=0)
    worth = np.minimum(gain / (pressure + 1e-200), 1e100)
    # An item's lots are worth less and less. Ranks keep that true through rounding, and keep ties in order.
    rank = np.unique(worth, return_inverse=True)[1]
    rank = np.minimum.accumulate(rank - row * len(rank)) + row * len(rank)
    order = np.argsort(-rank, kind="stable")
    fits = int((np.cumsum(usage[:, order], axis=1) <= totals[:, None] * (1 + 1e-12)).all(axis=0).sum())
    start = max(0, min(fits - _EXACT_LOTS // 2, len(order) - _EXACT_LOTS))
    near = np.sort(order[start : start + _EXACT_LOTS])
    taken = np.zeros(len(order), bool)
    taken[order[:fits]] = True
    exact = _knapsack(gain[near], usage[:, near], totals - usage[:, order[:start]].sum(axis=1), row[near])
    if exact is not None and gain[near] @ exact > gain[near] @ taken[near]:
        taken[near] = exact
    out = np.zeros(len(wanted))
    np.maximum.at(out, row[taken], after[taken])
    return out


def _cut(lots: Lots, wanted: Floats) -> tuple[Ints, Floats, Floats]:
    """Each lot's row, and the order before and after it. An item's first lot is its smallest order."""
    lot = np.where(lots.pack > 0, lots.pack, wanted / _LOTS_WITHOUT_PACKS)
    lot[lot == 0] = 1
    if (wanted / lot).sum() > _MOST_LOTS:
        lot = np.maximum(lot, in_packs(wanted / max(2, _MOST_LOTS // len(wanted)), lots.pack, up=True))
    first = np.minimum(np.maximum(lots.smallest, lot), wanted)
    counts = np.where(wanted > 0, 1 + np.ceil((wanted - first) / lot - 1e-9), 0).astype(np.int64)
    row, number = run_index(counts), ranges(np.zeros_like(counts), counts)
    after = np.minimum(first[row] + number * lot[row], wanted[row])
    return row, np.where(number > 0, np.roll(after, 1), 0.0), after


def _knapsack(gain: Floats, usage: Floats, room: Floats, row: Ints) -> Bools | None:
    """The best lots that fit, where each needs the one before it in its row."""
    unit = np.maximum(usage.max(axis=1), 1e-300)
    follows = np.flatnonzero(row[1:] == row[:-1])
    identity = sparse.eye_array(len(row), format="csr")
    matrix = sparse.vstack([sparse.csr_array(usage / unit[:, None]), identity[follows + 1] - identity[follows]])
    result = milp(
        -gain / (np.abs(gain).max() or 1),
        constraints=LinearConstraint(matrix, -np.inf, np.concatenate([room / unit, np.zeros(len(follows))])),
        integrality=np.ones(len(row)),
        bounds=Bounds(0, 1),
        # HiGHS prints to standard output when undoing its presolve loses precision.
        options={"presolve": False, "mip_rel_gap": 1e-9, "node_limit": _SEARCH_NODES},
    )
    taken = None if result.x is None else result.x > 0.5
    return taken if taken is not None and (usage @ taken <= room + 1e-9 * unit).all() else None
