"""Lay rows out as series without gaps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covercast.core.arrays import NEVER, Bools, Floats, Ints, offsets_of, ranges
from covercast.errors import InputError
from covercast.limits import MAX_FILLED_ROWS
from covercast.panel.frames import Array, array_of
from covercast.panel.keys import Keys, appended
from covercast.panel.marks import ABSENT, CLOSED, Marks, closures_in
from covercast.panel.panel import Panel

# A silence in every series points to a mistyped date if it is unusual and only a date or two lie beyond it,
# or if it is longer than all the data.
_SHORT_SILENCE, _LONG_SILENCE = 10, 300


@dataclass(frozen=True)
class Observations:
    """Observations in any order. Of a restated value's old marks, those that are not `stated` anew are kept."""

    series: Ints
    period: Ints
    y: Floats
    features: pd.DataFrame | Mapping[str, pd.Series]
    marks: Marks | None = None
    stated: int = 0


def assemble(keys: Keys, rows: Observations, gaps: str, name: str, base: Panel | None = None) -> Panel:
    """A panel of `rows`, laid over `base` if there is one. `gaps` may also be "missing": unknown, but not extended."""
    start, end = np.full(len(keys), NEVER), np.full(len(keys), -NEVER)
    np.minimum.at(start, rows.series, rows.period)
    np.maximum.at(end, rows.series, rows.period)
    n_old = 0 if base is None else len(base.y)
    if base is not None:
        old = np.flatnonzero(base.sizes)
        start[old], end[old] = np.minimum(start[old], base.start[old]), np.maximum(end[old], base.end[old])
    empty = start == NEVER
    fills = gaps in ("zero", "unknown")
    # An extract that omits days omits them at the end too, and has none for an item that is not yet on sale.
    end[:] = end.max() if fills else end
    awaited = np.flatnonzero(base.is_new) if base is not None and gaps != "missing" else np.zeros(0, np.int64)
    end[np.setdiff1d(awaited, rows.series) if len(awaited) else awaited] = end.max()
    start[empty], end[empty] = 0, -1
    offsets = offsets_of(end - start + 1)
    if offsets[-1] > n_old + len(rows.y) or (fills and len(rows.y)):
        _check_gaps(keys, rows, base, int(offsets[-1]) - n_old - len(rows.y), gaps, name)

    source = np.full(offsets[-1], -1)
    if base is not None:
        source[ranges(offsets[old] + base.start[old] - start[old], base.sizes[old])] = np.arange(n_old)
    position = (offsets[:-1] - start)[rows.series] + rows.period
    own, replaced = np.arange(n_old, n_old + len(position)), None if base is None else source[position]
    source[position] = own
    repeated = source[position] != own
    if repeated.any():
        raise InputError(
            f"{name} has duplicate rows for the same '{keys.columns.id}' and '{keys.columns.time}': "
            f"{keys.describe(rows.series[repeated], rows.period[repeated])}. Sum or drop them."
        )
    absent = source < 0
    y = (rows.y if base is None else np.concatenate([base.y, rows.y]))[source]
    features = {
        column: array_of(values if base is None else appended(base.features[column], values)).take(source)
        for column, values in rows.features.items()
    }
    marks = _marks(rows, base, replaced)
    marks = absent * ABSENT if marks is None else np.where(absent, ABSENT, marks[source])
    table = pd.DataFrame(features, index=pd.RangeIndex(len(y)), copy=False)
    panel = Panel(keys, start, offsets, y, table, marks if marks.any() else None)
    panel = panel if base is None else panel.following(base)
    if absent.any():
        _fill(panel, absent, _before_first_row(panel, rows, awaited), gaps, name)
    if base is not None and gaps == "error":
        _check_follows_on(keys, rows, int(base.end.max()), name)
    return panel


def _marks(rows: Observations, base: Panel | None, replaced: Ints | None) -> Marks | None:
    """The marks of the base and then of the rows, each of which `replaced` a position in the base, or -1."""
    if base is None or replaced is None or (base.marks is None and rows.marks is None):
        return rows.marks
    old = np.zeros(len(base.y), np.uint8) if base.marks is None else base.marks
    kept = np.where(replaced < 0, 0, old[replaced] & ~(ABSENT | np.uint8(rows.stated))).astype(np.uint8)
    return np.concatenate([old, kept if rows.marks is None else kept | rows.marks])


def _before_first_row(panel: Panel, rows: Observations, series: Ints) -> Ints:
    """The positions of these series that come before any of the rows."""
    first = panel.end + 1
    if len(series):
        np.minimum.at(first, rows.series, rows.period)
    return panel.rows(series, panel.start[series], (first - panel.start)[series])


