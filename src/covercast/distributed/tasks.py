"""What a worker does with one partition, and how it reports back."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.distributed.routing import Tables, Task, on_engine, run
from covercast.distributed.state import ClusterState
from covercast.errors import DataWarning, InputError
from covercast.learners.adapters import checked_learner, frequency_asked
from covercast.models.calibrated import saved_bytes
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import Columns, a_few, restated
from covercast.panel.knowledge.exceptions import gross_notice
from covercast.panel.read import read_panel
from covercast.storage import archive

_REPORTS = "partition:str,report:str"

Question = Callable[[str, ConformalForecaster, Tables], pd.DataFrame]
"""From a partition's name, model and rows to its answer."""


def reported(partition: str, report: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({"partition": [partition], "report": [json.dumps(report)]})


def reports_of(engine: Any, state: ClusterState, frames: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Run a task at once on each partition that is known or has rows, and gather what it `reported`."""
    done = run(engine, state.partitioning, frames, list(state.notes["partitions"]), task, _REPORTS)
    return {partition: json.loads(report) for partition, report in sorted(done.as_array())}


def answers(
    engine: Any, state: ClusterState, question: Question, schema: Any, X_df: Any, frames: dict[str, Any]
) -> Any:
    """The engine's own lazy frame of each fitted partition's answer."""
    if X_df is not None:
        frames = frames | {"X_df": on_engine(engine, X_df, "X_df", [state.partitioning.column, state.id_col])}
    frame = run(engine, state.partitioning, frames, list(state.fitted), Answer(state, question), schema).native_as_df()
    # Fugue's shuffle leaves a Dask frame naming an index that its parts lack, and `to_parquet` then fails.
    return frame.reset_index(drop=True) if hasattr(frame, "reset_index") else frame


def first_of(reasons: Mapping[str, str]) -> str:
    (name, reason), *others = reasons.items()
    return f"Partition {name!r}: {reason}" + (f" See also {a_few([repr(n) for n, _ in others])}." if others else "")


@dataclass(frozen=True)
class Advance:
    """Fit or update a partition, save it, and report on it.

    Attributes:
        times: where gaps are filled, the whole frame's times, which a partition with no row then cannot see.
        min_level: the level that a new partition's scores must support before it is put to use.
        new_events: whether the state's events have just been added to.
    """

    state: ClusterState
    times: pd.Series | None
    retrain: bool = False
    min_level: float = 0
    new_events: bool = False

    def __call__(self, partition: str, tables: Tables) -> pd.DataFrame:
        rows = tables.get("df", pd.DataFrame())
        entry = self.state.notes["partitions"].get(partition)
        try:
            if entry is None or entry["waiting"]:
                report = self._start(partition, rows, entry)
            elif len(rows) or self.retrain or self.new_events or self.times is not None:
                report = entry | self._carry_on(partition, rows)
            else:
                report = entry | {"file": self.state.files[partition]}
        except InputError as error:
            # Spark would retry a raised error, and bury it in a Java stack trace.
            report = {"error": str(error)}
        return reported(partition, report)

    @property
    def _names(self) -> Columns:
        options = self.state.notes["fit"]
        roles = {"stockout": options.get("stockout_col"), "closed": options.get("closed_col")}
        return Columns(options["id_col"], options["time_col"], options["target_col"], **roles)

    def _start(self, partition: str, rows: pd.DataFrame, entry: dict[str, Any] | None) -> dict[str, Any]:
        names, options, model = self._names, self.state.notes["fit"], ConformalForecaster(**self.state.notes["model"])
        flags = [name for name in (names.stockout, names.closed) if name]
        if len(rows):
            absent = [column for column in self.state.notes["columns"] if column not in (*rows, *flags)]
            if absent:
                raise InputError(f"It has not been fitted yet, so df needs the columns {absent} too.")
            rows = rows[rows.columns.intersection([*self.state.notes["columns"], *flags])]
        if entry is not None:
            held = archive.read(self.state.path_of(partition))
            rows = restated(held, rows, [names.id, names.time]) if len(rows) else held
        table = pd.concat([rows, self._closing_rows(rows)], ignore_index=True)
        table = table.reindex(columns=list(dict.fromkeys([*self.state.notes["columns"], *flags])))
        try:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                level = float(model.fit(table, events=self.state.events, **options).summary()["max_level"].min())
            waiting = "" if level >= self.min_level else f"Its scores support levels only up to {level:.3g}."
        except InputError as error:
            # Faulty rows are refused here. Sound ones that cannot be fitted wait for more history.
            read_panel(
                table, names, frequency_asked(checked_learner(model.learner)), options["static_features"], model.gaps
            )
            waiting = str(error)
        if waiting:
            return self._save(partition, archive.dumps(table), table) | {"waiting": waiting}
        return self._save(partition, saved_bytes(model), table) | {
            "waiting": "",
            "models": model.models_,
            "max_level": level,
            "notice": gross_notice(model.backtest_.panel),
        }

    def _carry_on(self, partition: str, rows: pd.DataFrame) -> dict[str, Any]:
        model = ConformalForecaster.load(self.state.path_of(partition))
        before, flag = model.backtest_.panel, self._names.stockout
        events = self.state.events if self.new_events else None
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            if len(rows):
                model.update(rows, flag if flag in rows else None, events=events)
            model.update(self._closing_rows(model.history(last=1)), events=events)
        report = self._save(partition, saved_bytes(model.retrain() if self.retrain else model), model.history(last=1))
        return report | {"notice": gross_notice(model.backtest_.panel, before)}

    def _closing_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One series' zeros or blanks at the frame's later times, up to which the other series are then filled."""
        if self.times is None:
            return rows.iloc[:0]
        names, latest = self._names, rows.loc[[rows[self._names.time].idxmax()]]
        later = self.times[self.times > latest[names.time].iloc[0]]
        closing = latest.iloc[[0] * len(later)].assign(**{names.time: later.array, names.target: 0})
        closing = closing.astype(rows.dtypes).drop(columns=[names.stockout, names.closed], errors="ignore")
        return closing if self.state.notes["model"]["gaps"] == "zero" else closing.assign(**{names.target: np.nan})

    def _save(self, partition: str, data: bytes, rows: pd.DataFrame) -> dict[str, Any]:
        file = self.state.write_partition(partition, data)
        return {"file": file, "n_series": rows[self._names.id].nunique(), "last": str(rows[self._names.time].max())}


@dataclass(frozen=True)
class Answer:
    """Put a question to a partition's model. Rows of partitions that have no model are ignored."""

    state: ClusterState
    question: Question

    def __call__(self, partition: str, tables: Tables) -> pd.DataFrame:
        entry, column = self.state.notes["partitions"].get(partition), self.state.notes["partition_by"]
        if entry is None or entry["waiting"]:
            return pd.DataFrame()
        model = ConformalForecaster.load(self.state.path_of(partition))
        if column not in (None, model.columns_.id):
            tables = {name: table.drop(columns=column) for name, table in tables.items()}
        try:
            answer = self.question(partition, model, tables)
        except InputError as error:
            raise type(error)(f"Partition {partition!r}: {error}") from None
        return answer.assign(**{column: partition}) if column else answer
