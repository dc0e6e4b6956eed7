"""Predictive distributions for the rows of a table, queried as NumPy arrays."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats
from covercast.core.distribution import Distribution
from covercast.core.levels import check_count, check_probabilities, tails
from covercast.core.ranks import scores_needed
from covercast.errors import InputError, TooFewScoresWarning
from covercast.limits import MAX_VALUES
from covercast.tabular.arguments import levels_in_order
from covercast.tabular.rows import chunks


@dataclass(frozen=True, repr=False)
class PredictiveDistribution:
    """One distribution for each of `n` rows. `newsvendor` and `marginal_benefit` take it as it is.

    The argument of `cdf`, `sf`, `pmf` and `ppf` is read by its type, never by its length:

    - a number applies to every row, and gives (n,);
    - a list, tuple or range of `k` numbers applies to every row, and gives (n, k);
    - an array or Series holds each row's own value, and gives its own shape, (n,) or (n, k).

    A quantile beyond what the scores support is infinite, with a warning. `cdf`, `mean` and `sample` put
    that tail's mass on the most extreme score, and are NaN in a group without scores.

    Attributes:
        distribution: the rows' locations and scales, and the scores that they share.
    """

    distribution: Distribution

    def __len__(self) -> int:
        return len(self.distribution)

    def __repr__(self) -> str:
        kind = "integer" if self.distribution.discrete else "continuous"
        return f"PredictiveDistribution({len(self):,} rows, {kind})"

    def cdf(self, x: ArrayLike) -> Floats:
        """P(Y <= x)."""
        return self._answer(self.distribution.cdf, x, "x")

    def sf(self, x: ArrayLike) -> Floats:
        """P(Y > x)."""
        return 1 - self.cdf(x)

    def pmf(self, x: ArrayLike) -> Floats:
        """P(Y = x). It is not a density: a continuous outcome has mass only at its minimum and its scores."""
        return self._answer(self.distribution.pmf, x, "x")

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles at fractions between 0 and 1. Both tails round outwards, so each is a valid bound."""
        values = _numbers(q, "q")
        lowest, highest = float(values.min()), float(values.max())
        check_probabilities([lowest, highest])
        quantiles = self._answer(self.distribution.ppf, q, "q")
        if np.isinf(quantiles).any():
            warnings.warn(
                f"{np.isinf(quantiles).sum():,} of {quantiles.size:,} quantiles are infinite: they take "
                f"{scores_needed(max(highest, 1 - lowest)):,} scores in each group, or as many times a new "
                "row's weight. Add calibration rows or ask for less extreme ones.",
                TooFewScoresWarning,
                stacklevel=2,
            )
        return quantiles

    def interval(self, level: ArrayLike = 90) -> Floats:
        """(n, 2) closed central intervals at a level in percent; (n, 2, levels) for a list."""
        bounds = np.stack([self.ppf(tails(value)) for value in levels_in_order(level)], axis=2)
        return bounds if np.ndim(level) else bounds[:, :, 0]

    def mean(self) -> Floats:
        """(n,) expected values."""
        return self.distribution.mean()

    def sample(self, n: int = 1, seed: Any = None) -> Floats:
        """(rows, n) independent draws."""
        n = check_count(n, "n", max(1, MAX_VALUES // len(self)))
        draws = np.random.default_rng(seed).random((len(self), n))
        flat = draws.reshape(-1)
        for at in chunks(flat.size, 1):
            flat[at] = self.distribution.take(np.arange(at.start, at.stop) // n).finite_ppf(flat[at])
        return draws

    def _answer(self, query: Callable[[Floats | float], Floats], given: ArrayLike, name: str) -> Floats:
        values = _numbers(given, name)
        if values.ndim == 0:
            return query(float(values))
        if values.ndim == 1 and isinstance(given, list | tuple | range):
            if len(values) * len(self) > MAX_VALUES:
                raise InputError(
                    f"{len(values):,} values for each of {len(self):,} rows is over {MAX_VALUES:,} "
                    "answers. For one value a row, pass an array."
                )
            return np.column_stack([query(float(value)) for value in values])
        if values.ndim > 2 or len(values) != len(self):
            raise InputError(
                f"An array gives each row its own {name}, so it needs {len(self):,} rows, not shape "
                f"{values.shape}. To apply the same values to every row, pass a list: {name}.tolist()."
            )
        return query(values) if values.ndim == 1 else np.column_stack([query(column) for column in values.T])


def _numbers(given: ArrayLike, name: str) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.size == 0 or np.isnan(values).any():
        raise InputError(f"{name} must be one or more numbers, none of them missing.")
    return values.astype(float)
