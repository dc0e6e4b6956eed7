"""The protocol of a point forecaster, an adapter for each library, and covercast's own forecaster."""

from covercast.learners.adapters import Auto
from covercast.learners.prediction import Prediction
from covercast.learners.protocol import History, Learner, Request

__all__ = ["Auto", "History", "Learner", "Prediction", "Request"]
