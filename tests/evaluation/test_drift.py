import numpy as np
import pandas as pd
import polars as pl
import pytest
import seeds
from panels import linear, long_frame, split
from scipy.stats import norm

from covercast import ConformalForecaster, InputError, detect_drift
from covercast.evaluation.drift import drift_in

HORIZON = 7
# With so many series, a good date's miss rate is six standard errors under the tolerated one.
MANY = 3000


def scores_of(shocks, walk=False):
    """Scores of exact intervals for unit shocks, which are dates by series."""
    path = shocks.cumsum(axis=0)
    tables = []
    for step in range(1, HORIZON + 1):
        errors = (path[HORIZON:] - path[HORIZON - step : -step]) / step**0.5 if walk else shocks[HORIZON:]
        for level in (80, 95):
            coverage = (np.abs(errors) < norm.ppf(0.5 + level / 200)).mean(axis=1)
            tables.append(pd.DataFrame({"coverage": coverage, "step": step, "level": level, "n": shocks.shape[1]}))
    return pd.concat(tables).rename_axis("date").reset_index().assign(model="m")


def noise(dates, series, shared=0.0):
    rng = seeds.rng(0)
    own, common = rng.standard_normal((dates + HORIZON, series)), rng.standard_normal((dates + HORIZON, 1))
    return (1 - shared) ** 0.5 * own + shared**0.5 * common


def alarms(scores, dates):
    return [date for date in dates if drift_in(scores[scores["date"] <= date])]


@pytest.mark.parametrize(("series", "shared", "walk"), [(1, 0, True), (300, 0.5, False), (300, 0.9, True)])
def test_true_intervals_raise_no_alarm(series, shared, walk):
    assert alarms(scores_of(noise(300, series, shared), walk), range(0, 300, 6)) == []


def test_a_four_day_holiday_is_not_drift():
    shocks = noise(30, MANY)
    shocks[HORIZON + 20 : HORIZON + 24] = 50
    assert alarms(scores_of(shocks), range(20, 30)) == []


def test_a_jump_is_drift_while_the_forecasts_from_before_it_miss():
    shocks = noise(30, MANY)
    shocks[HORIZON + 20] = 50
    assert alarms(scores_of(shocks, walk=True), range(20, 30)) == [24, 25, 26]


def test_lasting_misses_raise_the_alarm_and_recovery_ends_it():
    shocks = noise(36, MANY)
    shocks[HORIZON + 20 : HORIZON + 30] *= 5
    scores = scores_of(shocks)
    assert alarms(scores, range(18, 36)) == list(range(24, 30))
    drift = drift_in(scores[scores["date"] < 30])
    assert (drift.level, drift.dates) == (95, 10)
    assert drift.coverage == pytest.approx(2 * norm.cdf(1.96 / 5) - 1, abs=seeds.slack(0.3, MANY * 10))


def test_a_shortfall_must_matter_however_many_series_prove_it():
    assert drift_in(scores_of(noise(200, 2000) * 1.05)) is None
    assert drift_in(scores_of(noise(40, 2000) * 1.4)) is not None


def test_a_single_series_can_drift():
    assert drift_in(scores_of(noise(10, 1) + 9)) is not None


@pytest.mark.parametrize("native", [pd.DataFrame, pl.from_pandas])
def test_a_models_replay_can_be_tested_in_python(native):
    calm = 50 + noise(153, 40).T
    for factor, drifts in ((1, False), (20, True)):
        values = np.where(np.arange(160) < 153, calm, 50 + factor * (calm - 50))
        past, later = (native(part.rename(columns={"ds": "day"})) for part in split(long_frame(values), 30))
        model = ConformalForecaster(linear(), 3).fit(past, time_col="day")
        drift = detect_drift(model.replay(later, 80), time_col="day")
        assert (drift is not None) == drifts
    assert (drift.model, drift.level) == ("m", 80)
    assert drift.dates >= 7


def test_forecasts_without_their_cutoffs_are_refused():
    nights = pd.DataFrame({"unique_id": "a", "ds": range(30), "m-lo-80": 2, "m-hi-80": 6, "y": 9})
    with pytest.raises(InputError, match="cutoff"):
        detect_drift(nights)


@pytest.mark.parametrize("name", ["step", "level", "model", "n", "coverage", "date"])
@pytest.mark.parametrize(("role", "column"), [("time_col", "ds"), ("id_col", "unique_id"), ("target_col", "y")])
def test_columns_may_be_named_as_the_scores_are(role, column, name):
    past = pd.DataFrame({"unique_id": "a", "ds": range(1, 41), "cutoff": range(40), "m-lo-80": 2, "m-hi-80": 6})
    past = past.assign(y=[4] * 30 + [9] * 10)
    assert detect_drift(past.rename(columns={column: name}), **{role: name}) == detect_drift(past) is not None
