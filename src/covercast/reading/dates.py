"""Turn a column's cells into dates or integer steps, and never swap day and month in silence."""

import logging
import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from covercast.errors import InputError
from covercast.reading.dialect import Dialect
from covercast.reading.months import with_english_months
from covercast.reading.table import Column, tidy

log = logging.getLogger(__name__)

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ONE_WAY = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_PERIODS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%YM%m")
_DAY_FIRST = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
# These could as well be a day and a month with no year.
_SHORT_MONTHS = ("%b %y", "%y %b", "%m %y", "%y %m")
_DATE = re.compile(
    r"(\d{1,4} (\d\d?|[A-Z][a-z]{2}) \d{1,4}|[A-Z][a-z]{2} \d\d? \d{2,4})([ T]\d\d?:.*)?|(19|20)\d\d[0-5]\d([0-3]\d)?"
    r"|(\d\d?|[A-Z][a-z]{2}) (\d\d|\d{4})|(\d\d|\d{4}) (\d\d?|[A-Z][a-z]{2})|\d{4} ?[WM]\d\d?( 1)?|[34]\d{4}"
)
# Spreadsheets' day numbers from 1990 to 2049.
_RECENT_SERIALS = (32_874, 54_788)
# Fewer dates than this may be evenly spaced by chance, and no series has steps of more days than that.
_FEWEST_EVEN, _LONGEST_STEP = 8, 100
_OFFSET = re.compile(r"(.*\d:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")
_SERIALS = (25_569, 73_050)  # 1970 to 2099


def looks_like_date(cell: object) -> bool:
    """Whether a cell has the form of a date, in whichever order."""
    text = tidy(cell)
    return isinstance(cell, date) or (any(map(str.isdigit, text)) and bool(_DATE.fullmatch(_fields(text))))


def parse_dates(column: Column, dialect: Dialect) -> pd.Series:
    """The cells as time stamps or integer steps. What they reveal of the source is noted in `dialect`."""
    if column.values.dtype.kind == "M":
        dialect.zone = dialect.zone or pa.array(column.values).type.tz
        return column.spread(column.values)
    text = column.values.map(tidy).astype(object)
    whole = text.str.fullmatch(r"-?\d{1,18}").to_numpy(bool)
    if dialect.date_format == "steps" or (dialect.date_format is None and whole.all() and _are_steps(text)):
        column.refuse(~whole, "is not a whole number of steps.")
        return column.spread(text.astype(np.int64))
    if dialect.date_format is None and (months := _counted_months(text)) is not None:
        return column.spread(months)
    # A workbook's own dates need no pattern.
    stamps = _iso(text.where(~column.is_text() & ~whole, ""), dialect)
    if stamps.isna().any():
        if dialect.date_format:
            stamps = _filled(stamps, _by_pattern(text, dialect.date_format, dialect))
            # Another file of the same run may well be in ISO's form.
            stamps = _filled(stamps, _iso(text.where(stamps.isna() & ~whole, ""), dialect))
        else:
            stamps = _recognise(column, text, dialect)
    order = {True: " with the day first", False: " with the month first", None: ""}[dialect.dayfirst]
    form = f" of the form {dialect.date_format}" if dialect.date_format else order
    column.refuse(stamps.isna().to_numpy(), f"is not a date{form}. Correct it, or pass --date-format.")
    return column.spread(_to_seconds(stamps))


def _filled(stamps: pd.Series, others: pd.Series) -> pd.Series:
    return others if stamps.isna().all() else stamps if others.isna().all() else stamps.fillna(others)


def _to_seconds(stamps: pd.Series) -> pd.Series:
    """A spreadsheet that adds 1/24 again and again drifts by milliseconds."""
    if stamps.dt.tz is not None:
        return stamps
    rounded = stamps.dt.round("s")
    return rounded if (rounded.dt.second == 0).all() and rounded.nunique() > (len(stamps) > 1) else stamps


