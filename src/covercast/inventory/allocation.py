"""Share a budget or capacity among items by marginal benefit."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from covercast.core.arrays import Bools, Floats, Ints, ranges, run_index
from covercast.core.distribution import Distribution
from covercast.inventory.terms import Terms, expected_gain, in_packs

_MOST_LOTS = 3_000_000
_LOTS_WITHOUT_PACKS = 200
# The lots around the cut-off that are chosen exactly; a small problem is all of them.
_EXACT_LOTS = 300
_SEARCH_NODES = 2_000


def allocate(
    distribution: Distribution, terms: Terms, wanted: Floats, limits: Sequence[tuple[float, Floats]]
) -> Floats:
    """Orders of at most `wanted` that keep within each (total, use per unit).

    Orders are cut into lots, which are taken by their gain for what they use. Lots are indivisible, so those
    near the cut-off are a knapsack problem, which is solved as an integer program.
    """
    row, before, after = _lots(terms, wanted)
    stocks = terms.position[row] + before, terms.position[row] + after
    gain = expected_gain(distribution.take(row), terms.underage[row], terms.overage[row], *stocks)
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


def _lots(terms: Terms, wanted: Floats) -> tuple[Ints, Floats, Floats]:
    """Each lot's row, and the order before and after it. An item's first lot is its smallest order."""
    lot = np.where(terms.pack > 0, terms.pack, wanted / _LOTS_WITHOUT_PACKS)
    lot[lot == 0] = 1
    if (wanted / lot).sum() > _MOST_LOTS:
        lot = np.maximum(lot, in_packs(wanted / max(2, _MOST_LOTS // len(wanted)), terms.pack, up=True))
    first = np.minimum(np.maximum(terms.smallest, lot), wanted)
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
