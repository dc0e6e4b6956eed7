"""The saved format's records, as `schema.toml` writes them down."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from typing import Any

FORMAT_VERSION = 2
SCHEMA = tomllib.loads((resources.files(__package__) / "schema.toml").read_text("utf-8"))


def attributes(tag: str) -> dict[str, str]:
    """The attribute that each of a record's stored fields stands for."""
    return {name: name for name in SCHEMA[tag]["fields"]} | SCHEMA[tag].get("attributes", {})


@dataclass(eq=False)
class Record:
    """A piece of state as a file holds it, apart from any class."""

    tag: str
    fields: dict[str, Any]


def map_records(function: Callable[[Record], Any], tree: Any) -> Any:
    """The tree with each record replaced, from the leaves up. A record that is shared stays shared."""
    done: dict[Record, Any] = {}

    def walk(node: Any) -> Any:
        if isinstance(node, Record):
            if node not in done:
                done[node] = function(Record(node.tag, walk(node.fields)))
            return done[node]
        if type(node) is dict:
            return {key: walk(item) for key, item in node.items()}
        return type(node)(map(walk, node)) if type(node) in (list, tuple) else node

    return walk(tree)
