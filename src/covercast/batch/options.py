"""The command line's options, each declared once for the commands that share it."""

from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from covercast.batch.files.dialect import Dialect
from covercast.batch.settings import FORECAST_FILE, TERMS, ColumnOptions, Method, Request, Training


class GapRule(StrEnum):
    """What a missing date means."""

    error = "error"
    zero = "zero"


def split(values: list[str] | None) -> list[str]:
    """The items of an option that may be repeated or hold a list: `80,95`."""
    return [item.strip() for value in values or [] for item in value.split(",") if item.strip()]


def numbers(values: list[str] | None, option: str) -> list[float]:
    """As `split`, for numbers."""
    try:
        return [float(item) for item in split(values)]
    except ValueError as error:
        raise typer.BadParameter(f"{option} takes numbers, not {' '.join(values or [])!r}.") from error


def methods(values: list[str] | None) -> list[Method]:
    """As `split`, for the names of methods."""
    names = [name.lower() for name in split(values)]
    if unknown := set(names).difference(Method):
        raise typer.BadParameter(f"--methods takes {', '.join(Method)}, not {min(unknown)!r}.")
    return [Method(name) for name in dict.fromkeys(names)]


def _number_or_path(value: str | float | Path) -> float | str:
    if not isinstance(value, Path):
        with suppress(ValueError):
            return float(value)
    return str(Path(str(value)).absolute())


def request(given: Mapping[str, Any]) -> Request:
    """The options that shape the results. Paths are made absolute, as a state may be used from anywhere."""
    return Request(
        numbers(given["level"], "--level"),
        numbers(given["quantiles"], "--quantiles"),
        given["future"] and str(given["future"].absolute()),
        {
            name: _number_or_path(given[name])
            for name in ("costs", "stock", *TERMS, "budget")
            if given[name] is not None
        },
    )


