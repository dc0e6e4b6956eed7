"""One small protocol for point forecasters, with an adapter for each library."""

from typing import Any

from covercast.errors import InputError
from covercast.learners.protocol import Learner, Training


def adapt(learner: Any, training: Training) -> Learner:
    """The adapter for a user's MLForecast or StatsForecast, on a copy of it."""
    # Each library takes a second to import, so only the one in use is.
    libraries = {cls.__name__ for cls in type(learner).__mro__}
    if "MLForecast" in libraries:
        from covercast.learners.ensemble import EnsembleLearner
        from covercast.learners.ml import MLLearner

        return (EnsembleLearner if training.n_members else MLLearner).wrap(learner, training)
    if "StatsForecast" in libraries:
        from covercast.learners.stats import StatsLearner

        return StatsLearner.wrap(learner, training)
    raise InputError(
        f"The learner must be an MLForecast or a StatsForecast, not {type(learner).__name__}. "
        "For any other model, give its cross-validation frame to Calibrator."
    )
