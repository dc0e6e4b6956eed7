"""A block-bootstrap ensemble of an MLForecast's regressors, for EnbPI."""

import copy
import inspect
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from mlforecast import MLForecast
from sklearn.ensemble import VotingRegressor
from utilsforecast.processing import to_numpy

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError
from covercast.learners.adapters import overrides
from covercast.learners.direct import DirectLearner
from covercast.learners.ml import MLLearner
from covercast.learners.protocol import Learner
from covercast.learners.recursive import recursive_learner
from covercast.panel.panel import Panel

# Enough blocks that members differ, however short the history.
_FEWEST_BLOCKS = 10


@dataclass(frozen=True)
class Bootstrap:
    """Turns a learner into an ensemble of so many members, on blocks of so many periods."""

    n_members: int
    block_length: int | None

    def __call__(self, learner: Learner, random_state: int) -> Learner:
        if learner.scores_out_of_bag:
            return learner
        if isinstance(learner, DirectLearner):
            learner = recursive_learner(learner.options, learner.calendar, learner.n_times)
        if not isinstance(learner, MLLearner):
            raise InputError("EnbPI resamples a regressor's training rows, so it needs an MLForecast.")
        return EnsembleLearner(**learner.__getstate__(), bootstrap=self, random_state=random_state)


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleLearner(MLLearner):
    """Members trained on resampled blocks of dates, which all series share.

    A date in the training data is forecast by the members that never saw it, at every step of the recursion.
    A later date gets the average of those leave-one-out forecasters (Xu and Xie, 2023).

    Attributes:
        left_out: (members, periods) whether each member's sample missed each training period.
        first_period: the period of the first column of `left_out`.
    """

    bootstrap: Bootstrap
    random_state: int
    left_out: Bools = field(default_factory=lambda: np.zeros((0, 0), bool))
    first_period: int = 0

    scores_out_of_bag = True

    def _train(self, mlf: Any, table: pd.DataFrame, options: dict[str, Any], panel: Panel, horizon: int) -> Self:
        if options.get("max_horizon") or options.get("horizons"):
            raise InputError("EnbPI needs a recursive MLForecast: pass max_horizon=None, and leave horizons out.")
        if overrides(mlf, MLForecast, "fit"):
            raise InputError(
                f"EnbPI trains the regressors itself, so it would skip {type(mlf).__name__}.fit. Use another method."
            )
        accepted = inspect.signature(mlf.preprocess).parameters
        rows = mlf.preprocess(table, **{name: value for name, value in options.items() if name in accepted})
        periods = panel.keys.periods(rows, "df")
        first, n_periods = int(periods.min()), int(np.ptp(periods)) + 1
        counts = self._draw(n_periods, self.bootstrap.block_length or max(1, min(horizon, n_periods // _FEWEST_BLOCKS)))
        weight = [options["weight_col"]] if options.get("weight_col") else []
        X, y = rows[[*weight, *mlf.ts.features_order_]], rows[options["target_col"]].to_numpy()

        def member(times_drawn: Ints) -> dict[str, Any]:
            sample = np.repeat(np.arange(len(y)), times_drawn[periods - first])
            X_sample = to_numpy(X.iloc[sample]) if mlf.ts.as_numpy else X.iloc[sample]
            keywords = copy.deepcopy(options.get("models_fit_kwargs"))
            return dict(copy.copy(mlf).fit_models(X_sample, y[sample], keywords).models_)

        members = Parallel(self.options.n_jobs, prefer="threads")(delayed(member)(row) for row in counts)
        regressors = {name: [models[name] for models in members] for name in self.outputs}
        return replace(self, regressors=regressors, left_out=counts == 0, first_period=first)

    def _draw(self, n_periods: int, block_length: int) -> Ints:
        """(members, periods) how often each period is drawn."""
        n_blocks = -(-n_periods // block_length)
        if n_blocks < 2:
            raise InputError(f"block_length must be under the {n_periods} periods that there are to train on.")
        random = np.random.default_rng(self.random_state)
        drawn = random.multinomial(n_blocks, np.full(n_blocks, 1 / n_blocks), self.bootstrap.n_members)
        # A block that every member saw would have no leave-one-out error, so one member gives it up.
        for block in np.flatnonzero(drawn.all(axis=0)):
            drawn[np.count_nonzero(drawn, axis=1).argmax(), block] = 0
        return drawn[:, np.arange(n_periods) // block_length]

    @cached_property
    def _weights(self) -> Floats:
        """(members, periods + 1) each member's share of each training period, and last of any other."""
        shares = self.left_out / self.left_out.sum(axis=0)
        return np.column_stack([shares, shares.mean(axis=1)])

    def _as_one(self, regressors: Any) -> Any:
        voters = [(f"member{place}", member) for place, member in enumerate(regressors)]
        average = VotingRegressor(voters, weights=self._weights[:, -1].tolist())
        average.estimators_, average.named_estimators_ = regressors, dict(voters)
        return average

    def _predict(self, name: str, X: Any, step: int, periods: Ints) -> Floats:
        at = periods - self.first_period
        at = np.where((at >= 0) & (at < self.left_out.shape[1]), at, -1)
        out = np.zeros(len(periods))
        for model, weights in zip(self.regressors[name], self._weights[:, at], strict=True):
            used = weights > 0
            if used.any():
                out[used] += weights[used] * self._answer(model, X if used.all() else X[used])
        return out
