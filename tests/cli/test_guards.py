"""Slips in the nightly job stop it with nothing changed, and ordinary nights pass."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import long_frame
from seeds import rng

from covercast.cli.exits import Exit

DAYS = pd.date_range("2024-01-01", periods=93)
IDS = [f"{k:03}" for k in range(24)]
SALES = long_frame(rng().poisson(np.geomspace(8, 60, 24)[:, None], (24, 93)), DAYS, IDS).rename(
    columns={"unique_id": "item"}
)
HISTORY, NIGHTS = SALES[SALES.ds < DAYS[90]], [SALES[SALES.ds == day] for day in DAYS[90:]]
NIGHT = NIGHTS[0]
ORDERS = "--review-period 2 --lead-time 1 --service-level 90"
FORECAST, UPDATE = "forecast history.csv --horizon 3 --gaps zero --state state", "update night.csv --state state"


def folder():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write(name, table):
    table.to_csv(name, index=False)


@pytest.fixture(scope="module")
def first_run():
    return {}


@pytest.fixture
def started(cli, first_run):
    """A folder with a state that has ordered once."""
    if not first_run:
        write("history.csv", HISTORY)
        write("stock.csv", pd.DataFrame({"item": IDS, "on_hand": 200}))
        cli(f"{FORECAST} {ORDERS} --stock stock.csv")
        first_run.update(folder())
    for path, data in first_run.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    write("night.csv", NIGHT)


SLIPS = {
    "a tenth of the rows": (NIGHT[::10], "volume"),
    "half of the rows": (NIGHT[::2], "rows"),
    "other ids": (NIGHT.assign(item="x" + NIGHT.item), "ids"),
    "one id without its zeros": (NIGHT.replace({"item": {"007": "7"}}), "ids"),
    "a row nine days ahead": (NIGHT.assign(ds=[DAYS[90] + pd.Timedelta(9, "D")] + [DAYS[90]] * 23), "dates"),
    "a row one day ahead": (NIGHT.assign(ds=[DAYS[91]] + [DAYS[90]] * 23), "volume"),
    "another unit": (NIGHT.assign(y=12 * NIGHT.y), "volume"),
    "an old date": (NIGHT.assign(ds=DAYS[20]), "restated"),
    "a morning over a whole day": (pd.concat([NIGHT.assign(ds=DAYS[89], y=NIGHT.y // 4), NIGHT]), "restated"),
}


@pytest.mark.parametrize(("night", "guard"), SLIPS.values(), ids=SLIPS)
def test_a_slip_stops_the_run_until_it_is_accepted(cli, started, night, guard):
    write("night.csv", night)
    before, run = folder(), cli(f"{UPDATE} --json", Exit.INPUT)
    assert guard in run.summary["guards"] and f"--accept {','.join(run.summary['guards'])}" in run.err
    assert folder() == before
    cli(f"{UPDATE} --accept {','.join(run.summary['guards'])}")
    cli(UPDATE)


ORDINARY = {
    "quiet": NIGHT.assign(y=rng(1).binomial(NIGHT.y, 0.35)).query("y > 0"),
    "busy": NIGHT.assign(y=3 * NIGHT.y),
    "closed": NIGHT.assign(y=0, closed=1),
    "a launch": pd.concat([NIGHT, NIGHT[:8].assign(item="new " + NIGHT.item[:8])]),
    "a delisting": NIGHT[:-3],
    "a corrected typo": pd.concat([NIGHT[:1].assign(ds=DAYS[89], y=500), NIGHT]),
    "the whole history again": SALES[SALES.ds <= DAYS[90]],
}


@pytest.mark.parametrize("night", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_night_passes(cli, started, night):
    write("night.csv", night)
    assert cli(f"{UPDATE} --stock stock.csv --on-hand 0 --json").summary["last_date"] == "2024-03-31"


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"on_hand": 0}, "--accept stock"),
        ({"on_hand": 20_000}, "--accept stock"),
        ({"on_hand": 170, "Reserved": 5}, "--ignore reserved"),
        ({"on_hand": 170, "Packs of": 6}, "Rename it pack_size"),
        ({"on_hand": 170, "minimum_ordr": 6}, "Rename it minimum_order"),
    ],
)
def test_a_stock_table_that_would_mislead_is_refused(cli, started, columns, words):
    write("stock.csv", pd.DataFrame({"item": IDS, **columns}))
    assert words in cli(f"{UPDATE} --stock stock.csv", Exit.INPUT).err


def test_a_shutdown_is_accepted_once_and_excuses_nothing_else(cli, started):
    write("night.csv", NIGHT.assign(y=0))
    cli(f"{UPDATE} --accept volume")
    for night in (NIGHTS[1].assign(y=12 * NIGHTS[1].y), NIGHTS[1][:2]):
        write("night.csv", night)
        cli(UPDATE, Exit.INPUT)
    write("night.csv", NIGHTS[1].assign(y=0))
    cli(UPDATE)


def test_one_store_of_many_is_missed(cli):
    sales = SALES.assign(store=SALES.item.astype(int) // 4)
    write("history.csv", sales[sales.ds < DAYS[90]])
    write("night.csv", sales[(sales.ds == DAYS[90]) & (sales.store != 2)])
    cli(FORECAST)
    assert "no sale in store 2" in cli(UPDATE, Exit.INPUT).err


def test_days_that_are_summed_to_weeks_are_neither_lost_nor_missed_in_silence(cli):
    write("history.csv", HISTORY)
    cli(f"{FORECAST} --freq W")
    write("history.csv", HISTORY[HISTORY.ds != DAYS[88]])
    assert "2024-03-29" in cli(f"{FORECAST} --freq W", Exit.STATE).err
    write("night.csv", NIGHTS[2])
    assert "No rows came for 2024-03-31" in cli(UPDATE).err


def test_an_open_order_under_another_spelling_is_not_dropped(cli, started):
    write("open.csv", pd.DataFrame({"item": ["000", "7"], "due_date": DAYS[91], "quantity": 50}))
    assert "'7' for '007'" in cli(f"{UPDATE} --stock stock.csv --open-orders open.csv", Exit.INPUT).err


def test_columns_in_transit_are_open_orders_and_a_total_is_a_row_that_adds_up(cli, started):
    stock = pd.DataFrame(
        {"item": IDS, "End Inventory": 20, "In Transit D+1": 0, "In Transit D+2": 9, "Holding Cost": 0}
    )
    write("report.csv", pd.concat([stock, stock.sum().to_frame().T.assign(item="Total")]))
    cli(f"{UPDATE} --stock report.csv --orders wide.csv --accept stock")
    write("open.csv", pd.DataFrame({"item": IDS, "due_date": DAYS[92], "quantity": 9}))
    cli(f"{UPDATE} --on-hand 20 --open-orders open.csv")
    assert Path("wide.csv").read_text() == Path("orders.csv").read_text()


def test_orders_are_never_left_beside_a_newer_forecast(cli, started):
    earlier = Path("orders.csv").read_text()
    cli(UPDATE)
    assert not Path("orders.csv").exists() and Path("orders-outdated.csv").read_text() == earlier


def test_a_refit_that_lacks_middle_days_loses_nothing(cli, started):
    write("history.csv", HISTORY[~HISTORY.ds.between(DAYS[30], DAYS[59])])
    before = folder()
    assert "2024-01-31" in cli(FORECAST, Exit.STATE).err and folder() == before
    cli(f"{FORECAST} --accept history")


def issued():
    return {path.read_bytes() for path in Path("state/issued").iterdir()}


def results():
    return [Path(name).read_text() for name in ("forecast.csv", "orders.csv", "scores.csv")]


@pytest.mark.parametrize("wrong", ["a row nine days ahead", "another unit"])
def test_wrong_nights_are_undone_and_their_forecasts_kept(cli, started, first_run, wrong):
    def run(*nights, options=""):
        for night in nights:
            write("night.csv", night)
            cli(f"{UPDATE} --stock stock.csv --scores scores.csv {options}")

    run(SLIPS[wrong][0], SLIPS[wrong][0], NIGHTS[1], options="--accept dates,volume,rows,restated")
    before = issued()
    assert "2 runs, not 3" in cli("undo --state state --nights 3", Exit.STATE).err
    assert cli("undo --state state --nights 2 --json").summary["last_date"] == "2024-03-30"
    assert not Path("orders.csv").exists()
    run(*NIGHTS)
    mended = results()
    assert before < issued() and len(list(Path("state").glob("model.*"))) == 1

    for path, data in first_run.items():
        path.write_bytes(data)
    run(*NIGHTS)
    assert results() == mended


def test_a_lost_manifest_loses_nothing(cli, started):
    Path("state/state.json").unlink()
    cli(UPDATE)
    before, model = issued(), next(Path("state").glob("model.*"))
    for manifest in Path("state").glob("*.json"):
        manifest.unlink()
    assert "keeps any forecasts" in cli(UPDATE, Exit.STATE).err
    write("history.csv", SALES[SALES.ds <= DAYS[91]])
    cli(FORECAST)
    assert before < issued() and Path("state/recovered", model.name).exists()
    write("night.csv", NIGHTS[2])
    assert cli(f"{UPDATE} --json").summary["scored"] == 3 * len(IDS)


def test_a_plans_labels_are_matched_or_refused(cli):
    deal = rng(2).random(len(SALES)) < 0.2
    sales = SALES.assign(y=SALES.y * (1 + 3 * deal), deal=np.where(deal, "Promo", "None"))
    write("history.csv", sales[sales.ds < DAYS[90]])
    command, units = f"{FORECAST} --future plan.csv --service-level 90 --json", []
    for label in ("Promo", "promo"):
        write("plan.csv", pd.DataFrame({"ds": DAYS[90:], "Deal": label}))
        units.append(cli(command).summary["units_ordered"])
    assert units[0] == units[1] > 3 * SALES.y[SALES.ds >= DAYS[90]].sum()
    write("plan.csv", pd.DataFrame({"ds": DAYS[90:], "deal": "on offer"}))
    assert "'on offer'" in cli(command, Exit.INPUT).err


def test_a_wide_plan_gives_the_past_and_future_of_a_feature(cli):
    deal = (rng(2).random(len(SALES)) < 0.2).astype(int)
    sales = SALES.assign(y=SALES.y * (1 + 3 * deal), promo=deal)
    write("history.csv", sales[sales.ds < DAYS[89]])
    write("plan.csv", sales.drop(columns="y"))
    write("night.csv", sales[sales.ds == DAYS[89]])
    cli(f"{FORECAST} --future plan.csv")
    cli(UPDATE)
    expected = pd.read_csv("forecast.csv").iloc[:, 2:]

    wide = sales.pivot(index="item", columns="ds")
    wide.y.iloc[:, :89].to_csv("history.csv")
    wide.y.iloc[:, 89:90].to_csv("night.csv")
    wide.promo.to_csv("promo.csv")
    cli(f"{FORECAST} --future promo.csv --overwrite")
    cli(UPDATE)
    pd.testing.assert_frame_equal(pd.read_csv("forecast.csv").iloc[:, 2:], expected)


def test_a_stock_file_does_not_take_the_sales_decimal_mark(cli):
    HISTORY.assign(y=HISTORY.y + 0.5).to_csv("history.csv", index=False, sep=";", decimal=",")
    write("stock.csv", pd.DataFrame({"item": IDS, "on_hand": "1,200"}))
    assert "--decimal" in cli(f"{FORECAST} {ORDERS} --stock stock.csv", Exit.INPUT).err
    assert cli(f"{FORECAST} {ORDERS} --stock stock.csv --decimal point --json").summary["units_ordered"] == 0


def test_order_lines_by_night_equal_their_sums(cli):
    minutes = pd.to_timedelta(rng(3).integers(500, 1100, 2 * len(SALES)), "min")
    lines = pd.concat([SALES.assign(y=SALES.y - 1), SALES.assign(y=1)])
    lines["ds"] += minutes
    found = []
    for sales, option in ((SALES, ""), (lines, "--sum")):
        write("history.csv", sales[sales.ds < DAYS[90]])
        write("night.csv", sales[sales.ds.between(DAYS[90], DAYS[91], "left")])
        cli(f"{FORECAST} --overwrite {option}")
        cli(UPDATE)
        cli(UPDATE)
        found.append(Path("forecast.csv").read_text())
    assert found[0] == found[1]
    write("night.csv", lines[lines.ds.between(DAYS[91], DAYS[92], "left")][:3])
    assert "--accept" in cli(UPDATE, Exit.INPUT).err


def test_weekly_series_keep_their_own_weekdays_and_a_stray_night_can_be_moved(cli):
    weekly = long_frame(rng().poisson(30, (2, 41)), pd.date_range("2023-01-06", periods=41, freq="7D"))
    weekly.loc[41:, "ds"] -= pd.Timedelta(4, "D")
    write("history.csv", weekly.groupby("unique_id").head(40))
    cli("forecast history.csv --horizon 1 --state state")
    night = weekly.groupby("unique_id").tail(1)
    assert list(pd.read_csv("forecast.csv", parse_dates=["ds"]).ds) == list(night.ds)
    write("night.csv", night.assign(ds=night.ds - pd.Timedelta(1, "D")))
    assert "--freq W-FRI" in cli(UPDATE, Exit.INPUT).err
    cli(f"{UPDATE} --freq W-FRI")
    assert list(pd.read_csv("forecast.csv", parse_dates=["ds"]).ds) == list(night.ds + pd.Timedelta(7, "D"))
