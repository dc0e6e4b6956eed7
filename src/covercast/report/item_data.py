"""The numbers from which the page's script draws any one item, as compressed JSON."""

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.arrays import Floats, Ints
from covercast.core.columns import REPLENISHMENT_DATES
from covercast.core.levels import label
from covercast.evaluation.intervals import Intervals
from covercast.panel.marks import STOCKOUT
from covercast.panel.panel import Panel
from covercast.report import words
from covercast.report.orders import OrderList
from covercast.report.projection import Projection

MOST_ITEMS = 50_000
_FEWEST_PAST, _MOST_PAST = 28, 56
_UNITS = ["order", "on_hand", "on_order", "forecast_demand", "stock_on_arrival", "cycle_demand", "expected_waste"]


@dataclass(frozen=True)
class ItemData:
    """What the page holds of single items.

    Attributes:
        packed: Base64 of deflated JSON. Each of its lists and tables has an entry for each item or order.
        n_items: how many items can be opened.
    """

    packed: str
    n_items: int


def item_data(
    panel: Panel,
    volume: Floats,
    coming: Intervals | None,
    level: float,
    orders: OrderList | None,
    projection: Projection | None,
) -> ItemData:
    """The largest items' history and forecast at one level, and their orders."""
    series = np.argsort(-volume, kind="stable")[:MOST_ITEMS]
    ids = pd.Index(panel.keys.ids.astype(str).iloc[series])
    first, ahead = (panel.end[series] + 1, {}) if coming is None else _ahead(panel, series, coming, level)
    n_steps = ahead["point"].shape[1] if ahead else 0
    n_past = int(np.clip(3 * n_steps, _FEWEST_PAST, _MOST_PAST))
    periods = np.unique(np.unique(first)[:, None] + np.arange(-n_past, n_steps))
    periods = periods[periods >= panel.start.min()]
    parts: dict[str, Any] = {
        "ids": ids.tolist(),
        "level": label(level),
        "unit": words.unit(panel.keys.calendar),
        "dates": dict(zip(periods.tolist(), words.times(panel.keys.calendar.times(periods)), strict=True)),
        "first": first.tolist(),
        "history": _rounded(panel.targets(series, first - n_past, n_past), 4),
        **{name: _rounded(values, 4 if name == "actual" else 3) for name, values in ahead.items()},
    }
    if panel.marks is not None:
        parts["sold_out"] = panel.has_mark(STOCKOUT, series, first - n_past, n_past).astype(np.int8)
    if orders is not None:
        table = _repeats(orders.table, projection) if orders.repeats else {"orders": _singles(orders.table)}
        names = table["orders"].pop("id")
        item = np.full(len(names), -1) if orders.of_groups else ids.get_indexer(names)
        # An order for no series is a group's, and is an entry of its own.
        own = np.flatnonzero(orders.of_groups | ~names.isin(panel.keys.ids.astype(str)))[:MOST_ITEMS]
        item[own] = len(ids) + np.arange(len(own))
        kept = item >= 0
        parts |= {name: values[kept] for name, values in table.items()}
        parts |= {"ids": parts["ids"] + names.iloc[own].tolist(), "ordered": item[kept].tolist()}
    text = "{" + ",".join(f'"{name}":{_json(value)}' for name, value in parts.items()) + "}"
    return ItemData(base64.b64encode(zlib.compress(text.encode(), 4)).decode(), len(series))


def _ahead(panel: Panel, series: Ints, coming: Intervals, level: float) -> tuple[Ints, dict[str, Floats]]:
    """Each series' first period forecast, and (series, steps) what was forecast from its latest cutoff."""
    table, place = coming.table, np.full(len(panel.keys) + 1, -1)
    place[series] = np.arange(len(series))
    row, period = place[panel.keys.find(table["id"])], panel.keys.periods(table, "the forecast", "time")
    kept = row >= 0
    if "cutoff" in table:
        kept &= (table["cutoff"] == table["cutoff"].groupby(row).transform("max")).to_numpy()
    row, period, first = row[kept], period[kept], panel.end[series] + 1
    first[row] = period
    np.minimum.at(first, row, period)
    step, (low, high) = period - first[row], coming.bounds(level)
    columns = {"point": table.get("point", np.nan * low), "low": low, "high": high}
    columns |= {"actual": table["y"]} if table["y"].notna().any() else {}
    grids = np.full((len(columns), len(series), step.max(initial=0) + 1), np.nan)
    grids[:, row, step] = np.array(list(columns.values()), float)[:, kept]
    return first, dict(zip(columns, grids, strict=True))


def _repeats(table: pd.DataFrame, projection: Projection | None) -> dict[str, Any]:
    rows = table[["flag", "order_value"]].assign(id=table["id"].astype(str))
    rows[_UNITS] = _rounded(table[_UNITS].to_numpy(), 3, fewest_decimals=2)
    rows = rows.join(table[["expected_fill_rate", "in_stock_probability", "periods_of_cover"]].round(5))
    rows = rows.assign(**{name: words.times(pd.Index(table[name])) for name in REPLENISHMENT_DATES})
    if projection is None:
        return {"orders": rows}
    known = {"lead": projection.lead, "opening": projection.opening, "undated": projection.is_undated}
    paths = {"due": projection.due, "stock": projection.stock, "least": projection.low, "most": projection.high}
    grids = np.full((len(paths), len(table), projection.due.shape[1]), np.nan)
    grids[:, projection.rows] = [_rounded(values, 4) for values in paths.values()]
    return {"orders": rows.join(pd.DataFrame(known, projection.rows)), **dict(zip(paths, grids, strict=True))}


def _singles(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each item: its first order, and the number and sum of all."""
    table = table.assign(id=table["id"].astype(str))
    sums = table.groupby("id", sort=False)["order"].agg(n_rows="size", total="sum")
    rows = table.drop_duplicates("id").join(sums, on="id").reset_index(drop=True)
    figures = rows.select_dtypes(float).columns
    rows[figures] = rows[figures].round(5)
    return rows.assign(time=words.times(pd.Index(rows["time"]))) if "time" in rows else rows


def _rounded(values: Floats, figures: int, fewest_decimals: int = 0) -> Floats:
    """To so many figures of each row's largest, because digits that no chart shows would fill the page."""
    largest = np.abs(np.where(np.isfinite(values), values, 0)).max(axis=1, initial=0, keepdims=True)
    decimals = figures - 1 - np.floor(np.log10(np.where(largest > 0, largest, 1)))
    scale = 10.0 ** decimals.clip(fewest_decimals, 10)
    return np.rint(values * scale) / scale


def _json(value: Any) -> str:
    """What is missing or infinite in an array or table becomes null. A table is its `columns` and rows of `data`."""
    if isinstance(value, np.ndarray):
        return pd.DataFrame(value).to_json(orient="values")
    return value.to_json(orient="split", index=False) if isinstance(value, pd.DataFrame) else json.dumps(value)
