"""A feature means the same whatever type holds it, and whatever its labels are called."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from panels import boosted, fitted, linear, numbers, sales, split
from statsforecast import StatsForecast
from statsforecast.models import ARIMA

DF = sales(6, 100, features=True, counts=False).round({"y": 2})
TEXT = DF.assign(
    store="store " + DF["store"].astype(str),
    promo=np.where(DF["promo"], "shelf", np.where(DF["price"] < 1.3, "leaflet", "none")),
)


def forecast(df, learner, convert=lambda table: table):
    """Through `fit`, an update that brings a new series, and `X_df`."""
    rest, future = split(df, 4)
    history = split(rest[rest["unique_id"] != "s005"], 3)[0]
    model = fitted(convert(history), learner, n_windows=8).update(convert(rest.drop(history.index)))
    totals = model.predict_distribution(X_df=convert(future)).total(by="store").ppf(0.8)
    return numbers(model.predict_interval(80, X_df=convert(future))), np.asarray(totals[totals.columns[-1]])


def assert_same(found, expected):
    for each, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(each, other, rtol=1e-9)


def decimals(table):
    return table.assign(**{name: [Decimal(str(value)) for value in table[name]] for name in ("y", "price", "store")})


@pytest.mark.parametrize(
    "convert",
    [
        decimals,
        lambda table: decimals(table).astype({"price": pd.ArrowDtype(pa.decimal128(8, 2))}),
        lambda table: pl.from_pandas(table).with_columns(pl.col("price", "y").cast(pl.String).cast(pl.Decimal(8, 2))),
        lambda table: table.astype({"price": object, "promo": object, "y": object}),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.convert_dtypes(),
    ],
    ids=["objects", "arrow", "polars", "floats as objects", "arrow floats", "nullable"],
)
def test_decimals_and_other_holders_of_numbers_are_numbers(convert):
    assert_same(forecast(DF, linear(), convert), forecast(DF, linear()))


@pytest.mark.parametrize(
    "dtype",
    [
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.large_string()),
        pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
        "string[pyarrow]",
        "string",
    ],
    ids=str,
)
def test_text_in_any_type_is_text(dtype):
    def convert(table):
        return table.astype(dict.fromkeys(["unique_id", "store", "promo"], dtype))

    assert_same(forecast(TEXT, boosted(), convert), forecast(TEXT, boosted()))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_renaming_a_label_changes_nothing(dtype):
    renamed = TEXT.replace({"promo": {"none": "a regular day", "leaflet": "weekly leaflet"}})
    assert_same(*(forecast(each.astype({"promo": dtype}), boosted()) for each in (TEXT, renamed)))


def test_renaming_text_changes_nothing_for_statsforecast():
    learner, renamed = StatsForecast([ARIMA(alias="m")], "D"), TEXT.replace({"promo": {"none": "a regular day"}})
    assert_same(*(forecast(each, learner) for each in (TEXT, renamed)))
