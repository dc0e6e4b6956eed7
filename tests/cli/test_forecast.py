import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covercast
from covercast.cli.comparison import recommend
from covercast.cli.exits import Exit
from covercast.cli.options import MethodName

FORECAST = "forecast sales.csv --horizon 4 --out forecast.parquet"


@pytest.fixture(autouse=True)
def history(cli, sales):
    sales.to_csv("sales.csv", index=False)


def test_the_command_gives_what_the_library_gives(cli, sales):
    run = cli(f"{FORECAST} --level 80,97.5 --quantiles 0.9 --underage-cost 4 --overage-cost 1 --lead-time 3 --json")
    model = covercast.ConformalForecaster("auto", 4)
    model.fit(sales, ["department"], "item", "date", "sales")
    written, forecast = pd.read_parquet("forecast.parquet"), model.predict_distribution()
    pd.testing.assert_frame_equal(written.drop(columns="lgbm-q-90"), model.predict_interval([80, 97.5]))
    assert list(written["lgbm-q-90"]) == list(forecast.ppf(0.9)["lgbm-q-90"])
    orders = covercast.newsvendor(forecast.total(steps=3), 4, 1)
    pd.testing.assert_frame_equal(pd.read_parquet("orders.parquet"), orders)
    assert (run.summary["series"], run.summary["units_ordered"]) == (6, orders["order"].sum())


def test_terms_come_from_tables_with_numbers_for_the_rest(cli):
    Path("costs.csv").write_text("Item;Service level;Lead time;Pack size\n<b>;97,5;2;12\n'=A1;;1;\n")
    Path("stock.csv").write_text("item,quantity\nNA,500\n")
    terms = "--costs costs.csv --stock stock.csv --service-level 80 --lead-time 4 --review-period 0"
    assert "5 items have no on_hand" in cli(f"{FORECAST} {terms}", Exit.INPUT).err
    assert not list(Path().glob("*.parquet"))
    cli(f"{FORECAST} {terms} --on-hand 0")
    orders = pd.read_parquet("orders.parquet").set_index("item")
    assert orders.loc["NA", "order"] == 0
    assert orders.loc["<b>", "order"] in (216, 228, 240, 252, 264)
    assert 45 < orders.loc["=A1", "order"] < 70
    assert list(orders.loc[["<b>", "=A1"], "critical_ratio"]) == pytest.approx([0.975, 0.8])


def test_a_known_promotion_lifts_the_forecast(cli, sales):
    promotion = sales["date"].dt.day.isin([2, 7, 13, 19, 24, 29])
    sales.assign(promotion=promotion, sales=sales["sales"] * (1 + promotion)).to_csv("sales.csv", index=False)
    plan = pd.DataFrame({"date": pd.date_range("2024-03-31", periods=4), "promotion": [0, 0, 1, 0]})
    plan[:3].to_csv("plan.csv", index=False)
    assert "2024-04-03" in cli(f"{FORECAST} --future plan.csv", Exit.INPUT).err
    plan[::-1].to_csv("plan.csv", index=False)
    cli(f"{FORECAST} --future plan.csv")
    daily = pd.read_parquet("forecast.parquet").groupby("date")["lgbm"].sum()
    assert daily.iloc[2] > 1.5 * daily.iloc[1]


def test_omitted_zero_days_are_filled_on_request(cli, sales):
    # A series that opens on a zero would start later in the sparse file.
    sales = sales.assign(sales=(sales["sales"] + 1).where(sales["date"].dt.day != 15, 0))
    sales.to_csv("sales.csv", index=False)
    sales[sales["sales"] > 0].to_csv("sparse.csv", index=False)
    assert "--gaps zero" in cli("forecast sparse.csv --horizon 4", Exit.INPUT).err
    cli("forecast sparse.csv --horizon 4 --gaps zero --out filled.parquet")
    cli(FORECAST)
    pd.testing.assert_frame_equal(pd.read_parquet("filled.parquet"), pd.read_parquet("forecast.parquet"))


def test_stores_and_items_come_back_as_columns(cli, sales):
    both = sales.assign(store=sales["department"], item=np.tile(np.repeat(list("abc"), 90), 2))
    both.drop(columns="department").to_csv("sales.csv", index=False)
    Path("leads.csv").write_text("store,days\nfood,1\nhome,4\n")
    cli(f"{FORECAST} --service-level 50 --lead-time leads.csv")
    assert list(pd.read_parquet("forecast.parquet"))[:3] == ["store", "item", "date"]
    orders = pd.read_parquet("orders.parquet").set_index(["store", "item"])["order"]
    assert (orders["food", "c"], orders["home", "c"]) == pytest.approx((12, 400), rel=0.3)


