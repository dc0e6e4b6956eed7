"""Sum rows to a coarser frequency, and leave out the periods that they do not span."""

import logging

import pandas as pd
from pandas.tseries.frequencies import to_offset

from covercast.cli.flags import CLOSED, CLOSURE_NAMES
from covercast.cli.layout import Layout
from covercast.cli.ledger import stamp
from covercast.panel.calendar import Calendar
from covercast.panel.frequency import frequency_of
from covercast.panel.marks import STOCKOUT_COLUMN

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.9
LINES = "lines.parquet"
"""The state's file of the rows as they came, so that a period is summed whole when its last ones arrive."""


def is_finer(times: pd.Series, freq: str | None) -> bool:
    """Whether the times are a finer calendar than the frequency, and not merely a stray date or two off it."""
    if freq is None or times.dtype.kind != "M" or times.nunique() < 2:
        return False
    try:
        periods = periods_of(times.drop_duplicates(), freq)
    except ValueError:
        return False
    return bool(periods.duplicated(keep=False).mean() > 0.5)


def periods_of(times: pd.Series, freq: str) -> pd.Series:
    """The period that each time falls in, labelled as pandas does: a week by its last day."""
    codes, distinct = pd.factorize(times, sort=True)
    sizes = pd.Series(0, distinct).resample(to_offset(freq), origin="epoch").size()
    return pd.Series(sizes.index.repeat(sizes.to_numpy())[codes], times.index)


def summed(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A row for each item and period: the sum of sales, the mean of numbers, and the last label.

    A period ran out if any part of it did, and is closed only if all of it is.
    """
    if layout.summed_to is None or rows.empty:
        return rows
    keys = [name for name in dict.fromkeys([layout.id, *layout.keys]) if name in rows]
    rows = rows.sort_values(layout.time, kind="stable")
    rules = {name: "mean" if name in layout.numeric and name in layout.dynamic else "last" for name in rows}
    rules |= {layout.target: "sum", STOCKOUT_COLUMN: "max", CLOSED: "min"}
    rules |= {name: "max" if "open" in name else "min" for name in CLOSURE_NAMES if name in layout.numeric}
    rules = {name: rule for name, rule in rules.items() if name in rows and name not in (*keys, layout.time)}
    groups = rows.groupby([*keys, periods_of(rows[layout.time], layout.summed_to).rename(layout.time)], observed=True)
    return groups.agg(rules).reset_index() if rules else groups.size().index.to_frame(index=False)


def whole_periods(lines: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The summed sales, without a first or last period that the dates only partly reach."""
    if layout.summed_to is None:
        return lines
    times = pd.DatetimeIndex(lines[layout.time].unique())
    step, sales = Calendar.through(times, frequency_of(times)).offset, summed(lines, layout)
    if (partial := _is_partial(lines, sales, layout, pd.date_range(times.min(), times.max(), freq=step))).any():
        sales[STOCKOUT_COLUMN] = sales.get(STOCKOUT_COLUMN, pd.Series(float("nan"), sales.index)).mask(partial, 1.0)
    for edge, side in ((times.min(), -1), (times.max(), 1)):
        # A weekday that never has a row is not waited for.
        beyond = pd.date_range(edge, periods=200, freq=side * step)[1:]
        beyond = beyond[beyond.dayofweek.isin(times.dayofweek) | (len(times) < 14)]
        own, next_one = periods_of(pd.Series([edge, beyond[0]]), layout.summed_to)
        if own == next_one:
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
