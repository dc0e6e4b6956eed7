"""The shelf along each path of demand, as it would be without today's order."""

import numpy as np

from covercast.core.arrays import Floats
from covercast.forecast.scenarios import Paths, Values, at_step
from covercast.inventory.items import Stock
from covercast.inventory.policy import Policy


class Shelf:
    """Stock is sold oldest first. Times are periods from the origin, for each item or each of its paths."""

    def __init__(self, paths: Paths, stock: Stock, policy: Policy) -> None:
        self.paths, self._backorders = paths, policy.backorders
        self._last = n_periods = stock.due.shape[1]
        arrivals = np.vstack([stock.on_hand, stock.due.T, np.zeros(len(policy))])
        # (periods + 2, items, 1) all that has been on the shelf by each period.
        self._supply = np.cumsum(arrivals, axis=0).astype(np.float32)[..., None]
        self._lost = np.zeros((n_periods + 1, *paths.totals.shape[1:]), np.float32)
        self._perishes = bool(np.isfinite(policy.life).any())
        self._wasted = np.zeros_like(self._lost) if self._perishes else np.zeros_like(self._supply)
        expired = self._expired(policy) if self._perishes else self._wasted
        for k in range(1, n_periods + 1):
            demand = paths.totals[k] if k <= paths.n_steps else paths.until(np.full((len(policy), 1), k))
            if not self._backorders:
                np.maximum(self._lost[k - 1], demand + (self._wasted[k - 1] - self._supply[k]), out=self._lost[k])
            if self._perishes:
                np.maximum(self._wasted[k - 1], expired[k] - (demand - self._lost[k]), out=self._wasted[k])

    def unmet(self, time: Floats) -> Values:
        """The demand that has been lost by then, or that is waiting then."""
        whole, begun = (np.minimum(each, self._last).astype(np.int64) for each in (time, np.ceil(time)))
        lost = at_step(self._lost, whole)
        if not self._backorders and (time == whole).all():
            return lost
        wasted = at_step(self._wasted, np.where(time > self._last, whole, np.maximum(begun - 1, 0)))
        return np.maximum(lost, self.paths.until(time) + (wasted - at_step(self._supply, begun)))

    def balance(self, time: Floats) -> Values:
        """The stock then, less any back orders."""
        whole, begun = (np.minimum(each, self._last).astype(np.int64) for each in (time, np.ceil(time)))
        stock = at_step(self._supply, begun) - at_step(self._wasted, whole) - self.paths.until(time)
        return stock if self._backorders else stock + self.unmet(time)

    def arriving(self, start: Floats, stop: Floats) -> Values:
        """The open orders that arrive from one time to before another."""
        first, last = (np.minimum(np.ceil(each), self._last).astype(np.int64) for each in (start, stop))
        return at_step(self._supply, last) - at_step(self._supply, first)

    def _expired(self, policy: Policy) -> Values:
        """The supply whose life is over by each period's end. What is held is taken to be from the last delivery."""
        age = policy.review - policy.lead.mean.astype(np.int64) % policy.review
        period = np.arange(self._last + 1)[:, None]
        held = np.where(period >= np.maximum(policy.life - age, 1), 0, -1)
        newest = np.maximum(np.where(period >= policy.life, period - policy.life + 1, -1), held).astype(np.int64)
        return np.where(newest[..., None] >= 0, np.take_along_axis(self._supply, newest[..., None], axis=0), 0)