def _counted_months(text: pd.Series) -> pd.Series | None:
    """Steps, for months that are written as 1-01 to 3-12, in years that are only counted."""
    parts = text.str.extract(r"^([1-9]\d?)-(0[1-9]|1[0-2])$").astype(float)
    steps = 12 * (parts[0] - 1) + parts[1]
    is_run = steps.notna().all() and parts[0].min() < 10 and steps.nunique() == steps.max() - steps.min() + 1
    return steps.astype(np.int64) if is_run else None


def _are_steps(text: pd.Series) -> bool:
    """Whether whole numbers can only be a count, and not dates written as digits."""
    like_dates = text.str.fullmatch(r"(19|20)\d\d[0-5]\d(\d\d)?") | text.astype(np.int64).between(*_SERIALS)
    return not like_dates.all()


def _by_pattern(text: pd.Series, pattern: str, dialect: Dialect) -> pd.Series:
    if pattern == "serial":
        days = pd.to_numeric(text, errors="coerce")
        return pd.to_datetime(days.where(days.between(1, 1e5)), unit="D", origin="1899-12-30").dt.round("s")
    if "%V" in pattern and "%u" not in pattern:
        text, pattern = text + " 1", pattern + " %u"
    try:
        return pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern)
    except ValueError as error:
        raise InputError(f"--date-format {dialect.date_format} cannot be used: {error}") from error


def _iso(text: pd.Series, dialect: Dialect) -> pd.Series:
    """Stamps such as 2024-12-31T06:00+01:00."""
    text = text.where(text.str.match(r"\d{4}-\d\d-\d\d|\d{8}$"), "")
    local = pd.to_datetime(text.str.replace(_OFFSET, r"\1", regex=True), format="ISO8601", errors="coerce")
    with_offset = text.str.match(_OFFSET)
    if not with_offset.any():
        return local
    # Over a clock change, days are regular in local time and hours in UTC.
    dialect.zone = dialect.zone or ("UTC" if local.dropna().dt.time.nunique() > 1 else "local")
    if dialect.zone == "local":
        return local
    instants = text.where(with_offset, "").str.replace(" UTC", "Z")
    return pd.to_datetime(instants, format="ISO8601", errors="coerce", utc=True).dt.tz_convert(dialect.zone)


def _first_fit(text: pd.Series, stamps: pd.Series, patterns: Iterable[str]) -> pd.Series:
    for pattern in patterns:
        if not stamps.isna().any():
            break
        stamps = stamps.fillna(pd.to_datetime(text[stamps.isna()], format=pattern, errors="coerce"))
    return stamps


def _fields(text: str) -> str:
    """A date's fields with a space between them, since which punctuation parts them says nothing of their order."""
    text = re.sub(r"(?i)\b(?:[ck]w|wk|week) ?(?=\d)", "W", with_english_months(text.replace("_", " ")))
    text = " ".join(
        re.sub(r"(?<!:\d\d)\.|[-/,'年月日]|(?<=[a-z]{2})(?=\d)|(?<=\d)(?=[A-Z][a-z]{2})", " ", text).split()
    )
    text = re.sub(r"(?i)^([QW]\d\d?) (\d{4})$", r"\2 \1", text)
    text = re.sub(r"(?i)^(\d{4}) ?Q([1-4])$", lambda quarter: f"{quarter[1]} {3 * int(quarter[2]) - 2}", text)
    return re.sub(r"(?i)^(\d{4}) ?W(\d\d?)$", r"\1 W\2 1", text)


