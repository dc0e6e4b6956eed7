from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from seeds import rng

from covercast import ConformalForecaster

ORDER = "--horizon 7 --service-level 95"


def read(name="orders.csv"):
    return pd.read_csv(name, dtype={"item": str}, keep_default_na=False).set_index("item")


def recent(sales, days, item="<b>"):
    return (sales["item"] == item) & (sales["date"] > sales["date"].max() - pd.Timedelta(days, "D"))


@pytest.fixture
def clean(cli, sales):
    sales.to_csv("clean.csv", index=False)
    assert cli(f"forecast clean.csv {ORDER} --json").summary["exceptions"] == 0
    assert not Path("exceptions.csv").exists()
    return read()["order"]


def test_a_typo_is_set_aside_written_and_warned_of(cli, sales, clean):
    sales.assign(sales=sales["sales"].mask(recent(sales, 1, "=A1"), 5_000_000)).to_csv("sales.csv", index=False)
    assert cli(f"forecast sales.csv {ORDER}").err.count("gross value") == 1
    assert read()["order"].to_numpy() == pytest.approx(clean.to_numpy(), rel=0.25)
    assert read("exceptions.csv")[["date", "reason"]].to_dict("index") == {
        "'=A1": {"date": "2024-03-30", "reason": "spike"}
    }
    cli(f"forecast sales.csv {ORDER} --no-clean")
    assert read("exceptions.csv").empty
    assert read()["order"].max() > 10 * clean.max()
    Path("exceptions.csv").write_text("my,notes\n1,2\n")
    assert "--exceptions" in cli(f"forecast sales.csv {ORDER}", expect=3).err


@pytest.mark.parametrize("way", ["stockout", "in_stock", "list", "table", "blank", "absent"])
def test_stock_outs_and_holes_are_read_in_each_usual_form(cli, sales, clean, way):
    out = recent(sales, 21)
    sold, option = sales.assign(sales=sales["sales"] * ~out), "--stockouts out.csv"
    if way in ("stockout", "in_stock"):
        sold, option = sold.assign(**{way.title(): np.where(out == (way == "stockout"), "Yes", "no")}), ""
    elif way == "list":
        sold, option = sold[~out], option + " --gaps zero"
        sales[out][["date", "item"]].to_csv("out.csv", index=False)
    elif way == "table":
        sales[["item", "date"]].assign(in_stock=~out).to_csv("out.csv", index=False)
    else:
        sold, option = sold.assign(sales=sales["sales"].mask(out)) if way == "blank" else sold[~out], "--gaps unknown"
    sold.to_csv("sales.csv", index=False)
    cli(f"forecast sales.csv {ORDER} {option}")
    assert read()["order"]["<b>"] == pytest.approx(clean["<b>"], rel=0.2)
    assert read("exceptions.csv")["periods"].to_dict() == {"<b>": 21}


def test_what_is_unclear_is_refused(cli, sales):
    sales.assign(sales=sales["sales"].mask(sales.index == 5)).to_csv("blank.csv", index=False)
    assert "--gaps unknown" in cli("forecast blank.csv --horizon 7", expect=3).err
    sales.assign(stockout="maybe").to_csv("flags.csv", index=False)
    assert "neither true nor false" in cli("forecast flags.csv --horizon 7", expect=3).err
    sales.to_csv("sales.csv", index=False)
    sales[["item", "date"]].assign(stock=sales["sales"]).to_csv("out.csv", index=False)
    assert "what stock would mean" in cli("forecast sales.csv --horizon 7 --stockouts out.csv", expect=3).err


def test_nights_take_stock_outs_blanks_and_closures(cli, sales, clean):
    dates = sales["date"].unique()
    sales[sales["date"] < dates[-4]].to_csv("sales.csv", index=False)
    Path("none.csv").write_text("item,date\n")
    cli(f"forecast sales.csv {ORDER} --state state --gaps unknown --stockouts none.csv")
    nights = [{"sales": 0, "in_stock": 0}, {"sales": np.nan}, {"sales": 0, "closed": 1}, {}]
    for date, columns in zip(dates[-4:], nights, strict=True):
        sales[sales["date"] == date].assign(**columns).to_csv("night.csv", index=False)
        run = cli("update night.csv --state state --json")
        assert ("No stock-outs came" in run.err) == ("in_stock" not in columns)
    assert read()["order"].sum() == pytest.approx(clean.sum(), rel=0.1)
    assert run.summary["coverage"][-1]["coverage"] > 0.75
    assert set(read("exceptions.csv")["reason"]) == {"stock-out", "not recorded"}


