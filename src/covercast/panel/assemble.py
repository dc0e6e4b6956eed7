"""Lay rows out as series without gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges
from covercast.errors import InputError
from covercast.limits import MAX_FILLED_ROWS
from covercast.panel.keys import Keys, appended
from covercast.panel.panel import Panel

_FAR = np.iinfo(np.int64).max // 4
# A silence in every series points to a mistyped date if it is unusual and only a date or two lie beyond it,
# or if it is longer than all the data.
_SHORT_SILENCE, _LONG_SILENCE = 10, 300


@dataclass(frozen=True)
class Observations:
    """Observations in any order."""

    series: Ints
    period: Ints
    y: Floats
    features: pd.DataFrame


def assemble(keys: Keys, rows: Observations, gaps: str, name: str, base: Panel | None = None) -> Panel:
    """A panel of `rows`, laid over `base` if there is one."""
    start, end = np.full(len(keys), _FAR), np.full(len(keys), -_FAR)
    np.minimum.at(start, rows.series, rows.period)
    np.maximum.at(end, rows.series, rows.period)
    n_old = 0 if base is None else len(base.y)
    if base is not None:
        old = np.flatnonzero(base.sizes)
        start[old], end[old] = np.minimum(start[old], base.start[old]), np.maximum(end[old], base.end[old])
    empty = start == _FAR
    if gaps == "zero":
        # An extract that omits days without a sale omits them at the end too.
        end[:] = end.max()
    start[empty], end[empty] = 0, -1
    offsets = offsets_of(end - start + 1)
    if offsets[-1] > n_old + len(rows.y) or (gaps == "zero" and len(rows.y)):
        _check_gaps(keys, rows, base, int(offsets[-1]) - n_old - len(rows.y), gaps, name)

    source = np.full(offsets[-1], -1)
    if base is not None:
        source[ranges(offsets[old] + base.start[old] - start[old], base.sizes[old])] = np.arange(n_old)
    position = (offsets[:-1] - start)[rows.series] + rows.period
    own = np.arange(n_old, n_old + len(position))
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
        column: (values if base is None else appended(base.features[column], values)).array.take(source)
        for column, values in rows.features.items()
    }
    panel = Panel(keys, start, offsets, y, pd.DataFrame(features, index=pd.RangeIndex(len(y)), copy=False))
    if absent.any():
        _fill(panel, absent, gaps, name)
    if base is not None and gaps == "error":
        _check_follows_on(keys, rows, int(base.end.max()), name)
    return panel


def first_changes(old: Panel, new: Panel) -> Ints:
    """For each series, the first period whose stored values were restated; far ahead if there is none."""
    series = np.arange(len(old.keys))
    positions = new.rows(series, old.start, old.sizes)
    changed = old.y != new.y[positions]
    for column, before in old.features.items():
        after = new.features[column].array.take(positions)
        if isinstance(before.dtype, pd.CategoricalDtype):
            changed |= before.array.codes != after.codes
        else:
            changed |= np.asarray((before != after).fillna(True) & ~(before.isna() & pd.isna(after)), bool)
    at = np.flatnonzero(changed)
    owner = np.searchsorted(old.offsets, at, side="right") - 1
    first = np.full(len(new.keys), _FAR)
    np.minimum.at(first, owner, at - old.offsets[owner] + old.start[owner])
    backfilled = series[new.start[series] < old.start]
    first[backfilled] = new.start[backfilled]
    return first


def _check_gaps(keys: Keys, rows: Observations, base: Panel | None, n_missing: int, gaps: str, name: str) -> None:
    """Refuse to fill too much, or to fill up to a date that stands far from all the others."""
    seen = pd.unique(rows.period)
    if base is not None:
        sold = pd.unique(ranges(base.start, base.sizes)[base.y != 0])
        seen = np.concatenate([seen, sold, [base.start.min(), base.end.max()]])
    seen = np.unique(seen)
    silences = np.diff(seen, append=seen[-1])
    at = int(silences.argmax())
    usual = np.delete(silences, at).max(initial=1)
    is_new = base is None or not base.start.min() <= seen[at] < base.end.max()
    lone = min(at + 1, len(seen) - at - 1) <= 2 and silences[at] > max(_SHORT_SILENCE, 5 * usual)
    vast = silences[at] > max(_LONG_SILENCE, len(seen), 20 * np.median(silences))
    if n_missing > MAX_FILLED_ROWS or (is_new and (lone or vast) and gaps == "zero"):
        before, after = keys.calendar.times(seen[[at, min(at + 1, len(seen) - 1)]]).astype(str)
        raise InputError(
            f"{name} is missing {n_missing:,} dates inside its series, and has no row at all between {before} and "
            f"{after} in column '{keys.columns.time}'. Look for a mistyped date; if nothing sold, add one series' "
            f'zeros for those dates. gaps="zero" fills at most {MAX_FILLED_ROWS:,} rows.'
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


def _fill(panel: Panel, absent: Bools, gaps: str, name: str) -> None:
    """Finish a panel that is still being built."""
    period = ranges(panel.start, panel.sizes)
    if gaps == "error":
        series = np.searchsorted(panel.offsets, np.flatnonzero(absent), side="right") - 1
        raise InputError(
            f"{name} is missing dates in column '{panel.keys.columns.time}' at the frequency "
            f"{panel.keys.calendar.freq!r}: {panel.keys.describe(series, period[absent])}. Add those rows, "
            'or pass gaps="zero" if this is a sales extract that omits days with no sale.'
        )
    panel.y[absent] = 0.0 if gaps == "zero" else np.nan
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
