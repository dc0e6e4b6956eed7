"""The same sales in every shape that people keep them, through `read_sales`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from panels import long_frame
from seeds import rng

from covercast import ConformalForecaster, InputError, infer_frequency, read_sales
from covercast.cli.writing import write_table

IDS = ["Cola", "Tea", "Total Care Mouthwash", "Water"]
MONDAYS = pd.date_range("2023-01-02", periods=30, freq="W-MON")
WEEKLY = long_frame(rng().poisson(20, (4, 30)).astype(float), MONDAYS, IDS)
WIDE = WEEKLY.pivot(index="unique_id", columns="ds", values="y").rename_axis(index="Product", columns=None)
MONTHLY = long_frame(rng(1).poisson(50, (4, 24)).astype(float), pd.date_range("2023-01-01", periods=24, freq="MS"), IDS)


@pytest.fixture
def read(tmp_path):
    def read(content, name="sales.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, "utf-8")
        return read_sales(tmp_path / name, **options)

    return read


def with_totals(wide, name="Total"):
    wide = wide.assign(Total=wide.sum(axis=1))
    return pd.concat([wide, wide.sum().to_frame(name).T]).rename_axis(wide.index.name)


SHEETS = {
    "plain": WIDE.to_csv(),
    "titled, with totals": "Weekly sales\nAll shops,2023\n\n" + with_totals(WIDE).to_csv() + "\nSource: tills\n",
    "total under another name": with_totals(WIDE, "All products").to_csv(),
    "total first": with_totals(WIDE).iloc[::-1].to_csv(),
    "subtotals": pd.concat([with_totals(WIDE[:2], "Drinks total"), with_totals(WIDE[2:], "Other total")]).to_csv(),
    "groups above their items": with_totals(WIDE, "Grand Total").pipe(
        lambda sheet: pd.concat(
            [with_totals(WIDE[:1], "Fizzy")[::-1], with_totals(WIDE[1:], "Other")[::-1], sheet[-1:]]
        ).to_csv()
    ),
    "zeros to come": WIDE.assign(**{"2023-07-31": 0, "2023-08-07": 0}).to_csv(),
    "weeks as digits": WIDE.set_axis(MONDAYS.strftime("%G%V"), axis=1).to_csv(),
    "no corner": WIDE.rename_axis(None).to_csv(),
    "unusual corner": WIDE.rename_axis("Row Labels").to_csv(),
    "german": WIDE.set_axis(MONDAYS.strftime("%d.%m.%Y"), axis=1).to_csv(sep=";", decimal=","),
    "newest first": WIDE.iloc[:, ::-1].to_csv(),
    "weeks to come": WIDE.assign(**{"2023-07-31": np.nan}).to_csv(),
    "iso weeks": WIDE.set_axis(MONDAYS.strftime("%G-W%V"), axis=1).to_csv(),
}


@pytest.mark.parametrize("text", SHEETS.values(), ids=SHEETS)
def test_dates_across_need_no_option(read, text):
    assert_frame_equal(read(text), WEEKLY)


def test_a_workbook_with_dates_across(tmp_path):
    with_totals(WIDE).to_excel(tmp_path / "sales.xlsx", startrow=2)
    assert_frame_equal(read_sales(tmp_path / "sales.xlsx"), WEEKLY)


def test_a_wide_cell_is_named_by_its_row_and_date(read):
    with pytest.raises(InputError, match=r"row 3 under 2023-01-16.*'many'"):
        read(WIDE.astype(object).mask((WIDE.index == "Tea")[:, None] & (WIDE.columns == MONDAYS[2]), "many").to_csv())


def test_numbered_columns_are_steps_and_measures_are_features(read):
    assert list(read(WIDE.set_axis([f"d_{k + 1}" for k in range(30)], axis=1).to_csv()).ds[:3]) == [1, 2, 3]
    both = pd.concat({"Sales": WIDE, "Price": 1 / (1 + WIDE)}, names=["Measure"])
    assert_frame_equal(read(both.to_csv(), dynamic=["price"]), WEEKLY.assign(price=1 / (1 + WEEKLY.y)))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (WIDE.rename(columns={MONDAYS[-1]: "2023-07-24 (prov.)"}).reset_index(), {}, "prov"),
        (WIDE.set_axis([f"W{(k + 40) % 52 + 1}" for k in range(30)], axis=1).reset_index(), {}, "do not rise"),
        (WEEKLY.rename(columns={"y": "Sales"}).assign(**{"Qty Shipped": 1}), {}, "may be money"),
        (
            WEEKLY.rename(columns={"unique_id": "Item Description"}).assign(revenue=WEEKLY.y),
            {"freq": "M"},
            "id_col item_d",
        ),
        (pd.concat([WEEKLY, WEEKLY]), {"sum": True}, "there twice"),
        (
            WEEKLY.assign(year=2023, month=WEEKLY.ds.dt.month, week=WEEKLY.ds.dt.day // 7 + 1).drop(columns="ds"),
            {},
            "within each month",
        ),
    ],
)
def test_a_file_that_would_be_misread_is_asked_about(read, table, options, cause):
    with pytest.raises(InputError, match=cause):
        read(table, **options)


def test_whole_dates_outrank_their_parts_and_a_dated_total_is_no_series(read):
    total = WEEKLY.groupby("ds", as_index=False).y.sum().assign(unique_id="TOTAL")
    rows = pd.concat([WEEKLY, total]).assign(Year=2023, Month=lambda df: df.ds.dt.month)
    assert_frame_equal(read(rows.rename(columns={"ds": "Posting Date"})), WEEKLY)


def test_items_across_take_all_or_a_list(read):
    text = with_totals(WIDE.T.rename_axis("Week")).to_csv()
    with pytest.raises(InputError, match='target_col="all"'):
        read(text)
    assert_frame_equal(read(text, target_col="all"), WEEKLY)
    assert_frame_equal(read(text, target_col=["Cola", "Tea"]), WEEKLY[:60])


@pytest.mark.parametrize(
    ("sales", "parts"),
    [
        (MONTHLY, {"Year": "%Y", "Month": "%m"}),
        (MONTHLY, {"Monat": "%B", "Jahr": "%Y"}),
        (WEEKLY, {"year": "%G", "week": "%V"}),
        (WEEKLY, {"year": "%Y", "month": "%m", "day": "%d"}),
    ],
)
def test_a_date_in_parts(read, sales, parts):
    split = sales.assign(**{name: sales.ds.dt.strftime(pattern) for name, pattern in parts.items()})
    assert_frame_equal(read(split.drop(columns="ds")), sales)


@pytest.fixture(scope="module")
def lines():
    """Eight whole weeks of order lines, with returns."""
    random = rng(2)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 56, 900), "D")
    when += pd.to_timedelta(random.integers(8 * 60, 18 * 60, 900), "min")
    items = random.choice(["A", "B", "rare"], 900, p=[0.6, 0.38, 0.02])
    rows = pd.DataFrame({"StockCode": items, "InvoiceDate": when, "Quantity": random.choice([-1, 1, 2, 6], 900)})
    return pd.concat([rows, rows[:5]]).assign(InvoiceNo=np.arange(905))


@pytest.mark.parametrize(("options", "freq"), [({"sum": True}, "D"), ({"freq": "D"}, "D"), ({"freq": "week"}, "W")])
def test_order_lines_are_summed_with_zeros_between(read, lines, options, freq):
    found = read(lines, **options).pivot(index="unique_id", columns="ds", values="y")
    expected = lines.groupby(["StockCode", pd.Grouper(key="InvoiceDate", freq=freq)]).Quantity.sum().unstack()
    expected = expected.sort_index(axis=1)
    np.testing.assert_array_equal(found, expected.fillna(0).where(expected.notna().cummax(axis=1)))
    assert list(found.columns) == list(expected.columns)


def test_repeated_rows_get_a_message_that_offers_both(read, lines):
    with pytest.raises(InputError, match=r'sum=True.*freq="W"') as error:
        read(lines)
    assert "invoiceno" not in str(error.value)
    with pytest.raises(InputError, match="keep no rhythm"):
        read(lines.drop_duplicates(["StockCode", "InvoiceDate"]), gaps="zero")
    with pytest.raises(InputError, match="exported twice"):
        read(pd.concat([WEEKLY, WEEKLY[:1]]), freq="W")
    with pytest.raises(InputError, match="id_col unique_id,channel"):
        read(pd.concat([WEEKLY.assign(channel="web"), WEEKLY.assign(channel="shop", y=1)]))


@pytest.mark.parametrize("days", [-1, 1])
@pytest.mark.parametrize(("sales", "freq"), [(WEEKLY, "W-MON"), (MONTHLY, "MS")])
def test_a_stray_date_is_named_or_moved(read, sales, freq, days):
    strayed = sales.assign(ds=sales.ds.mask(sales.ds == sales.ds[12], sales.ds[12] + pd.Timedelta(days, "D")))
    assert infer_frequency(strayed) == freq
    with pytest.raises(InputError, match=f'{strayed.ds[12]:%Y-%m-%d}.*freq="{freq}"'):
        read(strayed, gaps="zero")
    with pytest.raises(InputError, match=f"{strayed.ds[12]:%Y-%m-%d}"):
        ConformalForecaster("auto", 2, gaps="zero").fit(strayed)
    assert_frame_equal(read(strayed, freq=freq), sales)
    assert_frame_equal(read(strayed, freq=freq[0]), sales)


def test_weekly_series_on_different_weekdays_share_their_weeks(read):
    earlier = pd.to_timedelta(np.repeat([0, 2, 3, 6], 30), "D")
    assert_frame_equal(read(WEEKLY.assign(ds=WEEKLY.ds - earlier)), WEEKLY)


def test_business_month_ends(read):
    ends = MONTHLY.assign(ds=np.tile(pd.date_range("2023-01-01", periods=24, freq="BME"), 4))
    assert_frame_equal(read(ends), ends)
    assert_frame_equal(read(ends, freq="ME"), ends.assign(ds=ends.ds + pd.offsets.MonthEnd(0)))


@pytest.mark.parametrize(("name", "sense"), [("in_stock.csv", False), ("not_in_stock.csv", True), ("flags.csv", True)])
@pytest.mark.parametrize("across", ["dates", "items"])
def test_wide_stockouts_and_a_table_of_items(read, tmp_path, name, sense, across):
    flags = (WIDE < 15) == sense
    (flags if across == "dates" else flags.T.rename_axis("ds")).rename_axis(index={"Product": "unique_id"}).to_csv(
        tmp_path / name
    )
    pd.DataFrame({"unique_id": IDS[::-1], "Aisle": list("bbaa"), "Name": IDS}).to_csv(tmp_path / "items.csv")
    found = read(WEEKLY, stockouts=tmp_path / name, items=tmp_path / "items.csv")
    assert list(found.stockout) == list(WEEKLY.y < 15) and list(found.aisle) == list("a" * 60 + "b" * 60)


def test_a_sheet_of_flags_that_are_mostly_true_is_asked_about(read, tmp_path):
    (WIDE > 15).rename_axis("unique_id").to_csv(tmp_path / "flags.csv")
    with pytest.raises(InputError, match="in stock or out of it"):
        read(WEEKLY, stockouts=tmp_path / "flags.csv")


AWKWARD = st.text(st.sampled_from("aZ09 ,;|\t\r\n\"'=+-@#é€牛_x"), min_size=1, max_size=6).filter(
    lambda x: x == x.strip()
)


@settings(max_examples=60)
@given(
    st.lists(
        AWKWARD | st.sampled_from(["Total", "NA", "001", "1.0", "2024-01-01", "True"]),
        min_size=1,
        max_size=4,
        unique=True,
    ),
    st.sampled_from(["h", "D", "W-FRI", "MS"]),
    st.sampled_from([".csv", ".tsv", ".xlsx", ".parquet"]),
    st.sampled_from([1, 0.001, 1000.5]),
)
def test_any_table_that_we_write_reads_back_the_same(tmp_path_factory, ids, freq, suffix, unit):
    values = (unit * rng().integers(1, 2000, (len(ids), 5))).round(3)
    table = long_frame(values.astype(float), pd.date_range("2024-01-01", periods=5, freq=freq), sorted(ids))
    write_table(table, path := tmp_path_factory.mktemp("written") / f"table{suffix}")
    assert_frame_equal(read_sales(path), table)