@pytest.mark.parametrize("in_history", [False, True])
def test_a_plan_can_close_days(cli, sales, clean, in_history):
    closed = sales["date"] == "2024-03-29"
    (sales.assign(sales=sales["sales"] * ~closed, closed=1 * closed) if in_history else sales).to_csv(
        "sales.csv", index=False
    )
    days = pd.date_range("2024-03-31", periods=7 if in_history else 2)
    pd.DataFrame({"date": days, "closed": 1 * (days < "2024-04-02")}).to_csv("plan.csv", index=False)
    cli(f"forecast sales.csv {ORDER} --future plan.csv --lead-time 2")
    assert (read()["order"] == 0).all()
    cli(f"forecast sales.csv {ORDER}")
    assert read()["order"].sum() == pytest.approx(clean.sum(), rel=0.08)


def test_an_item_with_no_history_is_named_until_it_is_declared_new(cli, sales):
    sales.to_csv("sales.csv", index=False)
    pd.DataFrame({"item": [*sales["item"].unique(), "next"], "service_level": 80}).to_csv("costs.csv", index=False)
    assert "'next'" in cli("forecast sales.csv --horizon 7 --costs costs.csv --state state").err
    assert read("exceptions.csv")["reason"].to_dict() == {"next": "no history"}
    Path("new.csv").write_text("item,predecessor\nnext,<b>\n")
    for _ in range(2):
        cli("update sales.csv --state state --new-items new.csv")
        assert read()["order"]["next"] == pytest.approx(read()["order"]["<b>"], rel=0.3)


def test_an_item_whose_rows_ended_gets_no_order(cli, sales):
    sales[~recent(sales, 7)].to_csv("sales.csv", index=False)
    cli("forecast sales.csv --horizon 13 --lead-time 3 --service-level 95")
    assert (read()["order"] == 0).tolist() == (read().index == "<b>").tolist()


def test_a_last_month_is_left_out_until_it_is_complete(cli):
    days = pd.date_range("2021-01-20", "2024-02-29")
    daily = pd.DataFrame({"item": np.repeat(["a", "b"], len(days)), "date": np.tile(days, 2), "sales": 10})
    daily[daily["date"] <= "2024-02-05"].to_csv("sales.csv", index=False)
    run = cli("forecast sales.csv --freq MS --horizon 2 --state state --json")
    assert run.summary["last_date"] == "2024-01-01"
    assert "2024-02-01 is left out" in run.err
    assert read("forecast.csv")["lgbm"].between(270, 320).all()
    for first, last, month in (("06", "20", "2024-01-01"), ("21", "29", "2024-02-01")):
        daily[daily["date"].between(f"2024-02-{first}", f"2024-02-{last}")].to_csv("night.csv", index=False)
        assert cli("update night.csv --state state --json").summary["last_date"] == month
    history = ConformalForecaster.load(next(Path("state").glob("model.*"))).history()
    assert history["sales"].tolist() == 2 * (10 * pd.date_range("2021-02", "2024-02", freq="MS").days_in_month).tolist()


def test_a_planned_closure_is_remembered_when_its_sales_arrive(cli, sales, clean):
    shut = sales["date"] > "2024-03-24"
    sales[~shut].to_csv("sales.csv", index=False)
    sales[shut][["date"]].drop_duplicates().assign(closed=1).to_csv("plan.csv", index=False)
    cli(f"forecast sales.csv {ORDER} --future plan.csv --state state")
    Path("plan.csv").write_text("date,closed\n2024-03-31,0\n")
    sales[shut].assign(sales=0).to_csv("night.csv", index=False)
    cli("update night.csv --state state")
    assert read()["order"].sum() == pytest.approx(clean.sum(), rel=0.1)


@pytest.mark.parametrize("way", ["absent", "blank", "closed"])
def test_a_sum_that_lacks_days_is_at_least_so_much(cli, way):
    days = pd.date_range("2023-01-02", periods=60 * 7)
    daily = pd.DataFrame({"item": np.repeat(list("abcd"), len(days)), "date": np.tile(days, 4)})
    daily = daily.assign(sales=rng().poisson(50, len(daily)))[daily["date"].dt.dayofweek < 6]
    lost = (daily["date"] > days[-29]) & (daily["date"].dt.dayofweek < 4)
    dirty = {"absent": daily[~lost], "blank": daily.assign(sales=daily["sales"].mask(lost))}
    dirty.get(way, daily.assign(sales=daily["sales"] * ~lost, closed=1 * lost)).to_csv("sales.csv", index=False)
    cli("forecast sales.csv --freq W-SUN --horizon 1 --service-level 95" + " --gaps unknown" * (way != "closed"))
    assert read()["order"].between(300, 360).all()
    assert read("exceptions.csv")["periods"].tolist() == [4] * 4
