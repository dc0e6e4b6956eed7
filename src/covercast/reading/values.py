"""Turn a column's cells into ids or numbers, and never guess between two readings."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from babel.numbers import list_currencies

from covercast.core.arrays import Floats
from covercast.reading.dialect import Dialect
from covercast.reading.table import Column, Table, tidy

# Text that a spreadsheet would run. In a CSV it is written after an apostrophe, which reading removes.
FORMULA = r"'*[=+\-@\t\r]"
_GUARD = re.compile(f"^'(?={FORMULA})")
ERROR = re.compile(r"#(REF!|DIV/0!|N/A|VALUE!|NAME\?|NUM!|NULL!|SPILL!|ERROR!)")
_UNIT = rf"(?:us|[acr])?[$€£¥₹₩₽₺%]|\b(?:{'|'.join(list_currencies()).lower()}|kr|zł|fr\.)\b"
# Without a mark, a number of this size shows that those with one are in the thousands.
_HUNDREDS = 100
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_FLAG_WORDS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "x", "wahr", "vrai", "ja", "oui"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "nein", "non"], 0),
}


def parse_text(column: Column) -> pd.Series:
    """The cells as categories of text, so that `001`, `01`, `1` and `NA` are four things."""
    labels = [tidy(value) for value in column.values]
    if column.table.separator:
        labels = [_GUARD.sub("", label) for label in labels]
    return column.spread(pd.Series(labels, dtype="category"))


def _read_numbers(text: pd.Series, decimal: str) -> pd.Series:
    groups = "[ '\u2019" + ("," if decimal == "." else ".") + "]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d{{2,3}})*{groups}\d{{3}})"
    fits = text.str.fullmatch(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")
    return text[fits].str.replace(groups, "", regex=True).str.replace(",", ".").astype(float)


def _number_readings(column: Column) -> dict[str, pd.Series]:
    is_text = column.is_text()
    spelt = [unicodedata.normalize("NFKC", value).lower() for value in column.values[is_text]]
    text = pd.Series(spelt, index=column.values.index[is_text], dtype="string[pyarrow]")
    # Accounts write zero as a dash after the currency, and a loss in brackets or with the sign last.
    bare = text.str.replace("[\u2212\u2013]", "-", regex=True).str.replace(_UNIT, "", regex=True).str.strip()
    bare = bare.mask((bare == "-") & (text.str.len() > 1), "0").str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    text = bare.str.replace(r"^([+-]) +", r"\1", regex=True).str.strip().replace(_FLAGS)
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


def rough_numbers(table: Table, names: Sequence[str]) -> Floats:
    """(rows, columns) the cells under the mark that fits most of them, with NaN for any that is no number."""
    column = table.stacked(list(names))
    numbers = max(_number_readings(column).values(), key=pd.Series.count)
    return np.append(numbers, np.nan)[column.codes].reshape(len(table.cells), len(names))


def shown_mark(column: Column) -> str | None:
    """The decimal mark, if the column's own numbers show it."""
    if column.values.dtype.kind != "O" or not holds_numbers(column):
        return None
    point, comma = _number_readings(column).values()
    if point.count() != comma.count():
        return "." if point.count() > comma.count() else ","
    # Whoever writes 950 without decimals would write 1.2, and not 1.200.
    larger, differs = np.fmax(point.abs(), comma.abs()), (point != comma) & point.notna()
    if (larger[~differs] >= _HUNDREDS).any() and (larger[differs] % 10 == 0).any():
        return "." if (point.abs() >= comma.abs()).all() else "," if (comma.abs() >= point.abs()).all() else None
    return None


def parse_numbers(column: Column, dialect: Dialect) -> pd.Series:
    """The cells as finite numbers, with blanks missing.

    The decimal mark is the one that fits the column; or else the user's, the rest of the file's, or its source's.
    """
    if column.values.dtype.kind in "biuf":
        numbers = column.values.astype(float)
    else:
        table, readings = column.table, _number_readings(column)
        point, comma = readings.values()
        numbers, two_ways = max(point, comma, key=pd.Series.count), (point != comma) & (point + comma).notna()
        if two_ways.any() and point.count() == comma.count() == len(point):
            shown = {shown_mark(table.column(name)) for name in table.cells} - {None}
            mark = dialect.decimal or (shown.pop() if len(shown) == 1 else table.usual_decimal)
            doubt = "may have a decimal mark or a thousands mark. Pass --decimal point or --decimal comma."
            column.refuse(two_ways.to_numpy() & (mark is None), doubt)
            numbers = readings[str(mark)]
    column.refuse(~np.isfinite(numbers.to_numpy()), "is not a number like the others. Correct it, or delete the row.")
    return column.spread(numbers)


def parse_keys(table: Table, name: str) -> pd.Series:
    """A column of ids, of which none may be blank or a formula's error."""
    column = table.filled(name)
    column.refuse(column.values.map(lambda cell: bool(ERROR.fullmatch(tidy(cell)))).to_numpy(bool), "is no id.")
    return parse_text(column)


def parse_flags(column: Column, must: bool = True) -> pd.Series | None:
    """The cells as ones and zeros, with blanks missing. Unless they `must` be flags, other cells give None."""
    flags = column.values.map(lambda cell: _FLAG_WORDS.get(tidy(cell).lower())).astype(float)
    if not must and flags.isna().any():
        return None
    column.refuse(flags.isna().to_numpy(), "is neither true nor false. Write 1 and 0, or yes and no.")
    return column.spread(flags)
