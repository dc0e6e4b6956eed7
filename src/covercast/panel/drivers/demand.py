"""The history that drivers are learned from, with every series on one scale."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from covercast import tuning
from covercast.core.arrays import Bools, Ints, Reals, row_mean
from covercast.panel.knowledge.kinds import is_count, is_signed
from covercast.panel.knowledge.windows import short_spell

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True)
class RelativeDemand:
    """Each series' demand over its mean size, on dates that all share.

    Attributes:
        values: (n, periods) zero where there is none.
        seen: (n, periods) one where there is demand to go by.
        size: (n, 1) the mean absolute demand, or zero.
        grain: (n, 1) one unit of a count on this scale, and zero for anything else.
        is_signed: (n,) whether a series goes below zero in earnest.
        is_additive: whether effects add to the level, in sizes. Otherwise they are the logs of factors.
    """

    values: Reals
    seen: Reals
    size: Reals
    grain: Reals
    is_signed: Bools
    is_additive: bool = True

    @classmethod
    def of(cls, panel: Panel, series: Ints, last: int, length: int) -> Self:
        at = np.full(len(series), last)
        demand, signed = panel.knowledge.evidence(series, at, length), is_signed(panel, series, at)
        # Returns are no demand.
        np.maximum(demand, np.where(signed, -np.inf, 0)[:, None], out=demand)
        _without_outages(demand, panel, series, last)
        size = row_mean(np.abs(demand))[:, None]
        inverse = 1 / np.where(size > 0, size, np.inf)
        seen = np.isfinite(demand) & (size > 0)
        values, grain = np.where(seen, demand * inverse, 0), is_count(panel, series, at)[:, None] * inverse
        return cls(values.astype(np.float32), seen.astype(np.float32), size, grain.astype(np.float32), signed)

    def linked(self, is_additive: bool) -> Self:
        """For effects of that kind. Factors mean nothing to a signed series, so it is then left out."""
        kept = (is_additive | ~self.is_signed)[:, None]
        return replace(self, values=self.values * kept, seen=self.seen * kept, is_additive=is_additive)

    def without(self, cells: tuple[Ints, Ints]) -> Self:
        if not len(cells[0]):
            return self
        values, seen = self.values.copy(), self.seen.copy()
        values[cells] = seen[cells] = 0
        return replace(self, values=values, seen=seen)

    def expected(self, effect: Reals, width: int | None = None) -> Reals:
        """(n, periods) the effect, on the level that a centred window of this width shows, or the whole history."""
        if self.is_additive:
            return effect + local_mean((self.values - effect) * self.seen, self.seen, width)
        factor = np.exp(effect)
        return factor * local_mean(self.values, factor * self.seen, width)


def _without_outages(demand: Reals, panel: Panel, series: Ints, last: int) -> None:
    """Blank the absurd runs of zeros. One is a season only if the same dates of another year were as quiet."""
    silent = panel.knowledge.silences.holds(series, last, demand.shape[1])
    rows, year = np.flatnonzero(silent.any(axis=1)), panel.keys.calendar.periods_in(tuning.YEAR)
    known = np.isfinite(values := demand[rows])
    recent = spell_mean(panel, values, known)
    quiet = np.pad(known & (recent <= tuning.STOPPED_SHARE * row_mean(values)[:, None]), ((0, 0), (year, year)))
    demand[rows] = np.where(silent[rows] & ~quiet[:, : -2 * year] & ~quiet[:, 2 * year :], np.nan, values)


def local_mean(values: Reals, weights: Reals, width: int | None) -> Reals:
    """The sum of values over that of weights, in a centred window along the last axis; zero where it is empty."""
    top, bottom = (
        each.mean(axis=-1, keepdims=True) if width is None else uniform_filter1d(each, width, mode="constant")
        for each in (values, weights)
    )
    return top / np.where(bottom > 1e-6, bottom, np.inf)


def spell_mean(panel: Panel, values: Reals | Bools, known: Bools) -> Reals:
    """The mean of the known values in the short spell around each period."""
    return local_mean(np.where(known, values, 0.0), 1.0 * known, short_spell(panel) | 1)


def level_span(panel: Panel) -> int:
    """How many periods show a level, or a silence."""
    return max(panel.keys.calendar.periods_in(tuning.SHIFT_DAYS), tuning.PERSISTENCE)


def inherited(shared: list[Reals], groups: list[Ints]) -> Reals:
    """(n, columns) what the effects of each series' groups add up to. A group that is new has none."""
    parts = zip(shared, groups, strict=True)
    return np.sum([np.pad(each, ((0, 1), (0, 0)))[np.minimum(group, len(each))] for each, group in parts], axis=0)
