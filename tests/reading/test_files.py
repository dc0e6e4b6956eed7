import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covercast import limits
from covercast.errors import InputError
from covercast.reading.dates import parse_dates
from covercast.reading.dialect import Dialect, NamedColumns
from covercast.reading.sales import read_history
from covercast.reading.spacing import Spacing
from covercast.reading.table import Table
from covercast.reading.values import parse_numbers

IDS = ["001", "01", "1", "NA", "Café, noir"]
DAYS = pd.date_range("2024-12-29", periods=5)
CLEAN = pd.DataFrame({"unique_id": np.repeat(IDS, 5), "ds": np.tile(DAYS, 5), "y": np.arange(25) * 100.5})
TEXT = CLEAN.to_csv(index=False)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")


@pytest.fixture
def read(tmp_path):
    def read(content, name="sales.csv", dialect=None, future=None, **columns):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        frame, read.layout = read_history(path, NamedColumns(**columns), dialect or Dialect(), Spacing(), future=future)
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))

    return read


def column(*cells, separator=";"):
    return Table("file", pd.DataFrame({"x": cells}, dtype=object), separator).column("x")


MESSY = {
    "clean": TEXT,
    "byte-order mark": "\ufeff" + TEXT,
    "title": "Sales, by item\n\n" + TEXT,
    "export details": "\ufeffDate,2025-01-03\nsep=,\n" + TEXT,
    "upper case": TEXT.replace("unique_id,ds,y", "UNIQUE ID , DS,Y"),
    "blank rows": TEXT.replace("\n01,", "\n\n   \n,,\n,,,,\n01,") + "\n\n",
    "line ends": TEXT.replace("\n", "\r\n", 7).replace("\nNA", "\rNA"),
    "totals": TEXT + "Total,,30150\n",
    "spare separators": TEXT.replace("5\n", "5,\n"),
    "decomposed accent": TEXT.replace("é", "e\u0301", 2),
    "padded id": TEXT.replace("\nNA,", "\n NA\xa0,", 2),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "index": CLEAN.to_csv(),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%y"),
    "joined end to end": TEXT.replace("\nNA,", "\nunique_id,ds,y\nNA,", 1),
    "units": TEXT.replace(",y\n", ",y\n,,pieces\n"),
    "pasted": f"```\n{TEXT}```\n",
    "closing notes": TEXT + "\nSource: the sales office, January\nPrinted by night\n",
    "german": GERMAN,
    "german, titled": "Umsatz, Dezember\n;;\n" + GERMAN.replace(";1005,0", ";1.005,0"),
}


@pytest.mark.parametrize("text", MESSY.values(), ids=MESSY)
def test_messy_text_gives_the_clean_result(read, text):
    pd.testing.assert_frame_equal(read(text), CLEAN)


