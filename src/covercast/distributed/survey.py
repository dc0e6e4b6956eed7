"""Check an order's terms for what no partition can see alone: ids that none has, and suppliers that several have."""

import json
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.distributed import routing, tasks
from covercast.distributed.state import ClusterState
from covercast.distributed.terms import SplitTerms, supplier_is_partition
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import a_few, is_frame
from covercast.panel.keys import Keys, positions_of
from covercast.storage import archive

_SHOWN = 5


def check_terms(engine: Any, state: ClusterState, terms: SplitTerms, frames: Mapping[str, Any]) -> None:
    """Refuse or warn on the driver, after one pass that forecasts nothing. Terms that name no ids need none."""
    minimum = terms.whole.get("supplier_minimum", 0)
    has_minimum = "supplier_minimum" in terms.routed or not (
        isinstance(minimum, int | float | np.number) and minimum == 0
    )
    may_split = has_minimum and len(state.fitted) > 1 and not supplier_is_partition(state, terms.whole)
    if may_split and "supplier" not in terms.routed and terms.whole.get("supplier") is None:
        raise _split_error("With no supplier named there is one, whose items are in every partition.")

    keys = list(dict.fromkeys([state.partitioning.column, state.id_col]))
    by_id = {table for name, table in terms.routed.items() if name not in ("deliveries", "supplier_minimum")}
    suppliers = terms.routed.get("supplier") if may_split else None
    tables = {name: frame if name == suppliers else frame[keys] for name, frame in frames.items() if name in by_id}
    mappings = terms.mappings()
    if not (tables or mappings or may_split):
        return
    task = Survey(state, terms, mappings, may_split)
    reports = tasks.reports_of(engine, state, tables, task)
    if errors := {name: report["error"] for name, report in reports.items() if "error" in report}:
        raise InputError(tasks.first_of(errors))

    counts = Counter(name for report in reports.values() for name in report["suppliers"])
    if split := [repr(name) for name, count in counts.items() if count > 1]:
        raise _split_error(f"The items of {a_few(split)} are in several partitions.")
    if (table := terms.routed.get("open_orders")) and not any(table in each["matched"] for each in reports.values()):
        named = [name for report in reports.values() for name in report["strangers"].get(table, [])]
        if named:
            raise InputError(f"No id in open_orders has any history. It names {', '.join(named[:_SHOWN])}.")
    _name_strangers(reports, mappings)


def name_late_partitions(state: ClusterState) -> None:
    """Warn of those whose repeat orders rest on older sales than the others'."""
    dates = state.last_dates
    latest = max(dates.values(), default=None)
    if late := [f"{name!r} ({date})" for name, date in dates.items() if date != latest]:
        warnings.warn(
            f"Some partitions end before {latest}, and order on older sales: {a_few(late)}. Update them, "
            "or drop their orders if they have closed.",
            DataWarning,
            stacklevel=caller_stacklevel(),
        )


@dataclass(frozen=True)
class Survey:
    """Report which of the ids in the terms a partition has, and who supplies it.

    Attributes:
        mappings: the ids of each mapping. These go to every partition, so only all together can call one a stranger.
    """

    state: ClusterState
    terms: SplitTerms
    mappings: dict[str, pd.Series]
    lists_suppliers: bool

    def __call__(self, partition: str, tables: routing.Tables) -> pd.DataFrame:
        try:
            report = self._report(partition, tables)
        except InputError as error:
            report = {"error": str(error)}
        return tasks.reported(partition, report)

    def _report(self, partition: str, tables: routing.Tables) -> dict[str, Any]:
        id_col, entry = self.state.id_col, self.state.notes["partitions"].get(partition)
        own, suppliers = pd.Index([]), []
        if entry is not None and entry["waiting"]:
            own = pd.Index(archive.read(self.state.path_of(partition))[id_col].unique())
        elif entry is not None:
            keys = ConformalForecaster.load(self.state.path_of(partition)).backtest_.panel.keys
            own = pd.Index(keys.ids)
            suppliers = self._suppliers(keys, tables) if self.lists_suppliers else []

        def has(ids: pd.Series, name: str) -> Any:
            codes, values = pd.factorize(ids)
            return np.append(positions_of(values, own, f"In {name}, ids"), -1)[codes] >= 0

        named = {name: table[id_col].drop_duplicates() for name, table in tables.items()}
        strangers = {name: ids[~has(ids, name)] for name, ids in named.items()}
        where = "" if self.state.notes["partition_by"] in (None, id_col) else f" in {partition!r}"
        return {
            "suppliers": suppliers,
            "matched": [name for name in named if len(strangers[name]) < len(named[name])],
            "strangers": {
                name: [f"{each!r}{where}" for each in ids.head(_SHOWN).tolist()] for name, ids in strangers.items()
            },
            # A bit an id keeps the reports small.
            "has": {name: np.packbits(has(ids, name)).tobytes().hex() for name, ids in self.mappings.items()},
        }

    def _suppliers(self, keys: Keys, tables: routing.Tables) -> list[str]:
        given, id_col = self.terms.values(tables)["supplier"], keys.columns.id
        if isinstance(given, str):
            names = keys.static(given)
        elif is_frame(given):
            others = [column for column in given if column not in (id_col, self.state.notes["partition_by"])]
            if "supplier" not in others and len(others) != 1:
                raise InputError(
                    f"The supplier table needs a column 'supplier' or a single value column, not {others}."
                )
            names = given.loc[keys.find(given[id_col]) >= 0, "supplier" if "supplier" in others else others[0]]
        else:
            names = pd.Series(given)
            names = names[keys.find(names.index.to_series()) >= 0]
        return json.loads(names.dropna().drop_duplicates().to_json(orient="values"))


def _name_strangers(reports: Mapping[str, Any], mappings: Mapping[str, pd.Series]) -> None:
    strangers = [name for report in reports.values() for names in report["strangers"].values() for name in names]
    for name, ids in mappings.items():
        bits = [np.frombuffer(bytes.fromhex(report["has"][name]), np.uint8) for report in reports.values()]
        is_known = np.unpackbits(np.bitwise_or.reduce(bits), count=len(ids)).astype(bool)
        strangers += map(repr, ids[~is_known].head(_SHOWN).tolist())
    if strangers:
        warnings.warn(
            "The tables name items with no history, and so no order, such as "
            f"{', '.join(list(dict.fromkeys(strangers))[:_SHOWN])}. To order for a new item, give update a row of it "
            "that is out of stock.",
            DataWarning,
            stacklevel=caller_stacklevel(),
        )


def _split_error(reason: str) -> InputError:
    return InputError(
        f"Partitions cannot share a supplier_minimum: each would reach it alone. {reason} Partition by supplier, or, "
        "if a minimum does hold for each partition, give the supplier another name in each."
    )
