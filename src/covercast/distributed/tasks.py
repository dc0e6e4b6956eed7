"""What a worker does with one partition."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from covercast.distributed.routing import Tables
from covercast.distributed.store import Index, Store, file_name
from covercast.errors import InputError
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import Columns
from covercast.panel.read import read_panel
from covercast.storage import archive

REPORTS = "partition:str,report:str"

Question = Callable[[ConformalForecaster, Tables], pd.DataFrame]


@dataclass(frozen=True)
class Advance:
    """Fit or update a partition, save it under this run's name, and report on it.

    Attributes:
        times: under `gaps="zero"`, the whole frame's times, which a partition with no sale then cannot see.
        min_level: the level that a new partition's scores must support before it is put to use.
    """

    store: Store
    index: Index
    times: pd.Series | None
    retrain: bool = False
    min_level: float = 0

    def __call__(self, partition: str, tables: Tables) -> pd.DataFrame:
        rows = tables.get("df", pd.DataFrame())
        entry = self.index["partitions"].get(partition)
        file = file_name(partition, self.index["run"])
        try:
            if entry is None or entry["waiting"]:
                report = self._start(rows, entry, self.store.path(file)) | {"file": file}
            elif len(rows) or self.retrain or self.times is not None:
                report = self._carry_on(rows, entry, self.store.path(file)) | {"file": file}
            else:
                report = entry
        except InputError as error:
            # Spark would retry a raised error, and bury it in a Java stack trace.
            report = {"error": str(error)}
        return pd.DataFrame({"partition": [partition], "report": [json.dumps(report)]})

    @property
    def _names(self) -> Columns:
        options = self.index["fit"]
        return Columns(options["id_col"], options["time_col"], options["target_col"])

    def _start(self, rows: pd.DataFrame, entry: dict[str, Any] | None, path: str) -> dict[str, Any]:
        names, options, model = self._names, self.index["fit"], ConformalForecaster(**self.index["model"])
        if len(rows):
            absent = [column for column in self.index["columns"] if column not in rows]
            if absent:
                raise InputError(f"It has not been fitted yet, so df needs the columns {absent} too.")
            rows = rows[self.index["columns"]]
        if entry is not None:
            held, keys = archive.read(self.store.path(entry["file"])), [names.id, names.time]
            if len(rows):
                restated = pd.MultiIndex.from_frame(held[keys]).isin(pd.MultiIndex.from_frame(rows[keys]))
                held = pd.concat([held[~restated], rows], ignore_index=True)
            rows = held
        table = pd.concat([rows, self._closing_rows(rows)], ignore_index=True)
        try:
            level = float(model.fit(table, **options).summary()["max_level"].min())
            waiting = "" if level >= self.min_level else f"Its scores support levels only up to {level:.3g}."
        except InputError as error:
            # Faulty rows are refused here. Sound ones that cannot be fitted wait for more history.
            read_panel(table, names, model.learner.freq, options["static_features"], model.gaps)
            waiting = str(error)
        if waiting:
            archive.write(path, table)
            return self._describe(table) | {"waiting": waiting}
        model.save(path)
        return self._describe(table) | {"waiting": "", "models": model.models_, "max_level": level}

    def _carry_on(self, rows: pd.DataFrame, entry: dict[str, Any], path: str) -> dict[str, Any]:
        model = ConformalForecaster.load(self.store.path(entry["file"]))
        if len(rows):
            model.update(rows)
        model.update(self._closing_rows(model.history(last=1)))
        (model.retrain() if self.retrain else model).save(path)
        return entry | self._describe(model.history(last=1))

    def _closing_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One series' zeros at the frame's later times, up to which the other series are then filled."""
        if self.times is None:
            return rows.iloc[:0]
        names, latest = self._names, rows.loc[[rows[self._names.time].idxmax()]]
        later = self.times[self.times > latest[names.time].iloc[0]]
        closing = latest.iloc[[0] * len(later)].assign(**{names.time: later.array, names.target: 0})
        return closing.astype(rows.dtypes)

    def _describe(self, rows: pd.DataFrame) -> dict[str, Any]:
        return {"n_series": rows[self._names.id].nunique(), "last": str(rows[self._names.time].max())}


@dataclass(frozen=True)
class Answer:
    """Put a question to a partition's model. Rows of partitions that have no model are ignored."""

    store: Store
    index: Index
    question: Question

    def __call__(self, partition: str, tables: Tables) -> pd.DataFrame:
        entry, column = self.index["partitions"].get(partition), self.index["partition_by"]
        if entry is None or entry["waiting"]:
            return pd.DataFrame()
        model = ConformalForecaster.load(self.store.path(entry["file"]))
        if column not in (None, model.columns_.id):
            tables = {name: table.drop(columns=column) for name, table in tables.items()}
        try:
            answer = self.question(model, tables)
        except InputError as error:
            raise type(error)(f"Partition {partition!r}: {error}") from None
        return answer.assign(**{column: partition}) if column else answer
