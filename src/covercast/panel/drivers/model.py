"""A panel's drivers, as each forecast could know them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covercast import tuning
from covercast.core.arrays import NEVER, Bools, Ints, Reals, in_chunks
from covercast.core.threads import WORTH_THREADS, side_by_side
from covercast.panel.drivers.closings import closings
from covercast.panel.drivers.dates import FEAST, Dates
from covercast.panel.drivers.encoding import Encoding
from covercast.panel.drivers.openings import openings
from covercast.panel.drivers.responses import effect_of
from covercast.panel.drivers.vintage import Vintage, has_seasons

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


def _memory(panel: Panel) -> int:
    return int(np.clip(panel.keys.calendar.periods_in(tuning.DRIVER_DAYS), *tuning.DRIVER_PERIODS))


def relevant_span(panel: Panel) -> int:
    """How many of the latest periods are learned and tested on. Seasons and noise were different long ago."""
    return int(tuning.RELEVANT_MEMORIES * _memory(panel)) if has_seasons(panel) else NEVER


def fit_vintages(panel: Panel, input_size: int | None = None) -> tuple[Vintage, ...]:
    """Today's, and earlier ones, so that no forecast in training or in a backtest knows its outcome through them."""
    end, most = int(panel.end.max()), _memory(panel)
    span = min(np.median(panel.end - panel.launch + 1), relevant_span(panel))
    cuts = sorted({end - int(np.ceil(share * span)) for share in tuning.VINTAGES})
    fit = partial(Vintage.fit, panel, most=min(most, input_size or most))
    vintages = list(filter(None, side_by_side(fit, cuts) if len(panel.y) > WORTH_THREADS else map(fit, cuts)))
    return (*vintages[:-1], *(newest.keeping_own(panel) for newest in vintages[-1:]))


@dataclass(frozen=True)
class Driven:
    """What drivers do to P forecasts, over L past periods and H steps: `demand = level * factor + shift`.

    Attributes:
        factor: (P, L + H).
        shift: (P, L + H), in the target's units.
        doubt: (P, H) how far off each step may be, as a share of it, because an event has seldom or never been seen.
        n_seen: (P, 1) the periods that the drivers were learned from.
        leverage: (P, 1) the share of the history's noise that they took for a pattern, which flatters past errors.
    """

    factor: Reals
    shift: Reals
    doubt: Reals
    n_seen: Reals
    leverage: Reals

    def take(self, rows: slice | Ints) -> Driven:
        return Driven(self.factor[rows], self.shift[rows], self.doubt[rows], self.n_seen[rows], self.leverage[rows])


