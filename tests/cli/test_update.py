import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from seeds import rng

from covercast import ConformalForecaster
from covercast.cli.exits import Exit
from covercast.cli.state import locked_state

DAYS = pd.date_range("2024-03-21", "2024-03-30")
START = "forecast history.csv --horizon 3 --state state --out forecast.parquet"
UPDATE = "update night.csv --state state --out forecast.parquet --scores scores.parquet --json"


@pytest.fixture(autouse=True)
def history(cli, sales):
    sales[sales["date"] < DAYS[0]].to_csv("history.csv", index=False)


@pytest.fixture
def night(sales):
    def night(*days, edit=lambda rows: rows, **style):
        rows = edit(sales[sales["date"].isin(DAYS[list(days)])])
        rows.to_csv("night.csv", index=False, **style)
        return rows

    return night


def results():
    return {path.name: path.read_bytes() for path in Path().glob("[!.]*.parquet")}


def test_issued_forecasts_are_scored_once_as_actuals_arrive(cli, night, sales):
    cli(START)
    issued = [pd.read_parquet("forecast.parquet")]
    night(0, edit=lambda rows: rows[:2])
    partial = cli(UPDATE)
    assert partial.summary["scored"] == 2
    assert "4 series" in partial.err
    issued.append(pd.read_parquet("forecast.parquet"))
    for day in (0, 1):
        night(day)
        cli(UPDATE)
        issued.append(pd.read_parquet("forecast.parquet"))
    before = results()
    summary = cli(UPDATE).summary
    assert (results(), summary["new_dates"]) == (before, 0)

    # The four late series were forecast twice from their first origin, and the second time counts.
    arrived = issued[0]["item"].isin(sales["item"].unique()[:2].astype(str))
    due = pd.concat([issued[0][arrived], issued[1][~arrived], *issued[2:]]).merge(sales[sales["date"] <= DAYS[1]])
    assert len(due) == 18
    for row in summary["coverage"]:
        lo, hi = (due[f"lgbm-{side}-{row['level']:g}"] for side in ("lo", "hi"))
        expected = (18, due["sales"].between(lo, hi).mean(), (hi - lo).mean())
        assert (row["n"], row["coverage"], row["width"]) == pytest.approx(expected)
    kept = sorted(Path("state/issued").glob("forecast-*"))
    for path, forecast in zip(kept, issued, strict=True):
        pd.testing.assert_frame_equal(pd.read_parquet(path), forecast)


def test_a_restated_actual_is_scored_again(cli, night):
    cli(START)
    night(0, edit=lambda rows: rows.assign(sales=rows["sales"].to_numpy()[::-1]))
    assert cli(UPDATE).summary["coverage"][-1]["coverage"] < 0.4
    night(0)
    assert cli(UPDATE).summary["coverage"][-1]["coverage"] > 0.6


def test_a_fraction_after_counts_is_kept(cli, night):
    cli(START)
    night(0, edit=lambda rows: rows.assign(sales=2.5))
    cli(f"{UPDATE} --accept volume")
    model = ConformalForecaster.load(next(Path("state").glob("model.*.zip")))
    assert set(model.history(last=1)["sales"]) == {2.5}


def test_settings_are_remembered_but_stock_is_not(cli, night):
    cli(f"{START} --level 90 --service-level 90 --on-hand 0 --review-period 0")
    first = results()["orders.parquet"]
    night(0)
    assert "on_hand" in cli(f"{UPDATE} --orders orders.parquet", Exit.INPUT).err
    assert "No orders were written" in cli(UPDATE).err
    assert Path("orders-outdated.parquet").read_bytes() == first and not Path("orders.parquet").exists()
    assert cli(f"{UPDATE} --on-hand 9999").summary["units_ordered"] == 0
    assert list(pd.read_parquet("forecast.parquet"))[-2:] == ["lgbm-lo-90", "lgbm-hi-90"]


def test_the_history_settles_how_a_night_is_read(cli, sales):
    for name, rows in sales[sales["date"] <= "2024-03-04"].groupby(sales["date"] == "2024-03-04"):
        rows.to_csv("night.csv" if name else "history.csv", index=False, date_format="%d/%m/%Y")
    cli(START)
    assert cli(UPDATE).summary["last_date"] == "2024-03-04"


def test_a_night_may_bring_new_items_and_omit_static_columns(cli, night):
    cli(START)
    night(0, edit=lambda rows: pd.concat([rows, rows[:1].assign(item="new")]).drop(columns="department"))
    assert cli(UPDATE).summary["series"] == 7
    night(1, edit=lambda rows: rows.assign(department="moved"))
    assert "Changes to department" in cli(UPDATE).err


def test_a_missed_night_is_reported_and_can_be_made_up(cli, night):
    cli(f"{START} --gaps zero")
    night(1)
    assert "No rows came for 2024-03-21" in cli(UPDATE).err
    night(0)
    assert cli(UPDATE).summary["new_dates"] == 1
    assert pd.read_parquet("scores.parquet").query("level == 95")["coverage"].min() > 0.6


def test_retraining_follows_the_data_not_the_runs(cli, night):
    cli(START)
    retrained = []
    for day in (0, 0, 1, 1, 2):
        night(day)
        retrained.append(cli(f"{UPDATE} --retrain-every 2").summary["retrained"])
    assert retrained == [False, False, True, False, False]
    stale = results()
    cli(f"{UPDATE} --retrain")
    fresh = results()
    cli(f"{UPDATE} --retrain")
    assert stale != fresh == results()


