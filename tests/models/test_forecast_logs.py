"""A Calibrator on forecast logs as people keep them, night after night."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import KEYS, long_frame, split
from seeds import rng

from covercast import ACI, MSCP, Calibrator, DataWarning, InputError

DAY, HORIZON, SHAPE = pd.Timedelta(1, "D"), 3, (20, 120)
STORMS = rng(1).random(SHAPE) < 0.2
DF = long_frame(100 + np.where(STORMS, 12, 2) * rng(2).normal(size=SHAPE)).assign(storm=STORMS.ravel().astype(int))
LOG = pd.concat(
    [DF[KEYS].assign(cutoff=DF["ds"] - step * DAY, m=100.0) for step in range(1, HORIZON + 1)], ignore_index=True
)
LOG = LOG[LOG["cutoff"] >= "2023-02-01"]
PLAIN, TODAY = DF[[*KEYS, "y"]], DF["ds"].max() - 10 * DAY


def as_of(day, history=PLAIN):
    """The log, the history and the new forecasts on a night."""
    return LOG[LOG["cutoff"] <= day], history[history["ds"] <= day], LOG[LOG["cutoff"] == day].drop(columns="cutoff")


def width(result):
    return result["m-hi-80"] - result["m-lo-80"]


@pytest.mark.parametrize(
    "kept",
    [
        lambda log: log.drop(columns="y"),
        lambda log: log.assign(error=log["y"] - log["m"], note=np.nan, version="v2", written=log["cutoff"]),
        lambda log: log.assign(y=log["y"].where(log["ds"] - log["cutoff"] == DAY)),
        lambda log: log.sample(frac=1, random_state=0),
        pl.from_pandas,
    ],
)
def test_a_log_as_it_is_kept_gives_the_clean_ones_result(kept):
    log, history, points = as_of(TODAY)
    log = log.merge(history, how="left")
    expected = Calibrator(MSCP(scale="history")).fit(log, history).predict_interval(points)
    assert_frame_equal(Calibrator(MSCP(scale="history")).fit(kept(log), history).predict_interval(points), expected)


def test_rows_not_yet_observed_need_no_history():
    log, history, points = as_of(TODAY)
    log, method = log.merge(history, how="left"), MSCP(scale=None)
    expected = Calibrator(method).fit(log.dropna()).predict_interval(points)
    assert_frame_equal(Calibrator(method).fit(log.assign(version="v2")).predict_interval(points), expected)


@pytest.mark.parametrize(
    "names",
    [
        ("predictions", "0.1", "0.9"),
        ("mean", "0.1", "0.9"),
        ("pred", "q_0.1", "q_0.9"),
        ("pred", "p_10", "p_90"),
        ("pred", "lower_bound", "upper_bound"),
    ],
)
def test_other_libraries_quantiles_shape_the_spread(names):
    def with_quantiles(frame, names):
        half = np.where(frame.merge(DF[[*KEYS, "storm"]])["storm"], 6, 1)
        return frame.drop(columns="m").assign(**dict(zip(names, (100.0, 100 - half, 100 + half), strict=True)))

    log, history, points = as_of(TODAY)
    calibrator = Calibrator().fit(with_quantiles(log, names), history)
    assert calibrator.models_ == [names[0]]
    result = calibrator.predict_interval(with_quantiles(points, names), 80)
    result = result.rename(columns=lambda name: name.replace(names[0], "m")).merge(DF)
    by_storm = width(result).groupby(result["storm"]).mean()
    assert by_storm[1] > 3 * by_storm[0]
    # Without them, it is the calibration that never had them.
    alone = calibrator.predict_interval(points.rename(columns={"m": names[0]}))
    np.testing.assert_allclose(alone.iloc[:, 2:], Calibrator().fit(log, history).predict_interval(points).iloc[:, 2:])


def test_features_count_when_the_forecasts_come_with_them():
    log, history, points = as_of(TODAY, DF)
    calibrator = Calibrator().fit(log, history)
    result = calibrator.predict_interval(points, 80, X_df=DF.drop(columns="y"))
    by_storm = width(result).groupby(result.merge(DF)["storm"]).mean()
    assert by_storm[1] > 3 * by_storm[0]
    assert_frame_equal(calibrator.predict_interval(points.merge(DF[[*KEYS, "storm"]]), 80), result)
    without = Calibrator().fit(log, history[[*KEYS, "y"]])
    assert_frame_equal(calibrator.predict_interval(points), without.predict_interval(points))
    # A column that is only known afterwards must not flatter the track record.
    assert_frame_equal(calibrator.backtest_intervals(), without.backtest_intervals())


@pytest.mark.parametrize("method", [MSCP(), ACI(), MSCP(scale=None)], ids=repr)
def test_nights_equal_one_update_and_repeats_are_harmless(method, tmp_path):
    nightly = Calibrator(method).fit(*as_of(TODAY, DF)[:2])
    at_once = pickle.loads(pickle.dumps(nightly))
    for day in pd.date_range(TODAY + DAY, periods=5):
        actuals, points = DF[DF["ds"] == day], as_of(day)[2]
        nightly.update(actuals).update(points).update(points, actuals).save(tmp_path)
        nightly = Calibrator.load(tmp_path)
    log, history, points = as_of(day, DF)
    at_once.update(log, history)
    assert_frame_equal(nightly.predict_interval(points), at_once.predict_interval(points), rtol=1e-5)
    assert_frame_equal(nightly.backtest_.to_frame(), Calibrator(method).fit(log, history).backtest_.to_frame())


def test_it_learns_that_errors_have_grown():
    start, end = TODAY - 40 * DAY, TODAY
    worse = PLAIN.assign(y=np.where(PLAIN["ds"] > start, 100 + 5 * (PLAIN["y"] - 100), PLAIN["y"]))
    calibrator = Calibrator(MSCP(scale=None, window=30)).fit(*as_of(start, worse)[:2])
    log, history, points = as_of(end, worse)
    before = width(calibrator.predict_interval(points, 80))
    calibrator.update(log.merge(history, how="left"))
    expected = Calibrator(MSCP(scale=None, window=30)).fit(log, history).predict_interval(points, 80)
    assert_frame_equal(calibrator.predict_interval(points, 80), expected)
    assert (width(expected) > 3 * before).all()


def test_a_refused_update_changes_nothing():
    log, history, points = as_of(TODAY)
    calibrator = Calibrator().fit(log, history)
    before, later = pickle.dumps(calibrator), split(PLAIN, 10)[1]
    for arguments, message in [
        ((), "needs forecasts, history or both"),
        ((points[KEYS],), "neither the columns"),
        ((log.rename(columns={"m": "y"}),), "neither the columns"),
        ((points.rename(columns={"m": "renamed"}).assign(y=np.nan),), "neither the columns"),
        ((points.assign(m=np.nan), later), "missing or infinite"),
        ((points.assign(cutoff=TODAY - 9 * DAY), later), "horizon"),
    ]:
        with pytest.raises(InputError, match=message):
            calibrator.update(*arguments)
    assert pickle.dumps(calibrator) == before


def test_a_column_that_is_blank_until_the_outcome_is_no_feature():
    log, history, points = as_of(TODAY)
    history = history.assign(revenue=3 * history["y"])
    log = log.merge(history, how="left")
    calibrator, clean = Calibrator().fit(log, history), Calibrator().fit(*as_of(TODAY)[:2])
    assert_frame_equal(calibrator.predict_interval(points.assign(revenue=np.nan)), clean.predict_interval(points))
    assert_frame_equal(calibrator.backtest_intervals(), clean.backtest_intervals())


def test_an_export_without_its_zeros_is_refused_or_filled():
    counts = long_frame(np.column_stack([np.ones(20), rng(3).poisson(0.7, (20, 119))]))
    (log, history, points), night = as_of(TODAY, counts), counts[counts["ds"] == TODAY + DAY]
    log, points = log.assign(m=0.7), as_of(TODAY + DAY)[2].assign(m=0.7)
    with pytest.raises(InputError, match='gaps="zero"'):
        Calibrator().fit(log, history.query("y > 0"))
    filled = Calibrator(gaps="zero").fit(log, history.query("y > 0")).update(night.query("y > 0"))
    expected = Calibrator().fit(log, history).update(night)
    assert_frame_equal(filled.predict_interval(points), expected.predict_interval(points))


def test_a_log_that_is_sent_again_does_not_undo_a_correction():
    log, history, _ = as_of(TODAY)
    log = log.merge(history, how="left")
    calibrator = Calibrator().fit(log, history).update(history=history[history["ds"] == TODAY].assign(y=111.0))
    with pytest.warns(DataWarning, match="To correct an actual, pass it in history"):
        rows = calibrator.update(log).backtest_.to_frame()
    assert (rows.loc[rows["ds"] == TODAY, "y"] == 111).all()
