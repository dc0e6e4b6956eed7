import numpy as np
import pandas as pd
import polars as pl
import pytest
import seeds
from panels import sales, split

from covercast import MSCP, TSCQR, ConformalForecaster, EnbPI, InputError, NexCP, backtest, compare
from covercast.learners import Auto


def panel(times, pattern, n_series=12):
    rng = seeds.rng(0)
    y = np.outer(np.geomspace(1, 1e4, n_series), pattern) * rng.normal(1, 0.02, (n_series, len(times)))
    return pd.DataFrame(
        {"unique_id": np.repeat(range(n_series), len(times)), "ds": np.tile(times, n_series), "y": y.ravel()}
    )


def relative_error(sales, horizon):
    history = sales.groupby("unique_id").head(-horizon)
    both = ConformalForecaster("auto", horizon).fit(history).predict_interval(50).merge(sales)
    return (both["lgbm"] / both["y"] - 1).abs().groupby(both["unique_id"]).mean().max()


@pytest.mark.parametrize(("freq", "season"), [("h", 24), ("D", 7), ("B", 5), ("W-MON", 52), ("MS", 12), ("QS", 4)])
def test_it_learns_each_frequencys_season_at_every_size(freq, season):
    times = pd.date_range("2001-01-01", periods=max(4 * season, 40), freq=freq)
    pattern = np.resize(seeds.rng(1).uniform(1, 2, season), len(times))
    assert relative_error(panel(times, pattern), 4) < 0.07


def test_it_follows_a_trend_past_its_history():
    # A model that cannot pass the last value is 8.5% out on average.
    assert relative_error(panel(np.arange(60), 10 + np.arange(60.0)), 10) < 0.07


@pytest.mark.parametrize(("freq", "length"), [("D", 10), ("MS", 14), ("MS", 20), ("W", 30), ("YS", 8)])
def test_a_short_history_gets_finite_intervals(freq, length):
    sales = panel(pd.date_range("2001-01-01", periods=length, freq=freq), np.ones(length), 30)
    forecast = ConformalForecaster("auto", 3).fit(sales).predict_interval().query("unique_id == 0")
    assert forecast["lgbm-lo-95"].between(0.7, 1).all()
    assert forecast["lgbm-hi-95"].between(1, 1.3).all()


@pytest.mark.parametrize("method", [None, TSCQR(level=80), EnbPI(3), NexCP(weighted_refit=True)], ids=repr)
def test_polars_frames_and_saved_models_give_the_same(method, tmp_path):
    df = sales(features=True)
    past, future = split(df, 4)
    expected = ConformalForecaster("auto", 4, method=method).fit(past).predict_interval(80, X_df=future)
    ConformalForecaster(Auto("1d"), 4, method=method).fit(pl.from_pandas(past)).save(tmp_path / "model.zip")
    found = ConformalForecaster.load(tmp_path / "model.zip").predict_interval(80, X_df=pl.from_pandas(future))
    pd.testing.assert_frame_equal(found.to_pandas(), expected, check_dtype=False)


def test_sparse_dates_take_the_frequency_that_is_given():
    weekdays = sales().query("ds.dt.dayofweek < 5")
    days = {
        learner: set(ConformalForecaster(learner, 7, gaps="zero").fit(weekdays).future_frame()["ds"].dt.dayofweek)
        for learner in ("auto", Auto("D"))
    }
    assert days == {"auto": set(range(5)), Auto("D"): set(range(7))}


def test_backtest_and_compare_take_it():
    assert backtest("auto", sales(), 4, level=80).models == ["lgbm", "lgbm-lo-80", "lgbm-hi-80"]
    assert list(compare("auto", sales(), 4, [MSCP(), TSCQR()], level=80)["model"]) == ["lgbm", "lgbm"]


@pytest.mark.parametrize(
    ("learner", "options", "message"), [("Auto", {}, "not 'Auto'"), ("auto", {"as_numpy": True}, "takes .*weight_col")]
)
def test_refusals(learner, options, message):
    with pytest.raises(InputError, match=message):
        ConformalForecaster(learner, 4).fit(sales(), **options)


def test_one_integer_id_can_be_chosen():
    model = ConformalForecaster("auto", 2).fit(panel(np.arange(30), np.ones(30)))
    assert list(model.predict_interval(ids=3)["unique_id"]) == [3, 3]


def test_punctuation_in_a_features_name_and_a_date_column_change_nothing():
    past, future = split(sales(features=True), 4)
    expected = ConformalForecaster("auto", 4).fit(past).predict_interval(80, X_df=future)
    past, future = (part.rename(columns={"price": 'price, "net"'}) for part in (past, future))
    model = ConformalForecaster("auto", 4).fit(past.assign(launched=pd.Timestamp("2020-01-01")))
    pd.testing.assert_frame_equal(model.predict_interval(80, X_df=future), expected)


@pytest.mark.parametrize("name", ["lag1", "rolling_mean_lag1_price"])
def test_under_enbpi_a_feature_named_as_one_of_its_own_is_refused(name):
    with pytest.raises(InputError, match=name):
        ConformalForecaster("auto", 4, method=EnbPI(3)).fit(sales(features=True).rename(columns={"price": name}))


def test_its_trees_can_be_inspected():
    model = ConformalForecaster("auto", 4, method=TSCQR(level=80)).fit(sales())
    assert list(model.learner_.models_) == ["lgbm", "lgbm-lo-80", "lgbm-hi-80"]
    assert "step" in model.learner_.models_["lgbm"].feature_name()
