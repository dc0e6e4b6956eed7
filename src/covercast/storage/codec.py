"""Turn state into a JSON tree and named parts, and back. Our own goes by the schema, and is never pickled."""

import io
import pickle
import pkgutil
import platform
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import IO, Any

import cloudpickle
import numpy as np
import pandas as pd

from covercast.storage.schema import SCHEMA, Record, attributes

CORE_LIBRARIES = ("covercast", "cloudpickle", "numpy", "pandas", "pyarrow")
_TAGS = {f"covercast.{record['class']}": tag for tag, record in SCHEMA.items()}


class _Pickler(cloudpickle.Pickler):
    """For users' own objects. It notes their libraries, and names our classes as the manual does."""

    def __init__(self, file: IO[bytes], libraries: set[str]) -> None:
        super().__init__(file)
        self._libraries = libraries

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            self._libraries.add(library := str(value.__module__).partition(".")[0])
            for home in ("covercast", "covercast.learners") if library == "covercast" else ():
                if getattr(pkgutil.resolve_name(home), name := value.__name__, None) is value:
                    return pkgutil.resolve_name, (f"{home}:{name}",)
        return super().reducer_override(value)


def versions(libraries: Iterable[str]) -> dict[str, str]:
    """The version of Python, and of those of these libraries that are loaded and state one."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(libraries)}
    return {"python": platform.python_version(), **{name: str(each) for name, each in found.items() if each}}


class Encoder:
    """Writes arrays, tables and pickles through `put`, and returns the tree that refers to them."""

    def __init__(self, put: Callable[[str, bytes], None]) -> None:
        self._put, self._n_parts = put, 0
        self._seen: dict[int, int] = {}
        self.libraries = set(CORE_LIBRARIES)

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if tag := _TAGS.get(f"{type(value).__module__}:{type(value).__name__}"):
            return self._record(tag, value)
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

    def _record(self, tag: str, value: Any) -> Any:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)]}
        number = self._seen[id(value)] = len(self._seen)
        foreign = {field.name for field in fields(value) if field.metadata.get("foreign")}
        encoded = {
            stored: (self._foreign if name in foreign else self.encode)(getattr(value, name))
            for stored, name in attributes(tag).items()
        }
        return {"record": tag, "number": number, "fields": encoded}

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
        return {"pickle": self._part("pickle", lambda file: _Pickler(file, self.libraries).dump(value))}

    def _part(self, suffix: str, write: Callable[[io.BytesIO], object]) -> str:
        self._n_parts += 1
        name, file = f"{self._n_parts}.{suffix}", io.BytesIO()
        write(file)
        self._put(name, file.getvalue())
        return name


class Decoder:
    """The inverse of `Encoder`, reading parts through `get`. It gives records, for migrations and then `build`."""

    def __init__(self, get: Callable[[str], bytes], unpickler: type[pickle.Unpickler]) -> None:
        self._get, self._unpickler = get, unpickler
        self._seen: dict[int, Record] = {}

    def decode(self, node: Any) -> Any:
        match node:
            case {"same": number}:
                return self._seen[number]
            case {"number": number, "fields": encoded}:
                tag = node.get("record") or node["class"]
                self._seen[number] = Record(tag, {key: self.decode(item) for key, item in encoded.items()})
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
                return self._unpickler(io.BytesIO(self._get(part))).load()
        return node


def build(record: Record) -> Any:
    """The object that a record of the current version stands for."""
    values = {name: record.fields[stored] for stored, name in attributes(record.tag).items()}
    return pkgutil.resolve_name(f"covercast.{SCHEMA[record.tag]['class']}")(**values)
