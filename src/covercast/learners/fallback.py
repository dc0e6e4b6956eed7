"""Check a learner's answer, and complete it for series that are too short for the learner."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from covercast import tuning
from covercast.core.arrays import Bools, Floats
from covercast.errors import InputError
from covercast.learners.prediction import Prediction, Predictions, map_arrays
from covercast.learners.protocol import Learner, Request
from covercast.panel.knowledge.kinds import is_count

_WINDOW = 28
_FIRST_DEVIATION = 0.5
FALLBACK = "fallback"
"""The key in `Prediction.state` that is 1 where another model answered in the place of the one named."""


def fallbacks(prediction: Prediction) -> Bools:
    """(forecasts, horizon) where a fallback answered, for the model or for any of its members."""
    own = prediction.state.get(FALLBACK, np.zeros(prediction.point.shape)) == 1
    return np.any([own, *map(fallbacks, prediction.members.values())], axis=0)


def predict_or_average(learner: Learner, request: Request) -> Predictions:
    """The learner's forecasts of the wanted steps. Where it has none, they come from the recent values."""
    name, wanted, history = type(learner).__name__, request.wanted, request.history

    def checked(values: Floats) -> Floats:
        if np.shape(values) != wanted.shape:
            raise InputError(f"{name}.predict must give arrays of shape {wanted.shape}, not {np.shape(values)}.")
        return np.where(wanted, np.asarray(values, float), np.nan)

    def filled(values: Floats, cells: Bools, q: float = 0.5) -> Floats:
        if not len(pairs := np.flatnonzero(cells.any(axis=1))):
            return values
        recent = history.panel.knowledge.recent(history.series[pairs], history.last[pairs], _WINDOW)
        values[pairs] = np.where(cells[pairs], _normal_quantile(recent, q)[:, None], values[pairs])
        return values

    # A copy, since a learner may work on its arrays in place.
    answer = learner.predict(request.take(np.arange(len(request))))
    answer = answer if isinstance(answer, dict) else {name: answer}
    if not answer or not all(isinstance(each, Prediction) for each in answer.values()):
        raise InputError(f"{name}.predict must return a Prediction, or a dict of them by name.")
    if taken := {history.columns.id, history.columns.time, history.columns.target, "cutoff"}.intersection(answer):
        raise InputError(f"A model cannot be named {taken.pop()!r}, as a column of its results is. Rename it.")
    predictions = map_arrays(checked, answer)
    for each in predictions.values():
        if outside := [q for q in each.quantiles if not 0 <= q <= 1]:
            raise InputError(f"{name}.predict must key its quantiles by fractions such as 0.9, not {outside}.")
        for q, values in [(0.5, each.point), *each.quantiles.items()]:
            filled(values, wanted & ~np.isfinite(values), q)
    # A learner with a long memory would go on ordering for an item that has been discontinued.
    stopped = np.flatnonzero(history.panel.knowledge.silences.has_stopped(history.series, history.last))
    most = tuning.STOPPED_COUNT * is_count(history.panel, history.series[stopped], history.last[stopped])[:, None]
    for each in predictions.values():
        for values in (each.point, *each.quantiles.values()):
            values[stopped] = np.minimum(values[stopped], most)
    young = history.last - history.panel.launch[history.series] + 1 < learner.warm_up
    if learner.is_local or not young.any():
        return predictions
    stand_in = filled(np.full(wanted.shape, np.nan), wanted & young[:, None])
    return {model: replace(each, stand_in=stand_in) for model, each in predictions.items()}


def _normal_quantile(recent: Floats, q: float) -> Floats:
    mean, count = np.nanmean(recent, axis=1), np.isfinite(recent).sum(axis=1)
    # One imagined deviation keeps a single observation from having no spread.
    variance = (np.nanvar(recent, axis=1) + (_FIRST_DEVIATION * mean) ** 2 / count) * (1 + 1 / count)
    return mean + ndtri(q) * np.sqrt(variance)
