"""The driver's side: check the call, start the tasks, and keep the index."""

import os
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.core.columns import ORDER_COLUMNS, REPLENISHMENT_COLUMNS, REPLENISHMENT_DATES, bound_columns, raw_name
from covercast.core.levels import check_count, check_levels, refuses_steps_as_level
from covercast.distributed import ordering, routing, survey, tasks
from covercast.distributed.state import ClusterState, fitted_state
from covercast.distributed.terms import SplitTerms, check_names
from covercast.errors import DataWarning, InputError
from covercast.forecast.forecast import Forecast
from covercast.learners.adapters import checked_learner, frequency_asked, with_frequency
from covercast.models.calibrated import check_seed, combines
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.calendar import distinct_times
from covercast.panel.countries import checked_country
from covercast.panel.frames import Frame, is_frame, numeric_column, to_pandas
from covercast.panel.frequency import frequency_of
from covercast.panel.knowledge.exceptions import EXCEPTION_COLUMNS
from covercast.storage.store import absolute

# A partition that joins later waits until it supports this level, unless the others do not either.
_USUAL_LEVEL = 95


class WaitingPartitionWarning(UserWarning):
    """A partition has too little history to be fitted. Its rows are kept, and it has no forecast yet.

    Examples:
        >>> import tempfile, warnings
        >>> from covercast import ConformalForecaster, datasets, distributed
        >>> sales, model = datasets.load_grocery().head(367), ConformalForecaster("auto", 3)  # two days of GROCERY
        >>> with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True, action="always") as seen:
        ...     cluster = distributed.DistributedForecaster(model, folder, partition_by="department").fit(sales)
        >>> distributed.WaitingPartitionWarning in [warning.category for warning in seen]
        True
    """


