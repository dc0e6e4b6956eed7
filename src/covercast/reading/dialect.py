"""What a source of files may have to be told about, because its contents cannot always reveal it."""

from dataclasses import dataclass, field


@dataclass
class Dialect:
    """How to read one source's files.

    A field is set by an option or by the first file that shows it, and is kept with the state: a year of
    dates reveals whether the day comes first, and one night's file may not.

    Attributes:
        encoding: That of text which is not Unicode.
        decimal: The mark that the user named, for any file that leaves it open.
        sales_decimal: The mark that the sales have shown. It says nothing of other files.
        zone: The time zone for stamps with an offset, or `local` to read them as plain dates.
    """

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    zone: str | None = None
    yearfirst: bool | None = None
    sales_decimal: str | None = None


@dataclass
class NamedColumns:
    """The columns that the user named. The others are found by their usual names.

    Attributes:
        target_col: One name; or for items across the sheet, `all` or several with commas between them.
        find_static: Whether columns that were not named may be static features. A user's own learner may not
            be able to read them.
    """

    id_col: list[str] = field(default_factory=list)
    time_col: str | None = None
    target_col: str | None = None
    static: list[str] = field(default_factory=list)
    dynamic: list[str] = field(default_factory=list)
    find_static: bool = True
