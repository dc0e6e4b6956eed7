"""Distributions bound to their rows, with their totals and paths."""
