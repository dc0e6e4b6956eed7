"""What a method asks of the calibration, and of the learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from covercast.backtesting.backtester import Backtester
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.calibration.spreads.protocol import SpreadModel
from covercast.core.frozen import Frozen
from covercast.core.levels import check_count
from covercast.core.trackers import Tracker
from covercast.core.weights import Weights, weights_at
from covercast.errors import InputError
from covercast.learners.protocol import Learner
from covercast.panel.frames import Columns

Symmetry = bool | Literal["auto"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification(Frozen):
    """All that a `Method` decides. The defaults are those of `MSCP()`; change a base's with `dataclasses.replace`.

    Args:
        pool: "panel", "series" or a tuple of static columns.
        spread: what errors are divided by.
        symmetric: whether both tails share absolute scores.
        window: how many origins each step's pool keeps, or None to let the size of the panel decide.
        weights: a function from an array of ages, in periods, to weights from 0 to 1. The newest score has age 1,
            and the forecast itself weighs 1.
        weighted_refit: whether the fits of the learner and of the spread get those weights too, from age 0.
        narrowest: whether intervals are the narrowest and not the central ones.
        wrap_learner: a function from the `Learner` and a seed to the learner to use in its place.
        intervals: for quantile regression, the lower and upper column by level; empty for the learner's quantiles.
        quantile_levels: the levels at which to ask the learner for those.
        tracker: what adapts the bounds online, as `ACI` and `PID` set it.
        tracked_levels: the levels that the tracker follows.
        state_by_series: whether each series has tracker states of its own.

    Raises:
        InputError: `pool`, `spread`, `symmetric`, `window` or `weights` cannot be used.

    Examples:
        >>> from covercast import Specification
        >>> Specification(window=50, weights=lambda age: 1 / (1 + age)).pool
        'panel'
    """

    pool: str | tuple[str, ...] = "panel"
    spread: SpreadModel = field(default_factory=LearnedSpread)
    symmetric: Symmetry = "auto"
    window: int | None = None
    weights: Weights | None = None
    weighted_refit: bool = False
    narrowest: bool = False
    wrap_learner: Callable[[Learner, int], Learner] | None = None
    intervals: Mapping[float, tuple[str, str]] | None = None
    quantile_levels: tuple[float, ...] = ()
    tracker: Tracker | None = None
    tracked_levels: tuple[float, ...] = ()
    state_by_series: bool = False

    def __post_init__(self) -> None:
        if not (self.pool in ("panel", "series") or (isinstance(self.pool, tuple) and self.pool)):
            raise InputError(f'pool must be "panel", "series" or a tuple of static columns, not {self.pool!r}.')
        if not isinstance(self.spread, SpreadModel):
            raise InputError(f"spread must be a SpreadModel, not {self.spread!r}. MSCP(scale=...) takes names.")
        if self.symmetric not in (True, False, "auto"):
            raise InputError(f'symmetric must be True, False or "auto", not {self.symmetric!r}.')
        if self.window is not None:
            check_count(self.window, "window")
        if self.weights is not None:
            weights_at(self.weights, np.array([1, 2]))

    @property
    def changes_training(self) -> bool:
        return self.weighted_refit or self.wrap_learner is not None

    @property
    def needs_every_series(self) -> bool:
        return self.pool == "series" or self.state_by_series

    def shares_spread(self, other: Specification) -> bool:
        """Whether both would train the same spread on one backtest."""
        is_plain = not any(each.weighted_refit or each.intervals is not None for each in (self, other))
        return is_plain and isinstance(self.spread, LearnedSpread) and self.spread == other.spread

    def groups(self, columns: Columns) -> tuple[str, ...]:
        if isinstance(self.pool, tuple):
            return self.pool
        return (columns.id,) if self.pool == "series" else ()

    def configure(self, backtester: Backtester, random_state: int) -> Backtester:
        learner = backtester.learner
        if self.intervals is not None:
            learner = learner.with_quantiles(self.quantile_levels)
        if self.weighted_refit and not learner.takes_weights:
            raise InputError(
                "weighted_refit needs a learner that takes sample weights: each model's fit needs sample_weight."
            )
        if self.wrap_learner is not None:
            learner = self.wrap_learner(learner, random_state)
        return replace(backtester, learner=learner, weights=self.weights if self.weighted_refit else None)
