import numpy as np
import pandas as pd
import pytest

from covercast.cli.learner import default_learner


def panel(times, pattern, n_series=12):
    rng = np.random.default_rng(0)
    y = np.outer(np.geomspace(1, 1e4, n_series), pattern) * rng.normal(1, 0.02, (n_series, len(times)))
    return pd.DataFrame(
        {"unique_id": np.repeat(range(n_series), len(times)), "ds": np.tile(times, n_series), "y": y.ravel()}
    )


def relative_error(freq, sales, horizon):
    history = sales.groupby("unique_id").head(-horizon)
    learner = default_learner(freq, history["ds"]).fit(history, dropna=False)
    both = learner.predict(horizon).merge(sales)
    return (both["lgbm"] / both["y"] - 1).abs().groupby(both["unique_id"]).mean().max()


@pytest.mark.parametrize(("freq", "season"), [("h", 24), ("D", 7), ("B", 5), ("W-MON", 52), ("MS", 12), ("QS", 4)])
def test_it_learns_each_frequencys_season_at_every_size(freq, season):
    times = pd.date_range("2001-01-01", periods=max(4 * season, 40), freq=freq)
    pattern = np.resize(np.random.default_rng(1).uniform(1, 2, season), len(times))
    assert relative_error(freq, panel(times, pattern), 4) < 0.07


def test_it_follows_a_trend_past_its_history():
    # A model that cannot pass the last value is 8.5% out on average.
    assert relative_error(1, panel(np.arange(60), 10 + np.arange(60.0)), 10) < 0.07


@pytest.mark.parametrize(("freq", "length"), [("D", 10), ("MS", 14), ("MS", 20), ("W", 30), ("YS", 8)])
def test_a_short_history_gets_finite_intervals(cli, freq, length):
    panel(pd.date_range("2001-01-01", periods=length, freq=freq), np.ones(length), 30).to_csv("sales.csv")
    cli("forecast sales.csv --horizon 3")
    forecast = pd.read_csv("forecast.csv").query("unique_id == 0")
    assert forecast["lgbm-lo-95"].between(0.7, 1).all()
    assert forecast["lgbm-hi-95"].between(1, 1.3).all()
