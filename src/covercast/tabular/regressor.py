"""Prediction intervals for any regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.tabular.arguments import tie_shares
from covercast.tabular.base import Target
from covercast.tabular.full import FullConformal, check_linear
from covercast.tabular.intervals import Edges, IntervalEstimator
from covercast.tabular.location import LocationScaleEstimator
from covercast.tabular.models import Member
from covercast.tabular.rows import Features, Rows


@dataclass(eq=False, repr=False, kw_only=True)
class ConformalRegressor(LocationScaleEstimator, IntervalEstimator):
    """Intervals around a regressor: split conformal, CV+, jackknife+, out-of-bag or full conformal.

    On exchangeable rows, split and full conformal cover at least the level. Jackknife+ and CV+ miss at
    most about twice as often as asked, and usually no more than asked. Out-of-bag has no guarantee.

    Args:
        estimator: a regressor or pipeline, `LinearRegression` by default. With `"precomputed"`, `X` holds
            predictions, and optionally a second column of scales.
        cv: where scores come from: `"split"`, a number of folds or a splitter (CV+), `"loo"`
            (jackknife+), `"oob"`, `"prefit"`, or `"full"` for `LinearRegression` and `Ridge`.
        scale: lets widths vary by row. `"learned"` or any regressor is fitted to absolute errors made
            out of sample; beside a prefit model, it takes half the calibration rows unless fitted already.
            `"auto"` is `"learned"` where that costs no calibration rows, and otherwise None.
        symmetric: rank absolute errors; if False, bound each tail at half the miss rate.
        calibration_size: the share or number of rows that `"split"` holds out.
        shuffle: draw the split or folds at random; if False, the last rows calibrate.
        stratify: spread shuffled splits evenly over the target.
        group_by: a column of `X`, or a function of `X`, that gives each row's Mondrian group.
        likelihood_ratio: a function of `X` proportional to the density of new rows over that of old
            ones, for covariate shift.
        decay: for rows in time order, the factor by which a score's weight falls with each later row.
        n_jobs: how many folds to fit at once.
        random_state: the seed for splits.

    Attributes:
        estimator_: the point model: trained on the training part for `"split"`, otherwise on all rows.
        n_scores_: the number of calibration scores.

    Examples:
        >>> from covercast.tabular import ConformalRegressor
        >>> model = ConformalRegressor("precomputed").calibrate([0] * 99, list(range(1, 100)))
        >>> model.predict_interval([0], level=90).tolist()
        [[-90.0, 90.0]]
    """

    _strategies = (*IntervalEstimator._strategies, "full")

    scale: Any = None
    symmetric: bool = True

    def p_values(
        self,
        X: Features,
        y: ArrayLike,
        *,
        smooth: bool = False,
        seed: Any = None,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """Conformal p-values of targets: small where a target is unusual for its row.

        With one model, a target with a p-value above `1 - level / 100` is inside that level's interval.

        Args:
            X: the features.
            y: (n,) the targets to test.
            smooth: break ties at random, which makes the p-values of exchangeable rows exactly uniform.
            seed: fixes those draws.
            groups: as in `predict_interval`.
            weights: as in `predict_interval`.

        Returns:
            (n,) p-values.

        Raises:
            InputError: `X`, `groups` or `weights` is refused as in `predict_interval`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from covercast.tabular import ConformalRegressor
            >>> model = ConformalRegressor("precomputed").calibrate([0] * 99, list(range(1, 100)))
            >>> model.p_values([0, 0], [51, 500]).round(2).tolist()
            [0.5, 0.01]
        """
        X, new = self._new_rows(X, groups, weights)
        actual, tau = self._check_actuals(X, y), tie_shares(len(new), smooth, seed)
        if self._full is not None:
            sides = self._full.p_values(X, actual, new, tau, self._symmetric)
        else:
            sides = np.empty((len(new), len(self._scores[0])))
            for at, outputs in self._member_outputs(X):
                for side, scores in enumerate(self._sides(outputs, actual[at, None], 0)):
                    # Ties are shared out between the tails, so that two-sided values stay uniform.
                    share = None if tau is None else np.abs(side - tau[at])
                    sides[at, side] = self._scores[0][side].p_values(scores, new.take(at), share)
        return np.minimum(sides.shape[1] * sides.min(axis=1), 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= not self._uses("full")
        return tags

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        super()._prepare(X, y, prefit)
        self._full: FullConformal | None = None
        self._symmetric = bool(self.symmetric)

    def _train(self, X: Features, y: Target, rows: Rows, params: dict[str, Any]) -> None:
        if not self._uses("full"):
            super()._train(X, y, rows, params)
            return
        check_linear(self._template())
        if self.scale not in (None, "auto"):
            raise InputError('cv="full" has no closed form with a scale model. Set scale=None.')
        self.estimator_ = self._fit_model(X, y, params)
        self._full = FullConformal(self.estimator_, X, y, rows, params.get("sample_weight"), self._seed)
        self._members, self.n_scores_ = [Member(self.estimator_)], len(y)

    def _edges(self, outputs: Floats, band: int) -> Edges:
        return outputs[..., 0], outputs[..., 0], outputs[..., 1]

    def _intervals(self, X: Features, new: Rows, levels: list[float]) -> Floats:
        if self._full is None:
            return super()._intervals(X, new, levels)
        each = [self._full.interval(X, new, self._probability(level), self._symmetric) for level in levels]
        return np.stack(each, axis=2)
