"""Matplotlib charts of forecasts, their coverage and their orders.

Each function returns a `Figure` that pyplot does not hold: save it with `savefig`, let a notebook show it, or
pass `ax` to draw on axes of your own.
"""

from covercast.plot.cost import cost_curve
from covercast.plot.coverage import coverage_by_level, coverage_by_step, pit_histogram, rolling_coverage
from covercast.plot.fan import fan_chart
from covercast.plot.policies import simulation
from covercast.plot.windows import backtest_windows

__all__ = [
    "backtest_windows",
    "cost_curve",
    "coverage_by_level",
    "coverage_by_step",
    "fan_chart",
    "pit_histogram",
    "rolling_coverage",
    "simulation",
]
