"""What a learner answers, and its translation to and from named columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from covercast.core.arrays import Floats
from covercast.core.columns import Bounds, bound_name, level_of, parse_bound
from covercast.core.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Prediction(Frozen):
    """One model's forecasts, as (forecasts, horizon) arrays. NaN means that it has none to give.

    Args:
        point: the point forecast.
        quantiles: optional quantile forecasts by probability, such as `{0.1: low, 0.9: high}`. They shape the spread.
        state: any arrays that the learner wants back, in `Request.known`, to resume these forecasts.
        stand_in: set by covercast for series younger than the learner's `warm_up`: their recent mean, on which
            intervals centre. Trees answer for lags that are missing, though they never trained on any.
        has_point: False where `point` is only the middle of the innermost quantiles.
        members: set by covercast for a list of learners: each one's prediction, by its name.

    Examples:
        >>> import numpy as np
        >>> from covercast.learners import Prediction
        >>> point = np.full((3, 7), 10.0)
        >>> Prediction(point, quantiles={0.1: point - 4, 0.9: point + 5}).point.shape
        (3, 7)
    """

    point: Floats
    quantiles: Mapping[float, Floats] = field(default_factory=dict)
    _: KW_ONLY
    state: Mapping[str, Floats] = field(default_factory=dict)
    stand_in: Floats | None = None
    has_point: bool = True
    members: Mapping[str, Prediction] = field(default_factory=dict)


Predictions = dict[str, Prediction]
"""Each model's prediction, by its name."""


def intervals_of(quantiles: Mapping[float, Floats]) -> Bounds:
    """The quantiles that pair up as central intervals, by rising level."""
    lows = {level_of(q): values for q, values in quantiles.items() if q < 0.5}
    return {
        level_of(q): (lows[level_of(q)], quantiles[q]) for q in sorted(quantiles) if q > 0.5 and level_of(q) in lows
    }


def tails_of(prediction: Prediction) -> Floats | None:
    """(2, forecasts, horizon) the normal deviations that the quantiles imply, below the point and above it.

    Quantiles on one side alone speak for both.
    """
    quantiles = {q: values for q, values in prediction.quantiles.items() if 0 < q < 1 and q != 0.5}
    if not quantiles:
        return None
    z = ndtri(sorted(quantiles))
    distances = np.sort(list(quantiles.values()), axis=0) - prediction.point
    sides = [side for side in (z < 0, z > 0) if side.any()]
    return np.maximum([distances[side].sum(axis=0) / z[side].sum() for side in (sides[0], sides[-1])], 0)


def from_columns(columns: Mapping[str, Floats], state: Mapping[str, Floats] | None = None) -> Predictions:
    """Gather `m`, `m-lo-80` and `m-hi-80`, and any state that is kept by column, as the model `m`."""
    models: dict[str, dict[Any, Floats]] = {}
    for name, values in columns.items():
        model, q = parse_bound(name)
        models.setdefault(model, {})[q] = values
    predictions = {}
    for model, quantiles in models.items():
        point = quantiles.pop(None, None)
        inner = [point] if point is not None else next(iter(intervals_of(quantiles).values()), [*quantiles.values()])
        own = {name: values for name, values in (state or {}).items() if parse_bound(name)[0] == model}
        predictions[model] = Prediction(np.mean(inner, axis=0), quantiles, state=own, has_point=point is not None)
    return predictions


def to_columns(predictions: Predictions) -> dict[str, Floats]:
    """The inverse of `from_columns`."""
    columns: dict[str, Floats] = {}
    for model, each in predictions.items():
        columns |= {model: each.point} if each.has_point else {}
        columns |= {bound_name(model, q): values for q, values in each.quantiles.items()}
    return columns


def map_arrays(function: Callable[..., Floats], *predictions: Predictions) -> Predictions:
    """Apply a function to the matching arrays of some predictions. One that only some have is NaN in the others."""

    def mapped(parts: Sequence[Prediction]) -> Prediction:
        def apply(arrays: Sequence[Floats | None]) -> Floats:
            pairs = zip(arrays, parts, strict=True)
            return function(*(np.full(part.point.shape, np.nan) if each is None else each for each, part in pairs))

        def by_key(tables: Sequence[Mapping[Any, Floats]]) -> dict[Any, Floats]:
            keys = dict.fromkeys(key for table in tables for key in table)
            return {key: apply([table.get(key) for table in tables]) for key in keys}

        stand_ins = [part.stand_in for part in parts]
        return Prediction(
            apply([part.point for part in parts]),
            by_key([part.quantiles for part in parts]),
            state=by_key([part.state for part in parts]),
            stand_in=None if all(each is None for each in stand_ins) else apply(stand_ins),
            has_point=parts[0].has_point,
            members=map_arrays(function, *(dict(part.members) for part in parts)),
        )

    return {model: mapped([each[model] for each in predictions]) for model in predictions[0]}
