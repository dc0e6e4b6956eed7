"""The plain scale: errors over each series' past volatility."""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats
from covercast.methods.scales.cases import Cases, Shape


def window_length(season: int, horizon: int) -> int:
    """How many periods of history a scale model sees at each origin."""
    # Half a year of days, five years of months, three weeks of hours, and otherwise 2.5 cycles.
    by_season = {7: 182, 12: 66, 24: 504}.get(season, max(112, 5 * season // 2))
    return max(by_season, min(4 * horizon, 512))


def running(values: Floats, cases: Cases) -> Floats:
    """Single steps as the cases want them modelled: as they are, or as running totals."""
    return np.cumsum(values, axis=-1) if cases.cumulative else values


def row_mean(values: Floats) -> Floats:
    """The mean of each row's known values, or zero where there are none."""
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)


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
        strong = (count >= season + 12) & (seasonal > 0)
        change = np.where(strong, np.minimum(change, seasonal), change)
    # Histories too short or too flat to show their changes are judged by their size.
    blind = (count < 3) | (change == 0)
    size = row_mean(np.abs(history[blind]))
    change[blind] += (np.sqrt(size) if cases.discrete else size / 4) / (1 + count[blind])
    return change


def dormant_volatility(cases: Cases) -> float:
    """A volatility for pairs that have none of their own: that of the panel's quiet series."""
    for sizes in (_own_volatility(cases), row_mean(np.abs(cases.actual - cases.point))):
        if (sizes > 0).any():
            quiet = float(np.quantile(sizes[sizes > 0], 0.05))
            return min(quiet, 1.0) if cases.discrete else quiet
    return 1.0


def volatility(cases: Cases, dormant: float) -> Floats:
    """A positive volatility for each pair."""
    own = _own_volatility(cases)
    # Without any history, the size of the first forecast is all there is to go by.
    size = np.abs(np.nan_to_num(cases.point[:, 0])) * np.isnan(cases.history).all(axis=1)
    return np.where(own > 0, own, dormant + (np.sqrt(size) if cases.discrete else size / 4))


@dataclass(frozen=True)
class HistoryScale:
    """Past volatility times a power of the step, around the learner's own forecast.

    Attributes:
        dormant: the volatility of a series that has only ever been zero.
        growth: the power of the step.
    """

    dormant: float
    growth: float

    @property
    def description(self) -> str:
        """The score, in a few words."""
        return "errors over past volatility"

    def predict(self, cases: Cases) -> Shape:
        """The centre and spread of each forecast."""
        location = running(cases.point, cases)
        steps = np.arange(1, location.shape[1] + 1)
        unit = volatility(cases, self.dormant)[:, None]
        kind = row_mean(np.abs(cases.history))[:, None] / unit
        return Shape(location, unit * steps**self.growth, np.repeat(kind, len(steps), axis=1))


def growth_with_step(errors: Floats, default: float) -> float:
    """The power of the step by which (P, H) errors grow, or `default` where they cannot tell."""
    sizes, known = np.abs(errors), np.isfinite(errors)
    if not known.any():
        return default
    # Capped, so that one wild series does not set the growth of all.
    typical = row_mean(np.minimum(sizes, np.quantile(sizes[known], 0.99)).T)
    steps = np.flatnonzero(typical > 0)
    if len(steps) < 2:
        return default
    weights = np.sqrt(known.sum(axis=0)[steps])
    return float(np.polyfit(np.log(steps + 1), np.log(typical[steps]), 1, w=weights)[0])


def fit_history(cases: Cases) -> tuple[HistoryScale, Shape]:
    """Fit how errors grow with the step, and give the shape of the cases themselves."""
    dormant = dormant_volatility(cases)
    errors = running(cases.actual - cases.point, cases) / volatility(cases, dormant)[:, None]
    least, most = (0.5, 2.5) if cases.cumulative else (0.0, 1.5)
    model = HistoryScale(dormant, float(np.clip(growth_with_step(errors, least + 0.25), least, most)))
    return model, model.predict(cases)
