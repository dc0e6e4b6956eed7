from pathlib import Path

import pandas as pd
import pytest

import covercast
from covercast.cli.exits import Exit

SIMULATE = "simulate sales.csv --review-period 2 --lead-time 1.5 --reviews 3"


@pytest.fixture(autouse=True)
def history(cli, sales):
    sales.to_csv("sales.csv", index=False)


def test_the_command_gives_what_the_library_gives(cli, sales):
    Path("costs.csv").write_text("item,pack_size\n<b>,12\n")
    Path("out.csv").write_text("item,date\n<b>,2024-03-27\n")
    terms = "--holding-cost 0.1 --shortage-cost 2 --costs costs.csv --stockouts out.csv --retrain-every 2"
    run = cli(f"{SIMULATE} {terms} --out items.parquet --curve curve.parquet --report report.html --json")
    expected = covercast.simulate(
        covercast.ConformalForecaster("auto", 4),
        sales,
        lead_time=1.5,
        review_period=2,
        n_reviews=3,
        retrain_every=2,
        holding_cost=0.1,
        shortage_cost=2,
        pack_size=dict.fromkeys(sales["item"], 1) | {"<b>": 12},
        stockouts=pd.DataFrame({"item": ["<b>"], "date": [pd.Timestamp("2024-03-27")]}),
        static_features=["department"],
        id_col="item",
        time_col="date",
        target_col="sales",
    )
    pd.testing.assert_frame_equal(pd.read_parquet("items.parquet"), expected.by_item, check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_parquet("curve.parquet"), expected.curve, check_dtype=False)
    assert (run.summary["horizon"], run.summary["summary"]) == (4, expected.summary.to_dict("records"))
    assert f"{expected.summary['fill_rate'][0]:.1%}" in run.err
    assert "of demand took a mean stock of" in run.err
    assert "normal safety stock" in Path("report.html").read_text(encoding="utf-8").lower()


def test_stores_a_known_feature_and_an_item_that_ended(cli, sales):
    rows = sales.rename(columns={"department": "store"}).assign(price=sales["date"].dt.day % 3)
    rows[(rows["item"] != "NA") | (rows["date"] < "2024-02-10")].to_csv("sales.csv", index=False)
    rows[rows["item"] != "NA"].drop_duplicates("item")[["item"]].assign(fill_rate=90).to_csv("costs.csv", index=False)
    run = cli(f"{SIMULATE} --costs costs.csv --dynamic price --out items.csv")
    assert "3 reviews of 5 series" in run.out
    assert list(pd.read_csv("items.csv"))[:3] == ["store", "item", "policy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--review-period 0", "plays repeat orders"),
        ("--on-order 5", "nothing on order"),
        ("--horizon 3", "--horizon 4 or more"),
        ("--reviews 500", "lower --reviews"),
        ("--curve sales.csv", "alter an input"),
    ],
)
def test_refused_before_any_training(cli, monkeypatch, options, message):
    monkeypatch.delattr(covercast.ConformalForecaster, "fit")
    assert message in cli(f"{SIMULATE} --fill-rate 95 {options}", Exit.INPUT).err


@pytest.mark.parametrize(("option", "reviews"), [("", 4), ("--retrain-every 0", None)])
def test_it_retrains_as_the_nightly_job_would(cli, monkeypatch, option, reviews):
    asked = []

    def refuse(*args, retrain_every, **options):
        asked.append(retrain_every)
        raise covercast.InputError("Enough.")

    monkeypatch.setattr(covercast, "simulate", refuse)
    cli(f"simulate sales.csv --review-period 7 --lead-time 1 --fill-rate 95 {option}", Exit.INPUT)
    assert asked == [reviews]