def test_the_users_own_learner(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_models.py").write_text(
        "from statsforecast import StatsForecast, models\n"
        "def build():\n    return StatsForecast([models.Naive(), models.HistoricAverage()], 'D')\n"
    )
    cli(f"{FORECAST} --learner my_models:build")
    assert {"Naive-hi-95", "HistoricAverage-lo-80"} <= set(pd.read_parquet("forecast.parquet"))
    assert "cannot be imported" in cli(f"{FORECAST} --learner my_models:typo", Exit.INPUT).err
    assert "Naive-raw" not in (own := pd.read_parquet("forecast.parquet"))
    cli(f"{FORECAST} --learner my_models:build --combine --maximum 60")
    combined = pd.read_parquet("forecast.parquet")
    assert combined["Naive-raw"].equals(own["Naive"])
    assert own["Naive-hi-95"].max() > combined["Naive-hi-95"].max() == 60
    run = cli("compare sales.csv --horizon 2 --methods mscp --learner my_models:build --json")
    assert {row["method"] for row in run.summary["scores"]} == {"mscp", "mscp, combined"}
    assert ("would have lowered" in run.err) == (run.summary["saved_by_combining"] > 0.02)


@pytest.mark.parametrize("options", ["my_functions:mean --method tscqr", "my_functions:both --combine"])
def test_a_function_orders_night_after_night(cli, sales, monkeypatch, options):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_functions.py").write_text(
        "import pandas as pd\n"
        "def mean(df, h, X_df=None):\n"
        "    ends = df.groupby('item', observed=True).agg(date=('date', 'max'), m=('sales', 'mean')).reset_index()\n"
        "    ends = ends.assign(**{'m-q-10': ends.m - ends.m**0.5, 'm-q-90': ends.m + ends.m**0.5})\n"
        "    return pd.concat(ends.assign(date=ends.date + pd.Timedelta(k + 1, 'D')) for k in range(h))\n"
        "both = ['auto', mean]\n"
    )
    sales[sales["date"] < "2024-03-30"].to_csv("history.csv", index=False)
    cli(f"forecast history.csv --horizon 7 --learner {options} --service-level 90 --state state")
    cli("update sales.csv --state state --orders orders.parquet")
    # A week of the largest seller is Poisson, with a mean of 750.
    assert 750 < pd.read_parquet("orders.parquet").set_index("item")["order"]["<b>"] < 900


