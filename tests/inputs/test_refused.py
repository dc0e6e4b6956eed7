"""Bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from panels import boosted, fitted, linear, sales, split
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from covercast import ACI, MSCP, PID, ConformalForecaster, InputError, NexCP

TRAIN, TEST = split(sales(features=True), 4)


def changed(df, column, value, row=12):
    df = df.astype({column: object if value is None else float if column == "y" else df[column].dtype})
    df.loc[df.index[row], column] = value
    return df


@pytest.fixture(scope="module")
def model():
    return fitted(TRAIN, static_features=["store"])


@pytest.mark.parametrize(
    ("df", "message"),
    [
        (pd.concat([TRAIN, TRAIN.iloc[[12]]]), r"duplicate.*s000, 2023-01-13"),
        (changed(TRAIN, "unique_id", None), r"unique_id.*null in rows 12"),
        (changed(TRAIN, "ds", pd.NaT), r"ds.*empty in rows \[12\]"),
        (changed(TRAIN, "y", np.nan), r"'y'.*missing or infinite.*s000, 2023-01-13"),
        (changed(TRAIN, "y", np.inf), r"'y'.*missing or infinite.*s000, 2023-01-13"),
        (TRAIN.assign(y="many"), r"'y'.*must hold numbers"),
        (TRAIN.drop(index=12), r'missing dates.*s000, 2023-01-13.*gaps="zero"'),
        (changed(TRAIN, "store", 9), r"'store' is static but changes.*s000"),
        (TRAIN.drop(columns="y"), r"lacks the columns \['y'\]"),
        (TRAIN.iloc[:0], "has 0 rows"),
        (TRAIN.groupby("unique_id").head(9), "too short"),
        (TRAIN.to_numpy(), "pandas or Polars"),
    ],
)
def test_bad_history(df, message):
    with pytest.raises(InputError, match=message):
        fitted(df, static_features=["store"])


@pytest.mark.parametrize("gaps", ["error", "zero"])
@pytest.mark.parametrize(
    ("given", "real"), [("ME", "MS"), ("W", "W-MON"), ("D", "W-MON"), ("D", "MS"), ("MS", "D"), (1, "D")]
)
def test_a_wrong_frequency_names_the_right_one(given, real, gaps):
    with pytest.raises(InputError, match=f"has the frequency '{real}'"):
        fitted(sales(times=pd.date_range("2001", periods=90, freq=real)), linear(given), gaps=gaps)


def test_a_text_feature_that_the_regressor_cannot_read():
    df = TRAIN.assign(store="store " + TRAIN["store"].astype(str))
    with pytest.raises(InputError, match=r"drop_auxiliary_columns=\['store'\]"):
        fitted(df)
    totals = (
        fitted(df, linear(drop_auxiliary_columns=["store"]))
        .predict_distribution(X_df=TEST.drop(columns="store"))
        .total(4, "store")
    )
    assert totals.to_frame()["store"].tolist() == ["store 0", "store 1"]


def test_a_category_of_another_type():
    model = fitted(TRAIN.astype({"promo": str}), boosted())
    with pytest.raises(InputError, match=r"'promo'.*not of the same type"):
        model.predict_interval(X_df=TEST)


def test_a_mistyped_year_is_not_filled():
    with pytest.raises(InputError, match=r"2203-01-13.*mistyped"):
        fitted(changed(TRAIN, "ds", pd.Timestamp("2203-01-13")), gaps="zero")
    night = changed(split(TEST, 4)[1].groupby("unique_id").head(1), "ds", pd.Timestamp("2023-08-28"), 0)
    with pytest.raises(InputError, match=r"2023-08-28.*mistyped"):
        fitted(TRAIN, gaps="zero").update(night)


def test_a_missing_feature_in_an_update(model):
    with pytest.raises(InputError, match=r"'price' of df is missing at \(s000"):
        model.update(TEST.assign(price=np.nan))


@pytest.mark.parametrize(
    ("X_df", "message"),
    [
        (None, r"X_df is needed.*\['price', 'promo'\]"),
        (TEST.iloc[1:], r"missing rows for \(s000, 2023-03-28\)"),
        (TEST.drop(columns="promo"), r"lacks the columns \['promo'\]"),
        (TEST.assign(ds=TEST["ds"] + pd.Timedelta(1, "D")), r"missing rows for \(s000, 2023-03-28\)"),
        (pd.concat([TEST, TEST.iloc[:1]]), "duplicate rows"),
        (changed(TEST, "price", np.nan, 0), r"'price' of X_df is missing at \(s000"),
        (TEST.assign(store=7), "'store' is static but changes"),
        (TEST.assign(unique_id=1), "not of the same type"),
    ],
)
def test_bad_future_features(model, X_df, message):
    with pytest.raises(InputError, match=message):
        model.predict_interval(X_df=X_df)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0.9}, r"Did you mean 90\?"),
        *(({"level": [80, level]}, "percentage") for level in (0, 100, -5, np.nan)),
        ({"level": "high"}, "list of numbers"),
        ({"h": 5}, "from 1 to 4"),
        ({"h": 0}, "from 1 to 4"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(InputError, match=message):
        model.predict_interval(X_df=TEST, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 10**6}, "horizon must be.*1,000"),
        ({"n_windows": 500}, "too short"),
        ({"step_size": 0}, "step_size"),
        ({"gaps": "fill"}, "gaps must be"),
        ({"minimum": "zero"}, "minimum must be"),
        ({"learner": LinearRegression()}, "MLForecast or a StatsForecast"),
        ({"method": "aci"}, "must be an engine"),
        ({"method": MSCP(scale="std")}, "scale must be"),
        ({"method": MSCP(pool=["region"])}, "'region' is not a static column"),
        ({"method": NexCP(decay=1.5)}, "decay"),
        ({"method": NexCP(decay=0)}, "decay must be above 0"),
        ({"method": ACI(gamma="fast")}, "gamma must be a number from 0 to 1"),
        ({"method": PID(learning_rate=None)}, "learning_rate must be a number"),
        ({"method": ACI(PID())}, "adaptive itself"),
        ({"method": PID(state="item")}, "state must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        fitted(TRAIN, **options)


def test_an_unknown_keyword_and_an_unfitted_model():
    model = ConformalForecaster(linear(), 4)
    with pytest.raises(InputError, match=r"static_feature.*max_horizon"):
        model.fit(TRAIN, static_feature=["store"])
    with pytest.raises(NotFittedError, match="call fit"):
        model.predict_interval()
