"""Cheap forecasts that need no learner, made from each pair's own window."""

from dataclasses import dataclass

import numpy as np

from covercast.methods.scales.seasons import seasonal_factors
from covercast.methods.scales.window import Singles, Window, fading, moving_average, ratio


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
    width = cycle * -(-12 // cycle)
    changes, both = seasonal_changes(window, cycle)
    weights = fading(changes.shape[1], max(2 * cycle, 24))
    growth = ratio(changes @ weights, (window.values * both - changes / 2) @ weights) / cycle
    limited = np.clip(growth, -0.5 / width, 0.5 / width).astype(np.float32)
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
    slow, seasonality = seasonal_factors(values, expected, cycle, 12, horizon)
    fast, _ = seasonal_factors(values, expected, cycle, 1.25, horizon)
    beyond_shared, _ = seasonal_factors(values, expected * shared[:, :length], cycle, 12, horizon)
    factors = slow * effect
    exposure, ahead = factors[:, :length] * seen, factors[:, length:]

    # Long windows hold short periods, such as hours, in which levels move slowly.
    half_lives = np.array([0.5, 4, 18, 54, 180] if length > 400 else [0.5, 2, 6, 18, 60], np.float32)
    weights = fading(length, half_lives)
    mass = exposure @ weights
    levels = ratio(values @ weights, mass)
    ages = ratio(exposure @ (weights * np.arange(length, dtype=np.float32)[::-1, None]), mass)
    for memory in range(3, -1, -1):
        # After a gap, a short memory holds nothing and the next longer one stands in.
        for known in (levels, ages):
            known[:, memory] = np.where(mass[:, memory] > 1e-5, known[:, memory], known[:, memory + 1])
    level, age = levels.T[:, :, None], ages.T[:, :, None]
    slope = (level[2] - level[4]) / np.maximum(age[4] - age[2], 1)
    # The mean of square roots resists spikes.
    calm = ratio(np.sqrt(values * factors[:, :length]) @ weights[:, 2:3], mass[:, 2:3]) ** 2

    def smoothed(pattern: Singles, memory: int) -> Singles:
        column = weights[:, memory, None]
        return ratio(values @ column, (pattern[:, :length] * seen) @ column) * pattern[:, length:]

    filled = np.where(seen > 0, values, level[2] * factors[:, :length])

    def repeated(period: int) -> Singles:
        source = length - period + np.arange(horizon) % period
        return filled[:, source] * (effect[:, length:] + 0.1) / (effect[:, source] + 0.1)

    changes, both = seasonal_changes(window, cycle)
    recent = fading(length, max(cycle / 4, 2))
    drift = ratio(changes @ recent, both @ recent) * np.ceil(steps / cycle)
    forecasts = [
        *(level * ahead),
        (level[1] + slope * (steps + age[1])) * ahead,
        calm * ahead,
        smoothed(beyond_shared * shared * effect, 1),
        smoothed(beyond_shared * shared * effect, 2),
        smoothed(shared * effect, 2),
        smoothed(fast * effect, 2),
        smoothed(effect, 2),
        repeated(cycle),
        repeated(cycle) + drift,
        np.repeat(filled[:, -1:], horizon, axis=1),
    ]
    if cycle >= 24 and length >= 14 * cycle:
        # A daily cycle sits inside a weekly one.
        week = 7 * cycle
        expected = moving_average(values, exposure, week) * exposure
        weekly, _ = seasonal_factors(values, expected, week, 2, horizon)
        forecasts += [repeated(week), smoothed(weekly * factors, 3)]
    ceiling = 3 * values.max(axis=1, keepdims=True) * np.maximum(effect[:, length:], 1)
    return Baselines(np.minimum(np.stack(forecasts), ceiling), factors, levels, half_lives, seasonality)
