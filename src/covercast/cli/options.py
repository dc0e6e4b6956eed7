"""What a command was asked to do, grouped by the step that acts on it. Nothing heavy is imported here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter

from covercast.cli.groups import option
from covercast.reading.dialect import Dialect, NamedColumns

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


class Guard(StrEnum):
    rows = "rows"
    volume = "volume"
    ids = "ids"
    dates = "dates"
    restated = "restated"
    stock = "stock"
    plan = "plan"
    history = "history"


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
    Path,
    Argument(metavar="SALES", help="CSV, Excel, or a Parquet file or folder: long rows, order lines or a wide sheet."),
]
Levels = Annotated[
    list[float],
    listed("--level", "--levels", metavar="PCT,...", read=float, help="Interval levels in percent.  [default: 80,95]"),
]
Method = Annotated[
    MethodName,
    option(metavar="NAME", case_sensitive=False, help=f"How to calibrate: {', '.join(MethodName)}.", show_default=True),
]
Dynamic = Annotated[list[str], listed(metavar="NAME,...", help="The columns whose future values are known ahead.")]
Stockouts = Annotated[
    Path | None,
    option(metavar="FILE", help="The items and dates that were out of stock, or a table with stockout or in_stock."),
]
Sum = Annotated[bool, option("--sum", help="Add up several rows for an item and period, such as order lines.")]
ItemsFile = Annotated[
    Path | None, option(metavar="FILE", help="A table by item of static features, such as department.")
]
EventsFile = Annotated[
    Path | None, option(metavar="FILE", help="Your own events for all items, past and future: date and event.")
]
Wait = Annotated[float, option(metavar="SECONDS", min=0, help="How long to wait for another run.", show_default=True)]


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise BadParameter(f"--encoding {name} is unknown. Try cp1250 or shift_jis.") from error
    return name


def _decimal_mark(name: str) -> str:
    if name not in ("point", "comma", ".", ","):
        raise BadParameter(f"--decimal is point or comma, not {name!r}.")
    return "." if name in ("point", ".") else ","


@dataclass
class DialectOptions(Dialect):
    """The fields of a `Dialect` that are options."""

    encoding: Annotated[
        str | None, option(metavar="NAME", parser=_encoding, help="Of text that is neither Unicode nor Western.")
    ] = None
    sheet: Annotated[str | None, option(metavar="NAME", help="The Excel sheet that holds the sales.")] = None
    decimal: Annotated[
        str | None, option(metavar="point|comma", parser=_decimal_mark, help="Settles numbers such as 1,234.")
    ] = None
    dayfirst: Annotated[bool | None, option("--dayfirst/--monthfirst", help="Settles dates such as 01/02/2024.")] = None
    date_format: Annotated[
        str | None, option(metavar="PATTERN", help="A strptime pattern such as %Y%m, or serial, or steps.")
    ] = None


@dataclass
class ColumnOptions(NamedColumns):
    """The fields of `NamedColumns` that are options."""

    id_col: Annotated[list[str], listed(metavar="NAME,...", help="The column, or columns, naming a series.")] = field(
        default_factory=list
    )
    time_col: Annotated[str | None, option(metavar="NAME", help="The column of dates.")] = None
    target_col: Annotated[
        str | None, option(metavar="NAME", help="The column to forecast. With items across: all, or a list of them.")
    ] = None
    static: Annotated[
        list[str],
        listed(
            metavar="NAME,...", help="Static feature columns.  [default: those that group series; none with --learner]"
        ),
    ] = field(default_factory=list)


@dataclass(kw_only=True)
class Training:
    """The history to learn from, and how."""

    sales: Sales
    horizon: Annotated[int, option(metavar="STEPS", help="How many steps ahead to forecast.")]
    learner: Annotated[
        str | None,
        option(
            metavar="MODULE:NAME",
            help="Your own model, function or list of them, in place of LightGBM; or chronos=amazon/chronos-2.",
        ),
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
            help="D, W, M, or a pandas frequency such as W-MON. Finer rows are summed to it, and a stray date is moved"
            " into its period.  [default: inferred]",
        ),
    ] = None
    sum: Sum = False
    items: ItemsFile = None
    country: Annotated[
        str | None, option(metavar="CODE", help="Whose holidays the sales follow, such as US or DE-BW.")
    ] = None
    events: EventsFile = None
    gaps: Annotated[
        GapRule, option(help="What missing dates mean: `zero` for no sale, `unknown` for no record.", show_default=True)
    ] = GapRule.error
    no_clean: Annotated[bool, option("--no-clean", help="Believe spikes and long runs of zeros.")] = False
    columns: ColumnOptions
    dialect: DialectOptions

    def __post_init__(self) -> None:
        self.columns.find_static = not self.learner

    @cached_property
    def own_learner(self) -> Any:
        """What `--learner` names, built once. The import is late, so that `--help` need not wait for it."""
        from covercast.cli.learner import import_learner

        return import_learner(str(self.learner))


@dataclass(kw_only=True)
class TrainingForOrders(Training):
    """As `Training`, where a horizon of 0 leaves it to the order terms."""

    horizon: Annotated[
        int, option(metavar="STEPS", help="How many steps ahead to forecast.  [default: lead time + review period]")
    ] = 0


@dataclass(kw_only=True)
class Night:
    """The sales that have come since the last run."""

    sales: Sales
    freq: Annotated[
        str | None, option(metavar="ALIAS", help="The state's own frequency, to move stray dates into their periods.")
    ] = None
    sum: Sum = False
    items: ItemsFile = None
    events: EventsFile = None
    dialect: DialectOptions


@dataclass
class SideTables:
    """What is known beside the sales, and which guards to pass. These hold for one run."""

    stockouts: Stockouts = None
    new_items: Annotated[
        Path | None,
        option(metavar="FILE", help="Items with no history yet: their ids, and their static columns or a predecessor."),
    ] = None
    accept: Annotated[
        list[str],
        listed(
            "--accept",
            metavar="GUARD,...",
            read=lambda name: Guard(name.lower()),
            takes=", ".join(Guard),
            help=f"What looked like a slip is real: {', '.join(Guard)}.",
        ),
    ] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.stockouts, self.new_items) if path]


@dataclass
class OrderOptions:
    """The terms of ordering, each a number or the path of a table."""

    costs: Annotated[
        Any, _table("A table by item, with columns named like the options below: lead_time, pack_size, ...")
    ] = None
    stock: Annotated[Any, _table("A table by item of on_hand, and on_order if any.")] = None
    review_period: Annotated[Any, _term("The steps from one order to the next; 0 for a single order.")] = None
    lead_time: Annotated[
        Any, _term("The steps before an order is on the shelf. For a single order: all the steps that it must cover.")
    ] = None
    holding_cost: Annotated[Any, _term("With a review period: the cost of holding one unit for one step.")] = None
    shortage_cost: Annotated[Any, _term("With a review period: the cost of one unit of demand not met.")] = None
    fill_rate: Annotated[Any, _term("With a review period, in place of costs: percent of demand to serve.")] = None
    service_level: Annotated[Any, _term("In place of costs: percent chance of no shortage.")] = None
    underage_cost: Annotated[Any, _term("For a single order: the cost of being one unit short.")] = None
    overage_cost: Annotated[Any, _term("For a single order: the cost of one unit left over.")] = None
    on_hand: Annotated[Any, _term("Units in stock.")] = None
    on_order: Annotated[Any, _term("Units on their way, with no dates.")] = None
    open_orders: Annotated[Any, _table("The orders on their way: item, due_date and quantity.")] = None
    backorders: Annotated[
        bool | None, option("--backorders/--lost-sales", help="Whether unmet demand waits.  [default: lost]")
    ] = None
    lead_time_spread: Annotated[Any, _term("The standard deviation of the lead time.")] = None
    deliveries: Annotated[Any, _table("In its place, past deliveries: ordered, received, and item or supplier.")] = None
    shelf_life: Annotated[Any, _term("The steps in which a unit can be sold; 0 if it keeps.")] = None
    pack_size: Annotated[Any, _term("Order in multiples of this.")] = None
    minimum_order: Annotated[Any, _term("Order nothing, or at least this.")] = None
    supplier: Annotated[Any, _table("Each item's supplier, unless --costs or the sales have that column.")] = None
    supplier_minimum: Annotated[Any, _term("The least value of an order from a supplier.")] = None
    unit_cost: Annotated[Any, _term("What a unit is worth, in --budget, a supplier's minimum and waste.")] = None
    budget: Annotated[float | None, option(metavar="N", help="The most to spend on all orders.")] = None
    unit_volume: Annotated[Any, _term("What a unit takes from --capacity.")] = None
    capacity: Annotated[float | None, option(metavar="N", help="The most room that all orders may take.")] = None
    ignore: Annotated[
        list[str],
        listed(
            "--ignore",
            metavar="NAME,...",
            read=lambda name: re.sub(r"\W+", "_", name.lower()).strip("_"),
            help="Columns of these tables to leave out, and remembered order options to forget.",
        ),
    ] = field(default_factory=list)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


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
    terms: dict[str, Any] = field(default_factory=dict)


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
        option(
            "--retrain-every",
            metavar="STEPS",
            min=0,
            help="Retrain once this many dates are new to it; 0 for never.  [default: four weeks of them]",
        ),
    ] = None


@dataclass
class Playback:
    """How long a simulation runs, and where its results go."""

    reviews: Annotated[int, option(metavar="N", min=1, help="How many orders to place.", show_default=True)] = 12
    retrain_every: Annotated[
        int | None,
        option(
            metavar="REVIEWS", min=0, help="Train again after so many reviews; 0 for never.  [default: as `update`]"
        ),
    ] = None
    out: Annotated[Path | None, option("--out", "-o", metavar="FILE", help="Write the results by item here.")] = None
    curve: Annotated[Path | None, option(metavar="FILE", help="Write the curve of stock against fill here.")] = None
    report: Annotated[Path | None, option(metavar="FILE", help="Write an HTML report here.")] = None


@dataclass
class Verbosity:
    """What a run says."""

    json: Annotated[bool, option("--json", help="Print a JSON summary on standard output.")] = False
    quiet: Annotated[bool, option("--quiet", "-q", help="Log only warnings and errors.")] = False
    verbose: Annotated[bool, option("--verbose", "-v", help="Add a traceback to errors.")] = False
