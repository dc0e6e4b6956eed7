import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import (
    KEYS,
    coverage_slack,
    fitted,
    linear,
    long_frame,
    n_outcomes,
    numbers,
    sales,
    sales_law,
    split,
    true_coverage,
)
from scipy.stats import norm
from seeds import rng, seed

from covercast import ACI, MSCP, Calibrator, EnbPI, InputError, NexCP, backtest, compare

TRAIN, TEST = split(sales(60, 140), 4)
RUN = backtest(linear(), TRAIN, 4, n_windows=12)
POINTS = linear().fit(TRAIN).predict(4)


def test_a_backtest_a_frame_and_the_forecaster_agree():
    expected = fitted(TRAIN, n_windows=12, random_state=0).predict_interval()
    shuffled = RUN.to_frame().sample(frac=1, random_state=0)
    for model in (Calibrator().fit(RUN), Calibrator().fit(shuffled, TRAIN)):
        assert_frame_equal(model.predict_interval(POINTS[::-1]), expected, rtol=1e-5)


@pytest.mark.parametrize("windows", [{"n_windows": 12}, {"n_windows": 6, "step_size": 9}, {"n_windows": 1}])
def test_a_frame_alone_is_enough(windows):
    train = sales(240, 136)
    model = Calibrator(random_state=seed()).fit(backtest(linear(), train, 4, **windows).to_frame())
    rows = model.predict_interval(linear().fit(train).predict(4), 90)
    inside = true_coverage(rows, sales_law(rows, 240), 90).reshape(240, 4).mean(axis=1)
    assert inside.mean() >= 0.9 - coverage_slack(0.9, n_outcomes(model), inside)
    # Only a guard against useless bounds: the true law's are 11 wide.
    assert (rows["m-hi-90"] - rows["m-lo-90"]).mean() < 40


def test_steps_count_from_the_end_of_the_history():
    model, last = Calibrator().fit(RUN), POINTS["ds"] == POINTS["ds"].max()
    expected = model.predict_interval(POINTS)[last].reset_index(drop=True)
    assert_frame_equal(model.predict_interval(POINTS[last]), expected)


def test_a_custom_calendar():
    six_days = pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat")
    df = sales(times=pd.date_range("2023-01-02", periods=90, freq=six_days))
    model = Calibrator().fit(backtest(linear(six_days), df, 4).to_frame(), df, freq=six_days)
    assert len(model.predict_distribution(linear(six_days).fit(df).predict(4)).total()) == 6


def test_later_forecasts_are_not_pulled_back_to_an_old_history():
    walks = rng().normal(size=(200, 396)).cumsum(axis=1)
    df = long_frame(walks)
    model = Calibrator(random_state=seed()).fit(backtest(linear(), split(df, 246)[0], 4))
    law = norm(np.repeat(walks[:, -1], 4), np.tile(np.arange(1, 5), 200) ** 0.5)
    rows = model.predict_interval(linear().fit(df).predict(4), 90)
    inside = true_coverage(rows, law, 90).reshape(200, 4).mean(axis=1)
    assert inside.mean() == pytest.approx(0.9, abs=coverage_slack(0.9, n_outcomes(model) / 4, inside))


def test_polars_unseen_series_and_later_cutoffs(tmp_path):
    Calibrator().fit(pl.from_pandas(RUN.to_frame()), pl.from_pandas(TRAIN)).save(tmp_path / "c")
    model = Calibrator.load(tmp_path / "c")
    later = POINTS.assign(ds=POINTS["ds"] + pd.Timedelta(4, "D"), unique_id=POINTS["unique_id"].replace("s009", "new"))
    forecast = model.predict_distribution(pl.from_pandas(later), history=TEST)
    assert isinstance(forecast.total().interval(), pl.DataFrame)
    assert np.isfinite(numbers(forecast.interval())).all()
    assert list(model.predict_interval(RUN.to_frame()))[:3] == [*KEYS, "cutoff"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Calibrator().fit(RUN.to_frame().drop(columns="cutoff")), "cutoff"),
        (lambda: Calibrator().fit(pd.concat([RUN.to_frame()] * 2)), "duplicate"),
        (lambda: Calibrator().fit(RUN.to_frame().assign(m=np.nan)), "missing or infinite"),
        (lambda: Calibrator().fit(RUN.to_frame(), TRAIN.assign(y=np.log1p(TRAIN["y"]))), "disagree"),
        (lambda: Calibrator(EnbPI()).fit(RUN), "ConformalForecaster"),
        (lambda: Calibrator().fit(RUN).predict_interval(linear().fit(TRAIN).predict(5)), "from 1 to 4"),
        (lambda: Calibrator().fit(RUN).predict_interval(POINTS.drop(columns="m")), r"\['m'\]"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_compare_scores_later_origins_out_of_sample():
    noise = rng().normal(size=(120, 200)) * np.where(np.arange(200) < 165, 1, 3)
    raw = MSCP(scale=None)
    methods = {"plain": raw, "recent": NexCP(raw, 0.8), "adaptive": ACI(raw), "ensemble": EnbPI(4)}
    table = compare(linear(), long_frame(noise + 50), 3, methods, level=80, random_state=seed()).set_index("method")
    assert list(table.index) == list(methods)
    assert table["n"].nunique() == 1
    # In sample, plain ranks would cover exactly. Out of sample they give 0.43, and recency weights 0.75, with
    # a standard error of 0.007 over 35 days of 120 series.
    assert table.loc["plain", "coverage"] < 0.65 < table.loc["recent", "coverage"]