def first_changes(old: Panel, new: Panel) -> Ints:
    """For each series, the first period whose stored values were restated; far ahead if there is none."""
    series = np.arange(len(old.keys))
    positions = new.rows(series, old.start, old.sizes)
    changed = _differ(old.y, new.y[positions])
    if new.marks is not None or old.marks is not None:
        before, now = (
            0 if marks is None else marks[at] & ~ABSENT
            for marks, at in ((old.marks, slice(None)), (new.marks, positions))
        )
        changed |= before != now
    for column, values in old.feature_arrays.items():
        changed |= _differ(values, new.feature_arrays[column].take(positions))
    at = np.flatnonzero(changed)
    owner = old.series_of(at)
    first = np.full(len(new.keys), NEVER)
    np.minimum.at(first, owner, old.period_of(at, owner))
    backfilled = series[new.start[series] < old.start]
    first[backfilled] = new.start[backfilled]
    return first


def _differ(before: Array, after: Array) -> Bools:
    """Where values differ. Two blanks do not."""
    if isinstance(before.dtype, pd.CategoricalDtype):
        return np.asarray(before.codes != after.codes)
    unequal = before != after
    unequal = unequal if isinstance(unequal, np.ndarray) else unequal.to_numpy(bool, na_value=True)
    return np.asarray(unequal & ~(pd.isna(before) & pd.isna(after)) if unequal.any() else unequal)


def _check_gaps(keys: Keys, rows: Observations, base: Panel | None, n_missing: int, gaps: str, name: str) -> None:
    """Refuse to fill too much, or to fill up to a date that stands far from all the others."""
    seen = pd.unique(rows.period)
    if base is not None:
        sold = pd.unique(ranges(base.start, base.sizes)[base.nonzero])
        seen = np.concatenate([seen, sold, [base.start.min(), base.end.max()]])
    seen = np.unique(seen)
    silences = np.diff(seen, append=seen[-1])
    at = int(silences.argmax())
    usual = np.delete(silences, at).max(initial=1)
    is_new = base is None or not base.start.min() <= seen[at] < base.end.max()
    lone = min(at + 1, len(seen) - at - 1) <= 2 and silences[at] > max(_SHORT_SILENCE, 5 * usual)
    vast = silences[at] > max(_LONG_SILENCE, len(seen), 20 * np.median(silences))
    if n_missing > MAX_FILLED_ROWS or (is_new and (lone or vast) and gaps in ("zero", "unknown")):
        before, after = keys.calendar.times(seen[[at, min(at + 1, len(seen) - 1)]]).astype(str)
        raise InputError(
            f"{name} is missing {n_missing:,} dates inside its series, and has no row at all between {before} and "
            f"{after} in column '{keys.columns.time}'. Look for a mistyped date; if the dates are right, add one "
            f"series' zeros or blanks for those between. At most {MAX_FILLED_ROWS:,} rows are filled in."
        )


def _check_follows_on(keys: Keys, rows: Observations, end: int, name: str) -> None:
    """A new series has no earlier rows for a gap to show against, so a mistyped date would move the clock on."""
    seen = np.unique(np.append(rows.period[rows.period > end], end))
    jumps = np.flatnonzero(np.diff(seen) > _SHORT_SILENCE)
    if len(jumps):
        stray = rows.period > seen[jumps[0]]
        raise InputError(
            f"A new series in {name} is dated {keys.describe(rows.series[stray], rows.period[stray])}, but no series "
            "has a row for the dates before that. Correct the date, or send the dates between first."
        )


def _fill(panel: Panel, absent: Bools, awaited: Ints, gaps: str, name: str) -> None:
    """Finish a panel that is still being built. Absent cells that are `awaited` are unknown in any case."""
    period = ranges(panel.start, panel.sizes)
    missing = absent.copy()
    missing[awaited] = False
    if gaps == "error" and missing.any():
        series = panel.series_of(np.flatnonzero(missing))
        raise InputError(
            f"{name} is missing dates in column '{panel.keys.columns.time}' at the frequency "
            f"{panel.keys.calendar.freq!r}: {panel.keys.describe(series, period[missing])}. Add those rows, "
            'or pass gaps="zero" for days with no sale, or gaps="unknown" for days with no record.'
        )
    panel.y[absent] = np.where(missing[absent] & (gaps == "zero"), 0.0, np.nan)
    if panel.features.columns.empty:
        return
    present = np.flatnonzero(~absent)
    previous = np.maximum.accumulate(np.where(absent, 0, np.arange(len(absent))))
    day = period - period.min()
    same_day = np.full(day.max() + 1, -1)
    same_day[day[present]] = present
    for column, values in panel.features.items():
        codes = pd.factorize(values)[0]
        # A calendar feature, such as a holiday, comes from another series; the rest carry forward.
        shared = (codes[present] == codes[same_day[day[present]]]).all()
        donor = np.where(absent & (same_day[day] >= 0), same_day[day], previous) if shared else previous
        panel.features[column] = values.array.take(donor)
    if (closed := closures_in(panel.features, panel.keys.columns, name)) is not None and panel.marks is not None:
        panel.marks[absent & (closed == 1)] |= CLOSED