def _recognise(column: Column, text: pd.Series, dialect: Dialect) -> pd.Series:
    if text.str.fullmatch(r"\d{5}(\.\d+)?|\d{6}").all():
        return _by_pattern(text, _pattern_of_digits(column, text, dialect), dialect)
    stamps = _iso(text, dialect)
    if stamps.dt.tz is not None or stamps.notna().all():
        return stamps
    fields = text.map(_fields)
    stamps = _first_fit(fields, stamps, ["%G W%V %u", *_PERIODS, *_timed(_ONE_WAY)])
    months = [_first_fit(fields, stamps, [pattern]) for pattern in _SHORT_MONTHS] if stamps.isna().any() else []
    if months := [each for each in months if each.notna().all() and (len(each) < 3 or _is_even(each))]:
        doubt = "may have the year or the month first. Pass --date-format, such as %m/%y or %y-%m."
        column.refuse((months[0] != months[-1]).to_numpy(), doubt)
        return months[0]
    return stamps if stamps.notna().all() else _in_one_order(column, text, fields, stamps, dialect)


def _pattern_of_digits(column: Column, text: pd.Series, dialect: Dialect) -> str:
    numbers = text.astype(float)
    if numbers.between(*_RECENT_SERIALS).all():
        log.info("Reading numbers such as %s as a spreadsheet's dates.", text.iloc[0])
        return "serial"
    year, part = np.divmod(numbers, 100)
    # One year's first weeks look like its months.
    is_plain = year.between(1900, 2099).all() and (part.max() > 12 or (year.nunique() > 1 and part.max() == 12))
    column.refuse(
        np.full(len(text), not is_plain),
        "may be a date or a count. Pass --date-format with serial (a spreadsheet's day numbers),"
        " %Y%m (months), %G%V (weeks) or steps.",
    )
    dialect.date_format = "%G%V" if part.max() > 12 else "%Y%m"
    return dialect.date_format


def _in_one_order(column: Column, text: pd.Series, fields: pd.Series, stamps: pd.Series, dialect: Dialect) -> pd.Series:
    """With the day, the month or a short year first: as the source has it, or as alone gives an even calendar."""
    readings = {first: _first_fit(fields, stamps, _timed(days)) for first, days in _DAY_FIRST.items()}
    by_year, (by_day, by_month) = _first_fit(fields, stamps, _timed(["%y %m %d"])), readings.values()
    if dialect.dayfirst is None:
        even = [first for first, each in readings.items() if _is_even(each)]
        if by_year.notna().all() and (dialect.yearfirst or _is_even(by_year)):
            doubt = "may have the year first. Pass --dayfirst, --monthfirst, or a --date-format such as %y.%m.%d."
            column.refuse(stamps.isna().to_numpy() & bool(even and not dialect.yearfirst), doubt)
            dialect.yearfirst = True
            return by_year
        if len(even) == 1 and by_day.dt.normalize().nunique() >= _FEWEST_EVEN:
            dialect.dayfirst = even[0]
        elif text[stamps.isna()].str.match(r"\d\d?\. ?\d\d?\.").all() and by_day.notna().all():
            log.info("Reading dates such as %s with the day first.", text[stamps.isna()].iloc[0])
            dialect.dayfirst = True
    two_ways = (by_day.notna() & by_month.notna() & (by_day != by_month)).to_numpy()
    if dialect.dayfirst is not None and two_ways.any():
        return readings[dialect.dayfirst]
    if by_day.count() == by_month.count():
        doubt = "may have the day or the month first. Pass --dayfirst or --monthfirst."
        column.refuse(two_ways & by_day.notna().all(), doubt)
        return by_day
    better = bool(by_day.count() > by_month.count())
    dialect.dayfirst = better if dialect.dayfirst is None else dialect.dayfirst
    return readings[better]


def _is_even(stamps: pd.Series) -> bool:
    """Whether these are all dates, and mostly fill a calendar."""
    gaps = stamps.dt.normalize().drop_duplicates().sort_values().diff().dt.days.dropna()
    if stamps.isna().any() or len(gaps) < 2 or (usual := gaps.median()) > _LONGEST_STEP:
        return False
    return bool(((gaps / usual - 1).abs() < 0.12).mean() > 0.6 and len(gaps) * usual > 0.6 * gaps.sum())


def _timed(days: Iterable[str]) -> list[str]:
    return [day + clock for day in days for clock in _CLOCKS]