def dialect(given: Mapping[str, Any]) -> Dialect:
    """The options that say how to read files."""
    encoding, decimal = given["encoding"], given["decimal"]
    marks = {None: None, "point": ".", ".": ".", "comma": ",", ",": ","}
    if decimal not in marks:
        raise typer.BadParameter(f"--decimal is point or comma, not {decimal!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError as error:
        raise typer.BadParameter(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from error
    return Dialect(encoding, given["sheet"], marks[decimal], given["dayfirst"], given["date_format"])


def training(given: Mapping[str, Any]) -> Training:
    """The options that say what to learn from, and how."""
    if given["learner"] and given["freq"]:
        raise typer.BadParameter("--freq is for the default learner; --learner has a frequency of its own.")
    static, dynamic = split(given["static"]), split(given.get("dynamic"))
    roles = split(given["id_col"]), given["time_col"], given["target_col"]
    columns = ColumnOptions(*roles, static, dynamic, find_static=not given["learner"])
    model = {"gaps": str(given["gaps"]), "freq": given["freq"], "learner": given["learner"]}
    return Training(given["sales"], given["horizon"], columns, dialect(given), **model)


def _option(*names: str, metavar: str | None = None, help: str, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=more.pop("show_default", False), **more)


def _term(*names: str, help: str) -> Any:
    return _option(*names, metavar="N|FILE", help=help)


Text = str | None
Texts = list[str] | None
File = Path | None

Sales = Annotated[
    Path,
    Argument(metavar="SALES", help="CSV, Excel, or a Parquet file or folder: one row per item and date."),
]
Horizon = Annotated[int, _option("--horizon", metavar="STEPS", help="How many steps ahead to forecast.")]
Out = Annotated[
    File,
    _option(
        "--out", "-o", metavar="FILE", help=f"The forecast: .csv, .tsv, .parquet or .xlsx.  [default: {FORECAST_FILE}]"
    ),
]
Levels = Annotated[
    Texts,
    _option("--level", "--levels", metavar="PCT,...", help="Interval levels in percent.  [default: 80,95]"),
]
Quantiles = Annotated[
    Texts,
    _option("--quantiles", "--quantile", metavar="Q,...", help="Quantiles to add, such as 0.1,0.5,0.9."),
]
Report = Annotated[File, _option("--report", metavar="FILE", help="Write an HTML report here.")]
DemoReport = Annotated[
    Path, _option("--report", "--out", metavar="FILE", help="Write the HTML report here.", show_default=True)
]
Table = Annotated[File, _option("--out", "-o", metavar="FILE", help="Write the table of scores here too.")]
Scores = Annotated[
    File,
    _option("--scores", metavar="FILE", help="Write the issued forecasts' coverage by date and step here."),
]

MethodName = Annotated[
    Method,
    _option(
        "--method",
        metavar="NAME",
        case_sensitive=False,
        help=f"How to calibrate: {', '.join(Method)}.",
        show_default=True,
    ),
]
Methods = Annotated[
    Texts,
    _option(
        "--methods",
        "--method",
        metavar="NAME,...",
        help=f"Any of {', '.join(Method)}.  [default: all but tscqr and enbpi, which train more models]",
    ),
]
Learner = Annotated[
    Text,
    _option("--learner", metavar="MODULE:NAME", help="Your own MLForecast or StatsForecast, in place of LightGBM."),
]
Freq = Annotated[
    Text,
    _option("--freq", metavar="ALIAS", help="A pandas frequency such as D, W-MON or MS.  [default: inferred]"),
]
Gaps = Annotated[
    GapRule,
    _option("--gaps", help="`zero` fills in the dates that an extract omits for lack of sales.", show_default=True),
]

IdCol = Annotated[Texts, _option("--id-col", metavar="NAME,...", help="The column, or columns, naming a series.")]
TimeCol = Annotated[Text, _option("--time-col", metavar="NAME", help="The column of dates.")]
TargetCol = Annotated[Text, _option("--target-col", metavar="NAME", help="The column to forecast.")]
Static = Annotated[
    Texts,
    _option(
        "--static",
        metavar="NAME,...",
        help="Static feature columns.  [default: those that group series; none with --learner]",
    ),
]
Future = Annotated[
    File,
    _option("--future", metavar="FILE", help="Future values of features such as price, by item and date."),
]
Dynamic = Annotated[
    Texts, _option("--dynamic", metavar="NAME,...", help="The columns whose future values are known ahead.")
]

Encoding = Annotated[Text, _option("--encoding", metavar="NAME", help="Of text files.  [default: utf-8]")]
Sheet = Annotated[Text, _option("--sheet", metavar="NAME", help="The Excel sheet that holds the sales.")]
Decimal = Annotated[Text, _option("--decimal", metavar="point|comma", help="Settles numbers such as 1,234.")]
Dayfirst = Annotated[bool | None, _option("--dayfirst/--monthfirst", help="Settles dates such as 01/02/2024.")]
DateFormat = Annotated[
    Text,
    _option("--date-format", metavar="PATTERN", help="A strptime pattern such as %Y%m, or serial, or steps."),
]

Orders = Annotated[
    File,
    _option(
        "--orders", metavar="FILE", help="Write orders here.  [default: orders.* beside forecast.*, else NAME-orders.*]"
    ),
]
Costs = Annotated[
    File,
    _option(
        "--costs",
        metavar="FILE",
        help="A table by item, with columns named like the options below: underage_cost, lead_time, ...",
    ),
]
Stock = Annotated[File, _option("--stock", metavar="FILE", help="A table by item of on_hand, and on_order if any.")]
UnderageCost = Annotated[Text, _term("--underage-cost", help="The cost of being one unit short.")]
OverageCost = Annotated[Text, _term("--overage-cost", help="The cost of one unit left over.")]
ServiceLevel = Annotated[Text, _term("--service-level", help="In place of costs: percent chance of no shortage.")]
LeadTime = Annotated[Text, _term("--lead-time", help="The steps that an order must cover.  [default: horizon]")]
OnHand = Annotated[Text, _term("--on-hand", help="Units in stock.")]
OnOrder = Annotated[Text, _term("--on-order", help="Units on their way.")]
PackSize = Annotated[Text, _term("--pack-size", help="Order in multiples of this.")]
MinimumOrder = Annotated[Text, _term("--minimum-order", help="Order nothing, or at least this.")]
UnitCost = Annotated[Text, _term("--unit-cost", help="What a unit takes from --budget.")]
Budget = Annotated[float | None, _option("--budget", metavar="N", help="The most to spend on all orders.")]

NewState = Annotated[File, _option("--state", metavar="DIR", help="Keep the model here, for `update`.")]
State = Annotated[Path, _option("--state", metavar="DIR", help="The folder that `forecast --state` made.")]
Overwrite = Annotated[bool, _option("--overwrite", help="Discard whatever --state holds.")]
Wait = Annotated[
    float,
    _option("--wait", metavar="SECONDS", min=0, help="How long to wait for another run.", show_default=True),
]
Retrain = Annotated[bool, _option("--retrain", help="Train the learner again on all the history.")]
RetrainEvery = Annotated[
    int | None,
    _option("--retrain-every", metavar="STEPS", min=1, help="Retrain once this many dates are new to it."),
]

Json = Annotated[bool, _option("--json", help="Print a JSON summary on standard output.")]
Quiet = Annotated[bool, _option("--quiet", "-q", help="Log only warnings and errors.")]
Verbose = Annotated[bool, _option("--verbose", "-v", help="Add a traceback to errors.")]
