"""The drivers as they could be known on one date."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Ints, Reals, hashed_uniform, in_chunks
from covercast.core.frozen import Frozen
from covercast.panel.drivers.dates import Dates, Wave, waves_for
from covercast.panel.drivers.demand import RelativeDemand, level_span
from covercast.panel.drivers.encoding import Encoding
from covercast.panel.drivers.regression import Regression
from covercast.panel.drivers.responses import Responses, effect_of
from covercast.panel.drivers.seasons import Seasons

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


@dataclass(frozen=True, eq=False)
class Vintage(Frozen):
    """What the panel and its groups had shown. Each series' own part follows from that and from its history.

    Attributes:
        cut: the last period that it saw.
        length: how many periods it saw.
        groupings: the static columns that put series in groups, from the coarsest.
        is_additive: whether effects add to the level, and do not multiply it.
        events: how often it saw each event, by name. Those that it never saw are left out.
        own_effects: `own` for every series, kept by the vintage that each night's forecast reads.
    """

    cut: int
    length: int
    groupings: tuple[str, ...]
    is_additive: bool
    events: Mapping[str, int] = field(default_factory=dict)
    responses: Responses | None = None
    seasons: Seasons | None = None
    own_effects: Reals | None = None

    @classmethod
    def fit(cls, panel: Panel, cut: int, most: int) -> Self | None:
        """From the `most` periods up to a cut; None if too few of them have been on sale."""
        keys, order = panel.keys, panel.keys.training_order
        series = order[((panel.launch <= cut) & (panel.end > cut - most))[order]]
        length = min(most, cut - int(panel.launch[series].min(initial=cut)) + 1)
        if length < tuning.TREND_WIDTH:
            return None
        wanted = tuning.DRIVER_CELLS / (length * (1 + len(keys.columns.dynamic) * tuning.FEATURE_COST))
        drawn = hashed_uniform(keys.hashes[series], np.zeros_like(series))
        series = series[drawn < max(wanted, tuning.PRIOR_SERIES) / len(series)]
        sizes = {name: len(np.unique(keys.groups([name])[series])) for name in sorted(keys.columns.static, key=str)}
        groupings = sorted((name for name, n in sizes.items() if 2 <= n <= len(series) / 2), key=sizes.__getitem__)
        demand = RelativeDemand.of(panel, series, cut, length)
        self = cls(cut, length, tuple(groupings[: tuning.MOST_GROUPINGS]), bool(demand.is_signed.mean() > 0.5))
        self, effect = self._with_responses(panel, series, demand)
        if not has_seasons(panel):
            return self
        dates = self._dates(panel)
        seen = {name: dates.n_times(days) for name, days in dates.events(panel.events).items()}
        self = replace(self, events={name: n for name, n in seen.items() if n})
        if not (blocks := self.blocks(panel, dates)):
            return self
        linked, groups = self._if_open(panel, series, demand.linked(self.is_additive)), self._groups(panel, series)
        return replace(self, seasons=Seasons.fit(linked, effect, Regression(blocks), groups, level_span(panel)))

    def own(self, panel: Panel, series: Ints) -> Reals:
        """(n, ...) each series' unit of effects, then its responses, and then its effects of the calendar."""
        width = self.length * (1 + 2 * len(panel.keys.columns.dynamic))
        regression = None if self.seasons is None else Regression(self.blocks(panel, self._dates(panel)))
        groups = self._groups(panel, series)

        def part(at: slice) -> Reals:
            return self._own(panel, series[at], [each[at] for each in groups], regression).T

        return in_chunks(part, len(series), width).T

    def keeping_own(self, panel: Panel, restated: Ints | None = None) -> Self:
        """With the own effects of all series. Those that it holds stay, unless `restated` is within its dates."""
        if self.responses is None and self.seasons is None:
            return self
        if (held := self.own_effects) is None or restated is None:
            return replace(self, own_effects=self.own(panel, np.arange(len(panel.keys))))
        if not len(stale := np.flatnonzero((restated <= self.cut) | (np.arange(len(restated)) >= len(held)))):
            return self
        effects = np.pad(held, ((0, len(restated) - len(held)), (0, 0)))
        effects[stale] = self.own(panel, stale)
        return replace(self, own_effects=effects)

    def _own(self, panel: Panel, series: Ints, groups: list[Ints], regression: Regression | None) -> Reals:
        demand = RelativeDemand.of(panel, series, self.cut, self.length).linked(self.is_additive)
        effect = np.zeros_like(demand.values)
        parts = [demand.size if self.is_additive else 1.0 * ~demand.is_signed[:, None]]
        if self.responses is not None:
            columns = self.responses.encoding.columns(self._features(panel, series), self.length)
            parts.append(self.responses.of(demand, columns, groups))
            effect = effect_of(parts[-1], columns, self.is_additive)
        if self.seasons is not None and regression is not None:
            parts.append(self.seasons.of(self._if_open(panel, series, demand), effect, regression, groups))
        return np.hstack(parts, dtype=np.float32)

    def waves(self, panel: Panel) -> list[Wave]:
        return waves_for(panel.keys.calendar.days or 1, self.length)

    def blocks(self, panel: Panel, dates: Dates) -> list[Reals]:
        """The calendar's regressors on some dates: the waves, and then the events."""
        found = dates.events(panel.events)
        return dates.waves(self.waves(panel)) + [
            dates.around(found.get(name), tuning.EVENT_SPELLS) for name in self.events
        ]

    def _with_responses(self, panel: Panel, series: Ints, demand: RelativeDemand) -> tuple[Self, Reals]:
        """Features multiply a count. A measurement gets effects that add, if those fit clearly better."""
        keys, best, least = panel.keys, (self, np.zeros_like(demand.values)), np.inf
        if not keys.columns.dynamic:
            return best
        features, groups = self._features(panel, series), self._groups(panel, series)
        width = max(keys.calendar.periods_in(tuning.RESPONSE_DAYS), tuning.RESPONSE_PERIODS) | 1
        kinds = [True] if self.is_additive else [False] if (demand.grain > 0).mean() > 0.5 else [False, True]
        for is_additive in kinds:
            if (encoding := Encoding.fit(keys, features, is_additive)) is None:
                break
            linked, columns = demand.linked(is_additive), encoding.columns(features, self.length)
            responses = Responses.fit(linked, encoding, columns, groups, width)
            effect = effect_of(responses.of(linked, columns, groups), columns, is_additive)
            loss = float((np.abs(linked.values - linked.expected(effect, width)) * linked.seen).sum())
            loss /= max(float(linked.seen.sum()), 1)
            if loss < least * tuning.ADDITIVE_LOSS:
                best, least = (replace(self, is_additive=is_additive, responses=responses), effect), loss
        return best

    def _if_open(self, panel: Panel, series: Ints, demand: RelativeDemand) -> RelativeDemand:
        """A feature may flag a shut day, but a season would spread its zeros over the open days around it."""
        return demand.without(panel.knowledge.shut_days.holds(series, np.full(len(series), self.cut), self.length))

    def _dates(self, panel: Panel) -> Dates:
        return Dates(panel.keys.calendar, self.cut - self.length + 1, self.length)

    def _features(self, panel: Panel, series: Ints) -> Reals:
        return panel.feature_numbers(series, np.full(len(series), self.cut - self.length + 1), self.length)

    def _groups(self, panel: Panel, series: Ints) -> list[Ints]:
        return [np.zeros_like(series), *(panel.keys.groups([name])[series] for name in self.groupings)]


def has_seasons(panel: Panel) -> bool:
    """Periods from a day to a quarter. Shorter ones hold no year, and the baselines know their days and weeks."""
    calendar = panel.keys.calendar
    return calendar.cycle in ("week", "year") and calendar.season > 1
