"""The demand that lies ahead of the items of a repeat order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.ranks import scores_needed
from covercast.errors import UnsupportedLevelError
from covercast.forecast.forecast import Forecast, running_totals
from covercast.forecast.scenarios import Paths, Scenarios
from covercast.inventory.items import Items
from covercast.inventory.life_cycle import gets_no_order
from covercast.inventory.policy import Policy


@dataclass(frozen=True)
class Prospects:
    """Each item's running totals, as far as a policy needs them.

    Attributes:
        calibration: that of the totals.
        size: the centre of each item's demand until its next arrival.
        is_over: whether it is discontinued, or its rows have ended.
    """

    items: Items
    calibration: Calibration
    scenarios: Scenarios
    size: Floats
    is_over: Bools

    @classmethod
    def of(cls, forecast: Forecast, items: Items, policy: Policy) -> Self:
        expiry = np.where(np.isfinite(policy.life), policy.lead.mean + policy.life, 0)
        wanted = max(policy.reach, expiry.max()) + items.behind[items.behind < policy.cover].max(initial=0)
        n_steps = int(min(wanted, max(items.n_steps.min(), policy.cover.max())))
        totals = running_totals(forecast, n_steps)
        # An item that is forecast for fewer steps has no use for the later ones.
        place = np.nan_to_num(totals.points.by_pair(np.arange(len(totals), dtype=float)), nan=-1)[
            items.points.pair, :n_steps
        ]
        rows = np.maximum.accumulate(place, axis=1).astype(np.int64)
        last = rows[np.arange(len(items)), policy.cover - 1]
        highest = totals.distribution.highest_probability()[rows].min(axis=1)
        asked = np.maximum(policy.costs.target, 0.5)
        if (beyond := asked > highest).any():
            raise UnsupportedLevelError(
                f"Orders for {items.describe(beyond)} are beyond what the scores support. A level of "
                f"{100 * asked[beyond].max():g} takes {scores_needed(asked[beyond].max()):,} scores in a pool. Lower "
                "any target, or use more windows or a wider pool."
            )
        closed = forecast.points.by_pair(forecast.distribution.finite_ppf(1.0))[items.points.pair, :n_steps] <= 0
        scenarios = Scenarios.of(totals.calibration, totals.distribution.take(rows.ravel()), closed)
        size = totals.distribution.location[last]
        return cls(items, totals.calibration, scenarios, size, gets_no_order(totals, items.today)[last])

    @property
    def n_steps(self) -> int:
        return len(self.scenarios.probabilities)

    def paths(self, rows: Ints, policy: Policy) -> Paths:
        """From the date of the order, which for some items is after their last sales."""
        behind = self.items.behind[rows]
        paths = self.scenarios.paths(rows, policy.cover[rows] + behind)
        return paths.after(behind) if behind.any() else paths
