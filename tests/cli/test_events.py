"""`--country` and `--events`."""

from pathlib import Path

import pandas as pd
import pytest

from covercast import ConformalForecaster

FORECAST = "forecast sales.csv --horizon 2 --state state"


@pytest.fixture(autouse=True)
def files(cli, sales):
    sales[sales.date < "2024-03-29"].to_csv("sales.csv", index=False)
    for day in (29, 30):
        sales[sales.date == f"2024-03-{day}"].to_csv(f"{day}.csv", index=False)


def stored():
    events = ConformalForecaster.load(next(Path("state").glob("model.*.zip"))).backtest_.panel.events
    return events.country, {name: days.astype(str).tolist() for name, days in events.days.items()}


def test_the_state_keeps_them_and_a_night_can_move_a_date(cli):
    text = "Termine 2024\n\nDatum;Anlass\n20.01.2024;Stra\xdfenfest\n13.04.2024;Messe\n"
    Path("events.csv").write_bytes(text.encode("cp1252"))
    cli(f"{FORECAST} --country de-bw --events events.csv")
    Path("events.csv").unlink()
    cli("update 29.csv --state state")
    assert stored() == ("DE-BW", {"Messe": ["2024-04-13"], "Stra\xdfenfest": ["2024-01-20"]})
    moved = pd.DataFrame({"Event": ["Messe"], "Day": pd.to_datetime(["2024-04-20"]), "Note": ["moved"]})
    moved.to_excel("moved.xlsx", index=False)
    cli("update 30.csv --state state --events moved.xlsx")
    assert stored() == ("DE-BW", {"Messe": ["2024-04-20"], "Stra\xdfenfest": ["2024-01-20"]})


def test_days_stay_as_they_are_when_sales_are_summed(cli):
    Path("events.csv").write_text("date,event\n2024-01-17,fair\n")
    cli(f"{FORECAST} --freq W --level 50 --events events.csv")
    assert stored() == (None, {"fair": ["2024-01-17"]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,date,event\n001,2024-01-17,fair\n", "hold for all series"),
        ("start,end,event\n2024-01-17,2024-01-19,fair\n", "a row for each day"),
        ("date\n2024-01-17\n", "one of names called event"),
        ("date,event\n2024-01-17,fair\n2024-01-18,\n", "row 3"),
    ],
)
def test_a_faulty_file_is_refused(cli, text, message):
    Path("events.csv").write_text(text)
    assert message in cli(f"{FORECAST} --events events.csv", expect=3).err


@pytest.mark.parametrize(
    "command",
    [FORECAST, "compare sales.csv --horizon 2", "simulate sales.csv --review-period 2 --lead-time 0 --fill-rate 90"],
)
def test_every_command_that_trains_reads_both(cli, command):
    assert "DE-BW" in cli(f"{command} --country Germany", expect=3).err
    assert "absent.csv does not exist" in cli(f"{command} --events absent.csv", expect=3).err
