"""What a command was asked to do, grouped by the step that acts on it. Nothing heavy is imported here."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from covercast.batch.files.dialect import Dialect

LEVELS = (80.0, 95.0)
FORECAST_FILE = Path("forecast.csv")
# The units that a column of lead times may name, and the frequencies whose steps are in each.
UNITS = {"hours": "h", "days": "D|B", "weeks": "W-.*", "months": "B?M[SE]|1mo"}
# The terms of an order, each with the other names that its column may have.
TERMS = {
    "underage_cost": ("underage", "shortage_cost", "stockout_cost", "cu"),
    "overage_cost": ("overage", "holding_cost", "co"),
    "service_level": (),
    "lead_time": tuple(
        f"{name}{unit}" for name in ("lead_time", "leadtime", "lead") for unit in ("", *(f"_{u}" for u in UNITS))
    ),
    "on_hand": ("stock", "inventory", "stock_on_hand"),
    "on_order": ("in_transit",),
    "pack_size": ("pack", "case_size"),
    "minimum_order": ("min_order", "moq"),
    "unit_cost": (),
}


class Method(StrEnum):
    """The calibration engines."""

    mscp = "mscp"
    tscqr = "tscqr"
    nexcp = "nexcp"
    aci = "aci"
    pid = "pid"
    enbpi = "enbpi"


@dataclass
class ColumnOptions:
    """The columns that the user named. The others are found by their usual names.

    Attributes:
        find_static: Whether columns that were not named may be static features. A user's own learner may not
            be able to read them.
    """

    id_col: list[str] = field(default_factory=list)
    time_col: str | None = None
    target_col: str | None = None
    static: list[str] = field(default_factory=list)
    dynamic: list[str] = field(default_factory=list)
    find_static: bool = True


@dataclass
class Training:
    """The history to learn from, and how."""

    sales: Path
    horizon: int
    columns: ColumnOptions
    dialect: Dialect
    gaps: str = "error"
    freq: str | None = None
    learner: str | None = None


@dataclass
class Request:
    """What to put in the results. A state folder remembers it from night to night.

    Attributes:
        levels: The intervals' levels.
        quantiles: Further quantiles.
        future: The file of known-future features.
        terms: The order options that were given, each a number or the path of a table.
    """

    levels: list[float] = field(default_factory=list)
    quantiles: list[float] = field(default_factory=list)
    future: str | None = None
    terms: dict[str, float | str] = field(default_factory=dict)


@dataclass
class Destinations:
    """Where results go. These are never remembered, so a copy of a state cannot overwrite live files."""

    forecast: Path | None
    orders: Path | None = None
    report: Path | None = None
    scores: Path | None = None

    def forecast_or_default(self) -> Path:
        """Where the forecast goes."""
        return self.forecast or FORECAST_FILE

    def orders_or_default(self) -> Path:
        """Where orders go: unless named, beside the forecast, and apart from those of other forecasts there."""
        forecast = self.forecast_or_default()
        stem = "orders" if forecast.stem == FORECAST_FILE.stem else f"{forecast.stem}-orders"
        return self.orders or forecast.with_name(stem + forecast.suffix)


@dataclass
class Retraining:
    """When a nightly run trains the learner again: now, or once it has not seen `every` dates."""

    now: bool = False
    every: int | None = None
