"""The adapter for NeuralForecast."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.adapters import AdapterOptions, Task
from covercast.learners.answers import read_answer
from covercast.learners.prediction import Predictions
from covercast.learners.protocol import History, Learner, Request


@dataclass(frozen=True, eq=False)
class NeuralLearner(Frozen, Learner):
    """A NeuralForecast, trained from its first weights each time, and forecasting from the history that it is handed.

    Attributes:
        options: keywords for its `fit`.
    """

    model: Any
    options: Mapping[str, Any] = field(default_factory=dict)

    is_slow = True

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, task: Task) -> Self:
        options.check(["val_size"], "a NeuralForecast")
        needs_future, needed = learner._get_needed_futr_exog(), learner._get_needed_exog()
        if past_only := sorted(needed - needs_future):
            raise InputError(
                f"Every feature must be known ahead, but {past_only} are in hist_exog_list only. Move them to "
                "futr_exog_list, or give the model's cross-validation frame to Calibrator."
            )
        if absent := sorted(needed - set(task.panel.keys.columns.dynamic)):
            raise InputError(f"The NeuralForecast needs {absent}, which are not among df's known-future features.")
        steps = learner.models[0].h
        if steps < task.horizon or (steps > task.horizon and needs_future):
            raise InputError(f"The NeuralForecast has h={steps}, but the horizon is {task.horizon}. Make them equal.")
        if any(getattr(each, "MULTIVARIATE", False) for each in learner.models):
            raise InputError(
                "A multivariate NeuralForecast model needs all its series at once, and a backtest samples them. Give "
                "its cross-validation frame to Calibrator."
            )
        return cls(copy.deepcopy(learner), dict(options.fit))

    @property
    def warm_up(self) -> int:  # type: ignore[override]
        return max(0, *(getattr(each, "input_size", 0) for each in self.model.models))

    def fit(self, history: History, horizon: int) -> Self:
        model = copy.deepcopy(self.model)
        model.fit(*self._frames(history), use_init_models=True, **history.columns.keywords, **self.options)
        return replace(self, model=model)

    def predict(self, request: Request) -> Predictions:
        # It keeps the scalers of the series that it last forecast.
        model, columns = copy.copy(self.model), request.history.columns
        features = sorted(model._get_needed_futr_exog())
        future = request.to_frame()[[columns.id, columns.time, *features]] if features else None
        answer = model.predict(*self._frames(request.history), future)
        answer = answer.rename(columns=lambda name: re.sub("-median$", "-q-50", name))
        return read_answer(answer, request, "The NeuralForecast's answer")

    def unwrapped(self) -> Any:
        return self.model

    def _frames(self, history: History) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """The series and their static features. It takes numbers only, so columns that no model reads stay out."""
        table, columns = history.to_frame(), history.columns
        is_read = [name for name in columns.static if pd.api.types.is_numeric_dtype(table[name])]
        statics = table[[columns.id, *is_read]].drop_duplicates(columns.id) if is_read else None
        return table[[columns.id, columns.time, columns.target, *sorted(self.model._get_needed_exog())]], statics
