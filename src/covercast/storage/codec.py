"""Turn fitted state into a JSON tree and named parts, and back.

Our own state is stored by class name and field, never pickled. Renaming either changes the format, and
needs a new version in `archive` and a migration of the tree.
"""

import importlib
import io
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

# Searched in this order; the learners come last because they import their libraries.
_PACKAGES = ("core", "panel", "backtesting", "methods", "methods.scales", "models", "learners")


class Encoder:
    """Writes arrays, tables and pickles through `put`, and returns the tree that refers to them."""

    def __init__(self, put: Callable[[str, bytes], None]) -> None:
        self._put, self._n_parts = put, 0
        self._seen: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value).__module__.startswith("covercast."):
            return self._ours(value)
        if type(value) in (list, tuple):
            return {type(value).__name__: [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return {"array": self._part("npy", lambda file: np.save(file, value, allow_pickle=False))}
        if isinstance(value, pd.DataFrame):
            return {"table": self.encode(dict(value.items())), "rows": len(value)}
        if isinstance(value, pd.Series):
            return {**self._column(value), "name": value.name}
        return self._foreign(value)

    def _ours(self, value: Any) -> Any:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)]}
        number = self._seen[id(value)] = len(self._seen)
        if is_dataclass(value):
            encoded = {
                field.name: (self._foreign if field.metadata.get("foreign") else self.encode)(
                    getattr(value, field.name)
                )
                for field in fields(value)
            }
        else:
            options = value._asdict() if hasattr(value, "_asdict") else value.get_params(deep=False)
            encoded = {name: self.encode(option) for name, option in options.items()}
        return {"class": type(value).__name__, "number": number, "fields": encoded}

    def _column(self, values: pd.Series) -> dict[str, Any]:
        # Parquet keeps neither unused categories nor second-resolution times, so those go beside it.
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = self._column(pd.Series(values.cat.categories))
            return {
                "codes": self.encode(values.array.codes),
                "categories": categories,
                "ordered": values.cat.ordered,
            }
        unit = values.dt.unit if pd.api.types.is_datetime64_any_dtype(values) else None
        table = values.to_frame("values")
        return {
            "column": self._part("parquet", lambda file: table.to_parquet(file, index=False)),
            "unit": unit,
        }

    def _foreign(self, value: Any) -> Any:
        return {"pickle": self._part("pickle", lambda file: cloudpickle.dump(value, file))}

    def _part(self, suffix: str, write: Callable[[io.BytesIO], object]) -> str:
        self._n_parts += 1
        name, file = f"{self._n_parts}.{suffix}", io.BytesIO()
        write(file)
        self._put(name, file.getvalue())
        return name


class Decoder:
    """The inverse of `Encoder`, reading parts through `get`."""

    def __init__(self, get: Callable[[str], bytes]) -> None:
        self._get = get
        self._seen: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        match node:
            case {"same": number}:
                return self._seen[number]
            case {"class": name, "number": number, "fields": Mapping() as encoded}:
                self._seen[number] = _class_named(name)(**{key: self.decode(item) for key, item in encoded.items()})
                return self._seen[number]
            case {"list": items}:
                return [self.decode(item) for item in items]
            case {"tuple": items}:
                return tuple(self.decode(item) for item in items)
            case {"dict": items}:
                return {self.decode(key): self.decode(item) for key, item in items}
            case {"array": part}:
                return np.load(io.BytesIO(self._get(part)), allow_pickle=False)
            case {"table": columns, "rows": rows}:
                return pd.DataFrame(self.decode(columns), index=pd.RangeIndex(rows), copy=False)
            case {"codes": codes, "categories": categories, "ordered": ordered}:
                values = pd.Categorical.from_codes(self.decode(codes), self.decode(categories), ordered)
                return pd.Series(values, name=node.get("name"))
            case {"column": part, "unit": unit}:
                column = pd.read_parquet(io.BytesIO(self._get(part)))["values"].rename(node.get("name"))
                return column.dt.as_unit(unit) if unit else column
            case {"pickle": part}:
                return cloudpickle.loads(self._get(part))
        return node


@cache
def _class_named(name: str) -> Any:
    for package in _PACKAGES:
        path = importlib.import_module(f"covercast.{package}").__path__
        for module in pkgutil.iter_modules(path, f"covercast.{package}."):
            found = getattr(importlib.import_module(module.name), name, None)
            if isinstance(found, type) and found.__module__ == module.name:
                return found
    raise KeyError(name)
