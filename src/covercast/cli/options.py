"""What a command was asked to do, grouped by the step that acts on it. Nothing heavy is imported here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter

from covercast.cli.files.dialect import Dialect
from covercast.cli.groups import option

LEVELS = (80.0, 95.0)
FORECAST_FILE = Path("forecast.csv")


class MethodName(StrEnum):
    mscp = "mscp"
    tscqr = "tscqr"
    nexcp = "nexcp"
    aci = "aci"
    pid = "pid"
    enbpi = "enbpi"


class GapRule(StrEnum):
    error = "error"
    zero = "zero"
    unknown = "unknown"


def listed(*names: str, metavar: str, help: str, read: Callable[[str], Any] = str, takes: str = "numbers") -> Any:
    """An option that may be repeated or hold a list: `80,95`."""

    def split(values: list[str] | None) -> list[Any]:
        try:
            return [read(item.strip()) for value in values or [] for item in value.split(",") if item.strip()]
        except ValueError as error:
            raise BadParameter(f"{names[0]} takes {takes}, not {' '.join(values or [])!r}.") from error

    return option(*names, metavar=metavar, help=help, parser=str, callback=split)


def _absolute(path: str) -> str:
    """A state remembers paths, and may be used from anywhere."""
    return str(Path(path).absolute())


def _number_or_path(value: str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return _absolute(value)


def _term(help: str) -> Any:
    return option(metavar="N|FILE", parser=_number_or_path, help=help)


def _table(help: str) -> Any:
    return option(metavar="FILE", parser=_absolute, help=help)


Sales = Annotated[
    Path, Argument(metavar="SALES", help="CSV, Excel, or a Parquet file or folder: one row per item and date.")
]
Levels = Annotated[
    list[float],
    listed("--level", "--levels", metavar="PCT,...", read=float, help="Interval levels in percent.  [default: 80,95]"),
]
Wait = Annotated[float, option(metavar="SECONDS", min=0, help="How long to wait for another run.", show_default=True)]


@dataclass
class ColumnOptions:
    """The columns that the user named. The others are found by their usual names.

    Attributes:
        find_static: Whether columns that were not named may be static features. A user's own learner may not
            be able to read them.
    """

    id_col: Annotated[list[str], listed(metavar="NAME,...", help="The column, or columns, naming a series.")] = field(
        default_factory=list
    )
    time_col: Annotated[str | None, option(metavar="NAME", help="The column of dates.")] = None
    target_col: Annotated[str | None, option(metavar="NAME", help="The column to forecast.")] = None
    static: Annotated[
        list[str],
        listed(
            metavar="NAME,...", help="Static feature columns.  [default: those that group series; none with --learner]"
        ),
    ] = field(default_factory=list)
    dynamic: list[str] = field(default_factory=list)
    find_static: bool = True


@dataclass(kw_only=True)
class Training:
    """The history to learn from, and how."""

    sales: Sales
    horizon: Annotated[int, option(metavar="STEPS", help="How many steps ahead to forecast.")]
    learner: Annotated[
        str | None,
        option(metavar="MODULE:NAME", help="Your own MLForecast, StatsForecast or Learner, in place of LightGBM."),
    ] = None
    combine: Annotated[
        bool,
        option("--combine", help="Mix --learner's forecast with baselines, as the default forecaster's always is."),
    ] = False
    maximum: Annotated[
        float | None, option(metavar="N", help="The highest possible value, such as 100 for a percentage.")
    ] = None
    freq: Annotated[
        str | None,
        option(
            metavar="ALIAS",
            help="A pandas frequency such as D, W-MON or MS; finer rows are summed.  [default: inferred]",
        ),
    ] = None
    gaps: Annotated[
        GapRule, option(help="What missing dates mean: `zero` for no sale, `unknown` for no record.", show_default=True)
    ] = GapRule.error
    no_clean: Annotated[bool, option("--no-clean", help="Believe spikes and long runs of zeros.")] = False
    columns: ColumnOptions
    dialect: Dialect

    def __post_init__(self) -> None:
        if self.learner and self.freq:
            raise BadParameter("--freq is for the default learner; --learner has a frequency of its own.")
        self.columns.find_static = not self.learner


@dataclass
class SideTables:
    """What is known beside the sales. These hold for one run."""

    stockouts: Annotated[
        Path | None,
        option(
            metavar="FILE", help="The items and dates that were out of stock, or a table with stockout or in_stock."
        ),
    ] = None
    new_items: Annotated[
        Path | None,
        option(metavar="FILE", help="Items with no history yet: their ids, and their static columns or a predecessor."),
    ] = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.stockouts, self.new_items) if path]


@dataclass
class OrderOptions:
    """The terms of ordering, each a number or the path of a table."""

    costs: Annotated[
        Any, _table("A table by item, with columns named like the options below: underage_cost, lead_time, ...")
    ] = None
    stock: Annotated[Any, _table("A table by item of on_hand, and on_order if any.")] = None
    underage_cost: Annotated[Any, _term("The cost of being one unit short.")] = None
    overage_cost: Annotated[Any, _term("The cost of one unit left over.")] = None
    service_level: Annotated[Any, _term("In place of costs: percent chance of no shortage.")] = None
    lead_time: Annotated[Any, _term("The steps that an order must cover.  [default: horizon]")] = None
    on_hand: Annotated[Any, _term("Units in stock.")] = None
    on_order: Annotated[Any, _term("Units on their way.")] = None
    pack_size: Annotated[Any, _term("Order in multiples of this.")] = None
    minimum_order: Annotated[Any, _term("Order nothing, or at least this.")] = None
    unit_cost: Annotated[Any, _term("What a unit takes from --budget.")] = None
    budget: Annotated[float | None, option(metavar="N", help="The most to spend on all orders.")] = None

    def given(self) -> dict[str, float | str]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class Contents:
    """What to put in the results. A state folder remembers it from night to night.

    Attributes:
        terms: The `OrderOptions` that were given.
    """

    levels: Levels = field(default_factory=list)
    quantiles: Annotated[
        list[float],
        listed("--quantiles", "--quantile", metavar="Q,...", read=float, help="Quantiles to add, such as 0.1,0.5,0.9."),
    ] = field(default_factory=list)
    future: Annotated[str | None, _table("Future values of features such as price, by item and date.")] = None
    terms: dict[str, float | str] = field(default_factory=dict)


@dataclass
class Destinations:
    """Where results go. These are never remembered, so a copy of a state cannot overwrite live files."""

    forecast: Annotated[
        Path | None,
        option(
            "--out",
            "-o",
            metavar="FILE",
            help=f"The forecast: .csv, .tsv, .parquet or .xlsx.  [default: {FORECAST_FILE}]",
        ),
    ] = None
    orders: Annotated[
        Path | None,
        option(metavar="FILE", help="Write orders here.  [default: orders.* beside forecast.*, else NAME-orders.*]"),
    ] = None
    exceptions: Annotated[
        Path | None,
        option(metavar="FILE", help="Write what was set aside or looks wrong here.  [default: named as orders are]"),
    ] = None
    report: Annotated[Path | None, option(metavar="FILE", help="Write an HTML report here.")] = None
    scores: Path | None = None

    def forecast_or_default(self) -> Path:
        return self.forecast or FORECAST_FILE

    def orders_or_default(self) -> Path:
        return self.orders or self._beside_forecast("orders")

    def exceptions_or_default(self) -> Path:
        return self.exceptions or self._beside_forecast("exceptions")

    def _beside_forecast(self, kind: str) -> Path:
        """A name that is apart from those of other forecasts in the same folder."""
        forecast = self.forecast_or_default()
        stem = kind if forecast.stem == FORECAST_FILE.stem else f"{forecast.stem}-{kind}"
        return forecast.with_name(stem + forecast.suffix)


@dataclass
class Retraining:
    """When a nightly run trains the learner again."""

    now: Annotated[bool, option("--retrain", help="Train the learner again on all the history.")] = False
    every: Annotated[
        int | None,
        option("--retrain-every", metavar="STEPS", min=1, help="Retrain once this many dates are new to it."),
    ] = None


@dataclass
class Verbosity:
    """What a run says."""

    json: Annotated[bool, option("--json", help="Print a JSON summary on standard output.")] = False
    quiet: Annotated[bool, option("--quiet", "-q", help="Log only warnings and errors.")] = False
    verbose: Annotated[bool, option("--verbose", "-v", help="Add a traceback to errors.")] = False
