"""Ranks, score pools, distributions and online trackers, on NumPy and SciPy alone."""
