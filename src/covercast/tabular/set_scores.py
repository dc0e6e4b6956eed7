"""How strange each label is for a row, given the predicted probabilities."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.tabular.rows import row_uniforms, some

_METHODS = ("lac", "aps", "raps", "precomputed")
_ROUNDING = 1e-6


@dataclass(frozen=True)
class LabelScorer:
    """Turns (n, classes) probabilities into scores, where higher is stranger.

    - LAC is `1 - p` (Sadinle, Lei and Wasserman, 2019).
    - APS is the probability of the likelier labels plus a share of the label's own (Romano, Sesia and
      Candès, 2020). Tied labels rank in column order.
    - RAPS adds `penalty` for each rank past `free_ranks` (Angelopoulos et al., 2021).

    Attributes:
        seed: makes the share a uniform draw for each row; with None it is 1.
    """

    method: str
    seed: int | None
    penalty: float
    free_ranks: int

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise InputError(f"method must be one of {', '.join(_METHODS)}, not {self.method!r}.")
        if not isinstance(self.penalty, Real) or not 0 <= self.penalty < np.inf:
            raise InputError(f"penalty must be a number of at least 0, not {self.penalty!r}.")
        if not isinstance(self.free_ranks, Integral) or self.free_ranks < 0:
            raise InputError(f"free_ranks must be a whole number of at least 0, not {self.free_ranks!r}.")

    def __call__(self, probabilities: Floats) -> Floats:
        """(n, classes) the scores."""
        if self.method == "precomputed":
            return probabilities
        if probabilities.min() < -_ROUNDING or probabilities.max() > 1 + _ROUNDING:
            outside = (np.abs(probabilities - 0.5) > 0.5 + _ROUNDING).any(axis=1)
            raise InputError(
                f"Probabilities lie between 0 and 1, unlike rows {some(outside)}. "
                'For scores of your own, set method="precomputed".'
            )
        return 1 - probabilities if self.method == "lac" else self._adaptive(probabilities)

    def _adaptive(self, probabilities: Floats) -> Floats:
        order = np.argsort(-probabilities, axis=1, kind="stable")
        order += np.arange(0, order.size, order.shape[1])[:, None]
        falling = probabilities.take(order)
        ranked = np.cumsum(falling, axis=1)
        if self.seed is not None:
            ranked -= row_uniforms(probabilities, self.seed)[:, None] * falling
        if self.method == "raps":
            ranked += self.penalty * np.maximum(np.arange(1, order.shape[1] + 1) - self.free_ranks, 0)
        scores = np.empty(order.size)
        scores[order] = ranked
        return scores.reshape(order.shape)
