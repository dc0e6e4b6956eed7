"""How strange each label is for a row, given the predicted probabilities."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError
from covercast.tabular.rows import some

_METHODS = ("lac", "aps", "raps", "precomputed")
_ROUNDING = 1e-6


@dataclass(frozen=True)
class LabelScorer:
    """Turns (n, classes) probabilities into scores, where higher is stranger.

    - LAC is `1 - p` (Sadinle, Lei and Wasserman, 2019).
    - APS is the probability of the likelier labels plus a share of the label's own (Romano, Sesia and
      Candès, 2020). Tied labels rank in column order.
    - RAPS adds `penalty` for each rank past `free_ranks` (Angelopoulos et al., 2021).

    The share is 1 less the row's uniform draw, or 1 without draws.
    """

    method: str
    penalty: float
    free_ranks: int

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise InputError(f"method must be one of {', '.join(_METHODS)}, not {self.method!r}.")
        if not isinstance(self.penalty, Real) or not 0 <= self.penalty < np.inf:
            raise InputError(f"penalty must be a number of at least 0, not {self.penalty!r}.")
        if not isinstance(self.free_ranks, Integral) or self.free_ranks < 0:
            raise InputError(f"free_ranks must be a whole number of at least 0, not {self.free_ranks!r}.")

    def check(self, probabilities: Floats) -> None:
        """Refuse values that cannot be probabilities, such as logits."""
        if (
            self.method != "precomputed"
            and not -_ROUNDING <= probabilities.min() <= probabilities.max() <= 1 + _ROUNDING
        ):
            outside = (np.abs(probabilities - 0.5) > 0.5 + _ROUNDING).any(axis=1)
            raise InputError(
                f"Probabilities lie between 0 and 1, unlike rows {some(outside)}. "
                'For scores of your own, set method="precomputed".'
            )

    def __call__(self, probabilities: Floats, draw: Floats | None = None) -> Floats:
        """The scores, with rows on the first axis and classes on the last."""
        if self.method in ("lac", "precomputed"):
            return 1 - probabilities if self.method == "lac" else probabilities
        rows = probabilities.reshape(-1, probabilities.shape[-1])
        order = np.argsort(-rows, axis=1, kind="stable")
        order += np.arange(0, rows.size, rows.shape[1])[:, None]
        falling, ranks = rows.take(order), np.arange(1, rows.shape[1] + 1)
        scores = np.empty(rows.size)
        each = None if draw is None else np.repeat(draw, len(rows) // max(1, len(draw)))[:, None]
        scores[order] = self._adaptive(falling.cumsum(axis=1), falling, each, ranks)
        return scores.reshape(probabilities.shape)

    def within(self, probabilities: Floats, threshold: Floats, draw: Floats | None) -> Bools:
        """Whether each score is at most its threshold, given as (n, 1) or (n, classes)."""
        if self.method in ("lac", "precomputed") or threshold.shape[1] > 1:
            return self(probabilities, draw) <= threshold
        # A set is its row's likeliest labels, so only their number is needed, and not the ranking.
        n, n_classes = probabilities.shape
        falling = np.sort(probabilities, axis=1)[:, ::-1]
        total, size = np.zeros(n), np.zeros(n, np.int64)
        for rank, column in enumerate(falling.T, start=1):
            own = column.copy()
            total += own
            inside = self._adaptive(total, own, draw, rank) <= threshold[:, 0]
            if not inside.any():
                break
            size += inside
        last_in = np.where(size > 0, falling[np.arange(n), size - 1], np.inf)
        sets = probabilities >= last_in[:, None]
        tied = (size < n_classes) & (falling[np.arange(n), size % n_classes] == last_in)
        sets[tied] = self(probabilities[tied], None if draw is None else draw[tied]) <= threshold[tied]
        return sets

    def _adaptive(self, total: Floats, own: Floats, draw: Floats | None, rank: Ints | int) -> Floats:
        scores = total if draw is None else total - draw * own
        return scores + self.penalty * np.maximum(rank - self.free_ranks, 0) if self.method == "raps" else scores
