"""The ranking of a learner, "auto" and a naive forecast, from `compare` and in the report."""

import html
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import fitted, linear, long_frame, sales, split
from seeds import rng

from covercast import ACI, MSCP, PID, ConformalForecaster, DataWarning, EnbPI, NexCP, compare
from covercast.evaluation.coverage import CoverageRecord
from covercast.evaluation.intervals import read_intervals
from covercast.learners import Learner, Prediction
from covercast.models import contest, holdout
from covercast.panel.frames import Columns
from covercast.report import charts, ranking, write_report

SALES = sales(8, 140)


@dataclass
class Repeat(Learner):
    season: int = 7
    name: str = "mine"
    needs_training, is_batched = False, True

    def predict(self, request):
        steps = np.arange(request.horizon) % self.season
        return {self.name: Prediction(request.history.targets(self.season)[:, steps])}


class Oracle(Learner):
    needs_training, is_batched = False, True

    def predict(self, request):
        history = request.history
        truth = history.panel.targets(history.series, history.last + 1, request.horizon)
        return Prediction(np.nan_to_num(truth) + rng().normal(0, 0.1, truth.shape))


def ranked(learner, df=SALES, horizon=3, **options):
    table = compare(learner, df, horizon, level=80, **options).dropna(subset="rank")
    return table.sort_values("rank", kind="stable").set_index("forecaster")


def section(model, cache=None):
    return ranking.ranking_section(model, [80.0], {} if cache is None else cache)


@pytest.mark.parametrize(("kind", "by"), [(pd.DataFrame, None), (pl.from_pandas, "date"), (pl.from_pandas, "series")])
def test_the_released_rows_come_first_and_then_the_rivals(kind, by):
    df = kind(sales(4, 100).astype({"unique_id": "category"}))
    found = compare(Repeat(), df, 3, by=by)
    engines = compare(Repeat(), df, 3, [MSCP(), MSCP(scale="history"), NexCP(), ACI(), PID()], by=by)
    if by:
        assert found.select(engines.columns).schema == engines.schema and found["rank"].dtype == pl.Int64
        assert found["loss"].null_count() == found["rank"].null_count() > 0
        found, engines = found.to_pandas(), engines.to_pandas()
    first, *others = engines["method"].unique()
    assert found["method"].unique().tolist() == [first, "MSCP(), combined", *others, "auto", "naive"]
    released = found[found["method"].isin(engines["method"])].iloc[:, : engines.shape[1]]
    pd.testing.assert_frame_equal(released.reset_index(drop=True), engines, check_exact=True)
    assert not found.loc[:, :"coverage"].iloc[:, :-1].duplicated().any()
    is_ranked = found["method"].isin([first, "auto", "naive"])
    assert found[["rank", "mae", "loss", "relative_loss"]].notna().eq(is_ranked, axis=0).all(axis=None)
    assert found[["forecaster", "verdict"]].notna().all(axis=None)


def test_the_ranking_reuses_the_engines_backtest_and_calibration(monkeypatch):
    backtests, real = [], holdout.calibrate
    monkeypatch.setattr(holdout, "calibrate", lambda *args: backtests.append(args[3]) or real(*args))
    learner, asked, predict = Repeat(), [], Repeat.predict
    monkeypatch.setattr(Repeat, "predict", lambda *args: asked.append(1) or predict(*args))
    compare(learner, SALES, 3, [MSCP()])
    once = len(asked)
    backtests.clear()
    compare(learner, SALES, 3)
    assert len(asked) == 2 * once and sum("mine" in each.predictions for each in backtests) == 6


def test_the_naive_forecast_is_last_week_wrapped_on_the_same_cells():
    table = ranked(Repeat(), n_windows=20)
    yours, naive = table.loc["yours"], table.loc["naive"]
    assert table["model"].to_dict() == {"auto": "auto", "yours": "mine", "naive": "seasonal naive"}
    assert table["rank"].tolist() == [1, 2, 2] and table["n"].tolist() == [8 * 8 * 3] * 3
    assert yours["relative_loss"] == naive["relative_loss"] == 1
    y = SALES["y"].to_numpy().reshape(8, -1)
    assert naive["mae"] == pytest.approx(np.abs(y[:, -24:] - y[:, -31:-7]).mean())
    engine = compare(Repeat(), SALES, 3, [MSCP()], level=80, n_windows=20).iloc[0]
    assert yours[engine.index].tolist() == pytest.approx(engine.tolist())
    assert naive["verdict"].count("beats") == 1 and "beats your model (mine) by" in naive["verdict"]


def test_a_clear_win_is_called_one():
    """Only the oracle sees the coming noise, which is most of what anyone else gets wrong."""
    table = ranked(Oracle(), long_frame(rng().normal(100, 10, (8, 140))))
    assert table["rank"]["yours"] == 1
    gain = 1 - table["loss"]["yours"] / table["loss"]["auto"]
    assert table["verdict"].iloc[0].startswith(f"Your model (Oracle) beats covercast's auto by {gain:.0%}")
    assert gain > 0.9


