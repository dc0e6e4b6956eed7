"""The habits of a source of files that its contents cannot always reveal."""

from dataclasses import dataclass


@dataclass
class Dialect:
    """How to read one source's files.

    A field is set by an option or by the first file that shows it, and is kept with the state: a year of
    dates reveals whether the day comes first, and one night's file may not.

    Attributes:
        encoding: The encoding of text files; UTF-8 if unset.
        sheet: The Excel sheet to read.
        decimal: The decimal mark, `.` or `,`.
        dayfirst: Whether 01/02/2024 is in February.
        date_format: A `strptime` pattern, `serial` for spreadsheet day numbers, or `steps` for integers.
        zone: The time zone for stamps with an offset, or `local` to read them as plain dates.
    """

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    zone: str | None = None