def test_a_job_that_is_left_alone_learns_a_first_promotion(cli):
    rows = pd.MultiIndex.from_product([range(20), pd.date_range("2024-01-01", periods=121)], names=["item", "date"])
    rows = rows.to_frame(index=False)
    day = rows["date"].dt.dayofyear
    rows["promotion"] = 1 * ((day > 90) & ((day + rows["item"]) % 5 == 0) | (day > 118))
    rows[day > 90].to_csv("plan.csv", index=False)
    rows["sales"] = rng().poisson(20 * (1 + 2 * rows["promotion"]))
    rows[day <= 90].to_csv("history.csv", index=False)
    cli(f"{START} --future plan.csv --service-level 50")
    rows[day.between(91, 117)].to_csv("night.csv", index=False)
    assert not cli(UPDATE).summary["retrained"]
    rows[day == 118].to_csv("night.csv", index=False)
    assert not cli(f"{UPDATE} --retrain-every 0").summary["retrained"]
    assert cli(UPDATE).summary["units_ordered"] == pytest.approx(20 * 3 * 60, rel=0.15)


def test_drift_has_its_own_exit_code_and_still_writes(cli, sales):
    wide = pd.concat([sales.assign(item=sales["item"] + str(copy)) for copy in "abcdefgh"])
    wide[wide["date"] < DAYS[0]].to_csv("history.csv", index=False)
    cli(START.replace("--horizon 3", "--horizon 8"))
    wide[wide["date"].isin(DAYS[:8])].eval("sales = sales * 4").to_csv("night.csv", index=False)
    assert cli(UPDATE, Exit.DRIFT).summary["drift"]["coverage"] < 0.3
    assert pd.read_parquet("forecast.parquet")["date"].min() == DAYS[8]


def test_a_refused_run_changes_nothing(cli, night):
    night(0)
    cli(UPDATE, Exit.STATE)
    cli(START)
    before = results(), Path("state/state.json").read_text()
    with locked_state(Path("state"), 0):
        cli(f"{UPDATE} --wait 0", Exit.BUSY)
    assert "--accept history" in cli(START.replace("history", "night"), Exit.STATE).err
    night(2)
    assert "2024-03-21" in cli(UPDATE, Exit.INPUT).err
    assert (results(), Path("state/state.json").read_text()) == before


def test_a_refit_on_an_extract_without_zeros_keeps_its_scores(cli, night, sales):
    sparse = sales[(sales["item"] != "001") | (sales["date"].dt.day % 2 == 0)]
    sparse[sparse["date"] < DAYS[0]].to_csv("history.csv", index=False)
    cli(f"{START} --gaps zero")
    night(0, edit=lambda rows: rows[rows["item"] != "001"])
    before = cli(UPDATE).summary["coverage"]
    sparse[sparse["date"] <= DAYS[0]].to_csv("history.csv", index=False)
    cli(f"{START} --gaps zero")
    assert cli(UPDATE).summary["coverage"] == before


def test_a_longer_file_of_other_items_or_dates_does_not_replace_a_state(cli, sales):
    cli(START)
    for other in (sales.replace("NA", "new"), sales[sales["date"] > "2024-01-05"]):
        other.to_csv("history.csv", index=False)
        assert "holds history that this file does not" in cli(START, Exit.STATE).err
    assert "input" in cli(f"{START} --overwrite --report state/state.json", Exit.INPUT).err
    cli(f"{START} --overwrite")


def test_a_new_item_with_a_mistyped_date_is_refused(cli, night):
    cli(START)
    night(0, edit=lambda rows: pd.concat([rows, rows[:1].assign(item="new", date=pd.Timestamp("2042-03-21"))]))
    assert "2042-03-21" in cli(UPDATE, Exit.INPUT).err
    night(0, 1, edit=lambda rows: rows[:2].assign(item="new"))
    assert cli(UPDATE).summary["new_series"] == 1


class Killed(BaseException):
    pass


def test_a_kill_before_any_rename_leaves_the_last_good_run(cli, night, monkeypatch, tmp_path_factory):
    cli(f"{START} --service-level 90")
    night(0)
    start, old = shutil.copytree(".", tmp_path_factory.mktemp("runs") / "start"), results()
    cli(UPDATE)
    new, rename = results(), os.replace
    for doomed in count():
        monkeypatch.chdir(shutil.copytree(start, start.with_name(f"run{doomed}")))
        wreck, renames = start.with_name(f"wreck{doomed}"), count()

        def die(source, target, wreck=wreck, doomed=doomed, renames=renames):
            if next(renames) == doomed:
                # A killed process tidies nothing, so the folder is copied as it stands.
                shutil.copytree(".", wreck)
                raise Killed
            rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", die)
            try:
                cli(UPDATE)
                break
            except Killed:
                monkeypatch.chdir(wreck)
        assert all(content in (old.get(name), new[name]) for name, content in results().items())
        cli(UPDATE)
        assert results() == new
    # Four stored files, the manifest and three results.
    assert doomed >= 8


def test_nights_with_a_kill_and_two_runs_at_once_equal_clean_ones(cli, night, monkeypatch, tmp_path_factory):
    cli(START)
    rough = shutil.copytree(".", tmp_path_factory.mktemp("runs") / "rough")
    command = [sys.executable, "-m", "covercast", *UPDATE.split()]
    night(0)
    cli(UPDATE)
    shutil.copy("night.csv", rough)
    with subprocess.Popen(command, cwd=rough) as doomed:
        while doomed.poll() is None and not list(rough.glob(".forecast*")):
            pass
        doomed.kill()
    together = [subprocess.Popen(command, cwd=rough) for _ in range(2)]
    assert [process.wait() for process in together] == [0, 0]
    clean = results()
    monkeypatch.chdir(rough)
    assert results() == clean
    assert not list(rough.glob(".forecast*"))
