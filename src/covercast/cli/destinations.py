"""Refuse, before any work, results that cannot be written or would replace something else."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from covercast.cli.options import FORECAST_FILE, Destinations
from covercast.cli.writing import TABLE_SUFFIXES
from covercast.errors import InputError
from covercast.reading.dialect import Dialect
from covercast.reading.files import read_table

log = logging.getLogger(__name__)


def check_destinations(tables: list[Path], others: list[Path], inputs: list[Path]) -> None:
    """Refuse an unknown format, a folder, and a file that is an input or another result."""
    for path in tables:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise InputError(f"{path} must end in one of {', '.join(TABLE_SUFFIXES)}.")
    in_use = [path.resolve() for path in inputs]
    for path in (*tables, *others):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if any(path.resolve().is_relative_to(used) for used in in_use):
            raise InputError(f"Writing {path} would alter an input or another result. Choose another name.")
        in_use.append(path.resolve())


def check_results(to: Destinations, with_orders: bool, inputs: list[Path]) -> None:
    """As `check_destinations`. A file that the user did not name is replaced only if it is an earlier result."""
    orders = to.orders_or_default() if with_orders else to.orders
    exceptions = to.exceptions_or_default()
    tables = [path for path in (to.forecast_or_default(), to.scores, orders, exceptions) if path]
    check_destinations(tables, [to.report] if to.report else [], inputs)
    for path, named, is_result, option in (
        (FORECAST_FILE, to.forecast, _is_forecast, "--out"),
        (orders, to.orders, partial(_has_column, "critical_ratio"), "--orders"),
        (exceptions, to.exceptions, partial(_has_column, "reason"), "--exceptions"),
    ):
        if path and not named and path.exists() and not is_result(path):
            raise InputError(f"{path} exists, and covercast did not write it. Name the file to write with {option}.")


def set_aside_old_orders(to: Destinations) -> None:
    """A run that makes no orders must not leave earlier ones beside its forecast."""
    path = to.orders_or_default()
    if path.is_file() and _has_column("critical_ratio", path):
        outdated = path.replace(path.with_stem(f"{path.stem}-outdated"))
        log.warning("The earlier orders no longer hold, and are now in %s.", outdated)


def _is_forecast(path: Path) -> bool:
    with path.open("rb") as file:
        return b"-lo-" in file.readline()


def _has_column(name: str, path: Path) -> bool:
    with suppress(InputError):
        return name in read_table(path, [name], Dialect(), may_be_empty=True).cells
    return False
