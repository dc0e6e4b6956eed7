"""The periods around single cells of a panel."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from covercast import tuning
from covercast.core.arrays import Bools, Ints, in_chunks, row_mean

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


def memory(panel: Panel) -> int:
    """How many periods show what is usual for a series."""
    wanted = int(np.clip(panel.keys.calendar.periods_in(tuning.MEMORY_DAYS), *tuning.MEMORY_PERIODS))
    return min(wanted, max(int(panel.sizes.max()), tuning.MEMORY_PERIODS[0]))


def short_spell(panel: Panel) -> int:
    """A week, and a few periods. Anything shorter may be a night, a weekend or a holiday."""
    return max(tuning.PERSISTENCE, panel.keys.calendar.periods_in(tuning.SHORTEST_SILENCE))


def around(
    panel: Panel, values: NDArray[Any], rows: Ints, first: int, length: int, outside: float = 0.0
) -> NDArray[Any]:
    """(n, length) values from `first` periods after each cell on, with `outside` beyond its series."""
    series, positions = panel.series_of(rows), (rows + first)[:, None] + np.arange(length)
    window = values.take(positions, mode="clip")
    window[(positions < panel.offsets[series, None]) | (positions >= panel.offsets[series + 1, None])] = outside
    return window


def in_the_panel(panel: Panel, periods: Ints) -> Ints:
    """(2, n) about how many series sold in each period, and how many have a value then."""
    stride = 1 + len(panel.keys) // tuning.PANEL_SAMPLE
    series = panel.keys.training_order[::stride]

    def counts(at: slice) -> Ints:
        step = periods[at, None] - panel.start[series]
        real = (step >= 0) & (step < panel.sizes[series])
        rows = np.where(real, panel.offsets[series] + step, 0)
        known = real & panel.is_known[rows]
        return np.sum([known & (panel.y[rows] != 0), known], axis=2) * stride

    return in_chunks(counts, len(periods), len(series))


def has_new_features(panel: Panel, rows: Ints) -> Bools:
    """Whether a known-future feature, such as a first promotion, is well beyond all but two of its earlier values."""
    series, length = panel.series_of(rows), memory(panel)
    new = np.zeros(len(rows), bool)
    for feature in panel.feature_numbers(series, panel.period_of(rows, series) - length, length + 1):
        past, own = feature[:, :-1], feature[:, -1]
        deviation = np.sqrt(row_mean((past - row_mean(past)[:, None]) ** 2))
        near = [(side * (past - own[:, None]) >= -deviation[:, None]).sum(axis=1) for side in (1, -1)]
        like = np.where(
            np.isnan(own), np.isnan(past).sum(axis=1) - (length - panel.count_before(rows)).clip(0), np.minimum(*near)
        )
        new |= like < tuning.PERSISTENCE
    return new