@dataclass(frozen=True)
class Drivers:
    """The vintages of one panel, with each series' own effects worked out when they are first needed."""

    panel: Panel
    _own: dict[int, Reals] = field(default_factory=dict)

    def of(self, series: Ints, origin: Ints, past: Reals, future: Reals, responses_at: int | None = None) -> Driven:
        """For forecasts from these origins, given their (K, P, L) past and (K, P, H) future features.

        With `responses_at`, all have the responses to features that were known at that period.
        """
        panel, n_past, horizon = self.panel, past.shape[2], future.shape[2]
        vintages, shape = panel.vintages or (), (len(series), n_past + horizon)
        latest = self._serving(series, origin)
        effects: dict[bool, Reals] = defaultdict(lambda: np.zeros(shape, np.float32))
        doubt = np.zeros((len(series), horizon), np.float32)
        for number, rows in _by_vintage(latest):
            vintage = vintages[number] if number >= 0 else None
            doubt[rows] = self._first_times(vintage, origin[rows], horizon)
            if vintage is not None and vintage.seasons is not None:
                own, which = self._own_effects(number, series[rows])
                effect, rare = self._calendar(vintage, own, which, origin[rows], n_past, horizon)
                effects[vintage.is_additive][rows] += effect * own[which, :1]
                doubt[rows] = np.hypot(doubt[rows], 0 if vintage.is_additive else rare * own[which, :1])
        for number, rows in _by_vintage(latest if responses_at is None else self._latest(0 * origin + responses_at)):
            if number >= 0 and (responses := vintages[number].responses) is not None:
                (own, which), is_additive = self._own_effects(number, series[rows]), vintages[number].is_additive
                sizes = own[which, 1 : 1 + len(responses.variance)]
                effect = _of_features(responses.encoding, sizes, past, future, rows, is_additive)
                effects[is_additive][rows] += effect * own[which, :1]
        centred = {kind: each - each[:, :n_past].mean(axis=1, keepdims=True) for kind, each in effects.items()}
        factor = np.exp(np.clip(centred.get(False, 0.0), *tuning.LOG_EFFECT_RANGE))
        shift: Reals = centred.get(True, np.zeros(1))
        if has_seasons(panel) and (opening := openings(panel, series, origin, horizon)).any():
            shift = np.pad(opening, ((0, 0), (n_past, 0))) + shift
            doubt[opening > 0] = tuning.REPEAT_DOUBT / 2
        if (shut := closings(panel, series, origin, horizon)).any():
            shut = np.pad(shut, ((0, 0), (n_past, 0)))
            factor, shift = np.where(shut, np.exp(tuning.LOG_EFFECT_RANGE[0]), factor), shift * ~shut
        n_seen = np.array([*(each.length for each in vintages), 1.0])[latest, None]
        leverage = np.array([*(each.seasons.leverage if each.seasons else 0.0 for each in vintages), 0.0])[latest, None]
        return Driven(np.broadcast_to(factor, shape), np.broadcast_to(shift, shape), doubt, n_seen, leverage)

    def work_out(self, series: Ints, origin: Ints) -> None:
        """The own effects that these forecasts need. Left to threads, their rounding would depend on the timing."""
        vintages = self.panel.vintages or ()
        for number, rows in _by_vintage(self._serving(series, origin)) if vintages else ():
            if number >= 0 and (vintages[number].seasons or vintages[number].responses):
                self._own_effects(number, series[rows])

    def slips(self, series: Ints, future: Reals) -> Bools:
        """(K, n, H) the planned features, after these series' ends, that are not believed."""
        panel, n_past = self.panel, tuning.TREE_WINDOW
        if not panel.vintages or (responses := panel.vintages[-1].responses) is None:
            return np.zeros(future.shape, bool)
        past = panel.feature_numbers(series, panel.end[series] - n_past + 1, n_past)
        return responses.encoding.slips(np.concatenate([past, future], axis=2), n_past)[..., n_past:]

    def _serving(self, series: Ints, origin: Ints) -> Ints:
        # A series that is a little behind the others has no later values for the newest vintage to give away.
        return self._latest(np.where(origin >= self.panel.end[series], NEVER, origin))

    def _latest(self, periods: Ints) -> Ints:
        """The number of the newest vintage that was known at each period, or -1."""
        return np.searchsorted([each.cut for each in self.panel.vintages or ()], periods, side="right") - 1

    def _own_effects(self, number: int, series: Ints) -> tuple[Reals, Ints]:
        """Those of the distinct series, and which of them each is."""
        panel, (distinct, which) = self.panel, np.unique(series, return_inverse=True)
        vintage, held = (panel.vintages or ())[number], self._own.get(number)
        if vintage.own_effects is not None:
            return vintage.own_effects[distinct], which
        missing = distinct if held is None else distinct[np.isnan(held[distinct, 0])]
        if len(missing):
            found = vintage.own(panel, missing)
            held = self._own.setdefault(number, np.full((len(panel.keys), found.shape[1]), np.nan, np.float32))
            held[missing] = found
        return self._own[number][distinct], which

    def _calendar(
        self, vintage: Vintage, own: Reals, which: Ints, origin: Ints, n_past: int, horizon: int
    ) -> tuple[Reals, Reals]:
        """(P, L + H) the calendar's effect, and (P, H) the doubt in the part of it that was seldom seen."""
        panel, start = self.panel, origin - origin.min()
        dates = Dates(panel.keys.calendar, int(origin.min()) - n_past + 1, int(start.max()) + n_past + horizon)
        blocks, years = vintage.blocks(panel, dates), vintage.length / panel.keys.calendar.periods_in(tuning.YEAR)
        # A sharp peak in the year is an event that nobody has named.
        is_sharp = [
            wave.cycle in ("year", "52 weeks") and wave.harmonics[0] >= tuning.SHARP_HARMONIC
            for wave in vintage.waves(panel)
        ]
        rarity = [*np.divide(is_sharp, max(round(years), 1)), *(1 / n for n in vintage.events.values())]
        columns = np.hstack(blocks).T
        effects = own[:, -len(columns) :].astype(np.float32)
        rare = (effects * np.repeat(rarity, [block.shape[1] for block in blocks]).astype(np.float32)) @ columns[
            :, n_past:
        ]
        effect = sliding_window_view(effects @ columns, n_past + horizon, axis=1)[which, start]
        return effect, tuning.REPEAT_DOUBT * np.abs(sliding_window_view(rare, horizon, axis=1)[which, start]).clip(
            max=1
        )

    def _first_times(self, vintage: Vintage | None, origin: Ints, horizon: int) -> Reals | float:
        """(P, H) the doubt around the user's events and a country's holidays that the vintage has never seen."""
        if (events := self.panel.events) is None:
            return 0.0
        start = origin - origin.min()
        dates = Dates(self.panel.keys.calendar, int(origin.min()) + 1, int(start.max()) + horizon)
        doubt = np.zeros(dates.length)
        for name, days in dates.events(events).items():
            is_declared = events.country is not None or name in events.days
            if is_declared and name not in (vintage.events if vintage else ()):
                is_great = name in events.days or FEAST.search(name)
                spells = dates.around(days, tuning.FEAST_DOUBT if is_great else tuning.HOLIDAY_DOUBT)
                doubt = np.maximum(doubt, spells.sum(axis=1))
        return sliding_window_view(doubt, horizon)[start]


def _by_vintage(numbers: Ints) -> list[tuple[int, Ints]]:
    return [(number, np.flatnonzero(numbers == number)) for number in np.unique(numbers).tolist()]


def _of_features(
    encoding: Encoding, responses: Reals, past: Reals, future: Reals, rows: Ints, is_additive: bool
) -> Reals:
    """(rows, L + H) the effect of these rows' features."""

    def effect(at: slice) -> Reals:
        features = np.concatenate([past[:, rows[at]], future[:, rows[at]]], axis=2)
        return effect_of(responses[at], encoding.columns(features, past.shape[2]), is_additive).T

    return in_chunks(effect, len(rows), responses.shape[1] * (past.shape[2] + future.shape[2])).T
