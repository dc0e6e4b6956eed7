"""Backtests as the combination and the spread models see them."""

import numpy as np
import seeds

from covercast.backtesting.cases import Cases, window_length


def naive_cases(y, origins, horizon=6, season=7, features=(), **options):
    """The last value as the forecast of every series in `y` from every origin."""
    length = window_length(season, horizon)
    series, origin = (grid.ravel() for grid in np.meshgrid(np.arange(len(y)), origins))
    table = np.pad(np.array([y, *features], float), ((0, 0), (0, 0), (length, horizon)), constant_values=np.nan)
    spans = table[:, series[:, None], origin[:, None] + 1 + np.arange(length + horizon)]
    past, future = spans[:, :, :length], spans[:, :, length:]
    point = np.repeat(np.nan_to_num(past[0, :, -1:]), horizon, axis=1)
    return Cases(past[0], point, future[0], past[1:], future[1:], series, origin, season, **options)


def weekly_sales(series=20, periods=160, seed=0):
    rng = seeds.rng(seed)
    promotion = rng.random((series, periods)) < 0.15
    rate = rng.uniform(5, 50, (series, 1)) * (1 + 0.5 * np.sin(np.arange(periods) * 2 * np.pi / 7))
    return rng.poisson(rate * (1 + promotion)).astype(float), promotion
