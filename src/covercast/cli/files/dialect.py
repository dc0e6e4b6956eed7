"""The habits of a source of files that its contents cannot always reveal."""

from dataclasses import dataclass
from typing import Annotated

from typer import BadParameter

from covercast.cli.groups import option


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise BadParameter(f"--encoding {name} is unknown. Try cp1252 or utf-16.") from error
    return name


def _decimal_mark(name: str) -> str:
    if name not in ("point", "comma", ".", ","):
        raise BadParameter(f"--decimal is point or comma, not {name!r}.")
    return "." if name in ("point", ".") else ","


@dataclass
class Dialect:
    """How to read one source's files.

    A field is set by an option or by the first file that shows it, and is kept with the state: a year of
    dates reveals whether the day comes first, and one night's file may not.

    Attributes:
        zone: The time zone for stamps with an offset, or `local` to read them as plain dates.
    """

    encoding: Annotated[
        str | None, option(metavar="NAME", parser=_encoding, help="Of text files.  [default: utf-8]")
    ] = None
    sheet: Annotated[str | None, option(metavar="NAME", help="The Excel sheet that holds the sales.")] = None
    decimal: Annotated[
        str | None, option(metavar="point|comma", parser=_decimal_mark, help="Settles numbers such as 1,234.")
    ] = None
    dayfirst: Annotated[bool | None, option("--dayfirst/--monthfirst", help="Settles dates such as 01/02/2024.")] = None
    date_format: Annotated[
        str | None, option(metavar="PATTERN", help="A strptime pattern such as %Y%m, or serial, or steps.")
    ] = None
    zone: str | None = None
