"""The protocol of a point forecaster, an adapter for each library, and covercast's own forecaster."""

from covercast.learners.adapters import Auto
from covercast.learners.chronos import Chronos
from covercast.learners.prediction import Prediction
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.trained import Trained

__all__ = ["Auto", "Chronos", "History", "Learner", "Prediction", "Request", "Trained"]
