"""The adapter for AutoMLForecast: one search, on dates that the backtest never scores."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from covercast.errors import InputError
from covercast.learners import ml_frames
from covercast.learners.adapters import AdapterOptions, Task
from covercast.learners.ml import MLLearner
from covercast.learners.protocol import History
from covercast.learners.several import Several

_SEARCH = {"n_windows": 2, "num_samples": 10}
_SEARCH_OPTIONS = (*_SEARCH, "step_size", "input_size", "refit", "loss", "study_kwargs", "optimize_kwargs")


def tune(learner: Any, options: AdapterOptions, task: Task) -> Several:
    """Each model's best MLForecast on the first half of the history, to be trained like any other."""
    options.check([*_SEARCH_OPTIONS, "weight_col"], "an AutoMLForecast")
    panel, keys, columns = task.panel, task.panel.keys, task.panel.keys.columns
    search = _SEARCH | copy.deepcopy(dict(options.fit))
    cut = int(panel.launch.min() + panel.end.max()) // 2
    sizes = np.minimum(panel.end, cut) - panel.launch + 1
    held_out = task.horizon + (search["n_windows"] - 1) * (search.get("step_size") or task.horizon)
    if sizes.max() <= held_out + task.horizon:
        raise InputError(
            f"An AutoMLForecast is tuned on the first half of the history, whose {sizes.max()} periods are too few for "
            f"{search['n_windows']} windows of {task.horizon}. Give fit fewer n_windows, or use an MLForecast."
        )
    # The shortest series would set the longest lags that the search may try.
    series = keys.order[2 * (sizes - held_out)[keys.order] >= sizes.max() - held_out]
    history = History(panel, series, np.minimum(panel.end, cut)[series])
    auto = copy.copy(learner)
    auto.fit_config = lambda trial: {**learner.fit_config(trial), "static_features": columns.static_features}
    with ml_frames.explained(history):
        auto.fit(keys.to_native(history.to_frame()), h=task.horizon, **columns.keywords, **search)
    learners = []
    for name, model in auto.models_.items():
        chosen = auto.results_[name].best_trial.user_attrs["config"]["mlf_fit_params"]
        fit = {option: value for option, value in chosen.items() if option != "static_features"}
        fit |= {"weight_col": columns.weight} if columns.weight else {}
        learners.append(MLLearner.wrap(model, replace(options, fit=fit)))
    return Several(learners, keys.calendar.times(np.array([cut]))[0])