class DistributedForecaster:
    """A `ConformalForecaster` for each partition of the series, each with its own learner and pool of scores.

    `fit`, `update` and `retrain` run at once, and change the state wholly or not at all. Forecasts and orders
    are lazy frames of the engine. The driver holds a line about each partition, and no rows.

    Args:
        model: the forecaster whose options each partition copies. It is never changed.
        path: a folder for the state, at any fsspec path that the driver and the workers share.
        partition_by: a text or integer column whose values are the partitions. Every frame must then have it.
        n_partitions: in its place, the number of partitions to make by a stable hash of the id.
        engine: a `SparkSession`, a Dask `Client`, or "pandas" for this process. By default that of the frames.

    Raises:
        InputError: `model` is not a `ConformalForecaster`, or there is not exactly one of `partition_by` and
            `n_partitions`.

    Examples:
        >>> import tempfile
        >>> from covercast import ConformalForecaster, datasets, distributed
        >>> sales, model = datasets.load_grocery().head(730), ConformalForecaster("auto", horizon=3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cluster = distributed.DistributedForecaster(model, folder, partition_by="department")
        ...     cluster = cluster.fit(sales[sales.ds < "2017-12-31"]).update(sales[sales.ds == "2017-12-31"])
        ...     cluster = distributed.DistributedForecaster.load(folder, engine="pandas").retrain()
        ...     cluster.partitions().partition.tolist()
        ...     len(cluster.exceptions())
        ...     list(cluster.predict_interval(level=80))
        ...     cluster.orders(underage_cost=4, overage_cost=1, lead_time=2).critical_ratio.tolist()
        ...     cluster.replenish(lead_time=1, review_period=2, on_hand=0, fill_rate=95).arrival_date.dt.day.tolist()
        ...     list(cluster.query(lambda forecast: forecast.ppf(0.9), ["lgbm-q-90"]))
        ['DRUG GM', 'GROCERY']
        0
        ['department', 'unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
        [0.8, 0.8]
        [2, 2]
        ['department', 'unique_id', 'ds', 'lgbm-q-90']
    """

    def __init__(
        self,
        model: ConformalForecaster,
        path: str | os.PathLike[str],
        *,
        partition_by: str | None = None,
        n_partitions: int | None = None,
        engine: Any = None,
    ) -> None:
        if not isinstance(model, ConformalForecaster):
            raise InputError(f"model must be a ConformalForecaster, not {type(model).__name__}.")
        if (partition_by is None) == (n_partitions is None) or not isinstance(partition_by, str | None):
            raise InputError("Give either partition_by, the name of one column, or n_partitions.")
        self.model, self.partition_by, self.engine = model, partition_by, engine
        self.n_partitions = None if n_partitions is None else check_count(n_partitions, "n_partitions")
        self._path = absolute(path)
        self._last_engine: Any = None

    @classmethod
    def load(cls, path: str | os.PathLike[str], engine: Any = None) -> Self:
        """Open a fitted state. It holds pickles, which run code: load only what you trust.

        Args:
            path: the state's folder.
            engine: as in the constructor. Calls that are given no frame need it.

        Returns:
            The forecaster, with the options that it was fitted with.

        Raises:
            StateError: the folder has no fitted state, or a damaged one.
        """
        index = fitted_state(path).notes
        layout = {name: index[name] for name in ("partition_by", "n_partitions")}
        return cls(ConformalForecaster(**index["model"]), path, engine=engine, **layout)

    def fit(
        self,
        df: Any,
        static_features: Sequence[str] | None = None,
        id_col: str = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        *,
        stockout_col: str | None = None,
        closed_col: str | None = None,
        events: Frame | None = None,
        **learner_fit_options: Any,
    ) -> Self:
        """Fit every partition, in place of whatever state the folder held.

        Args:
            df: a long Spark, Dask, pandas or Polars frame.
            static_features: the static columns. They are not guessed, so pass a list, even an empty one, if `df` has
                extra columns. The partition column is a feature only if it is named here.
            id_col: the id column.
            time_col: the time column.
            target_col: the target column.
            stockout_col: as in `ConformalForecaster.fit`.
            closed_col: as in `ConformalForecaster.fit`.
            events: as in `ConformalForecaster.fit`: a pandas or Polars table, which every partition gets.
            **learner_fit_options: as in `ConformalForecaster.fit`.

        Returns:
            This forecaster, fitted.

        Raises:
            InputError: `static_features` is needed, a partition's rows are refused as in `ConformalForecaster.fit`, or
                no partition has enough history.
            StateError: another run changed the folder meanwhile.

        Warns:
            DataWarning: as in `ConformalForecaster.fit`, once for all partitions.
            WaitingPartitionWarning: some partitions have too little history.
        """
        if "stockouts" in learner_fit_options:
            raise InputError("Join the stock-outs to df, and name that column in stockout_col.")
        flags = {role: name for role, name in (("stockout_col", stockout_col), ("closed_col", closed_col)) if name}
        static = [static_features] if isinstance(static_features, str) else list(static_features or [])
        keys = list(dict.fromkeys([self.partition_by or id_col, id_col, time_col]))
        engine = self._engine([df])
        frame = routing.on_engine(engine, df, "df", [*keys, target_col, *static, *flags.values()])
        routing.check_key_types(frame.schema, keys)
        if frame.is_local and frame.empty:
            raise InputError("df has no rows.")
        columns = [name for name in frame.columns if name != self.partition_by or name in (id_col, *static)]
        extra = [
            name
            for name in columns
            if name not in (*keys, target_col, *flags.values(), learner_fit_options.get("weight_col"))
        ]
        if extra and static_features is None:
            raise InputError(
                f"One partition cannot tell which of {extra} are static. Name those in static_features, or pass [] "
                "if all are known-future features."
            )
        names = {"id_col": id_col, "time_col": time_col, "target_col": target_col}
        learner = checked_learner(self.model.learner)
        if frequency_asked(learner) is None:
            # One partition's dates may be too sparse to show the calendar that all of them share.
            learner = with_frequency(
                learner, frequency_of(distinct_times(routing.distinct(engine, frame, time_col))[1])
            )
        settled = {"learner": learner, "random_state": check_seed(self.model.random_state), "progress": False}
        settled["country"] = None if self.model.country is None else checked_country(self.model.country)
        state = ClusterState(self._path)
        state.load()
        state.notes = {
            "model": self.model.get_params(deep=False) | settled,
            "fit": {"static_features": static, **names, **flags, **learner_fit_options},
            "partition_by": self.partition_by,
            "n_partitions": self.n_partitions,
            "keys": str(frame.schema.extract(keys)),
            "columns": columns,
            "partitions": {},
        }
        return self._advance(engine, state, frame, events=events)

    def update(
        self, df: Any, retrain: bool = False, stockout_col: str | None = None, *, events: Frame | None = None
    ) -> Self:
        """Take new actuals, as `ConformalForecaster.update` does.

        A partition without rows keeps its state. A new one is fitted as soon as it has enough history.

        Args:
            df: a long frame of the new rows, with any partition column.
            retrain: whether to train the learners again too.
            stockout_col: as in `ConformalForecaster.update`.
            events: as in `ConformalForecaster.update`. Partitions without rows get them too.

        Returns:
            This forecaster, updated.

        Raises:
            InputError: `df` lacks a column, or a partition's rows are refused. Nothing changes.
            StateError: the folder has no fitted state, or another run changed it meanwhile.

        Warns:
            DataWarning: as in `ConformalForecaster.update`, once for all partitions.
            WaitingPartitionWarning: some partitions have too little history.
        """
        state, engine = fitted_state(self._path), self._engine([df])
        state.notes["fit"] |= {"stockout_col": stockout_col} if stockout_col else {}
        required = [
            state.partitioning.column,
            *(state.notes["fit"][name] for name in ("id_col", "time_col", "target_col")),
        ]
        frame = routing.on_engine(engine, df, "df", [*required, *filter(None, [stockout_col])])
        routing.check_key_types(frame.schema, required[:3])
        return self._advance(engine, state, frame, retrain, events)

    def retrain(self) -> Self:
        """Train each partition's learner on all its history so far.

        Returns:
            This forecaster, retrained.

        Raises:
            InputError: it was loaded without an `engine`, and has seen no frame.
            StateError: the folder has no fitted state, or another run changed it meanwhile.

        Warns:
            WaitingPartitionWarning: some partitions have too little history.
        """
        state = fitted_state(self._path)
        return self._advance(self._engine([]), state, None, retrain=True)

    @refuses_steps_as_level(lambda self: self.model.horizon)
    def predict_interval(self, level: ArrayLike = (80, 95), h: int | None = None, X_df: Any = None) -> Any:
        """Each model's point forecast and closed intervals.

        Args:
            level: one or more levels, in percent, as in `ConformalForecaster.predict_interval`.
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features, with any partition column.

        Returns:
            A frame of the engine with a row for each series and step: any partition column, the id, the time, and for
            each model the columns of `ConformalForecaster.predict_interval`.

        Raises:
            InputError: a level is not a percentage, or there is no engine, as in `retrain`. A partition's own errors
                come from the engine, when it computes the frame.
            StateError: the folder has no fitted state.
        """
        state, levels = fitted_state(self._path), check_levels(level)
        bounds = dict.fromkeys(levels, (np.zeros(0), np.zeros(0)))
        models = next(iter(state.fitted.values()))["models"]
        combined = combines(state.notes["model"]["combine"], state.notes["model"]["learner"])
        columns = [
            name for each in models for name in (each, *[raw_name(each)] * combined, *bound_columns(each, bounds))
        ]

        def question(_: str, fitted: ConformalForecaster, tables: routing.Tables) -> pd.DataFrame:
            return fitted.predict_interval(levels, h, tables.get("X_df"))

        return self._ask(state, question, state.with_keys(columns), X_df)

    def orders(
        self,
        underage_cost: Any = None,
        overage_cost: Any = None,
        *,
        lead_time: Any = None,
        h: int | None = None,
        X_df: Any = None,
        model: str | None = None,
        **terms: Any,
    ) -> Any:
        """A single buy for each series: `newsvendor` on its total over the lead time.

        Each cost, term or lead time is a number, a mapping by id, a frame keyed by id, or the name of a static
        column or a column of `X_df`.

        Args:
            underage_cost: the cost of a unit of unmet demand.
            overage_cost: the cost of a unit left over.
            lead_time: the steps that an order has to cover; by default all of them.
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features.
            model: which model, if the learner has several.
            **terms: `service_level`, `on_hand`, `on_order`, `pack_size` and `minimum_order`.

        Returns:
            A frame of the engine with a row for each series: any partition column, and the columns of `newsvendor`.

        Raises:
            InputError: a term is none of those, such as `budget`, or there is no engine, as in `retrain`. A partition's
                own errors, `UnsupportedLevelError` among them, come from the engine, when it computes the frame.
            StateError: the folder has no fitted state.

        Warns:
            DataWarning: a table names items that no partition has.
        """
        terms = check_names(terms, ordering.SINGLE_BUY_TERMS, "orders")
        terms |= {"underage_cost": underage_cost, "overage_cost": overage_cost, "lead_time": lead_time}
        state = fitted_state(self._path)
        return self._order(ordering.SingleBuy, state, terms, state.with_keys(ORDER_COLUMNS), h, X_df, model)

    def replenish(
        self,
        *,
        lead_time: Any,
        review_period: Any,
        on_hand: Any,
        h: int | None = None,
        X_df: Any = None,
        model: str | None = None,
        **terms: Any,
    ) -> Any:
        """Today's repeat order for each series: `covercast.replenish` on each partition's forecast.

        Terms take the same forms as there, and tables may be frames of the engine. A `fill_rate` or a `service_level`
        is met on average within each partition.

        Args:
            lead_time: the periods that pass before an order is on the shelf.
            review_period: the whole periods from this order to the next.
            on_hand: the stock now.
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features.
            model: which model, if the learner has several.
            **terms: any others of `covercast.replenish`, but no `budget` or `capacity`. A `supplier_minimum` needs
                each supplier's items to be in one partition. `supplier` may name the partition column.

        Returns:
            A frame of the engine with a row for each series: any partition column, and the columns of
            `covercast.replenish`. Its dates have the type of the time column.

        Raises:
            InputError: a term is unknown or would span partitions, no id in `open_orders` has any history, or there is
                no engine, as in `retrain`. A partition's own errors come from the engine, when it computes the frame.
            StateError: the folder has no fitted state.

        Warns:
            DataWarning: a table names items that no partition has, or a partition's history ends before the others'.
        """
        terms = check_names(terms, ordering.REPEAT_TERMS, "replenish")
        terms |= {"lead_time": lead_time, "review_period": review_period, "on_hand": on_hand}
        state = fitted_state(self._path)
        *keys, time = state.keys.fields
        types = dict.fromkeys(REPLENISHMENT_DATES, time.type) | {"flag": str}
        schema = [*keys, *((column, types.get(column, float)) for column in REPLENISHMENT_COLUMNS)]
        orders = self._order(ordering.RepeatOrder, state, terms, schema, h, X_df, model)
        survey.name_late_partitions(state)
        return orders

    def query(
        self,
        function: Callable[[Forecast], pd.DataFrame],
        columns: Sequence[str],
        h: int | None = None,
        X_df: Any = None,
        model: str | None = None,
    ) -> Any:
        """Any other answer from each partition's `Forecast`, such as `lambda forecast: forecast.ppf(0.9)`.

        Args:
            function: runs on the workers, and returns the id and time columns and `columns`.
            columns: the names of its numeric answers, such as `["lgbm-q-90"]`.
            h: the steps to forecast; by default the horizon.
            X_df: the known-future features.
            model: which model, if the learner has several.

        Returns:
            A frame of the engine with the function's rows: any partition column, the id, the time and `columns`.

        Raises:
            InputError: `columns` names a key or repeats a name, or there is no engine, as in `retrain`. A partition's
                own errors, such as an answer that lacks a column, come from the engine, when it computes the frame.
            StateError: the folder has no fitted state.
        """
        state = fitted_state(self._path)
        answers = _answer_names(columns, state.keys.names)

        def question(_: str, fitted: ConformalForecaster, tables: routing.Tables) -> pd.DataFrame:
            result = function(fitted.predict_distribution(h, tables.get("X_df"), model))
            if is_frame(result) and not len(result):
                return pd.DataFrame()
            name = "the function's result"
            table = to_pandas(result, name, [fitted.columns_.id, fitted.columns_.time, *answers])
            return table.assign(**{column: numeric_column(table, column, name) for column in answers})

        return self._ask(state, question, state.with_keys(answers), X_df)

    def exceptions(self) -> Any:
        """What each partition set aside, or finds wrong.

        Returns:
            A frame of the engine: any partition column, and the columns of `ConformalForecaster.exceptions`. Sort it by
            `units` for the largest.

        Raises:
            InputError: there is no engine, as in `retrain`.
            StateError: the folder has no fitted state.
        """
        state = fitted_state(self._path)
        schema = state.with_keys(EXCEPTION_COLUMNS, reason=str, periods=int)
        return self._ask(state, lambda _, fitted, tables: fitted.exceptions(), schema, None)

    def partitions(self) -> pd.DataFrame:
        """What the state holds. `ConformalForecaster.load` opens the path of a partition that is not waiting.

        Returns:
            A pandas frame with a row for each `partition`: `n_series`, its `last` time as text, why it is `waiting` if
            it is, and its `path`.

        Raises:
            StateError: the folder has no fitted state.
        """
        state = fitted_state(self._path)
        rows = [
            (name, entry["n_series"], entry["last"], entry["waiting"] or None, state.path_of(name))
            for name, entry in sorted(state.notes["partitions"].items())
        ]
        return pd.DataFrame(rows, columns=["partition", "n_series", "last", "waiting", "path"])

    def _engine(self, frames: Sequence[Any]) -> Any:
        if self.engine is not None or any(map(routing.is_cluster_frame, frames)):
            self._last_engine = routing.engine_for(self.engine, frames)
        elif self._last_engine is None:
            if not frames:
                raise InputError('With no frame to go by, pass engine= to load: a SparkSession, a Client or "pandas".')
            self._last_engine = routing.engine_for(None, frames)
        return self._last_engine

    def _advance(
        self, engine: Any, state: ClusterState, frame: Any, retrain: bool = False, events: Frame | None = None
    ) -> Self:
        if events is not None:
            state.add_events(events)
        index = state.notes
        fills = frame is not None and index["model"]["gaps"] != "error"
        times = routing.distinct(engine, frame, index["fit"]["time_col"]) if fills else None
        level = min([_USUAL_LEVEL, *(entry["max_level"] for entry in state.fitted.values())])
        task = tasks.Advance(state, times, retrain, level if index["partitions"] else 0, events is not None)
        reports = tasks.reports_of(engine, state, {} if frame is None else {"df": frame}, task)
        if errors := {name: report["error"] for name, report in reports.items() if "error" in report}:
            raise InputError(f"Nothing was changed. {tasks.first_of(errors)}")
        state.files = {name: report.pop("file") for name, report in reports.items()}
        notices = {name: notice for name, report in reports.items() if (notice := report.pop("notice", ""))}
        state.notes = index | {"partitions": reports, "run": uuid.uuid4().hex}
        waiting = {name: entry["waiting"] for name, entry in reports.items() if entry["waiting"]}
        if not state.fitted:
            raise InputError(
                f"No partition could be fitted. {tasks.first_of(waiting) if waiting else 'df has no rows.'}"
            )
        # Lazy frames still name the last commit's files.
        state.commit(keep_previous=True)
        if notices:
            warnings.warn(tasks.first_of(notices), DataWarning, stacklevel=3)
        if waiting:
            message = f"Some partitions have no forecast until they can be fitted. {tasks.first_of(waiting)}"
            warnings.warn(message, WaitingPartitionWarning, stacklevel=3)
        return self

    def _order(
        self,
        kind: type[ordering.Ordering],
        state: ClusterState,
        terms: Mapping[str, Any],
        schema: Any,
        h: int | None,
        X_df: Any,
        model: str | None,
    ) -> Any:
        engine = self._engine(list(filter(routing.is_table, [*terms.values(), X_df])))
        split, frames = SplitTerms.of(engine, state, terms)
        survey.check_terms(engine, state, split, frames)
        return tasks.answers(engine, state, kind(state, split, h, model), schema, X_df, frames)

    def _ask(self, state: ClusterState, question: tasks.Question, schema: Any, X_df: Any) -> Any:
        return tasks.answers(self._engine([] if X_df is None else [X_df]), state, question, schema, X_df, {})


def _answer_names(columns: Any, keys: Sequence[str]) -> list[str]:
    names = list(columns) if pd.api.types.is_list_like(columns) else [columns]
    if not all(isinstance(name, str) and name for name in names) or len({*keys, *names}) < len(keys) + len(names):
        raise InputError(f"columns must name each numeric answer once, without the keys {keys}, not {columns!r}.")
    return names
