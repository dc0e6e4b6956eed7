"""Several learners as one: side by side, or as a mean whose members the combination can weigh."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.fallback import predict_or_average
from covercast.learners.prediction import Prediction, Predictions, tails_of
from covercast.learners.protocol import History, Learner, Request

COMBINED = "combined"
"""The model that a list of learners makes."""


@dataclass(frozen=True, eq=False)
class Several(Frozen, Learner):
    """Learners that share one backtest, each with its own columns."""

    learners: Sequence[Learner]
    first_origin: Any = None

    def __post_init__(self) -> None:
        each = self.learners
        vars(self).update(
            warm_up=max(one.warm_up for one in each),
            needs_training=any(one.needs_training for one in each),
            takes_weights=all(one.takes_weights for one in each),
            is_local=all(one.is_local for one in each),
            is_batched=all(one.is_batched for one in each),
            # In a list that is not all local, nothing else holds down the number of a local learner's fits.
            is_slow=any(one.is_slow or one.is_local for one in each),
        )

    def with_quantiles(self, level: Sequence[float]) -> Self:
        return replace(self, learners=[each.with_quantiles(level) for each in self.learners])

    def fit(self, history: History, horizon: int) -> Self:
        trained = [copy.deepcopy(each).fit(history, horizon) if each.needs_training else each for each in self.learners]
        if not all(isinstance(each, Learner) for each in trained):
            raise InputError("A Learner's fit must return the trained learner.")
        return replace(self, learners=trained)

    def predict(self, request: Request) -> Predictions:
        found: Predictions = {}
        for learner in self.learners:
            answer = self._ask(learner, request)
            if twice := sorted(set(answer) & set(found)):
                raise InputError(f"Two of the learners have a model named {twice[0]!r}. Rename one.")
            found |= answer
        return found

    def unwrapped(self) -> Any:
        return [each.unwrapped() for each in self.learners]

    def _ask(self, learner: Learner, request: Request) -> Predictions:
        return predict_or_average(learner, request)


@dataclass(frozen=True, eq=False)
class Committee(Several):
    """The mean of all their models, with the mean tails of those that give quantiles."""

    def predict(self, request: Request) -> Predictions:
        known = dict(request.known[COMBINED].members) if request.known else {}
        members = super().predict(replace(request, known=known))
        point = np.mean([each.point for each in members.values()], axis=0)
        quantiles = {}
        if tails := [each for each in map(tails_of, members.values()) if each is not None]:
            quantiles = {q: point + ndtri(q) * side for q, side in zip((0.1, 0.9), np.mean(tails, axis=0), strict=True)}
        return {COMBINED: Prediction(point, quantiles, members=members)}

    def _ask(self, learner: Learner, request: Request) -> Predictions:
        answer = super()._ask(learner, request)
        # Any numbers in a function's frame pass for a model, and would go into the mean.
        if len(answer) > 1 and hasattr(learner, "function"):
            raise InputError(f"In a list, a function must return one model, not {list(answer)}. Drop the others.")
        return answer
