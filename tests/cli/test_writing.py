import zipfile

import numpy as np
import pandas as pd
import pytest

from covercast.cli import writing
from covercast.cli.destinations import check_destinations
from covercast.cli.options import ColumnOptions
from covercast.cli.writing import write_table
from covercast.errors import InputError
from covercast.reading.dialect import Dialect
from covercast.reading.roles import read_with_roles

IDS = ["=1+1", "'=1+1", "+1", "-2+3", "@SUM(A1)", "{=1+1}", "mailto:x", "001", "NA", "<b>", "'plain"]
FRAME = pd.DataFrame({"unique_id": IDS, "ds": pd.Timestamp("2024-01-02").as_unit("ns"), "y": -1.5})


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"out{suffix}")
    back, *_ = read_with_roles(tmp_path / f"out{suffix}", ColumnOptions(), Dialect())
    pd.testing.assert_frame_equal(back.astype({"unique_id": object}), FRAME)


def test_no_text_in_a_csv_starts_a_formula(tmp_path):
    write_table(FRAME.rename(columns={"y": "=y"}), tmp_path / "out.csv")
    back = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert not any(text[0] in "=+-@" for text in [*back["unique_id"], *back])
    assert (back["'=y"] == -1.5).all()


def test_a_workbook_holds_no_formula_or_link(tmp_path):
    frame = FRAME.assign(ds=FRAME["ds"].dt.tz_localize("Europe/Paris"), y=np.inf)
    write_table(frame, tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert "hyperlink" not in sheet
    back = pd.read_excel(tmp_path / "out.xlsx", engine="calamine", keep_default_na=False)
    assert list(back["unique_id"]) == IDS


def test_a_workbook_is_rounded_for_reading_and_has_filters(tmp_path):
    exact = [123456789.0, 12.375, 1234.56789, 0.97512345, 0.000012345678, -3.14159265, 0.0, np.nan]
    days = pd.date_range("2024-03-28", periods=len(exact), tz="Europe/Paris")
    write_table(pd.DataFrame({"item": "007", "day": days, "order": exact}), tmp_path / "out.xlsx")
    back = pd.read_excel(tmp_path / "out.xlsx", engine="calamine", dtype={"item": object})
    np.testing.assert_array_equal(back["order"], [123456789, 12.375, 1234.57, 0.975, 0.0000123, -3.14, 0, np.nan])
    assert (list(back["day"]), set(back["item"])) == (list(days.tz_localize(None)), {"007"})
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert '<autoFilter ref="A1:C9"' in sheet
    assert 'ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"' in sheet


def test_a_workbook_keeps_a_repeated_hour_apart(tmp_path):
    hours = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Paris")
    write_table(pd.DataFrame({"ds": hours}), tmp_path / "out.xlsx")
    assert list(pd.to_datetime(pd.read_excel(tmp_path / "out.xlsx", engine="calamine")["ds"], utc=True)) == list(hours)


def test_too_many_rows_for_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 3)
    with pytest.raises(InputError, match="parquet"):
        write_table(FRAME, tmp_path / "out.xlsx")


@pytest.mark.parametrize("names", [["sales.csv"], ["parts/out.parquet"], ["a.csv", "a.csv"], ["a.json"]])
def test_results_may_not_replace_inputs_or_each_other(tmp_path, names):
    with pytest.raises(InputError, match=names[0]):
        check_destinations([tmp_path / name for name in names], [], [tmp_path / "sales.csv", tmp_path / "parts"])