@pytest.mark.parametrize("method", list(MethodName)[1:])
def test_every_method_runs_nightly(cli, sales, method):
    sales[sales["date"] < "2024-03-30"].to_csv("history.csv", index=False)
    cli(f"forecast history.csv --horizon 2 --method {method} --level 90 --state state")
    cli("update sales.csv --state state --out forecast.parquet")
    biggest = pd.read_parquet("forecast.parquet").query("item == '<b>'")
    assert biggest["lgbm-lo-90"].between(50, 100).all()
    assert biggest["lgbm-hi-90"].between(100, 170).all()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--horizon 100000", Exit.INPUT, "1,000"),
        ("--horizon 0", Exit.INPUT, "--horizon"),
        ("--horizon x", Exit.USAGE, "--horizon"),
        ("--level 0.9", Exit.INPUT, "Did you mean 90?"),
        ("--level high", Exit.USAGE, "--level"),
        ("--method best", Exit.USAGE, "mscp"),
        ("--freq fortnight", Exit.INPUT, "fortnight"),
        ("--static colour", Exit.INPUT, "item, date, sales, department"),
        ("--service-level 90 --stock 10", Exit.INPUT, "10 does not exist"),
        ("--id-col department", Exit.INPUT, "--id-col"),
        ("--out sales.csv", Exit.INPUT, "input"),
        ("--orders orders.csv", Exit.INPUT, "--service-level"),
        ("--service-level 90 --lead-time 9", Exit.INPUT, "--lead-time"),
        ("--out sales.csv.d/forecast.csv", Exit.SYSTEM, "sales.csv.d"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(cli, options, code, message):
    Path("sales.csv.d").touch()
    run = cli(f"{FORECAST} --quiet {options}", code)
    assert message in run.err
    assert run.err.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["sales.csv", "sales.csv.d"]


@pytest.mark.parametrize("year", ["2204", "1924", "0224", "9024"])
def test_a_mistyped_year_fills_nothing(cli, year):
    Path("sales.csv").write_text(Path("sales.csv").read_text().replace("2024-02-02", f"{year}-02-02", 1))
    assert year in cli(f"{FORECAST} --gaps zero --json", Exit.INPUT).summary["error"]


@pytest.mark.parametrize("options", ["--service-level 90", "--method tscqr"])
def test_markup_in_an_id_stays_text_in_the_report(cli, sales, options):
    sales.replace("<b>", "<img src=x>").to_csv("sales.csv", index=False)
    cli(f"{FORECAST} {options} --report pages/report.html")
    page = Path("pages/report.html").read_text(encoding="utf-8")
    assert "img src=x" in page
    assert "<img src=x" not in page


def test_a_method_must_cover_and_earn_its_place():
    def best(coverage, score):
        table = {"method": ["mscp", "aci"], "level": 95, "coverage": coverage, "interval_score": score}
        return recommend(pd.DataFrame(table))[0]

    assert best([0.95, 0.95], [100, 99]) == best([0.95, 0.85], [100, 50]) == best([0.5, 0.5], [9, 9]) == "mscp"
    assert best([0.95, 0.95], [100, 90]) == best([0.85, 0.95], [50, 90]) == best([0.7, 0.8], [50, 90]) == "aci"


def test_compare_names_a_method(cli):
    run = cli("compare sales.csv --horizon 2 --methods mscp,nexcp --level 80 --out scores.csv --json")
    assert set(pd.read_csv("scores.csv")["method"]) == {"mscp", "nexcp"}
    assert f"--method {run.summary['recommended']}" in run.err


def test_the_demo_covers_and_writes_its_report(cli):
    run = cli("demo --json")
    at_95 = run.summary["coverage"][-1]
    assert at_95["MLForecast"] < 0.93 < at_95["covercast"] < 0.99
    ours, textbook, _ = run.summary["ordering"]
    assert (ours["policy"], textbook["policy"]) == ("covercast", "normal safety stock")
    assert ours["cost"] < textbook["cost"]
    assert "<html" in Path("covercast-demo.html").read_text(encoding="utf-8")


def test_help_and_version_import_nothing_heavy():
    for option, expected in (("--help", "Exit codes"), ("--version", "covercast 0.")):
        command = [sys.executable, "-X", "importtime", "-m", "covercast", option]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert expected in done.stdout
        assert "numpy" not in done.stderr


@pytest.mark.parametrize(("name", "option"), [("forecast.csv", "--out"), ("orders.csv", "--orders")])
def test_a_file_that_was_not_named_is_replaced_only_if_it_is_a_result(cli, name, option):
    command = "forecast sales.csv --horizon 2 --service-level 90"
    Path(name).write_text("item,units\n001,5\n")
    assert option in cli(command, Exit.INPUT).err
    assert Path(name).read_text() == "item,units\n001,5\n"
    cli(f"{command} {option} {name}")
    cli(command)


def test_forecasts_in_one_folder_keep_their_own_orders(cli):
    for name in ("north", "south", "south"):
        cli(f"forecast sales.csv --horizon 2 --service-level 90 --out {name}.xlsx")
    assert sorted(path.name for path in Path().glob("*orders*")) == ["north-orders.xlsx", "south-orders.xlsx"]


def test_a_discontinued_item_gets_no_order_and_needs_no_plan(cli, sales):
    sales = sales.assign(price=sales["date"].dt.day % 3)
    ends = sales["item"].map({"NA": "2024-02-20", "01": "2024-03-25"}).fillna("2024-03-26")
    sales[sales["date"] <= ends].to_csv("sales.csv", index=False)
    assert "get no order" in cli(f"{FORECAST} --service-level 90").err
    assert set(pd.read_parquet("forecast.parquet")["item"]) == set(sales["item"])
    assert set(pd.read_parquet("orders.parquet")["item"]) == set(sales["item"]) - {"NA"}
    plan = sales[sales["date"] > "2024-03-25"].drop(columns="sales")
    plan.to_csv("plan.csv", index=False)
    assert "are left out" in cli(f"{FORECAST} --future plan.csv --service-level 90 --report report.html").err
    assert set(pd.read_parquet("forecast.parquet")["item"]) == set(sales["item"]) - {"NA"}
    plan[plan["item"] != "001"].to_csv("plan.csv", index=False)
    assert "001" in cli(f"{FORECAST} --future plan.csv", Exit.INPUT).err


def test_lead_times_are_never_taken_in_another_unit(cli, sales):
    command = f"{FORECAST} --service-level 90 --lead-time 4 --costs costs.csv"
    Path("costs.csv").write_text("item,Lead time (days),Pak size\n001,2,6\n")
    assert "Rename it pack_size" in cli(command, Exit.INPUT).err
    command += " --ignore pak_size"
    cli(command)
    assert pd.read_parquet("orders.parquet").set_index("item").loc["001", "date"] == pd.Timestamp("2024-04-01")
    sales[sales["date"].dt.dayofweek == 0].to_csv("sales.csv", index=False)
    assert "is in days" in cli(command, Exit.INPUT).err
    Path("costs.csv").write_text("item,lead_time_weeks\n001,2\n")
    cli(command)


def test_the_users_own_learner_gets_only_the_static_columns_named(cli, sales, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_ridge.py").write_text(
        "from mlforecast import MLForecast\nfrom sklearn.linear_model import Ridge\n"
        "learner = MLForecast(Ridge(), 'D', lags=[1, 7])\n"
    )
    pd.concat([sales.assign(store="north"), sales.assign(store="south")]).to_csv("sales.csv", index=False)
    cli(f"{FORECAST} --learner my_ridge:learner --state state")
    assert cli("update sales.csv --state state --retrain --json").summary["series"] == 12
    assert "['store']" in cli(f"{FORECAST} --learner my_ridge:learner --static store", Exit.INPUT).err


def test_an_id_column_names_items_only_if_it_repeats(cli, sales):
    sales.rename(columns={"item": "id", "department": "store"}).to_csv("sales.csv", index=False)
    assert cli(f"{FORECAST} --json").summary["series"] == 6
    sales[["date", "sales"]][:90].rename_axis("id").to_csv("sales.csv")
    assert cli(f"{FORECAST} --json").summary["series"] == 1


def test_a_column_left_blank_in_the_plan_is_a_feature_only_if_it_is_usually_blank(cli, sales):
    event = np.where(sales["date"].dt.day == 5, "payday", None)
    sales = sales.assign(revenue=2.5 * sales["sales"].where(sales["sales"] > 0), event=event)
    past = sales["date"] < "2024-03-27"
    sales[past].to_csv("sales.csv", index=False)
    sales[~past].assign(sales=None, revenue=None).to_csv("plan.csv", index=False)
    assert "known ahead event; not used revenue" in cli(f"{FORECAST} --future plan.csv").err


def test_a_stray_row_takes_no_orders_from_the_others(cli, sales):
    pd.concat([sales, sales[:1].assign(item="new", date=pd.Timestamp("2024-06-01"))]).to_csv("sales.csv", index=False)
    Path("stock.csv").write_text("item,date,quantity\n001,2024-03-30,500\n")
    cli(f"{FORECAST} --service-level 90 --stock stock.csv --on-hand 0 --review-period 0")
    orders = pd.read_parquet("orders.parquet").set_index("item")["order"]
    assert orders["001"] == 0 < orders["NA"]


def test_compare_ranks_the_forecasters_unless_methods_are_named(cli):
    run = cli("compare sales.csv --horizon 2 --level 80 --json")
    assert {row["model"] for row in run.summary["ranking"]} == {"auto", "seasonal naive"}
    assert run.summary["verdict"] in run.err and f"--method {run.summary['recommended']}" in run.err
    assert "ranking" not in cli("compare sales.csv --horizon 2 --methods mscp --json").summary


def test_a_nightly_report_reuses_the_ranking(cli, monkeypatch):
    cli("forecast sales.csv --horizon 2 --state state --report first.html")
    monkeypatch.delattr("covercast.report.ranking._rank")
    cli("update sales.csv --state state --report next.html")
    assert "Seasonal naive" in Path("next.html").read_text(encoding="utf-8")


def test_a_department_is_used_although_an_item_has_none(cli, sales):
    sales.assign(department=sales["department"].mask(sales["item"] == "001")).to_csv("sales.csv", index=False)
    assert "static department" in cli(FORECAST).err


def test_a_price_that_only_the_plan_changes_is_known_ahead(cli, sales):
    past, price = sales["date"] < "2024-03-27", sales["department"].map({"food": 2, "home": 5})
    rows = sales.assign(price=price - ~past * (sales["date"].dt.day % 2), shelf=price, closed=0)
    rows[past].to_csv("sales.csv", index=False)
    rows[~past].drop(columns="sales").to_csv("plan.csv", index=False)
    assert "static department, shelf; known ahead price; closures" in cli(f"{FORECAST} --future plan.csv").err
