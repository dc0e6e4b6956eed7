"""Decide whether coverage has drifted, without mistaking a holiday or a run of bad luck for it.

Series that share a date share its surprises, so a date is one observation however many rows it has. Each
date multiplies the evidence by `(1 + m / t) / 2`, where `m` is its miss rate and `t` the miss rate that is
tolerated. While intervals miss no more than `t`, that factor averages at most 1, whatever the dependence
between series. The running product, restarted when it falls below 1, is a CUSUM of bets.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ALARM = np.log(1000)
# No date counts for more than this, so an alarm takes at least five of them.
DATE_CAP = np.log(5)
# Evidence stops piling up here, so that an alarm ends soon after its cause.
CEILING = ALARM + np.log(2)
# What the shortest step must show by itself: more than any one date can give.
SURPRISE = np.log(20)
SERIES_PER_STEP = 5


@dataclass(frozen=True)
class Drift:
    """An alarm: intervals at `level` covered only the fraction `coverage` over the last `dates` dates."""

    level: float
    coverage: float
    dates: int


def tolerated_miss_rate(level: float) -> float:
    """A little over the promised rate: 93% at 95 is no reason to wake anyone."""
    promised = 1 - level / 100
    return promised + min(0.5 * promised, 0.05)


def _by_date(scores: pd.DataFrame, reach: pd.Series | int) -> pd.DataFrame:
    """Each date's misses among its `reach` shortest steps, and the share of a fresh date that they make."""
    shortest = scores.groupby("date")["step"].transform("min")
    rows = scores.assign(missed=scores["n"] * (1 - scores["coverage"]), share=np.minimum(reach / shortest, 1))
    heard = rows[scores["step"] < shortest + reach]
    return heard.groupby("date").agg({"missed": "sum", "n": "sum", "share": "max"})


def _evidence(dates: pd.DataFrame, level: float) -> NDArray[np.float64]:
    """The log of the running product before the first date, and after each."""
    factors = (1 + dates["missed"] / dates["n"] / tolerated_miss_rate(level)) / 2
    bets = dates["share"] * np.minimum(np.log(factors), DATE_CAP)
    return np.array(list(accumulate(bets, lambda log, bet: min(max(log + bet, 0), CEILING), initial=0.0)))


def detect_drift(scores: pd.DataFrame) -> Drift | None:
    """The alarm as of the latest date, if there is one.

    Forecasts of several steps overlap, so one shock makes a series miss on several dates running. Many
    series average that out and a few do not, so longer steps are heard only in wider panels. One shock to
    all series does not average out either, so the shortest step must have been surprised more than once.

    Args:
        scores: One row per `date`, `step` and `level`, with the `coverage` of its `n` forecasts.
    """
    for level, rows in sorted(scores.groupby("level"), reverse=True):
        reach = np.maximum(rows.groupby("date")["n"].transform("max") // SERIES_PER_STEP, 1)
        dates = _by_date(rows, reach)
        evidence = _evidence(dates, level)
        current = dates.index[-1] == scores["date"].max() and evidence[-1] >= max(ALARM, evidence[-2])
        start = np.flatnonzero(evidence == 0)[-1]
        freshest = _by_date(rows, 1).iloc[start:].assign(share=dates["share"])
        if current and _evidence(freshest, level).max() >= SURPRISE:
            run = dates.iloc[start:]
            return Drift(float(level), float(1 - run["missed"].sum() / run["n"].sum()), len(run))
    return None
