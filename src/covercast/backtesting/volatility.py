"""How much each case's series has moved from one period to the next."""

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.core.arrays import Bools, Floats, row_mean


def _by_size(size: Floats, is_count: Bools) -> Floats:
    return np.where(is_count, np.sqrt(size), size * tuning.VOLATILITY_OF_SIZE)


def _own_volatility(cases: Cases) -> Floats:
    """Each pair's mean absolute change, or zero where its history is empty or all zeros."""
    history, season = cases.history, cases.season
    changes = np.abs(np.diff(history, axis=1))
    count = np.isfinite(changes).sum(axis=1)
    # A mean of few changes is often too small by chance.
    change = row_mean(changes) * (1 + 1 / np.maximum(count, 1))
    if season > 1:
        # A strong cycle makes large changes that are no surprise.
        seasonal = row_mean(np.abs(history[:, season:] - history[:, :-season]))
        strong = (count >= season + tuning.SEASONAL_CHANGES) & (seasonal > 0)
        change = np.where(strong, np.minimum(change, seasonal), change)
    # In a history too short or too flat to show its changes, what its size suggests counts as one more.
    blind = (count < tuning.FEWEST_CHANGES) | (change == 0)
    size = row_mean(np.abs(history[blind]))
    change[blind] += (_by_size(size, cases.is_count[blind, 0]) - change[blind]) / (1 + count[blind])
    return change


def dormant_volatility(cases: Cases) -> float:
    """A volatility for pairs that have none of their own: that of the panel's quiet series."""
    for sizes in (_own_volatility(cases), row_mean(np.abs(cases.step_actual - cases.step_point))):
        if (sizes > 0).any():
            quiet = float(np.quantile(sizes[sizes > 0], tuning.DORMANT_QUANTILE))
            return min(quiet, 1.0) if cases.mostly_counts else quiet
    return 1.0


def volatility(cases: Cases, dormant: float) -> Floats:
    """A positive volatility for each pair."""
    own = _own_volatility(cases)
    # Without any history, the size of the first forecast is all there is to go by.
    size = np.abs(np.nan_to_num(cases.step_point[:, 0])) * np.isnan(cases.history).all(axis=1)
    return np.where(own > 0, own, dormant + _by_size(size, cases.is_count[:, 0]))
