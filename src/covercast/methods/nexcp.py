"""Conformal prediction with recency weights."""

from dataclasses import dataclass, replace

from covercast.calibration.specification import Specification
from covercast.core.levels import check_number
from covercast.core.weights import Decay
from covercast.errors import InputError
from covercast.methods.method import Method, specification_of


@dataclass(eq=False, repr=False)
class NexCP(Method):
    """Weights recent scores more (Barber, Candes, Ramdas and Tibshirani, 2023).

    A score whose outcome is `k` periods older than the first forecast date weighs `decay ** k`, and the test
    point weighs 1. So a lone series can support a tail of `1 - decay` at best, however long it is.

    Args:
        base: any method without weights of its own; by default `MSCP()`.
        decay: the weight lost in each period, above 0 and at most 1.
        weighted_refit: whether every fit of the learner and of the scale model gets these weights too.

    Examples:
        >>> from covercast import ConformalForecaster, NexCP
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=NexCP(decay=0.98)).fit(load_grocery().head(730))
        >>> list(model.predict_interval(80))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80']
    """

    base: Method | None = None
    decay: float = 0.99
    weighted_refit: bool = False

    def specification(self) -> Specification:
        base = specification_of(self.base, "NexCP's base")
        if base.weights is not None:
            raise InputError(f"NexCP's base cannot have weights of its own, as {self.base!r} does.")
        if not check_number(self.decay, "decay", 1):
            raise InputError("decay must be above 0, or no score would count.")
        return replace(base, weights=Decay(self.decay), weighted_refit=bool(self.weighted_refit))
