"""Records of intervals whose true coverage is known, for the tests of plots and reports."""

import numpy as np
import pandas as pd
import seeds
from scipy.stats import norm

from covercast.evaluation.coverage import CoverageRecord
from covercast.evaluation.intervals import read_intervals
from covercast.panel.frames import Columns


def errors(seed, n_series, n_origins, horizon, shared=0.5):
    """(series, origins, steps) standard normal errors of random walks that share part of each date's shock."""
    random, length = seeds.rng(seed), n_origins + horizon - 1
    shocks = np.sqrt(shared) * random.normal(size=length) + np.sqrt(1 - shared) * random.normal(size=(n_series, length))
    windows = np.lib.stride_tricks.sliding_window_view(shocks, horizon, axis=1)
    return windows.cumsum(axis=2) / np.sqrt(np.arange(1, horizon + 1))


def record_of(y, level, bound=None):
    """(series, origins, steps) outcomes in intervals of plus and minus `bound`, by default the normal one."""
    series, origin, step = np.indices(y.shape).reshape(3, -1)
    bound = norm.ppf(0.5 + level / 200) if bound is None else bound
    columns = {"y": y.ravel(), f"m-lo-{level}": -bound, f"m-hi-{level}": bound}
    frame = pd.DataFrame({"unique_id": series, "cutoff": origin, "ds": origin + step + 1, **columns})
    return CoverageRecord(read_intervals(frame, None, None, None, Columns()))
