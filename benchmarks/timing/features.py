"""Every feature of the library, on pandas and Polars frames, on a panel of some size."""

import gc
import sys
import tempfile
from pathlib import Path

import polars as pl

from timing import jobs
from timing.clocks import forget_peak, peak_gib, seconds
from timing.inputs import DAYS, FEW_TREES, HORIZON, LightPanel, shrunk, simulated
from timing.warm_up import warm_up

LARGE = 10_000
FAMILIES = [
    jobs.default_method,
    jobs.own_forecaster,
    jobs.other_learners,
    jobs.logged_forecasts,
    jobs.options,
    jobs.adaptive_engines,
    jobs.engines_of_many_models,
    jobs.studies,
    jobs.files,
]
# On a large panel, these show what Polars changes: how frames come in and go out.
LARGE_IN_POLARS = [jobs.default_method, jobs.own_forecaster]

ABOUT_THE_JOBS = f"""
CPU seconds on a simulated daily panel of {DAYS} days, with promotions and departments, {HORIZON} steps ahead. Unless a
row names another learner, it is an MLForecast around a LightGBM of {FEW_TREES} trees. Peers get the same learner and
the pandas frames. Each job runs once, in this order, so it may reuse what an earlier one worked out.

A peer gives the same kind of answer, but not always by the same work:

- MLForecast and StatsForecast calibrate on two windows, their default. MLForecast's `update` moves the origin and
  keeps its old errors, where covercast also scores the forecasts that came due.
- tinyconformal trains the learner on each of 15 windows, its default, and its distributions rest on 15 errors a row.
- crepes and pandas are told the layout and check nothing.
- MAPIE's ACI and EnbPI are for one series and one step, and are timed under [a lone series](#a-lone-series-live).
"""
ABOUT_BLANKS = """
The same jobs. tinyconformal would take minutes to fit, so its cells are blank. Polars frames are timed for the default
method, its queries and `"auto"`; `--thorough` fills in all these cells. TSCQR and EnbPI have [their own
table](#engines-that-train-many-models). GiB is the process's peak during the pandas job, with the data and the fitted
default model.
"""


def library(n_series, options):
    warm_up(everything=True)
    panel, is_large = simulated(shrunk(n_series, options), kind=LightPanel), n_series >= LARGE
    families = [family for family in FAMILIES if not is_large or family is not jobs.engines_of_many_models]
    everything = options.thorough or not is_large
    in_polars = [family for family in families if family is not jobs.files] if everything else LARGE_IN_POLARS
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        shop = jobs.Shop(panel, lambda frame: frame, Path(folder), runs_tinyconformal=everything)
        for job in _jobs(shop, families):
            forget_peak()
            row = rows[job.name] = {"Job": job.name, "pandas": seconds(job.ours), "Polars": ""}
            row |= ({"GiB": peak_gib()} if is_large else {}) | {"Peer": job.peer, "Peer's seconds": ""}
            if job.theirs and (everything or job.peer != jobs.TINY):
                row["Peer's seconds"] = seconds(job.theirs)
        shop = jobs.Shop(panel, pl.from_pandas, Path(folder), runs_tinyconformal=False)
        for job in _jobs(shop, in_polars):
            rows[job.name]["Polars"] = seconds(job.ours)
    yield ABOUT_BLANKS if is_large else ABOUT_THE_JOBS if n_series == 1 else "The same jobs."
    yield list(rows.values())


def _jobs(shop, families):
    for family in families:
        gc.collect()
        for job in family(shop):
            print(job.name, file=sys.stderr, flush=True)
            yield job
