"""The orders that a report is given, single or repeat, and their table."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from covercast.core.columns import ORDER_COLUMNS, REPLENISHMENT_COLUMNS, REPLENISHMENT_DATES
from covercast.errors import InputError
from covercast.evaluation.intervals import as_times
from covercast.panel.frames import Frame, numeric_column, to_pandas
from covercast.panel.keys import Keys
from covercast.report import words

_MOST_ORDERS = 500
_REPEAT_FIGURES = [name for name in REPLENISHMENT_COLUMNS if name not in (*REPLENISHMENT_DATES, "flag")]


@dataclass(frozen=True)
class OrderList:
    """The result of `newsvendor` or `replenish`, checked.

    Attributes:
        table: `id`, the figures, and the dates; and for repeat orders the `flag`.
        of_groups: whether the ids name groups of series, though they may be spelled like series.
    """

    table: pd.DataFrame
    repeats: bool
    of_groups: bool

    @classmethod
    def read(cls, orders: Frame, keys: Keys) -> Self:
        columns = keys.columns
        given = to_pandas(orders, "orders", [columns.id, "order"]).reset_index(drop=True)
        if given.empty:
            raise InputError("orders has no rows.")
        if repeats := "arrival_date" in given and "stock_on_arrival" in given:
            to_pandas(given, "orders", REPLENISHMENT_COLUMNS)
            if given[columns.id].duplicated().any():
                raise InputError("orders has more than one repeat order for an item. Pass one review's orders.")
            others = {name: as_times(given[name]) for name in REPLENISHMENT_DATES}
            # An empty flag comes back from a file as a missing one.
            others["flag"] = given["flag"].astype(object).where(given["flag"].notna(), "")
        else:
            others = {"time": as_times(given[columns.time])} if columns.time in given else {}
        names = _REPEAT_FIGURES if repeats else ORDER_COLUMNS
        figures = {name: numeric_column(given, name, "orders") for name in names if name in given}
        ids, labels = given[columns.id], [name for name in keys.statics if name in given and name != columns.id]
        of_groups = any((given[name].astype(str) == ids.astype(str)).all() for name in labels)
        return cls(pd.DataFrame({"id": ids.astype(object), **figures, **others}), repeats, of_groups)

    def section(self) -> dict[str, Any]:
        """Totals over all orders, and the first of them as `rows`: any that are flagged, and then the largest."""
        table, figures = self.table, self.table.drop(columns="id").select_dtypes(float)
        ranks = table[["order"]]
        if self.repeats:
            ranks = pd.DataFrame({"flag": table["flag"] != "", "value": table["order_value"], "order": table["order"]})
        shown = table.loc[ranks.sort_values(list(ranks), ascending=False, kind="stable").index[:_MOST_ORDERS]]
        dates = {name: words.times(pd.Index(shown[name])) for name in ("time", *REPLENISHMENT_DATES) if name in shown}
        return {
            "repeats": self.repeats,
            "rows": shown.assign(**dates).to_dict("records"),
            "columns": list(shown),
            "n_rows": len(table),
            "n_placed": int((table["order"] > 0).sum()),
            "sums": figures.sum().to_dict(),
            "means": figures.mean().to_dict(),
            **(self._repeat_totals() if self.repeats else {}),
        }

    def _repeat_totals(self) -> dict[str, Any]:
        table = self.table
        flags, demand = table["flag"][table["flag"] != ""], table["cycle_demand"]
        return {
            "n_flagged": len(flags),
            "flags": flags.str.split("; ").explode().value_counts().to_dict(),
            "fill_rate": (table["expected_fill_rate"] * demand).sum() / demand.sum() if demand.sum() else float("nan"),
            "has_values": bool((table["order_value"] != table["order"]).any()),
        }
