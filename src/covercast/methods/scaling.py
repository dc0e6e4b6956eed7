"""Show a backtest to the scale model that a recipe names."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.core.arrays import Floats
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.methods.recipe import Recipe
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.history import fit_history, running, window_length
from covercast.methods.scales.learned import fit_learned
from covercast.methods.scales.regressor import fit_regressor
from covercast.panel.panel import Panel

# Where fewer series than this have gone below zero, those are returns, and the rest keep their floor.
_RARE_NEGATIVES = 0.1


class Scale(Protocol):
    @property
    def description(self) -> str: ...

    def predict(self, cases: Cases) -> Shape: ...


@dataclass(frozen=True, eq=False)
class Target(Frozen):
    """The user's word on the target; "auto" reads it from the history each time."""

    discrete: Any = "auto"
    minimum: Any = "auto"

    def __post_init__(self) -> None:
        if self.discrete not in (True, False, "auto"):
            raise InputError(f'discrete must be True, False or "auto", not {self.discrete!r}.')
        number = isinstance(self.minimum, int | float | np.number) and np.isfinite(self.minimum)
        if not (number or self.minimum in (None, "auto")):
            raise InputError(f'minimum must be a number, None or "auto", not {self.minimum!r}.')

    def is_discrete(self, panel: Panel) -> bool:
        return panel.is_integer if self.discrete == "auto" else bool(self.discrete)

    def floors(self, panel: Panel) -> Floats:
        """Each series' lowest possible value, or minus infinity."""
        if self.minimum == "auto":
            negative = panel.has_negatives
            return np.where(negative | (negative.mean() >= _RARE_NEGATIVES), -np.inf, 0.0)
        floor = -np.inf if self.minimum is None else float(self.minimum)
        return np.full(len(panel.keys), np.ceil(floor) if self.is_discrete(panel) else floor)


@dataclass(frozen=True)
class RawErrors:
    """No scale at all."""

    description = "raw errors"

    def predict(self, cases: Cases) -> Shape:
        return Shape(running(cases.point, cases), np.ones_like(cases.point), np.zeros_like(cases.point))


def cases_of(pairs: Backtest, point: Floats, target: Target, cumulative: bool, future: Floats | None = None) -> Cases:
    """What a scale model may see of some pairs; `future` stands in for features that the panel lacks."""
    panel, horizon = pairs.panel, point.shape[1]
    season = panel.keys.calendar.season
    length = window_length(season, horizon)
    # A forecast made after the history ends is sized by the last of it.
    first = np.minimum(pairs.origin, panel.end[pairs.series]) - length + 1
    return Cases(
        history=panel.targets(pairs.series, first, length),
        point=point,
        actual=pairs.actual,
        past_features=panel.feature_numbers(pairs.series, first, length),
        future_features=panel.feature_numbers(pairs.series, pairs.origin + 1, horizon) if future is None else future,
        series=(panel.keys.hashes[pairs.series] >> np.uint64(12)).astype(np.int64),
        origin=pairs.origin,
        season=season,
        discrete=target.is_discrete(panel),
        minimum=float(target.floors(panel).min()),
        cumulative=cumulative,
    )


def fit_scale(recipe: Recipe, cases: Cases, random_state: int) -> tuple[Scale, Shape]:
    """The fitted scale model, and the held-out shape of the cases."""
    if recipe.scale is None:
        return RawErrors(), RawErrors().predict(cases)
    if recipe.scale == "history":
        return fit_history(cases)
    decay = recipe.training.get("decay")
    weights = None if decay is None else decay ** (cases.origin.max() - cases.origin).astype(float)
    if recipe.scale == "learned":
        return fit_learned(cases, weights, random_state)
    return fit_regressor(recipe.scale, cases, weights)