@pytest.mark.parametrize("told", [None, "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_each_file_has_its_own_encoding(read, encoding, told):
    pd.testing.assert_frame_equal(read(TEXT.encode(encoding), dialect=Dialect(told)), CLEAN)


def test_another_script_is_asked_about(read):
    text = TEXT.replace("Café, noir", "Кофе чёрный").replace("NA", "Молоко пастеризованное")
    with pytest.raises(InputError, match="--encoding"):
        read(text.encode("cp1251"))
    assert "Кофе чёрный" in set(read(text.encode("cp1251"), dialect=Dialect("cp1251")).unique_id)


@pytest.mark.parametrize("name", ["sales.csv.gz", "sales.csv.xz", "sales.zip"])
def test_an_archive_is_unpacked(read, tmp_path, name):
    CLEAN.to_csv(tmp_path / name, index=False)
    pd.testing.assert_frame_equal(read(None, name), CLEAN)


def test_an_archive_must_hold_one_file_of_a_sane_size(read, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "sales.zip", "w") as archive:
        archive.writestr("a.csv", TEXT)
        archive.writestr("b.csv", TEXT)
    with pytest.raises(InputError, match="must hold one file"):
        read(None, "sales.zip")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100 bytes"):
        read(TEXT)


def test_a_formulas_error_is_no_blank(read, tmp_path):
    for column, message in ((2, "row 4: '#ERROR!' in column 'y'"), (0, "row 4.*is no id")):
        with pd.ExcelWriter(tmp_path / "sales.xlsx", "xlsxwriter") as book:
            CLEAN.to_excel(book, index=False)
            book.sheets["Sheet1"].write_formula(3, column, "=1/0", None, "#DIV/0!")
        with pytest.raises(InputError, match=message):
            read(None, "sales.xlsx")


def test_hours_that_a_spreadsheet_added_up_are_hours(read, tmp_path):
    hours = pd.date_range("2024-01-01", periods=30, freq="h")
    drifted = hours + pd.to_timedelta(np.arange(30) % 3 - 1, "ms")
    pd.DataFrame({"time": drifted, "sales": 1}).to_excel(tmp_path / "sales.xlsx", index=False)
    assert list(read(None, "sales.xlsx").time) == list(hours)


def test_a_workbook_with_notes_a_title_and_mixed_cells(read, tmp_path):
    cells = CLEAN.astype(object)
    cells.loc[10, "unique_id"], cells.loc[1, "y"], cells.loc[2, "ds"] = 1, "100,5", "31.12.2024"
    with pd.ExcelWriter(tmp_path / "sales.XLSX", "xlsxwriter") as book:
        pd.DataFrame({"notes": ["sales"]}).to_excel(book, sheet_name="Notes")
        cells.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"].write(0, 0, "Sales")
    pd.testing.assert_frame_equal(read(None, "sales.XLSX"), CLEAN)


def test_two_sheets_of_sales_need_a_choice(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "sales.xlsx", "xlsxwriter") as book:
        CLEAN.head(3).to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(InputError, match=r"Old, New.*--sheet"):
        read(None, "sales.xlsx")
    assert len(read(None, "sales.xlsx", Dialect(sheet="New"))) == len(CLEAN)


def test_folder_names_in_parquet_stay_text(read, tmp_path):
    CLEAN[:15].to_parquet(tmp_path / "parts", partition_cols=["unique_id"], index=False)
    (tmp_path / "parts" / "_SUCCESS").touch()
    pd.testing.assert_frame_equal(read(None, "parts"), CLEAN[:15])


def test_parquet_may_hold_its_keys_as_an_index(read, tmp_path):
    CLEAN.set_index(["unique_id", "ds"]).to_parquet(tmp_path / "sales.parquet")
    pd.testing.assert_frame_equal(read(None, "sales.parquet"), CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("unique_id,ds,y\n", "no rows"),
        (TEXT.replace("\n01,", "\n\n \n01,", 1).replace("603.0", "n/a"), "row 10: 'n/a' in column 'y'"),
        (TEXT.replace("603.0", ""), "row 8: column 'y' is empty"),
        (TEXT.replace("603.0", "inf"), "row 8"),
        (TEXT.replace("603.0", "603,5"), "row 8.*4 fields"),
        (TEXT.replace("\n", ",\n").replace("603.0,", "603,5"), "row 8"),
        (TEXT[:-12], "row 26.*2 fields"),
        (TEXT.replace("2024-12-30", "2024-13-30", 1), "row 3.*not a date"),
        (TEXT.replace("2024-12-30", "20224-12-30", 1), "row 3.*not a date"),
        (TEXT.replace(",y", ",DS"), "more than one column named 'ds'"),
        (TEXT.replace(",ds,y", ",foo,bar"), "--time-col.*unique_id, foo, bar"),
        (CLEAN.assign(note="x").to_csv(index=False).replace(",x", ',"x', 1), "row 2"),
        (CLEAN[["ds", "y"]].to_csv(index=False), "--id-col"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_points_at_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["sales.parquet", "sales.xlsx"])
def test_a_damaged_file_is_bad_input(read, name):
    with pytest.raises(InputError, match="cannot be read"):
        read(TEXT, name)


def test_the_row_limit(read, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_ROWS", 24)
    CLEAN.to_parquet(tmp_path / "sales.parquet")
    for content, name in ((TEXT, "sales.csv"), (None, "sales.parquet")):
        with pytest.raises(InputError, match="limit of 24 rows"):
            read(content, name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13/01/2024", "1/2/2024"], ["2024-01-13", "2024-02-01"]),
        (["01/13/2024", "1/2/2024"], ["2024-01-13", "2024-01-02"]),
        (["01.02.2024", "01.03.2024"], ["2024-02-01", "2024-03-01"]),
        (["2024/01/02", "2024.1.3"], ["2024-01-02", "2024-01-03"]),
        (["2 Jan 2024", "January 3, 2024", "04-Jan-24"], ["2024-01-02", "2024-01-03", "2024-01-04"]),
        (["20240102"], ["2024-01-02"]),
        (["2024-02", "Mar 2024", "04/2024"], ["2024-02-01", "2024-03-01", "2024-04-01"]),
        (["2024-Q2", "2024Q4"], ["2024-04-01", "2024-10-01"]),
        (["Jan-22", "Feb-22", "Mär-22"], ["2022-01-01", "2022-02-01", "2022-03-01"]),
        (["1. März 2024", "2 févr. 2024", "3 de agosto de 2024"], ["2024-03-01", "2024-02-02", "2024-08-03"]),
        (["Monday, Sept 2nd, 2024", "Q3 2024", "KW 02/2024"], ["2024-09-02", "2024-07-01", "2024-01-08"]),
        (["45657", "45658.5"], ["2024-12-31", "2025-01-01 12:00"]),
        (["202412", "202501"], ["2024-12-01", "2025-01-01"]),
        (["202452", "202501"], ["2024-12-23", "2024-12-30"]),
        (["2025-W01"], ["2024-12-30"]),
        (["1/13/2024 1:30 PM", "1/13/2024 14:30"], ["2024-01-13 13:30", "2024-01-13 14:30"]),
        (["2024-03-31 00:00+01:00", "2024-04-01 00:00+02:00"], ["2024-03-31", "2024-04-01"]),
        (["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], ["2024-03-31 00:00Z", "2024-03-31 01:00Z"]),
    ],
)
def test_dates(cells, expected):
    assert list(parse_dates(column(*cells), Dialect())) == list(map(pd.Timestamp, expected))


def test_day_and_month_are_never_swapped_in_silence():
    with pytest.raises(InputError, match="--dayfirst or --monthfirst"):
        parse_dates(column("01/01/2024", "01/02/2024"), Dialect())
    with pytest.raises(InputError, match="not a date"):
        parse_dates(column("13/01/2024", "01/14/2024"), Dialect())
    with pytest.raises(InputError, match=r"01/13/2024.*day first"):
        parse_dates(column("01/02/2024", "01/13/2024"), Dialect(dayfirst=True))


@pytest.mark.parametrize("pattern", ["%y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%y", "%y-%m", "%b %y"])
def test_months_are_read_in_the_one_order_that_makes_a_calendar(pattern):
    months = pd.date_range("2023-01-01", periods=24, freq="MS")
    assert list(parse_dates(column(*months.strftime(pattern)), Dialect())) == list(months)


def test_dates_that_make_a_calendar_either_way_are_asked_about():
    with pytest.raises(InputError, match="year first"):
        parse_dates(column(*pd.date_range("2024-01-01", periods=12, freq="MS").strftime("%y.%m.%d")), Dialect())
    with pytest.raises(InputError, match="not a date"):
        parse_dates(column(*pd.date_range("2024-01-01", periods=90).strftime("%b-%d")), Dialect())


def test_one_file_settles_the_next():
    dialect = Dialect()
    parse_dates(column("12/31/2024"), dialect)
    assert parse_dates(column("01/02/2025"), dialect)[0] == pd.Timestamp("2025-01-02")


@pytest.mark.parametrize(
    ("cell", "pattern", "expected"),
    [("29221", "serial", "1980-01-01"), ("202402", "%Y%m", "2024-02-01"), ("202402", "%G%V", "2024-01-08")],
)
def test_digits_that_may_be_dates_need_a_format(cell, pattern, expected):
    with pytest.raises(InputError, match="--date-format"):
        parse_dates(column(cell), Dialect())
    assert parse_dates(column(cell), Dialect(date_format=pattern))[0] == pd.Timestamp(expected)
    assert parse_dates(column(cell), Dialect(date_format="steps"))[0] == int(cell)


def test_small_whole_numbers_are_steps():
    assert list(parse_dates(column("1", 2.0, "2024"), Dialect())) == [1, 2, 2024]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "0.123"], [1.234, 0.123]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1\u202f234,5", "1'234", "\u22123", "1E3"], [1234.5, 1234, -3, 1000]),
        (["$4.50", "3 €", "95%"], [4.5, 3, 95]),
        (["(123)", "123-", "-$1200", "CHF 5", "$ -", "($1,234.50)"], [-123, -123, -1200, 5, 0, -1234.5]),
        (["950", "1,200"], [950, 1200]),
        ([1.234, "2"], [1.234, 2]),
    ],
)
def test_numbers(cells, expected):
    assert list(parse_numbers(column(*cells), Dialect())) == expected


def test_a_mark_that_could_be_either_is_refused():
    for cell in ("1,234", "1.234"):
        with pytest.raises(InputError, match="--decimal"):
            parse_numbers(column(cell, "987"), Dialect())
    assert parse_numbers(column("1.234", separator=","), Dialect())[0] == 1.234


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=4),
    st.sampled_from([".0f", ",.0f", ".3f", ",.2f", ",.3f"]),
    st.booleans(),
)
def test_a_number_is_read_rightly_or_refused(thousandths, style, comma):
    written = [format(value / 1000, style) for value in thousandths]
    cells = [text.translate(str.maketrans(".,", ",.")) if comma else text for text in written]
    try:
        numbers = parse_numbers(column(*cells), Dialect())
    except InputError as error:
        assert "--decimal" in str(error)
    else:
        assert list(numbers) == [float(text.replace(",", "")) for text in written]


