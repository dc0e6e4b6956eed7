"""Turn a column's cells into dates or integer steps, and never swap day and month in silence."""

import logging
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from covercast.cli.files.dialect import Dialect
from covercast.cli.files.table import Column, tidy
from covercast.cli.files.values import choose_reading
from covercast.errors import InputError

log = logging.getLogger(__name__)

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ONE_WAY = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_PERIODS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%YM%m")
_DAY_FIRST = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_OFFSET = re.compile(r"(.*\d:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")
_SERIALS = (25_569, 73_050)  # 1970 to 2099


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
    # A workbook's own dates need no pattern.
    stamps = _iso(text.where(~column.is_text() & ~whole, ""), dialect)
    if stamps.isna().any():
        if dialect.date_format:
            stamps = stamps.fillna(_by_pattern(text, dialect.date_format, dialect))
        else:
            stamps = _recognise(column, text, dialect)
    order = {True: " with the day first", False: " with the month first", None: ""}[dialect.dayfirst]
    form = f" of the form {dialect.date_format}" if dialect.date_format else order
    column.refuse(stamps.isna().to_numpy(), f"is not a date{form}. Correct it, or pass --date-format.")
    return column.spread(stamps)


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


def _recognise(column: Column, text: pd.Series, dialect: Dialect) -> pd.Series:
    digits = text.str.fullmatch(r"\d{5}(\.\d+)?|\d{6}").to_numpy(bool)
    if digits.all():
        column.refuse(
            digits,
            "may be a date or a count. Pass --date-format with serial (a spreadsheet's day numbers),"
            " %Y%m (months), %G%V (weeks) or steps.",
        )
    stamps = _iso(text, dialect)
    if stamps.dt.tz is not None:
        return stamps
    # Which punctuation parts the fields says nothing about their order.
    fields = text.str.replace(r"(?<!:\d\d)\.|[-/,]", " ", regex=True).str.split().str.join(" ")
    fields = fields.str.replace(r"^(\d{4}) ?Q([1-4])$", lambda q: f"{q[1]} {3 * int(q[2]) - 2}", regex=True)
    weeks = fields.str.replace(r"^(\d{4}) ?W(\d\d?)$", r"\1 W\2 1", regex=True)
    stamps = _first_fit(weeks, stamps, ["%G W%V %u", *_PERIODS, *_timed(_ONE_WAY)])
    readings = {first: _first_fit(fields, stamps, _timed(days)) for first, days in _DAY_FIRST.items()}
    dotted = text[stamps.isna()].str.match(r"\d\d?\.\d\d?\.")
    if dialect.dayfirst is None and len(dotted) and dotted.all() and readings[True].notna().all():
        log.info("Reading dates such as %s with the day first.", text[dotted.index[0]])
        dialect.dayfirst = True
    doubt = "may have the day or the month first. Pass --dayfirst or --monthfirst."
    stamps, dialect.dayfirst = choose_reading(column, readings, dialect.dayfirst, doubt)
    return stamps


def _timed(days: Iterable[str]) -> list[str]:
    return [day + clock for day in days for clock in _CLOCKS]
