"""Multi-step split conformal prediction."""

from typing import Any

from covercast.errors import InputError
from covercast.methods.recipe import Method, Pool, Recipe, Symmetry, pooled


class MSCP(Method):
    """Ranks of backtest errors, step by step (Wang and Hyndman, 2024). This is the default engine.

    `MSCP(pool="series", scale=None)` is the textbook method: each series and step has its own signed errors.

    Args:
        pool: whose scores calibrate a series: the "panel"'s, its own ("series"), or those of the series that
            share its values of some static columns (Mondrian groups).
        scale: what errors are divided by. "learned" is a cross-fitted centre and spread, "history" is past
            volatility, and a scikit-learn regressor is cross-fitted on absolute errors. With any of these a thin
            pool borrows from neighbouring steps, and then from the panel. None keeps raw errors, and never borrows.
        symmetric: whether to rank absolute scores. "auto" does where scaled scores are too few to tell the
            tails apart.
        window: how many of the latest origins each step keeps.
    """

    def __init__(
        self,
        pool: Pool = "panel",
        scale: Any = "learned",
        *,
        symmetric: Symmetry = "auto",
        window: int | None = None,
    ) -> None:
        self.pool = pool
        self.scale = scale
        self.symmetric = symmetric
        self.window = window

    def recipe(self) -> Recipe:
        return pooled(self.pool, self.scale, self.symmetric, self.window)


def recipe_of(method: Method | None, name: str = "method", allowed: tuple[type, ...] = (Method,)) -> Recipe:
    """An engine's recipe; None is the default engine."""
    if method is not None and not isinstance(method, allowed):
        kinds = "an engine such as MSCP()" if Method in allowed else " or ".join(cls.__name__ for cls in allowed)
        raise InputError(f"{name} must be {kinds}, not {method!r}.")
    return (MSCP() if method is None else method).recipe()
