"""Multi-step split conformal prediction."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from covercast.calibration.specification import Specification, Symmetry
from covercast.methods.method import Method, Pool, pooled


@dataclass(eq=False, repr=False)
class MSCP(Method):
    """Ranks of backtest errors, step by step (Wang and Hyndman, 2024). This is the default engine.

    `MSCP(pool="series", scale=None)` is the textbook method: each series and step has its own signed errors.

    Args:
        pool: whose scores calibrate a series: the "panel"'s, its own ("series"), or those of the series that
            share its values of some static columns (Mondrian groups).
        scale: what errors are divided by. "learned" is a cross-fitted centre and spread, "history" is past volatility,
            a scikit-learn regressor is cross-fitted on absolute errors, and a `SpreadModel` is a spread of your own.
            With any of these a thin pool borrows from neighbouring steps, and then from the panel. None keeps raw
            errors, and never borrows.
        symmetric: whether to rank absolute scores. "auto" does where scaled scores are too few to tell the
            tails apart.
        window: how many of the latest origins each step keeps.

    Examples:
        >>> from covercast import MSCP, ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=MSCP(pool="department", scale="history"))
        >>> sorted(set(model.fit(load_grocery().head(730)).summary().pool))
        ['department=DRUG GM', 'department=GROCERY']
    """

    pool: Pool = "panel"
    scale: Any = "learned"
    _: KW_ONLY
    symmetric: Symmetry = "auto"
    window: int | None = None

    def specification(self) -> Specification:
        return pooled(self.pool, self.scale, self.symmetric, self.window)
