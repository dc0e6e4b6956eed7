"""The terms of an order, and how each reaches the partitions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from covercast.distributed import routing
from covercast.distributed.state import ClusterState
from covercast.errors import InputError
from covercast.panel.frames import is_frame

SHARED_LIMITS = ("budget", "capacity")


def check_names(terms: Mapping[str, Any], known: tuple[str, ...], method: str) -> dict[str, Any]:
    """The terms, less any limit that is None. One that is set would be spent once by each partition."""
    if shared := [name for name in SHARED_LIMITS if terms.get(name) is not None]:
        raise InputError(
            f"Partitions cannot share a {shared[0]}: each would use all of it. Open each path in partitions() with "
            "ConformalForecaster.load and give it its own share, or order on one machine."
        )
    if unknown := sorted(set(terms) - {*known, *SHARED_LIMITS}):
        raise InputError(f"{method} takes the terms {list(known)}, not {unknown}.")
    return {name: value for name, value in terms.items() if name not in SHARED_LIMITS}


@dataclass(frozen=True)
class SplitTerms:
    """Terms as the workers get them. It holds no frame of the engine, so a task can carry it.

    Attributes:
        whole: the terms that every partition gets as they are.
        routed: for each other term, the name of the table of which a partition gets its own rows.
    """

    whole: dict[str, Any]
    routed: dict[str, str]

    @classmethod
    def of(cls, engine: Any, state: ClusterState, terms: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The split, and the tables to route. One that serves several terms is among them once."""
        whole, routed, frames = {}, {}, {}
        first_name: dict[int, str] = {}
        for name, value in terms.items():
            if not routing.is_table(value):
                whole[name] = value
            elif name == "open_orders" and is_frame(value) and not len(value):
                # With no rows, its columns may have no types.
                whole[name] = None
            elif _is_for_all(name, list(value.columns), state, terms):
                whole[name] = value if is_frame(value) else routing.collect(engine, value, name)
            else:
                routed[name] = first_name.setdefault(id(value), name)
                if routed[name] == name:
                    # Only these two may be keyed by partition alone.
                    by_id = [] if name in ("deliveries", "supplier_minimum") else [state.id_col]
                    required = [state.partitioning.column, *by_id]
                    frames[name] = routing.on_engine(engine, value, name, required, durations=True)
        return cls(whole, routed), frames

    def values(self, tables: routing.Tables) -> dict[str, Any]:
        """All terms, given a partition's rows of the routed tables."""
        return self.whole | {name: tables[table] for name, table in self.routed.items() if table in tables}

    def mappings(self) -> dict[str, pd.Series]:
        """The ids that each mapping by id names."""
        return {
            name: pd.Series(value).index.dropna().to_series()
            for name, value in self.whole.items()
            if isinstance(value, Mapping | pd.Series) and name != "supplier_minimum"
        }


def supplier_is_partition(state: ClusterState, terms: Mapping[str, Any]) -> bool:
    return isinstance(supplier := terms.get("supplier"), str) and supplier == state.notes["partition_by"]


def _is_for_all(name: str, columns: list[str], state: ClusterState, terms: Mapping[str, Any]) -> bool:
    """Whether a table is one of deliveries or of minimums by supplier, whose rows may concern any partition."""
    if name == "supplier_minimum" and state.id_col not in columns:
        return state.partitioning.column not in columns or supplier_is_partition(state, terms)
    return name == "deliveries" and state.partitioning.column not in columns
