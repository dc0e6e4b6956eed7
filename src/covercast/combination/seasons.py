"""Seasonal factors of each window, shrunk by how much of them is noise."""

import numpy as np

from covercast import tuning
from covercast.combination.window import Singles, Window, ratio, slot_sums, slots
from covercast.core.arrays import Ints, fading


def find_cycle(window: Window) -> int:
    """The period of a clear cycle that the windows share, or 1 where there is none."""
    rows = slice(None, None, 1 + len(window.values) // tuning.CYCLE_SAMPLE)
    seen = window.seen[rows, 1:] * window.seen[rows, :-1]
    changes = np.diff(window.values[rows], axis=1) * seen
    changes = (
        np.clip(changes - ratio(changes.sum(axis=1), seen.sum(axis=1))[:, None], -tuning.CYCLE_CLIP, tuning.CYCLE_CLIP)
        * seen
    )
    periods = seen.sum(axis=1).max(initial=0)
    power = np.abs(np.fft.rfft(changes, 2 * changes.shape[1])) ** 2
    echo = np.fft.irfft(power.sum(axis=0))[: int(periods) // 2 + 1]
    if len(echo) <= 2 or echo[0] < 1e-6:
        return 1
    # A smooth series echoes at every short lag; a cycle echoes again after turning against itself.
    echo = echo / echo[0] * (np.minimum.accumulate(echo) < 0)
    return int(echo.argmax()) if echo.max() > max(tuning.CYCLE_ECHO, tuning.CYCLE_SIGMAS / np.sqrt(periods)) else 1


def shared_profile(values: Singles, expected: Singles, origin: Ints, cycle: int) -> Singles:
    """(cycle,) the factor by which all windows together exceed what is expected, by period modulo the cycle."""
    place = (origin[:, None] + 1 + np.arange(-values.shape[1], 0)) % cycle
    # Past a few volatilities, a higher level earns a series no more say.
    say = tuning.PROFILE_LEVEL / np.maximum(values.mean(axis=1, keepdims=True), tuning.PROFILE_LEVEL)
    top, bottom = (
        np.bincount(place.ravel(), (each * say).ravel(), cycle) + tuning.PROFILE_PRIOR for each in (values, expected)
    )
    return (top / bottom).astype(np.float32)


def seasonal_factors(
    values: Singles, expected: Singles, cycle: int, half_life: float, horizon: int
) -> tuple[Singles, Singles]:
    """Factors by which values exceed what is expected at each place in the cycle.

    Each is shrunk towards one by signal / (signal + noise), both estimated from its own window.

    Args:
        values: (P, L) the history.
        expected: (P, L) the history without its cycle, zero where there is none.
        cycle: the period.
        half_life: the memory, in cycles.
        horizon: the number of future periods.

    Returns:
        The (P, L + horizon) factors, and the (P,) share of the raw pattern that was kept.
    """
    length = values.shape[1]
    place = slots(length, horizon, cycle)
    exposure = slot_sums(expected, cycle, half_life)
    raw = ratio(slot_sums(values, cycle, half_life), exposure, 1.0)
    repeats = ratio(exposure**2, slot_sums(expected**2, cycle, half_life / 2))
    noise_share = 1 / np.maximum(repeats.mean(axis=1), 1)

    weights = fading(length, half_life * cycle)[:, 0]
    within = (
        (values - expected * raw[:, place[:length]]) ** 2 @ weights / np.maximum(1 - noise_share, tuning.LEAST_FREEDOM)
    )
    # With about one cycle the raw pattern fits exactly, and only roughness tells of noise.
    rough = np.diff(values - expected, axis=1) ** 2 @ weights[1:]
    unrepeated = np.clip((noise_share - tuning.UNREPEATED_FROM) / (1 - tuning.UNREPEATED_FROM), 0, 1)
    noise = ratio((1 - unrepeated) * within + unrepeated * rough, expected**2 @ weights, 1.0)

    spread = ((raw - 1) ** 2).mean(axis=1)
    signal = np.maximum(spread - noise * noise_share, tuning.LEAST_SIGNAL * spread)[:, None] * repeats
    kept = signal / (signal + noise[:, None] + 1e-12)
    return np.maximum(1 + kept * (raw - 1), tuning.LEAST_FACTOR)[:, place], kept.mean(axis=1)
