"""Add up an item's rows for one time or for a coarser period, and leave out the periods that they do not span."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from covercast.core.arrays import Bools
from covercast.errors import InputError
from covercast.panel.calendar import Calendar
from covercast.panel.frames import a_few_rows
from covercast.panel.frequency import frequency_of
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.reading.flags import CLOSED, CLOSURE_NAMES
from covercast.reading.layout import Layout
from covercast.reading.table import stamp

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.9
# Times that fill less than this share of their calendar are moments, such as those of order lines.
_RHYTHM_SHARE = 0.1
# So many different lines do not all come in pairs by chance.
_NO_CHANCE = 20


def are_moments(times: pd.Index) -> bool:
    """Whether these distinct times have times of day that keep no rhythm."""
    if times.dtype.kind != "M" or len(times) < 2:
        return False
    days = float(Calendar.through(times, frequency_of(times)).days or 0)
    return days < 1 and bool(len(times) * days < _RHYTHM_SHARE * (np.ptp(times) / pd.Timedelta(1, "D")))


def repeated(lines: pd.DataFrame, layout: Layout) -> Bools:
    """The rows whose item and time an earlier row has."""
    ids, times = lines[layout.id], lines[layout.time].array
    item = ids.array.codes if ids.dtype == "category" else pd.factorize(ids)[0]
    # A file that runs item by item, in order of time, has none; and to see that is far quicker than to hash it.
    starts = item[1:] != item[:-1]
    if np.all(starts | (times[1:] > times[:-1])) and pd.Index(np.append(item[:1], item[1:][starts])).is_unique:
        return np.zeros(len(lines), bool)
    return lines.duplicated([layout.id, layout.time]).to_numpy()


def one_row_each(
    lines: pd.DataFrame, layout: Layout, path: Path, telling: Callable[[], list[str]] = list
) -> pd.DataFrame:
    """With repeated rows added up, if that was asked for. `telling` gives any columns that tell them apart."""
    if not (repeats := repeated(lines, layout)).any():
        return lines
    if layout.adds or layout.summed_to:
        copies = lines.groupby([layout.id, layout.time, layout.target], observed=True).size()
        if len(copies) >= _NO_CHANCE and (copies % 2 == 0).all():
            raise InputError(f"Every row of {path} is there twice, as if it was exported twice. Delete the copies.")
        return _reduced(lines, layout, lines[layout.time])
    ways = [
        "If they are order lines, pass --sum to add them up, or --freq W or --freq M to sum them to weeks or months."
    ]
    if (lines.duplicated() == repeats).all():
        ways.insert(0, "They are copies of earlier rows: if they were exported twice, delete them.")
    if others := telling():
        ways.insert(0, f"If {others[0]} tells series apart, pass --id-col {','.join([*layout.keys, others[0]])}.")
    elif not layout.keys:
        ways.append("If a column names the item, give it as --id-col.")
    rows = a_few_rows(lines, repeats, [layout.id, layout.time])
    raise InputError(f"{path} has more than one row for {rows}. {' '.join(ways)}")


def periods_of(times: pd.Series, freq: str) -> pd.Series:
    """The period that each time falls in, labelled as pandas does: a week by its last day."""
    codes, distinct = pd.factorize(times, sort=True)
    sizes = pd.Series(0, distinct).resample(to_offset(freq), origin="epoch").size()
    return pd.Series(sizes.index.repeat(sizes.to_numpy())[codes], times.index)


def summed(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A row for each item and period."""
    if layout.summed_to is None or rows.empty:
        return rows
    return _reduced(rows, layout, periods_of(rows[layout.time], layout.summed_to))


def _reduced(rows: pd.DataFrame, layout: Layout, periods: pd.Series) -> pd.DataFrame:
    """The sum of sales, the mean of numbers, and the last label.

    A period ran out if any part of it did, and is closed only if all of it is.
    """
    keys = [name for name in dict.fromkeys([layout.id, *layout.keys]) if name in rows]
    rows = rows.sort_values(layout.time, kind="stable")
    rules = {name: "mean" if name in layout.numeric and name in layout.dynamic else "last" for name in rows}
    rules |= {layout.target: "sum", STOCKOUT_COLUMN: "max", CLOSED: "min"}
    rules |= {name: "max" if "open" in name else "min" for name in CLOSURE_NAMES if name in layout.numeric}
    rules = {name: rule for name, rule in rules.items() if name in rows and name not in (*keys, layout.time)}
    groups = rows.groupby([*keys, periods.rename(layout.time)], observed=True)
    if not rules:
        return groups.size().index.to_frame(index=False)
    reduced = groups.agg(rules)
    if layout.target in rules:
        reduced[layout.target] = reduced[layout.target].where(groups[layout.target].count() > 0)
    return reduced.reset_index()


def by_day(lines: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Order lines as days, unless they are summed to less. Other rows stay as they are."""
    times = pd.Index(lines[layout.time].unique())
    if layout.summed_to and are_moments(times) and float(Calendar.through(times, layout.summed_to).days or 0) >= 1:
        return _reduced(lines, layout, periods_of(lines[layout.time], "D"))
    return lines


def whole_periods(lines: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The summed sales, without a first or last period that the dates only partly reach."""
    if layout.summed_to is None:
        return lines
    lines = by_day(lines, layout)
    times, sales = pd.DatetimeIndex(lines[layout.time].unique()), summed(lines, layout)
    step = Calendar.through(times, frequency_of(times)).offset
    calendar = pd.date_range(times.min(), times.max(), freq=step)
    if (partial := _is_partial(lines, sales, layout, calendar)).any():
        sales[STOCKOUT_COLUMN] = sales.get(STOCKOUT_COLUMN, pd.Series(float("nan"), sales.index)).mask(partial, 1.0)
    # The remaining dates are not waited for if their having no row is likelier than their share of the period.
    silent = pd.Series(~calendar.isin(times) & (len(times) >= 14)).groupby(calendar.dayofweek).mean()
    for edge, side in ((times.min(), -1), (times.max(), 1)):
        beyond = pd.date_range(edge, periods=200, freq=side * step)
        periods = periods_of(beyond.to_series(), layout.summed_to)
        own, rest = periods.iloc[0], beyond[periods == periods.iloc[0]][1:]
        length = (periods_of(calendar.to_series(), layout.summed_to) == own).sum() + len(rest)
        if silent.reindex(rest.dayofweek, fill_value=0).prod() < len(rest) / length:
            log.info(
                "The period %s is left out: the rows %s %s.",
                stamp(own),
                "end on" if side > 0 else "begin on",
                stamp(edge),
            )
            sales = sales[sales[layout.time] != own]
    return sales.reset_index(drop=True)


def _is_partial(lines: pd.DataFrame, sales: pd.DataFrame, layout: Layout, calendar: pd.DatetimeIndex) -> pd.Series:
    """The sums that lack more dates than their item's usually do, through closures or gaps."""
    lost = lines[layout.target].isna() | (lines.get(CLOSED) == 1)
    counts = summed(lines[[layout.id, layout.time]].assign(**{layout.target: ~lost if layout.blanks else lost}), layout)
    counted = sales[[layout.id, layout.time]].merge(counts, how="left")[layout.target]
    length = sales[layout.time].map(periods_of(calendar.to_series(), str(layout.summed_to)).value_counts())
    share = counted / length if layout.blanks else 1 - counted / length
    return share < _USUAL_SHARE * share.groupby(sales[layout.id], observed=True).transform("median")