def test_further_columns_find_their_roles(read, tmp_path):
    wide = CLEAN.rename(columns={"unique_id": "Item", "ds": "Date", "y": "Sales"}).assign(
        Department=np.repeat(list("aabbc"), 5),
        Description=np.repeat(list("vwxyz"), 5),
        Currency="EUR",
        Revenue=range(25),
        Promo=[True, False] * 12 + [True],
    )
    (tmp_path / "plan.csv").write_text("date,promo,department\n2025-01-03,true,a\n")
    frame = read(wide.to_csv(index=False), future=tmp_path / "plan.csv")
    assert list(frame) == ["item", "date", "sales", "department", "promo"]
    assert (read.layout.static, read.layout.dynamic) == (["department"], ["promo"])
    assert list(frame["promo"][:2]) == [1, 0]


@pytest.mark.parametrize("name", list(CLEAN))
def test_one_unusual_name_is_found_by_elimination(read, name):
    renamed = CLEAN.replace({"001": "a", "01": "b"}).rename(columns={name: "foo"})
    pd.testing.assert_frame_equal(read(renamed.to_csv(index=False)), renamed)


def test_text_follows_the_time_zone_of_an_earlier_parquet_file(read, tmp_path):
    zoned, dialect = CLEAN.assign(ds=CLEAN["ds"].dt.tz_localize("Europe/Paris")), Dialect()
    zoned.to_parquet(tmp_path / "sales.parquet")
    first = read(None, "sales.parquet", dialect)
    pd.testing.assert_frame_equal(read(zoned.to_csv(index=False), dialect=dialect), first)


def test_named_columns_keep_the_spelling_given(read):
    text = TEXT.replace("unique_id,ds,y", "Thing,When,How many")
    frame = read(text, id_col=["Thing"], time_col="WHEN", target_col="How many")
    assert list(frame) == ["Thing", "WHEN", "How many"]


def test_store_and_item_name_a_series_together(read):
    rows = "id,store,item,date,sales\n0,1,11,2024-01-01,5\n1,11,1,2024-01-01,6\n2,1,1,2024-01-01,7\n"
    frame = read(rows)
    assert frame["unique_id"].nunique() == 3
    back = read.layout.with_keys(frame[["unique_id", "sales"]])
    assert back.to_numpy().tolist() == [["1", "11", 5], ["11", "1", 6], ["1", "1", 7]]


def test_a_file_without_ids_is_one_series(read):
    assert list(read("date,sales\n2024-01-01,5\n2024-01-02,6\n")["unique_id"]) == ["sales", "sales"]
