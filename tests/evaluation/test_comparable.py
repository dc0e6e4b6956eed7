import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import KEYS, fitted, long_frame, sales, split
from scipy.stats import poisson
from seeds import rng

from covercast import InputError, evaluate, plot

DF = sales(20, 140)
TRAIN, TEST = split(DF, 14)
FORECAST = fitted(TRAIN, horizon=14).predict_distribution()
STEPS = FORECAST.interval()


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def poisson_bounds(rows, rate):
    return rows[KEYS].assign(**{"m": rate, "m-lo-90": poisson.ppf(0.05, rate), "m-hi-90": poisson.ppf(0.95, rate)})


@pytest.mark.parametrize("actuals", [TEST, DF.sample(frac=1, random_state=0)], ids=["later", "all"])
@pytest.mark.parametrize("convert", [pl.from_pandas, through_csv])
@pytest.mark.parametrize("steps", [2, 14, {f"s{i:03}": 1 + 5 * i % 14 for i in range(20)}], ids=["2", "14", "each"])
def test_totals_are_refused_in_any_frame(steps, convert, actuals):
    totals = convert(FORECAST.total(steps).interval())
    for call in (evaluate, plot.coverage_by_level):
        with pytest.raises(InputError, match="Pass the Forecast"):
            call(totals, actuals)


@pytest.mark.parametrize(("n_series", "rate"), [(1, 30), (300, 0.5)])
def test_totals_of_a_later_window_are_refused(n_series, rate):
    actuals = long_frame(rng().poisson(rate, (n_series, 14)))
    with pytest.raises(InputError, match="look like totals"):
        evaluate(poisson_bounds(split(actuals, 1)[1], 7 * rate), actuals)


def test_totals_are_scored_against_their_own_sums():
    total = FORECAST.total(7)
    frame = through_csv(total.interval())
    found = evaluate(frame, frame[KEYS].assign(y=total.realised(TEST)))
    assert found["coverage"].tolist() == evaluate(total, TEST)["coverage"].tolist()


@pytest.mark.parametrize("actuals", [TEST, DF], ids=["later", "all"])
def test_single_dates_are_scored_even_when_they_miss(actuals):
    for date, rows in STEPS.groupby("ds"):
        closed = actuals.assign(y=actuals["y"].mask(actuals["ds"] == date, 0))
        far_off = rows.set_index(KEYS).add(1000).reset_index()
        for predictions, truth in ((rows, actuals), (rows, closed), (far_off, actuals), (rows.tail(1), closed)):
            assert (evaluate(predictions, truth)["n"] == len(predictions)).all()


def test_a_slump_is_not_taken_for_totals():
    actuals = long_frame(rng().poisson(np.where(np.arange(40) < 35, 60, 20), (30, 40)))
    last = split(actuals, 1)[1]
    assert evaluate(poisson_bounds(last, 60), actuals)["coverage"].item() == 0
    # Without the dates before the slump, only a cutoff or further steps show that these are single dates.
    slump = split(actuals, 5)[1]
    next_day = poisson_bounds(last, 60).assign(cutoff=last["ds"] - pd.Timedelta(1, "D"))
    for predictions in (next_day, poisson_bounds(split(actuals, 2)[1], 60)):
        assert evaluate(predictions, slump)["coverage"].item() == 0


def test_other_rows_and_labels_may_hold_anything():
    rows = poisson_bounds(split(TEST, 1)[1], 5000).assign(cutoff="last night")
    other = pd.DataFrame({"unique_id": ["other"], "ds": pd.NaT, "y": np.nan})
    assert evaluate(rows, pd.concat([TEST, other]))["coverage"].item() == 0
