"""Conformal prediction with recency weights."""

from dataclasses import replace

from covercast.errors import InputError
from covercast.methods.mscp import MSCP, recipe_of
from covercast.methods.recipe import Method, Recipe
from covercast.methods.tscqr import TSCQR


class NexCP(Method):
    """Weights recent scores more (Barber, Candes, Ramdas and Tibshirani, 2023).

    A score whose outcome is `k` periods older than the first forecast date weighs `decay ** k`, and the test
    point weighs 1. So a lone series can support a tail of `1 - decay` at best, however long it is.

    Args:
        base: an `MSCP` or `TSCQR`; by default `MSCP()`.
        decay: the weight lost in each period, above 0 and at most 1.
        weighted_refit: whether every fit of the learner and of the scale model gets these weights too.
    """

    def __init__(self, base: Method | None = None, decay: float = 0.99, weighted_refit: bool = False) -> None:
        self.base = base
        self.decay = decay
        self.weighted_refit = weighted_refit

    def recipe(self) -> Recipe:
        base = recipe_of(self.base, "NexCP's base", (MSCP, TSCQR))
        if not 0 < self.decay <= 1:
            raise InputError(f"decay must be above 0 and at most 1, not {self.decay!r}.")
        training = {**base.training, "decay": self.decay if self.weighted_refit else None}
        return replace(base, decay=self.decay, training=training)
