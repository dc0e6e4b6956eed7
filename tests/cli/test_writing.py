import zipfile

import numpy as np
import pandas as pd
import pytest

from covercast.cli.destinations import check_destinations
from covercast.cli.files import writing
from covercast.cli.files.dialect import Dialect
from covercast.cli.files.writing import write_table
from covercast.cli.options import ColumnOptions
from covercast.cli.roles import read_sales
from covercast.errors import InputError

IDS = ["=1+1", "'=1+1", "+1", "-2+3", "@SUM(A1)", "{=1+1}", "mailto:x", "001", "NA", "<b>", "'plain"]
FRAME = pd.DataFrame({"unique_id": IDS, "ds": pd.Timestamp("2024-01-02").as_unit("ns"), "y": -1.5})


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"out{suffix}")
    back, _ = read_sales(tmp_path / f"out{suffix}", ColumnOptions(), Dialect())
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


def test_too_many_rows_for_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 3)
    with pytest.raises(InputError, match="parquet"):
        write_table(FRAME, tmp_path / "out.xlsx")


@pytest.mark.parametrize("names", [["sales.csv"], ["parts/out.parquet"], ["a.csv", "a.csv"], ["a.json"]])
def test_results_may_not_replace_inputs_or_each_other(tmp_path, names):
    with pytest.raises(InputError, match=names[0]):
        check_destinations([tmp_path / name for name in names], [], [tmp_path / "sales.csv", tmp_path / "parts"])
