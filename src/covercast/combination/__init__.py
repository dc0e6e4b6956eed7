"""A forecaster of its own: cheap baselines, and the network that mixes them with a learner's forecast."""
