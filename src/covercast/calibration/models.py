"""Which of a learner's forecast columns are the models to calibrate."""

from dataclasses import replace

from covercast.calibration.specification import Specification
from covercast.core.columns import bound_name, canonical, parse_bound
from covercast.core.levels import tails
from covercast.errors import InputError
from covercast.learners.prediction import Predictions, from_columns, intervals_of, to_columns


def models_in(predictions: Predictions, specification: Specification) -> Predictions:
    """The models that can be calibrated, as they will be read."""
    if specification.intervals is None:
        if points := {name: each for name, each in predictions.items() if each.has_point}:
            return points
    elif specification.intervals:
        return _gathered(predictions, named_columns(specification))
    if found := {name: each for name, each in predictions.items() if intervals_of(each.quantiles)}:
        return found
    columns = list(to_columns(predictions))
    if specification.intervals is None:
        raise InputError(f"{columns} are all quantile columns, and no two make an interval. Add a point model.")
    raise InputError(
        f"TSCQR needs pairs of columns such as model-lo-80 and model-hi-80, but the forecasts are {columns}. Build an "
        "MLForecast's models with quantile_models, return quantiles from your learner, or name the pairs in intervals."
    )


def named_columns(specification: Specification) -> dict[float, str]:
    """The column that the method names for each probability."""
    pairs = (specification.intervals or {}).items()
    return {q: canonical(column) for level, pair in pairs for q, column in zip(tails(level), pair, strict=True)}


def _gathered(predictions: Predictions, named: dict[float, str]) -> Predictions:
    columns = to_columns(predictions)
    if absent := [column for column in named.values() if column not in columns]:
        raise InputError(f"TSCQR's columns {absent} are not among the forecasts, {list(columns)}.")
    others = [name for name, each in predictions.items() if each.has_point and name not in named.values()]
    name, q = parse_bound(next(iter(named.values())))
    name = name if q is not None else others[0] if len(others) == 1 else "TSCQR"
    own = {bound_name(name, q): columns[column] for q, column in named.items()}
    gathered = from_columns(own | ({name: columns[name]} if name in columns else {}))[name]
    return {name: replace(gathered, stand_in=next(iter(predictions.values())).stand_in)}
