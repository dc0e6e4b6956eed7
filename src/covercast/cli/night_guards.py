"""Check a night's sales against those before it: their dates, ids, rows and volume, and what they restate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.cli.guards import Doubt, respelt
from covercast.cli.options import Guard
from covercast.core.arrays import Floats
from covercast.panel.frames import a_few
from covercast.panel.marks import STOCKOUT_COLUMN, closed_flags
from covercast.reading.flags import CLOSURE_NAMES
from covercast.reading.layout import JOINT, Layout
from covercast.reading.table import stamp

# A date is judged by so many earlier ones of its weekday and hour, if there are enough, with enough units.
_LIKE_DATES, _FEWEST_DATES, _FEWEST_UNITS = 12, 4, 30
# Sales under this share of a poor date's are no quiet day, and sales so many times the usual are in another unit.
_TOO_LOW, _TOO_HIGH = 0.25, 5
# A steady seller has at most this chance of no sale. Too many are missing if this share more are, and so many.
_STEADY, _TOO_MANY, _FEWEST_ITEMS = 0.25, 0.25, 3
# They must also be this share of all that usually sell, or a few ended promotions would do.
_NOTICEABLE = 0.06
_MOST_NAMED, _STILL_SETTLING = 5, 7
_LONG_WEEKEND, _YEAR, _WEEK = (pd.Timedelta(days, "D") for days in (5, 364, 7))


@dataclass(frozen=True)
class Stored:
    """The sales before tonight.

    Attributes:
        totals: The units on each date, without returns.
        since: Gives at least the rows from a date on, and one for each item.
    """

    totals: pd.Series
    since: Callable[[Any], pd.DataFrame]

    @classmethod
    def of(cls, rows: pd.DataFrame, layout: Layout) -> Self:
        return cls(rows[layout.target].clip(lower=0).groupby(rows[layout.time]).sum(), lambda _: rows)


@dataclass(frozen=True)
class NightCheck:
    """The stored rows and tonight's, each with one row for an item and time.

    Attributes:
        is_sparse: Whether an item with no row sold nothing.
        closures: The items and dates that plans have declared closed.
    """

    stored: Stored
    tonight: pd.DataFrame
    layout: Layout
    is_sparse: bool
    closures: pd.DataFrame | None

    def doubts(self) -> Iterator[Doubt]:
        yield from self._ids()
        yield from self._dates()
        yield from self._restated()
        dates = [self._totals.index[-1], *self._new_dates]
        found = {date: self._odd(date) for date in dates} if len(self._new_dates) else {}
        # More of what was odd the date before is one event, such as a shutdown.
        odd = [
            doubt
            for (earlier, before), (date, doubt) in pairwise(found.items())
            if doubt and not (before and before.guard == doubt.guard and self._is_like(date, earlier))
        ]
        yield from odd[:_MOST_NAMED]

    def _is_like(self, date: Any, other: Any) -> bool:
        low, high = sorted(self._recent[[date, other]].sum())
        return bool(high <= _TOO_HIGH * low)

    @property
    def _totals(self) -> pd.Series:
        return self.stored.totals

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return self.stored.since(min([*self._earlier_dates, *self.tonight[self.layout.time].unique()]))

    @cached_property
    def _earlier_dates(self) -> set[Any]:
        """Those that any of tonight's dates may be judged by."""
        dates = {self._totals.index[-1], *self._totals.index[self._totals > 0][-1:]}
        return dates.union(*map(self._like, [self._totals.index[-1], *self._new_dates]))

    @cached_property
    def _new_dates(self) -> pd.Index:
        dates = pd.Index(self.tonight[self.layout.time].unique()).sort_values()
        return dates[dates > self._totals.index[-1]]

    @cached_property
    def _recent(self) -> pd.DataFrame:
        """(items, dates) the sales of the earlier dates, and then tonight's."""
        rows = pd.concat(
            [
                self._rows.loc[self._rows[self.layout.time].isin(self._earlier_dates), self._columns],
                self.tonight.loc[self.tonight[self.layout.time].isin(self._new_dates), self._columns].astype(
                    {self.layout.target: float}
                ),
            ]
        )
        item, ids = pd.factorize(rows[self.layout.id])
        date, times = pd.factorize(rows[self.layout.time])
        sales = np.full((len(ids), len(times)), 0.0 if self.is_sparse else np.nan)
        sales[item, date] = rows[self.layout.target].clip(lower=0)
        return pd.DataFrame(sales, pd.Index(ids, dtype=object), times)

    @property
    def _columns(self) -> list[str]:
        return [self.layout.id, self.layout.time, self.layout.target]

    def _like(self, date: Any) -> pd.Index:
        earlier = self._totals.index[self._totals.index < date]
        if isinstance(date, pd.Timestamp) and len(earlier) > 1 and earlier[-1] - earlier[-2] < _WEEK:
            earlier = earlier[(earlier.dayofweek == date.dayofweek) & (earlier.hour == date.hour)]
        return earlier[-_LIKE_DATES:]

    def _ids(self) -> Iterator[Doubt]:
        known, came = (pd.Index(rows[self.layout.id].unique(), dtype=object) for rows in (self._rows, self.tonight))
        if (new := came.difference(known, sort=False)).empty:
            return
        latest = self._rows[self._rows[self.layout.time].isin(self._totals.index[self._totals > 0][-1:])]
        sellers = pd.Index(latest.loc[latest[self.layout.target] > 0, self.layout.id], dtype=object)
        gone = sellers.difference(came, sort=False)
        if twins := respelt(new, known.difference(came)):
            yield Doubt(Guard.ids, f"Tonight's file has {twins}, so each would become a second item.")
        elif len(self._new_dates) and 2 * min(len(new), len(gone)) >= max(len(came), len(sellers), _FEWEST_ITEMS):
            yield Doubt(
                Guard.ids,
                f"{len(new):,} of tonight's {len(came):,} ids are new, such as {new[0]!r}, and {len(gone):,} of the"
                f" {len(sellers):,} that last sold have no row, such as {gone[0]!r}.",
            )

    def _dates(self) -> Iterator[Doubt]:
        dates = self._totals.index[-1:].append(self._new_dates)
        sold = self._totals.index[self._totals > 0]
        if len(dates) < 2 or len(sold) < 2:
            return
        gaps, earlier = dates[1:] - dates[:-1], sold[1:] - sold[:-1]
        # Months differ in length, and a shop may shut for a long weekend.
        longest = 1.2 * earlier.to_series().quantile(0.99, "higher")
        if gaps.max() > (max(longest, _LONG_WEEKEND) if dates.dtype.kind == "M" else longest):
            before, after = dates[gaps.argmax() :][:2]
            ids = self.tonight.loc[self.tonight[self.layout.time] >= after, self.layout.id]
            yield Doubt(
                Guard.dates,
                f"No row falls between {stamp(before)} and {stamp(after)}, from which there are {len(ids):,}, for"
                f" {a_few(list(map(repr, ids.unique())))}. A date may be mistyped, or nights may be missing.",
            )

    def _restated(self) -> Iterator[Doubt]:
        keys, target = self._columns[:2], self.layout.target
        old = self._rows.loc[self._rows[self.layout.time].isin(self.tonight[self.layout.time].unique()), self._columns]
        both = old[old[target] > 0].merge(self.tonight[self._columns], on=keys, suffixes=("", "_tonight"))
        # One item's typo, or sales moved between items, are put right without a question.
        change = both[f"{target}_tonight"] - both[target]
        changes = {"items": 4 * change.abs() > both[target], "units": change, "differ": change != 0, "rows": 1}
        dates = pd.DataFrame(changes).groupby(both[keys[1]]).sum()
        # Most of an old date's rows differ where tonight's were given that date.
        is_misdated = (2 * dates["differ"] > dates["rows"]) & ~dates.index.isin(self._totals.index[-_STILL_SETTLING:])
        is_large = 3 * dates["units"].abs() > self._totals[dates.index]
        odd = dates[(dates["items"] >= _FEWEST_ITEMS) & (is_large | is_misdated)]
        if len(odd):
            rows = both[both[keys[1]] == odd.index[0]]
            yield Doubt(
                Guard.restated,
                f"Tonight's file changes much of what was stored for {a_few(list(map(stamp, odd.index)))}. On the"
                f" first, {rows[target].sum():,.0f} units would become {rows[f'{target}_tonight'].sum():,.0f}.",
            )

    def _odd(self, date: Any) -> Doubt | None:
        if len(like := self._like(date)) < _FEWEST_DATES:
            return None
        judged = (
            self._recent[date].notna()
            & self._recent[like].gt(0).any(axis=1)
            & ~self._recent.index.isin(self._excused(date))
        )
        sold, past = self._recent.loc[judged, date], self._recent.loc[judged, like]
        usual, total = past.mean(axis=1), past.sum().median()
        if total < _FEWEST_UNITS:
            return None
        then = f"on {stamp(date)}, where such a date usually has"
        sizes = (sold / past.where(past > 0).mean(axis=1))[sold > 0]
        if len(sizes) >= _FEWEST_ITEMS and sizes.median() > _TOO_HIGH and not self._was_so(date, sold.sum() / total):
            return Doubt(Guard.volume, f"{sold.sum():,.0f} units sold {then} {total:,.0f}. Is it the same unit?")
        n_usual = past.gt(0).sum().median()
        counts = f"{len(sizes):,} items sold {sold.sum():,.0f} units {then} {n_usual:,.0f} selling {total:,.0f}."
        if sold.sum() < _TOO_LOW * past.sum().quantile(0.2) and len(sold) >= _FEWEST_ITEMS:
            return None if self._was_so(date, sold.sum() / total) else Doubt(Guard.volume, counts)
        # On a quiet day every item sells less. In a file cut short, some steady sellers vanish and others sell on.
        none = np.maximum(past.eq(0).mean(axis=1), np.exp(-usual)) ** min(sold.sum() / usual.sum(), 1)
        latest = self._totals.index[self._totals > 0][-1]
        steady = (none <= _STEADY) & (self._recent.loc[judged, latest] > 0)
        missing = steady & (sold == 0)
        if (
            missing.sum() >= max(_FEWEST_ITEMS, _NOTICEABLE * n_usual)
            and missing.sum() - none[steady].sum() > _TOO_MANY * steady.sum()
        ):
            names = a_few(list(map(repr, usual[missing].sort_values(ascending=False).index)))
            return Doubt(Guard.rows, f"{counts} Of {steady.sum():,} steady sellers, there is no sale of {names}.")
        if len(self.layout.keys) > 1:
            places = pd.DataFrame({"sold": sold, "steady": steady}).groupby(sold.index.str.split(JOINT).str[0]).sum()
            if len(silent := places.index[(places["sold"] == 0) & (places["steady"] >= _FEWEST_ITEMS)]):
                return Doubt(Guard.rows, f"{counts} There is no sale in {self.layout.keys[0]} {a_few(list(silent))}.")
        return None

    def _excused(self, date: Any) -> list[Any]:
        """The items that are declared closed or out of stock."""
        rows, excused = self.tonight if date in self._new_dates else self._rows, []
        rows = rows[rows[self.layout.time] == date]
        for name in rows.columns.intersection([*CLOSURE_NAMES, STOCKOUT_COLUMN]):
            flags: Floats = pd.to_numeric(rows[name].astype(object), errors="coerce").to_numpy(float)
            excused += rows.loc[
                (flags if name == STOCKOUT_COLUMN else closed_flags(name, flags)) == 1, self.layout.id
            ].tolist()
        if self.closures is not None:
            excused += self.closures.loc[self.closures[self.layout.time] == date, self.layout.id].tolist()
        return excused

    def _was_so(self, date: Any, ratio: float) -> bool:
        """Whether sales moved about as far in that week of the year before, as at a holiday."""
        if not isinstance(date, pd.Timestamp) or self._totals.index[0] > date - _YEAR:
            return False
        around = self._totals[date - _YEAR - _WEEK / 2 : date - _YEAR + _WEEK / 2]
        before = self._totals[self._like(date - _YEAR - _WEEK)].median()
        return bool(around.min() <= 2 * ratio * before if ratio < 1 else 2 * around.max() >= ratio * before)
