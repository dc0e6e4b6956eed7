"""Which of a backtest's columns a calibration reads: a point forecast, and perhaps pairs of quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Floats
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.protocol import BOUND_NAME, STAND_IN, Paths
from covercast.methods.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Source(Frozen):
    """One model's columns.

    Attributes:
        name: the point forecast's column; without such a column, the middle of the innermost pair.
        levels: the rising levels of the pairs of quantile columns; none unless the engine is TSCQR.
    """

    name: str
    levels: tuple[float, ...] = ()
    lows: tuple[str, ...] = ()
    highs: tuple[str, ...] = ()

    def point(self, paths: Paths) -> Floats:
        return paths[self.name] if self.name in paths else (paths[self.lows[0]] + paths[self.highs[0]]) / 2

    def centre(self, paths: Paths, recipe: Recipe) -> Floats:
        """What a scale model takes as the forecast: the point, unless the series was too young for the learner."""
        stand_in = paths.get(STAND_IN) if recipe.scale is not None else None
        return self.point(paths) if stand_in is None else np.where(np.isnan(stand_in), self.point(paths), stand_in)

    def quantiles(self, paths: Paths) -> tuple[Floats, Floats]:
        """(levels, pairs, horizon) lower and upper forecasts, sorted so that none cross."""
        ordered = np.sort([paths[column] for column in (*self.lows, *self.highs)], axis=0)
        return ordered[: len(self.levels)][::-1], ordered[len(self.levels) :]

    def nearest(self, level: float) -> int:
        """The pair whose miss rate is closest to a level's."""
        return int(np.abs(np.log((100 - np.array(self.levels)) / (100 - level))).argmin())


def sources_of(columns: Sequence[str], recipe: Recipe) -> list[Source]:
    """The models that a recipe can calibrate among some forecast columns."""
    matches = [match for match in map(BOUND_NAME.fullmatch, columns) if match]
    points = [column for column in columns if not BOUND_NAME.fullmatch(column)]
    if recipe.intervals is None:
        if not points:
            raise InputError(f"{list(columns)} are all quantile columns: add a point model, or use TSCQR.")
        return [Source(name) for name in points]
    pairs: dict[str, dict[float, tuple[str, str]]] = {}
    if recipe.intervals:
        named = [column for pair in recipe.intervals.values() for column in pair]
        absent = [column for column in named if column not in columns]
        if absent:
            raise InputError(f"TSCQR's columns {absent} are not among the forecasts, {list(columns)}.")
        others = [column for column in points if column not in named]
        match = BOUND_NAME.fullmatch(named[0])
        pairs[match["model"] if match else others[0] if len(others) == 1 else "TSCQR"] = dict(recipe.intervals)
    else:
        for match in matches:
            high = f"{match['model']}-hi-{match['level']}"
            if match["side"] == "lo" and high in columns:
                pairs.setdefault(match["model"], {})[float(match["level"])] = (match[0], high)
    if not pairs:
        raise InputError(
            f"TSCQR needs pairs of columns such as model-lo-80 and model-hi-80, but the forecasts are "
            f"{list(columns)}. Build the learner's models with quantile_models, or name the pairs in intervals."
        )
    return [
        Source(name, tuple(sorted(found)), *zip(*(found[level] for level in sorted(found)), strict=True))
        for name, found in pairs.items()
    ]
