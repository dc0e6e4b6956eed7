"""The names of output columns. Bounds go out and come in under Nixtla's: `{model}-lo-80`."""

import re
from collections.abc import Iterable

from covercast.core.arrays import Floats
from covercast.core.levels import label, tails
from covercast.errors import InputError

Bounds = dict[float, tuple[Floats, Floats]]
"""The lower and upper bounds at each level."""

ORDER_COLUMNS = (
    "critical_ratio",
    "order",
    "expected_cost",
    "expected_shortage",
    "expected_leftover",
    "fill_rate",
    "in_stock_probability",
)
REPLENISHMENT_DATES = ("order_date", "arrival_date", "next_arrival_date")
REPLENISHMENT_COLUMNS = (
    *REPLENISHMENT_DATES,
    "order",
    "order_value",
    "forecast_demand",
    "on_hand",
    "on_order",
    "stock_on_arrival",
    "cycle_demand",
    "safety_stock",
    "periods_of_cover",
    "expected_fill_rate",
    "in_stock_probability",
    "expected_waste",
    "critical_ratio",
    "flag",
)
_BOUND = re.compile(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)")


def level_of(q: float) -> float:
    """The level of the central interval that ends at this probability."""
    return round(abs(200 * q - 100), 9)


def bound_name(model: str, q: float) -> str:
    return f"{model}-{'lo' if q < 0.5 else 'hi'}-{label(level_of(q))}"


def parse_bound(column: object) -> tuple[str, float | None]:
    """The model and probability that a column stands for; a point forecast has none."""
    match = _BOUND.fullmatch(str(column))
    return (match[1], tails(float(match[3]))[match[2] == "hi"]) if match else (str(column), None)


def canonical(column: str) -> str:
    """A column's name with any level spelled as covercast spells it: `m-lo-80.0` is `m-lo-80`."""
    model, q = parse_bound(column)
    return column if q is None else bound_name(model, q)


def bound_columns(model: str, bounds: Bounds) -> dict[str, Floats]:
    """Bounds by name, from the lowest to the highest."""
    ends = {q: values for level, pair in bounds.items() for q, values in zip(tails(level), pair, strict=True)}
    return {bound_name(model, q): ends[q] for q in sorted(ends)}


def find_intervals(columns: Iterable[str]) -> dict[str, dict[float, tuple[str, str]]]:
    """Each model's pair of columns at each level. There must be some."""
    named = {parse_bound(column): column for column in columns}
    found: dict[str, dict[float, tuple[str, str]]] = {}
    for (model, q), column in named.items():
        if q is not None and q < 0.5 and (high := named.get((model, tails(level_of(q))[1]))):
            found.setdefault(model, {})[level_of(q)] = column, high
    if not found:
        raise InputError(
            f"predictions has no pair of columns such as model-lo-80 and model-hi-80: {[*named.values()]}."
        )
    return found


def chosen_model(models: list[str], model: str | None) -> str:
    """The model named, or the only one."""
    model = models[0] if model is None and len(models) == 1 else model
    if model is None or model not in models:
        raise InputError(f"Choose one of the models {models} with model=, not {model!r}.")
    return model


def raw_name(model: str) -> str:
    """The column of a learner's own forecast, beside a combined one."""
    return f"{model}-raw"
