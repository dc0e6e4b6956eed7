"""Cheap forecasts that need no learner, made from each pair's own window."""

from dataclasses import dataclass

import numpy as np

from covercast import tuning
from covercast.combination.seasons import seasonal_factors
from covercast.combination.window import Singles, Window, moving_average, ratio
from covercast.core.arrays import fading

# The memories of the smoothed levels.
SHORTEST, SHORT, MEDIUM, LONG, LONGEST = range(5)
_HOURS, _DAYS = 24, 7
# In the order of `make_baselines`. The last two are for hourly data.
BASELINE_NAMES = (
    "latest-level",
    "recent-level",
    "medium-level",
    "long-level",
    "longest-level",
    "trend",
    "level-without-spikes",
    "recent-level-mixed-season",
    "medium-level-mixed-season",
    "panel-season",
    "recent-season",
    "no-season",
    "last-cycle",
    "last-cycle-with-drift",
    "last-value",
    "last-week",
    "weekly-season",
)


@dataclass(frozen=True)
class Baselines:
    """Forecasts in the window's units, and the parts they were made of.

    Attributes:
        forecasts: (B, P, H) one forecast for each baseline.
        factors: (P, L + H) the seasonal factor times the effect of the features.
        levels: (P, 5) the level without those factors, from the shortest memory to the longest.
        half_lives: (5,) those memories, in periods.
        seasonality: (P,) the share of the seasonal pattern that is not noise.
    """

    forecasts: Singles
    factors: Singles
    levels: Singles
    half_lives: Singles
    seasonality: Singles


def seasonal_changes(window: Window, cycle: int) -> tuple[Singles, Singles]:
    """(P, L) each value less the one a cycle before, and ones where both are known."""
    lag = ((0, 0), (cycle, 0))
    length = window.values.shape[1]
    both = window.seen * np.pad(window.seen, lag)[:, :length]
    return (window.values - np.pad(window.values, lag)[:, :length]) * both, both


def without_cycle(window: Window, effect: Singles, cycle: int) -> Singles:
    """(P, L) what each window's smooth course and features explain; zero where there is no history."""
    exposure = window.seen * effect[:, : window.seen.shape[1]]
    width = cycle * -(-tuning.TREND_WIDTH // cycle)
    changes, both = seasonal_changes(window, cycle)
    weights = fading(changes.shape[1], max(2 * cycle, tuning.GROWTH_HALF_LIFE))
    growth = ratio(changes @ weights, (window.values * both - changes / 2) @ weights) / cycle
    limited = np.clip(growth, -tuning.MOST_GROWTH / width, tuning.MOST_GROWTH / width).astype(np.float32)
    return np.maximum(moving_average(window.values, exposure, width, limited), 0) * exposure


def make_baselines(window: Window, effect: Singles, shared: Singles, cycle: int) -> Baselines:
    """Forecast by smoothed levels and trends times seasonal factors, and by repeating the past.

    Args:
        window: the histories.
        effect: (P, L + H) the factor by which known-future features move the target.
        shared: (P, L + H) the whole panel's seasonal factors.
        cycle: the seasonal period.
    """
    values, seen = window.values, window.seen
    length = values.shape[1]
    horizon = effect.shape[1] - length
    steps = np.arange(1, horizon + 1, dtype=np.float32)
    expected = without_cycle(window, effect, cycle)
    slow, seasonality = seasonal_factors(values, expected, cycle, tuning.SLOW_SEASON, horizon)
    fast, _ = seasonal_factors(values, expected, cycle, tuning.FAST_SEASON, horizon)
    beyond_shared, _ = seasonal_factors(values, expected * shared[:, :length], cycle, tuning.SLOW_SEASON, horizon)
    factors = slow * effect
    exposure, ahead = factors[:, :length] * seen, factors[:, length:]

    half_lives = np.array(tuning.LEVEL_HALF_LIVES[length > tuning.LONG_WINDOW], np.float32)
    weights = fading(length, half_lives)
    mass = exposure @ weights
    levels = ratio(values @ weights, mass)
    ages = ratio(exposure @ (weights * np.arange(length, dtype=np.float32)[::-1, None]), mass)
    gap = seen[:, ::-1].argmax(axis=1).astype(np.float32) / tuning.GAP_PATIENCE
    for memory in range(LONG, -1, -1):
        # Over a gap a short memory fades, and the next longer one stands in.
        kept = (mass[:, memory] > 1e-5) * 0.5 ** (gap / half_lives[memory])
        for known in (levels, ages):
            known[:, memory] = kept * known[:, memory] + (1 - kept) * known[:, memory + 1]
    level, age = levels.T[:, :, None], ages.T[:, :, None]
    slope = (level[MEDIUM] - level[LONGEST]) / np.maximum(age[LONGEST] - age[MEDIUM], 1)
    # The mean of square roots resists spikes.
    calm = ratio(np.sqrt(values * factors[:, :length]) @ weights[:, MEDIUM, None], mass[:, MEDIUM, None]) ** 2

    def smoothed(pattern: Singles, memory: int) -> Singles:
        column, kept = weights[:, memory, None], 0.5 ** (gap / half_lives[memory])[:, None]
        own = ratio(values @ column, (pattern[:, :length] * seen) @ column)
        return (kept * own + (1 - kept) * level[memory + 1]) * pattern[:, length:]

    filled = np.where(seen > 0, values, level[MEDIUM] * factors[:, :length])

    def repeated(period: int) -> Singles:
        source = length - period + np.arange(horizon) % period
        return (
            filled[:, source] * (effect[:, length:] + tuning.EFFECT_OFFSET) / (effect[:, source] + tuning.EFFECT_OFFSET)
        )

    changes, both = seasonal_changes(window, cycle)
    recent = fading(length, max(cycle * tuning.DRIFT_CYCLES, 2))
    drift = ratio(changes @ recent, both @ recent) * np.ceil(steps / cycle)
    forecasts = [
        *(level * ahead),
        (level[SHORT] + slope * (steps + age[SHORT])) * ahead,
        calm * ahead,
        smoothed(beyond_shared * shared * effect, SHORT),
        smoothed(beyond_shared * shared * effect, MEDIUM),
        smoothed(shared * effect, MEDIUM),
        smoothed(fast * effect, MEDIUM),
        smoothed(effect, MEDIUM),
        repeated(cycle),
        repeated(cycle) + drift,
        np.repeat(filled[:, -1:], horizon, axis=1),
    ]
    if cycle >= _HOURS and length >= 2 * _DAYS * cycle:
        # A daily cycle sits inside a weekly one.
        week = _DAYS * cycle
        expected = moving_average(values, exposure, week) * exposure
        weekly, _ = seasonal_factors(values, expected, week, tuning.WEEKLY_SEASON, horizon)
        forecasts += [repeated(week), smoothed(weekly * factors, LONG)]
    ceiling = tuning.BASELINE_CEILING * values.max(axis=1, keepdims=True) * np.maximum(effect[:, length:], 1)
    return Baselines(np.minimum(np.stack(forecasts), ceiling), factors, levels, half_lives, seasonality)
