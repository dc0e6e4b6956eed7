"""What a forecast's own recent history says, with the drivers taken out, as inputs for trees that all series share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Ints, Reals, fading, row_mean
from covercast.learners.protocol import History
from covercast.panel.knowledge.kinds import is_count, is_signed


def window_for(season: int) -> int:
    """How many periods the inputs read."""
    return tuning.TREE_WINDOW_BY_SEASON.get(season, max(tuning.TREE_WINDOW, tuning.TREE_SEASONS * season))


@dataclass(frozen=True)
class TreeInputs:
    """Some steps of P forecasts. Trees answer with `(demand - base) / unit`, alike for large and small sellers.

    Attributes:
        columns: by name, inputs that broadcast to (P, steps).
        base: (P, steps) the smoothed level under each step's drivers; NaN without any history.
        unit: (P, steps) a rough size of its error.
        floor: (P, steps) the least that makes sense.
        selling: (P, 1) the share of recent periods with any demand.
    """

    columns: dict[str, Reals]
    base: Reals
    unit: Reals
    floor: Reals
    selling: Reals

    @classmethod
    def of(cls, history: History, future: Reals, steps: Ints, responses_at: int | None = None) -> Self:
        """For these (P, steps) steps, counted from 0, given (K, P, H) future features."""
        panel, series, last = history.panel, history.series, history.last
        season = panel.keys.calendar.season
        length = window_for(season)
        past = panel.feature_numbers(series, last - length + 1, length)
        driven = panel.drivers.of(series, last, past, future, responses_at)
        demand = panel.knowledge.evidence(series, last, length, if_open=True)
        floor = np.where(is_signed(panel, series, last), -np.inf, 0)[:, None]
        seen = np.isfinite(demand) & (np.arange(length) >= length - history.sizes[:, None])
        demand = np.where(seen, np.maximum(demand, floor), np.nan)
        moved, exposure = demand - driven.shift[:, :length], driven.factor[:, :length]

        half_lives = np.multiply(tuning.TREE_HALF_LIVES, tuning.TREE_STRETCH[length > tuning.LONG_WINDOW])
        weights = fading(length, half_lives)
        levels = _weighted_means(moved, weights, exposure)
        level = np.where(seen.any(axis=1), row_mean(levels[:, 1:-1]), np.nan)[:, None]
        level = np.where(np.isnan(levels[:, -2:-1]), levels[:, -1:], level)
        plain = moved / exposure
        changes = _weighted_means(np.abs(np.diff(plain, axis=1)), weights[1:])
        unit = np.nan_to_num(changes[:, -1:]) + tuning.LEAST_UNIT * np.abs(level)
        unit += tuning.COUNT_UNIT * is_count(panel, series, last)[:, None]
        unit[unit == 0] = np.nan
        departures = ((plain - level) / unit).astype(np.float32)
        selling = _weighted_means(np.where(seen, demand != 0, np.nan), weights[:, -2:-1])
        columns = {
            "step": steps + 1.0,
            **{
                f"level_{life:g}": (each[:, None] - level) / unit
                for life, each in zip(half_lives, levels.T, strict=True)
            },
            **{f"lag_{lag}": departures[:, -lag, None] for lag in range(1, 1 + tuning.TREE_LAGS)},
            "recent_noise": changes[:, 2, None] / unit,
            "level_over_noise": level / unit,
            "noise": np.log(unit),
            # A larger count would tell the date, and the shocks of the last dates would pass for a rule.
            "periods_seen": seen.sum(axis=1, keepdims=True).clip(max=tuning.TREND_WIDTH),
            "selling": selling,
            "since_last_sale": (np.abs(demand[:, ::-1]) > 0).argmax(axis=1)[:, None],
        }
        # A daily cycle sits inside a weekly one.
        for cycle in [season, 7 * season][: 1 + (panel.keys.calendar.cycle == "day")]:
            if 1 < cycle <= length:
                columns |= {f"{name}_{cycle}": each for name, each in _cycles(departures, cycle, steps).items()}
        for number, (before, ahead) in enumerate(zip(past, future, strict=True)):
            now, usual = _at(ahead, steps), row_mean(before)[:, None]
            previous = _at(np.hstack([before[:, -1:], ahead]), steps)
            # The changes of an amount, such as a price, count in proportion.
            size = np.where((before <= 0).any(axis=1, keepdims=True) | (usual <= 0), 1, usual)
            name = f"feature_{number}"
            columns |= {name: now, f"{name}_departure": (now - usual) / size, f"{name}_change": (now - previous) / size}
        factor = _at(driven.factor[:, length:], steps)
        base = level * factor + _at(driven.shift[:, length:], steps)
        return cls(columns, base, np.nan_to_num(unit) * factor**tuning.USUAL_POWER, np.minimum(base, floor), selling)

    def table(self) -> Reals:
        """(P * steps, inputs)."""
        columns = [np.broadcast_to(each, self.base.shape) for each in self.columns.values()]
        return np.stack(columns, axis=2, dtype=np.float32).reshape(-1, len(columns))


def _at(values: Reals, steps: Ints) -> Reals:
    return np.take_along_axis(values, steps, axis=1)


def _weighted_means(values: Reals, weights: Reals, exposure: Reals | float = 1.0) -> Reals:
    """(P, memories) over the known values; NaN where those have faded away."""
    known = np.isfinite(values)
    mass = (known * exposure) @ weights
    return np.where(known, values, 0) @ weights / np.where(mass > 1e-5, mass, np.nan)


def _cycles(departures: Reals, cycle: int, steps: Ints) -> dict[str, Reals]:
    """What the latest cycles show at each step's place in the cycle, beyond what the drivers know."""
    n, place = min(departures.shape[1] // cycle, tuning.TREE_CYCLES), steps % cycle
    cycles = departures[:, -n * cycle :].reshape(-1, n, cycle)
    means = _weighted_means(cycles, np.ones((cycle, 1), np.float32))
    columns = {"last_cycle": _at(cycles[:, -1], place), "last_cycle_mean": means[:, -1]}
    if n == 1:
        return columns
    patterns = _weighted_means((cycles - means).mT, fading(n, tuning.TREE_PATTERN_HALF_LIVES))
    latest = max(2, int(cycle * tuning.DRIFT_CYCLES))
    drift = row_mean(departures[:, -latest:] - np.roll(departures, cycle, axis=1)[:, -latest:])[:, None]
    return columns | {
        "cycle_before": _at(cycles[:, -2], place),
        "cycle_change": means[:, -1] - means[:, -2],
        "recent_pattern": _at(patterns[..., 0], place),
        "usual_pattern": _at(patterns[..., 1], place),
        "drift": drift,
        "last_cycle_with_drift": columns["last_cycle"] + drift,
    }
