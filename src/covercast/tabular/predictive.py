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

    Examples:
        >>> import numpy as np
        >>> from covercast.tabular import ConformalPredictiveSystem
        >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
        >>> distribution = system.predict_distribution([0, 100])
        >>> distribution.cdf([50, 150]).shape, distribution.cdf(np.array([50, 150])).shape
        ((2, 2), (2,))
    """

    distribution: Distribution

    def __len__(self) -> int:
        return len(self.distribution)

    def __repr__(self) -> str:
        kind = "integer" if self.distribution.discrete else "continuous"
        return f"PredictiveDistribution({len(self):,} rows, {kind})"

    def cdf(self, x: ArrayLike) -> Floats:
        """P(Y <= x).

        Args:
            x: a number or a list, for every row, or an array of each row's own.

        Returns:
            (n,) probabilities; (n, k) for `k` values a row.

        Raises:
            InputError: `x` is not numbers, has a missing one, or is an array of another length than the rows.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.cdf(50).round(1).tolist()
            [0.5, 0.0]
        """
        return self._answer(self.distribution.cdf, x, "x")

    def sf(self, x: ArrayLike) -> Floats:
        """P(Y > x).

        Args:
            x: as in `cdf`.

        Returns:
            (n,) probabilities; (n, k) for `k` values a row.

        Raises:
            InputError: as in `cdf`.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.sf(50).round(1).tolist()
            [0.5, 1.0]
        """
        return 1 - self.cdf(x)

    def pmf(self, x: ArrayLike) -> Floats:
        """P(Y = x). It is not a density: a continuous outcome has mass only at its minimum and its scores.

        Args:
            x: as in `cdf`.

        Returns:
            (n,) probabilities; (n, k) for `k` values a row.

        Raises:
            InputError: as in `cdf`.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.pmf(20).round(2).tolist()
            [0.01, 0.0]
        """
        return self._answer(self.distribution.pmf, x, "x")

    def ppf(self, q: ArrayLike) -> Floats:
        """Quantiles at fractions between 0 and 1. Both tails round outwards, so each is a valid bound.

        Args:
            q: a fraction or a list, for every row, or an array of each row's own.

        Returns:
            (n,) quantiles; (n, k) for `k` fractions a row.

        Raises:
            InputError: `q` is not strictly between 0 and 1, or is an array of another length than the rows.

        Warns:
            TooFewScoresWarning: a quantile is infinite, because it takes more scores than there are.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.ppf(0.9).tolist()
            [90.0, 190.0]
        """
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
        """Closed central intervals.

        Args:
            level: the coverage in percent, or a list of them.

        Returns:
            (n, 2) lower and upper bounds; (n, 2, levels) for a list.

        Raises:
            InputError: a level is not a percentage.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.interval(90).tolist()
            [[5.0, 95.0], [105.0, 195.0]]
        """
        bounds = np.stack([self.ppf(tails(value)) for value in levels_in_order(level)], axis=2)
        return bounds if np.ndim(level) else bounds[:, :, 0]

    def mean(self) -> Floats:
        """Each row's expected value.

        Returns:
            (n,) means.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.mean().round().tolist()
            [50.0, 150.0]
        """
        return self.distribution.mean()

    def sample(self, n: int = 1, seed: Any = None) -> Floats:
        """Independent draws.

        Args:
            n: the number of draws for each row.
            seed: fixes the draws.

        Returns:
            (rows, n) draws.

        Raises:
            InputError: `n` is not a whole number of at least 1, or the draws would pass 200 million values.

        Examples:
            >>> from covercast.tabular import ConformalPredictiveSystem
            >>> system = ConformalPredictiveSystem("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> distribution = system.predict_distribution([0, 100])
            >>> distribution.sample(5, seed=0).shape
            (2, 5)
        """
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
