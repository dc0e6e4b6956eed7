"""Turn a column's cells into ids or numbers, and never guess between two readings."""

import re
import unicodedata
from typing import TypeVar

import numpy as np
import pandas as pd

from covercast.cli.files.dialect import Dialect
from covercast.cli.files.table import Column, tidy

Key = TypeVar("Key")

# Text that a spreadsheet would run. In a CSV it is written after an apostrophe, which reading removes.
FORMULA = r"'*[=+\-@\t\r]"
_GUARD = re.compile(f"^'(?={FORMULA})")
_UNITS = "$€£¥% "
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_FLAG_WORDS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "x", "wahr", "vrai"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux"], 0),
}


def parse_text(column: Column) -> pd.Series:
    """The cells as categories of text, so that `001`, `01`, `1` and `NA` are four things."""
    labels = [tidy(value) for value in column.values]
    if column.table.separator:
        labels = [_GUARD.sub("", label) for label in labels]
    return column.spread(pd.Series(labels, dtype="category"))


def choose_reading(
    column: Column, readings: dict[Key, pd.Series], known: Key | None, doubt: str
) -> tuple[pd.Series, Key | None]:
    """Pick one of two conventions for a whole column.

    Args:
        column: The cells.
        readings: The distinct values under each convention, missing where it does not fit them.
        known: The convention that this source is known to follow, if any.
        doubt: What to tell the user when nothing settles it.

    Returns:
        The chosen reading, and what is now known about the source.
    """
    (first_key, first), (second_key, second) = readings.items()
    two_ways = (first.notna() & second.notna() & (first != second)).to_numpy()
    if known is not None and two_ways.any():
        return readings[known], known
    if first.count() == second.count():
        if first.notna().all():
            column.refuse(two_ways, doubt)
        return first, known
    better = first_key if first.count() > second.count() else second_key
    return readings[better], better if known is None else known


def _read_numbers(text: pd.Series, decimal: str) -> pd.Series:
    groups = "[ '\u2019" + ("," if decimal == "." else ".") + "]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d{{2,3}})*{groups}\d{{3}})"
    fits = text.str.fullmatch(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")
    return text[fits].str.replace(groups, "", regex=True).str.replace(",", ".").astype(float)


def _number_readings(column: Column) -> dict[str, pd.Series]:
    is_text = column.is_text()
    spelt = [unicodedata.normalize("NFKC", value).lower() for value in column.values[is_text]]
    text = pd.Series(spelt, index=column.values.index[is_text], dtype="string[pyarrow]")
    text = text.str.replace("\u2212", "-").str.strip(_UNITS).replace(_FLAGS)
    typed = pd.to_numeric(column.values[~is_text], errors="coerce").astype(float)
    readings = {mark: typed.reindex(column.values.index).fillna(_read_numbers(text, mark)) for mark in ".,"}
    if column.table.separator == "," and not text.str.contains(",").any():
        # Between commas, 1.234 is plain.
        readings[","] = readings["."]
    return readings


def holds_numbers(column: Column) -> bool:
    """Whether the column is one of numbers, in which a word is a mistake, or one of labels."""
    if column.values.dtype.kind != "O":
        return column.values.dtype.kind in "biuf"
    return any(reading.count() > len(reading) / 2 for reading in _number_readings(column).values())


def parse_numbers(column: Column, dialect: Dialect) -> pd.Series:
    """The cells as finite numbers, with blanks missing. The decimal mark found is noted in `dialect`."""
    if column.values.dtype.kind in "biuf":
        numbers = column.values.astype(float)
    else:
        doubt = "may have a decimal mark or a thousands mark. Pass --decimal point or --decimal comma."
        numbers, dialect.decimal = choose_reading(column, _number_readings(column), dialect.decimal, doubt)
    mark = f" with the decimal mark {dialect.decimal!r}" if dialect.decimal else ""
    column.refuse(~np.isfinite(numbers.to_numpy()), f"is not a number{mark}. Correct it, or delete the row.")
    return column.spread(numbers)


def parse_flags(column: Column, must: bool = True) -> pd.Series | None:
    """The cells as ones and zeros, with blanks missing. Unless they `must` be flags, other cells give None."""
    flags = column.values.map(lambda cell: _FLAG_WORDS.get(tidy(cell).lower())).astype(float)
    if not must and flags.isna().any():
        return None
    column.refuse(flags.isna().to_numpy(), "is neither true nor false. Write 1 and 0, or yes and no.")
    return column.spread(flags)
