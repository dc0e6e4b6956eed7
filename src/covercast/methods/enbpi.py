"""Ensemble batch prediction intervals."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from covercast.calibration.specification import Specification, Symmetry
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.methods.method import Method, Pool, pooled


@dataclass(eq=False, repr=False)
class EnbPI(Method):
    """A block-bootstrap ensemble of an MLForecast's regressor, with leave-one-out errors (Xu and Xie, 2023).

    No data is held out: each date is scored by the members that never trained on it. The point forecast is
    the ensemble's. On `update` new errors replace the oldest, with no refit. It also takes `"auto"`.

    Args:
        n_estimators: the members of the ensemble.
        block_length: the dates in a block; by default the horizon, or a tenth of the history if that is less.
        narrowest: whether to split the miss rate between the tails so that the interval is narrowest.
        symmetric: as in `MSCP`; True is the absolute errors of the 2021 paper.
        pool: as in `MSCP`.
        scale: as in `MSCP`, a `SpreadModel` included; None is the textbook method.
        window: how many origins slide; by default as many as the fit scored.

    Examples:
        >>> from covercast import ConformalForecaster, EnbPI
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=EnbPI(n_estimators=5)).fit(load_grocery().head(730))
        >>> list(model.predict_interval(80))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
    """

    n_estimators: int = 20
    block_length: int | None = None
    _: KW_ONLY
    narrowest: bool = True
    symmetric: Symmetry = "auto"
    pool: Pool = "panel"
    scale: Any = "learned"
    window: int | None = None

    def specification(self) -> Specification:
        if check_count(self.n_estimators, "n_estimators") < 2:
            raise InputError("n_estimators must be at least 2, so that a member can leave a date out.")
        if self.block_length is not None:
            check_count(self.block_length, "block_length")
        # Late, as it loads MLForecast, and with that Dask and Spark where they are installed.
        from covercast.learners.ensemble import Bootstrap

        ensemble = Bootstrap(self.n_estimators, self.block_length)
        return pooled(
            self.pool, self.scale, self.symmetric, self.window, narrowest=self.narrowest, wrap_learner=ensemble
        )
