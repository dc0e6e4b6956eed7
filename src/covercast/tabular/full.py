"""Full conformal prediction in closed form, for least squares and ridge regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.utils import check_array

from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError
from covercast.tabular.draws import row_uniforms
from covercast.tabular.rows import Features, Rows, check_weights, chunks
from covercast.tabular.scores import row_quantiles

_OUTSIDE_SPAN = 1e-8


def check_linear(estimator: Any) -> None:
    """Refuse a model whose refit on one more row has no closed form."""
    if type(estimator) not in (LinearRegression, Ridge) or estimator.positive:
        raise InputError(
            f'cv="full" needs an unconstrained LinearRegression or Ridge, not {estimator!r}. '
            "Transform the features first, or use cv=10 for CV+."
        )


class FullConformal:
    """The fit that includes a new row, as a function of that row's unknown target.

    With `u` the new row's residual in that fit, an old row's residual is `residual - slope * u`, so each
    old row is the stranger of the two between two roots. Weighted least squares is not symmetric in the
    rows, so the new row swaps fitting weights with a random one (Barber et al., 2023).
    """

    def __init__(self, estimator: Any, X: Features, y: Floats, rows: Rows, sample_weight: Any, seed: int) -> None:
        self.rows, self.seed, self.has_intercept = rows, seed, estimator.fit_intercept
        design = self._design(X)
        self.tags = check_weights(1.0 if sample_weight is None else sample_weight, len(y), "sample_weight")
        penalty = np.full(design.shape[1], getattr(estimator, "alpha", 0.0), dtype=float)
        penalty[: int(self.has_intercept)] = 0.0
        stacked = np.vstack([np.sqrt(self.tags)[:, None] * design, np.diag(np.sqrt(penalty))])
        self.norms = np.linalg.norm(stacked, axis=0)
        self.norms[self.norms == 0] = 1.0
        _, singular, directions = np.linalg.svd(stacked / self.norms, full_matrices=False)
        kept = singular > singular[0] * max(stacked.shape) * np.finfo(float).eps
        self.whiten = directions[kept].T / singular[kept] / self.norms[:, None]
        self.unseen_directions = directions[~kept].T
        # In whitened coordinates the normal matrix is the identity, and hat values are dot products.
        self.points = design @ self.whiten
        self.coefficients = self.points.T @ (self.tags * y)
        self.residuals = y - self.points @ self.coefficients

    def interval(self, X: Features, new: Rows, probability: float, symmetric: bool) -> Floats:
        """(m, 2) bounds. An old row whose residual moves as fast as the new one's counts as unbounded."""
        bounds = np.tile([-np.inf, np.inf], (len(new), 1))
        for at, weight, centre, gain, residuals, slopes in self._refits(X, new):
            bounded = np.abs(slopes) < 1 if symmetric else slopes > -1
            slopes = np.where(bounded, slopes, 0.0)
            same_sign = residuals / (1 + slopes)
            opposite = residuals / (slopes - 1) if symmetric else same_sign
            for side, sign in enumerate((-1, 1)):
                roots = np.where(bounded, np.maximum(sign * same_sign, sign * opposite), np.inf)
                reach = row_quantiles(roots, weight, new.weight[at], probability)
                bounds[at, side] = centre + sign * gain * reach
        return bounds

    def p_values(self, X: Features, y: Floats, new: Rows, tau: Floats | None, symmetric: bool) -> Floats:
        """(m, sides) the p-value of each target for the one absolute or the two signed scores."""
        p = np.ones((len(new), 1 if symmetric else 2))
        for at, weight, centre, gain, residuals, slopes in self._refits(X, new):
            own = ((y[at] - centre) / gain)[:, None]
            old = residuals - slopes * own
            for side, score in enumerate([np.abs] if symmetric else [np.negative, np.positive]):
                tied = (score(old) == score(own)) @ weight + new.weight[at]
                stranger = (score(old) > score(own)) @ weight + tied * (1.0 if tau is None else np.abs(side - tau[at]))
                p[at, side] = stranger / (weight.sum() + new.weight[at])
        return p

    def _design(self, X: Features) -> Floats:
        values = check_array(X, dtype=np.float64)
        return np.column_stack([np.ones(len(values)), values]) if self.has_intercept else values

    def _refits(self, X: Features, new: Rows) -> Iterator[tuple[Ints, Floats, Floats, Floats, Floats, Floats]]:
        """Blocks of new rows, whose target is `centre + gain * u`, against the old rows of their group."""
        design = self._design(X)
        if design.shape[1] != len(self.norms):
            expected = len(self.norms) - self.has_intercept
            raise InputError(f"X has {np.shape(X)[1]} features, but the model has {expected}.")
        scaled = design / self.norms
        # A row that points where no old row does is fitted exactly, whatever its target.
        known = np.linalg.norm(scaled @ self.unseen_directions, axis=1) <= _OUTSIDE_SPAN * np.linalg.norm(
            scaled, axis=1
        )
        draws = row_uniforms(design, self.seed)
        for group in np.intersect1d(new.group, self.rows.group[self.rows.weight > 0]):
            old = np.flatnonzero((self.rows.group == group) & (self.rows.weight > 0))
            members = np.flatnonzero(known & (new.group == group))
            cumulative = np.cumsum(self.rows.weight[old])
            for block in chunks(len(members), len(old)):
                at = members[block]
                drawn = np.searchsorted(cumulative, draws[at] * (cumulative[-1] + new.weight[at]))
                swapped = old[np.minimum(drawn, len(old) - 1)]
                tag = np.where(drawn < len(old), self.tags[swapped], 1.0)
                yield at, self.rows.weight[old], *self._refit(design[at] @ self.whiten, old, swapped, tag)

    def _refit(self, points: Floats, old: Ints, swapped: Ints, tag: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Two rank-one updates: the swapped row's weight becomes 1, then the new row joins with `tag`."""
        partner = self.points[swapped]
        pull = (1 - tag) / (1 + (1 - tag) * (partner**2).sum(axis=1))
        shift = (pull * self.residuals[swapped])[:, None] * partner
        solved = points - (pull * (points * partner).sum(axis=1))[:, None] * partner
        centre = (points * (self.coefficients + shift)).sum(axis=1)
        gain = 1 + tag * (points * solved).sum(axis=1)
        basis = self.points[old].T
        return centre, gain, self.residuals[old] - shift @ basis, (tag[:, None] * solved) @ basis
