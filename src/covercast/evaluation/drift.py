"""Decide whether coverage has drifted, without mistaking a holiday or a run of bad luck for it.

Series that share a date share its surprises, so a date is one observation however many rows it has. Each date
multiplies the evidence by `1/4 + 3/4 m / t`, where `m` is its miss rate and `t` the miss rate that is tolerated.
While intervals miss no more than `t`, that factor averages at most 1, whatever the dependence between series.
The running product, restarted when it falls below 1, is a CUSUM of bets.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

from covercast.evaluation.scoring import scores_by_date_and_step
from covercast.panel.frames import Columns, Frame, to_pandas

STAKE = 0.75
ALARM = np.log(1000)
# No date counts for more than this, so an alarm takes at least five of them.
DATE_CAP = np.log(5)
# Evidence stops piling up here, so that an alarm ends soon after its cause.
CEILING = ALARM + np.log(2)
SERIES_PER_STEP = 4
FEWEST_DATES = 10


@dataclass(frozen=True)
class Drift:
    """An alarm from `detect_drift`.

    Attributes:
        model: the model whose intervals fall short.
        level: the highest level at which they do, in percent.
        coverage: the fraction that they covered since the misses began.
        dates: how many dates that is.

    Examples:
        >>> from covercast import Drift
        >>> drift = Drift(model="lgbm", level=95.0, coverage=0.6, dates=8)
        >>> f"{drift.model} covered {drift.coverage:.0%} at level {drift.level:g} over {drift.dates} dates"
        'lgbm covered 60% at level 95 over 8 dates'
    """

    model: str
    level: float
    coverage: float
    dates: int


def tolerated_miss_rate(level: float) -> float:
    """A little over the promised rate: 93% at 95 is no reason to wake anyone."""
    promised = 1 - level / 100
    return promised + min(0.5 * promised, 0.05)


def _by_date(scores: pd.DataFrame, reach: int) -> pd.DataFrame:
    """Each date's miss rate over its `reach` shortest steps, and the share of a fresh date that they make."""
    shortest = scores.groupby("date")["step"].transform("min")
    rows = scores.assign(missed=scores["n"] * (1 - scores["coverage"]), share=np.minimum(reach / shortest, 1))
    dates = rows[scores["step"] < shortest + reach].groupby("date").agg({"missed": "sum", "n": "sum", "share": "max"})
    return dates.assign(rate=dates["missed"] / dates["n"])


def _independent_series(scores: pd.DataFrame) -> float:
    """How many independent series would miss as unevenly from date to date as these do.

    The last horizon, which is on trial, and the worst date, which may be a holiday, are left out.
    """
    dates = _by_date(scores, 1)
    rates = dates["rate"].iloc[: -int(scores["step"].max())].sort_values().iloc[:-1]
    if len(rates) < FEWEST_DATES or rates.var() == 0:
        return dates["n"].median()
    return min(dates["n"].median(), rates.mean() * (1 - rates.mean()) / rates.var())


def drift_in(scores: pd.DataFrame) -> Drift | None:
    """The alarm as of the latest date, if there is one.

    Forecasts of several steps overlap, so one shock makes a series miss on several dates running. Many
    independent series average that out and a few do not, so the fewer there are, the fewer steps are heard.

    Args:
        scores: One row per `model`, `date`, `step` and `level`, with the `coverage` of its `n` forecasts.
    """
    for (model, level), rows in sorted(
        scores.groupby(["model", "level"]), key=lambda group: (group[0][0], -group[0][1])
    ):
        dates = _by_date(rows, max(int(_independent_series(rows) / SERIES_PER_STEP), 1))
        factors = 1 - STAKE + STAKE * dates["rate"] / tolerated_miss_rate(level)
        bets = dates["share"] * np.minimum(np.log(factors), DATE_CAP)
        evidence = np.array(list(accumulate(bets, lambda log, bet: min(max(log + bet, 0), CEILING), initial=0.0)))
        if evidence[-1] >= ALARM and bets.iloc[-1] > 0 and dates.index[-1] == scores["date"].max():
            run = dates.iloc[np.flatnonzero(evidence == 0)[-1] :]
            return Drift(model, float(level), float(1 - run["missed"].sum() / run["n"].sum()), len(run))
    return None


def detect_drift(
    predictions: Frame,
    actuals: Frame | None = None,
    *,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Drift | None:
    """Whether issued intervals have been missing too often, for too long to be luck or a holiday.

    This is the nightly job's test. An alarm takes at least five bad dates, and ends with the first good one.

    Args:
        predictions: intervals from many origins, with a `cutoff` column, as `replay` and `backtest_intervals` give.
        actuals: one actual for each predicted row. None reads them from `predictions`.
        id_col: the id column.
        time_col: the time column.
        target_col: the target column.

    Returns:
        The alarm as of the latest date, or None.

    Raises:
        InputError: `predictions` has no `cutoff`, or as `evaluate` does.

    Examples:
        >>> import pandas as pd
        >>> from covercast import detect_drift
        >>> past = pd.DataFrame({"unique_id": "a", "ds": range(1, 41), "cutoff": range(40), "m-lo-80": 2, "m-hi-80": 6})
        >>> detect_drift(past.assign(y=4)) is None
        True
        >>> detect_drift(past.assign(y=[4] * 30 + [9] * 10))
        Drift(model='m', level=80.0, coverage=0.0, dates=10)
    """
    # Without cutoffs, every night's forecast would count as a further step of the first.
    table = to_pandas(predictions, "predictions", [id_col, time_col, "cutoff"])
    return drift_in(scores_by_date_and_step(table, actuals, Columns(id_col, time_col, target_col)))