@pytest.mark.parametrize("times", [None, range(120), pd.date_range("2000", periods=120, freq="W")])
def test_auto_has_one_rival_which_on_a_random_walk_is_the_last_value(times):
    table = ranked("auto", long_frame(100 + rng().normal(size=(10, 120)).cumsum(axis=1), times))
    assert table["model"].to_dict() == {"auto": "lgbm", "naive": "naive"}


def test_a_shock_that_series_share_is_not_taken_for_many():
    cutoff, step, series = (each.ravel() for each in np.indices((60, 4, 30)))
    frame = pd.DataFrame({"unique_id": series, "cutoff": cutoff, "ds": cutoff + step + 1, "y": 0.0})
    record = CoverageRecord(read_intervals(frame.assign(**{"m-lo-80": 0, "m-hi-80": 1}), None, None, None, Columns()))
    random = rng()
    draws = random.normal(size=(400, 60))[:, cutoff] + random.normal(size=(400, len(frame)))
    assert np.mean([abs(each.mean()) > record.margin(each) for each in draws]) < 0.09
    assert np.mean([each.mean() + 1 > record.margin(each) for each in draws]) > 0.95


def test_groups_polars_weights_closures_and_stockouts():
    df = sales(4, 100, features=True).assign(w=1.0, closed=lambda t: t.ds == "2023-04-05", out=lambda t: t.y == 20)
    df = pl.from_pandas(df.assign(y=df.y.where(~df.closed, 0)))
    options = {"closed_col": "closed", "stockout_col": "out", "weight_col": "w"}
    table = compare(linear("1d"), df, 3, by="step", **options).drop_nulls("rank").to_pandas()
    assert len(table) == 3 * 2 * 3 and (table.groupby("step")["n"].nunique() == 1).all()
    assert (table.query("forecaster == 'naive'")["relative_loss"] == 1).all()
    assert len(section(ConformalForecaster(linear("1d"), 3).fit(df, **options))["rows"]) == 3


def test_rivals_keep_to_the_dates_that_a_trained_learner_has_not_seen():
    learner = Repeat()
    learner.first_origin = "2023-05-01"
    table = ranked(learner, by="date")
    assert table["ds"].min() > pd.Timestamp("2023-05-01") and table.groupby("forecaster")["n"].sum().nunique() == 1


def test_a_slow_learner_keeps_the_engines_sample_and_its_rivals_share_it():
    learner, df = Repeat(), sales(100, 70)
    learner.is_slow = True
    assert set(ranked(learner, df)["n"]) == set(compare(learner, df, 3, [MSCP()])["n"])


def test_a_rival_that_fails_is_left_out_and_user_text_stays_text(monkeypatch, tmp_path):
    def fail(**_):
        raise RuntimeError("No <i>luck</i>.")

    monkeypatch.setattr(contest, "prepare", fail)
    monkeypatch.setattr(charts.style.Chart, "savefig", lambda *_, **__: None)
    with pytest.warns(DataWarning, match="auto forecast could not be ranked"):
        assert set(ranked(Repeat()).index) == {"yours", "naive"}
    page = write_report(fitted(SALES, Repeat(name="<script>x")), tmp_path / "page.html").read_text("utf-8")
    assert "<script>x" not in page and "<i>luck" not in page
    assert "1. Your model (<script>x)" in html.unescape(page) and "No <i>luck</i>." in html.unescape(page)


def test_the_report_reuses_the_backtest_on_a_sample_of_series_that_start_late(monkeypatch):
    monkeypatch.setattr(ranking, "_ROWS", 500)
    df = sales(30, 140)
    model = fitted(df[(df.unique_id == "s000") | (df.ds > "2023-01-10")], Repeat())
    asked = []
    monkeypatch.setattr(Repeat, "predict", asked.append)
    found = section(model)
    rows = {row.pop("forecaster"): row for row in found["rows"]}
    assert not asked and found["n_items"] == 4 and len(rows) == 3
    assert rows["yours"] | {"model": "seasonal naive"} == rows["naive"]


def test_the_report_says_why_there_is_no_ranking():
    assert "more windows or history" in section(fitted(SALES, Repeat(), n_windows=1))["reason"]
    assert "trained on" in section(fitted(SALES, method=EnbPI(n_estimators=3)))["reason"]


def test_a_cached_ranking_lasts_two_weeks():
    history, later = split(SALES, 14)
    model, cache = fitted(history, Repeat()), {}
    first = section(model, cache)
    cache = json.loads(json.dumps(cache, allow_nan=False))
    assert section(model.update(split(later, 1)[0]), cache) == first
    assert section(model.update(later), cache)["dates"].endswith("20 May 2023")
