"""Intervals beside their outcomes, and how sure one can be of their coverage.

Series share each date's surprises, and one origin's errors run on for a horizon, so rows are far from
independent. The dates are therefore cut into a few blocks. The spread of coverage between blocks, raised for
what overlapping windows can hide of it, gives an effective sample size, and that gives Clopper-Pearson limits
(Korn and Graubard, 1998).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.metrics import covers, interval_scores, is_decided
from covercast.errors import InputError
from covercast.evaluation.intervals import Intervals

NOTABLE_TIES = 0.01
"""The share of outcomes on a bound past which coverage is visibly lifted."""
_TAIL = 0.025
_FEWEST_BLOCKS, _MOST_BLOCKS = 6, 20


def binomial_limits(share: Floats, n: Floats) -> tuple[Floats, Floats]:
    """95% Clopper-Pearson limits for a share of `n` independent trials; `n` need not be whole."""
    hits, misses = share * n, (1 - share) * n
    low, high = stats.beta.ppf(_TAIL, hits, misses + 1), stats.beta.isf(_TAIL, hits + 1, misses)
    return np.where(hits == 0, 0.0, low), np.where(misses == 0, 1.0, high)


class CoverageRecord:
    """The intervals whose outcomes are known.

    Attributes:
        series: each row's position in `ids`.
        date: each row's position in `times`, which rise.
        window: a number for each row's series and origin.
        step: each row's step, from 1.
    """

    def __init__(self, intervals: Intervals) -> None:
        table = intervals.table
        windows = table.groupby([name for name in ("id", "cutoff") if name in table], observed=True, sort=False)
        known = np.isfinite(table["y"].to_numpy())
        if not known.any():
            raise InputError(f"Pass actuals, or predictions that hold the column '{intervals.columns.target}'.")
        self.intervals = replace(intervals, table=table[known])
        self.levels = intervals.levels
        self.y: Floats = table["y"].to_numpy()[known]
        self.window: Ints = windows.ngroup().to_numpy()[known]
        self.step: Ints = windows["time"].rank(method="dense").to_numpy(np.int64)[known]
        self.series, self.ids = pd.factorize(table["id"][known])
        self.date, self.times = pd.factorize(table["time"][known], sort=True)

    @property
    def pit(self) -> Floats | None:
        """Each outcome's randomised rank in its distribution, if there was a distribution."""
        table = self.intervals.table
        return table["pit"].dropna().to_numpy() if "pit" in table else None

    @cached_property
    def n_blocks(self) -> int:
        """Blocks are a horizon long or more, unless that would leave too few."""
        horizons = len(self.times) // int(self.step.max())
        return min(max(horizons, _FEWEST_BLOCKS), _MOST_BLOCKS, len(self.times))

    @cached_property
    def overlap(self) -> float:
        """The factor by which the spread between blocks understates the variance of their mean.

        It is exact for dates that correlate as a random walk's errors do at the longest step, the worst that overlap
        alone can do: by `1 - lag / horizon`.
        """

        def variance_of_mean(length: float) -> float:
            lag = np.arange(1, min(length, int(self.step.max())))
            return (1 + 2 * ((1 - lag / length) * (1 - lag / self.step.max())).sum()) / length

        whole, block = variance_of_mean(len(self.times)), variance_of_mean(len(self.times) / self.n_blocks)
        return whole * (self.n_blocks - 1) / (block - whole) if self.n_blocks > 1 else 1.0

    @cached_property
    def block(self) -> Ints:
        """Each row's block of dates."""
        return self.date * self.n_blocks // len(self.times)

    def margin(self, values: Floats) -> float:
        """How far luck could have moved the mean of a value for each row, at 95%. One block alone cannot tell."""
        if self.n_blocks < 2:
            return np.inf
        sums = np.bincount(self.block, values - values.mean())
        variance = (sums**2).sum() / len(values) ** 2 * self.n_blocks / (self.n_blocks - 1)
        return float(stats.t.isf(_TAIL, self.n_blocks - 1) * np.sqrt(variance * self.overlap))

    def finite(self, level: float) -> Bools:
        """The rows with two finite bounds. The others cover by saying nothing, so no figure counts them."""
        low, high = self.intervals.bounds(level)
        return np.isfinite(low) & np.isfinite(high)

    def counted(self, level: float) -> Bools:
        """The finite rows that are known to be a hit or a miss."""
        return self.finite(level) & is_decided(self.y, self.intervals.ran_out, self.intervals.bounds(level)[1])

    def covered(self, level: float) -> Bools:
        return covers(self.y, *self.intervals.bounds(level)) & self.counted(level)

    def coverage(self, level: float, group: Ints | None = None) -> pd.DataFrame:
        """A row for each group from 0 up, with NaN where its rows cannot tell.

        The columns are `n` counted intervals, the means of their `interval_scores`, the 95% limits `low` and `high`
        of their coverage, the share of outcomes exactly `on_bound`, and `n_dates`, the distinct outcomes, which no
        group is worth more than.
        """
        group = np.zeros(len(self.y), np.int64) if group is None else group
        size, rows = int(group.max()) + 1, self.counted(level)
        low, high = (bound[rows] for bound in self.intervals.bounds(level))
        y, group, series, date = self.y[rows], group[rows], self.series[rows], self.date[rows]
        block = self.block[rows]
        cell, shape = group * self.n_blocks + block, (size, self.n_blocks)
        counts = np.bincount(cell, minlength=size * self.n_blocks).reshape(shape)
        hits = np.bincount(cell[self.covered(level)[rows]], minlength=counts.size).reshape(shape)

        def distinct(when: Ints) -> Ints:
            return np.bincount(pd.unique((when * len(self.ids) + series) * size + group) % size, minlength=size)

        n, n_dates = counts.sum(axis=1), distinct(date)
        values = {**interval_scores(y, low, high, level), "on_bound": (y == low) | (y == high)}
        with np.errstate(divide="ignore", invalid="ignore"):
            means = {name: np.bincount(group, each, size) / n for name, each in values.items()}
            worth = _effective_size(hits, counts, distinct(block)) / self.overlap
            limits = binomial_limits(means["coverage"], np.minimum(worth, n_dates))
        return pd.DataFrame({"n": n, "low": limits[0], "high": limits[1], **means, "n_dates": n_dates})

    def clustering(self, level: float) -> float:
        """How many dates of one window are worth one independent trial, as misses come in runs."""
        rows = self.counted(level)
        if not rows.any():
            return 1.0
        surprise = self.covered(level)[rows] - level / 100
        return max(1.0, (np.bincount(self.window[rows], surprise) ** 2).sum() / (surprise**2).sum())

    def only(self, rows: Bools) -> CoverageRecord:
        """The record as if only these rows' outcomes were known."""
        return CoverageRecord(
            replace(self.intervals, table=self.intervals.table.assign(y=np.where(rows, self.y, np.nan)))
        )

    def rolling(self, level: float, window: int) -> Floats:
        """The coverage over the `window` dates that end at each of `times`."""
        counts = {"hits": self.covered(level), "n": self.counted(level)}
        sums = pd.DataFrame({name: np.bincount(self.date, v) for name, v in counts.items()}).rolling(window).sum()
        return (sums["hits"] / sums["n"]).to_numpy()


def _effective_size(hits: Ints, counts: Ints, n_runs: Ints) -> Floats:
    """How many independent trials each group's (groups, blocks) counts are worth; NaN for a single block.

    Args:
        hits: the covered rows.
        counts: all rows.
        n_runs: the distinct pairs of series and block, which stand in when all rows hit or all miss.
    """
    n = counts.sum(axis=1)
    share = hits.sum(axis=1) / n
    # Blocks of unequal size count for less than their number.
    blocks = n**2 / (counts**2).sum(axis=1)
    variance = ((hits - share[:, None] * counts) ** 2).sum(axis=1) / n**2 * blocks / (blocks - 1)
    size = np.where(share * (1 - share) > 0, share * (1 - share) / variance, n_runs)
    unsure = (stats.norm.isf(_TAIL) / stats.t.isf(_TAIL, np.maximum(blocks - 1, 1))) ** 2
    return np.where(blocks > 1.5, size * unsure, np.nan)
