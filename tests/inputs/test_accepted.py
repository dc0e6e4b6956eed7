"""Messy input that must give the right result."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import AutoSeasonalityAndDifferences, Differences, LocalStandardScaler
from pandas.testing import assert_frame_equal
from panels import (
    KEYS,
    boosted,
    coverage_slack,
    fitted,
    linear,
    long_frame,
    n_outcomes,
    numbers,
    sales,
    sales_law,
    split,
    trees,
    true_coverage,
)
from seeds import seed
from sklearn.linear_model import LinearRegression
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, Naive, SeasonalNaive

from covercast import MSCP, ConformalForecaster, TooFewScoresWarning, infer_frequency, newsvendor


def shuffled(df):
    return df.sample(frac=1, random_state=1)[list(df.columns[::-1])]


@pytest.mark.parametrize("learner", [boosted(), StatsForecast([Naive(alias="m")], "D")], ids=["ml", "stats"])
def test_row_and_column_order_do_not_matter(learner):
    train, test = split(sales(features=True), 4)
    model, other = (fitted(df, learner, static_features=["store"]) for df in (train, shuffled(train)))
    assert_frame_equal(model.predict_interval(X_df=test), other.predict_interval(X_df=shuffled(test)))
    assert_frame_equal(model.evaluate(test), other.evaluate(shuffled(test)))


@pytest.mark.parametrize(
    "dress",
    [
        lambda ids: ids.astype(str),
        lambda ids: ids.astype("string"),
        lambda ids: ids.astype("int16"),
        lambda ids: ids.astype(pd.CategoricalDtype([10, 7, 2, 1])),
        lambda ids: ids.astype(str).astype(pd.CategoricalDtype(["2", "unused", "10", "1"])),
    ],
)
def test_id_dtypes_give_the_same_numbers_in_the_learners_order(dress):
    df = sales(3).assign(unique_id=np.repeat([1, 2, 10], 90))
    dressed = df.assign(unique_id=dress(df["unique_id"]))
    result = fitted(dressed).predict_interval()
    assert result["unique_id"].dtype == dressed["unique_id"].dtype
    assert list(result["unique_id"]) == list(linear().fit(dressed).predict(4)["unique_id"])
    by_number = result.assign(unique_id=result["unique_id"].astype(str).astype(int)).sort_values(KEYS)
    np.testing.assert_allclose(numbers(by_number), numbers(fitted(df).predict_interval()), rtol=1e-6)


def test_ids_with_leading_zeros_stay_apart():
    df = sales(3).assign(unique_id=np.repeat(["1", "01", "001"], 90))
    assert list(fitted(df).predict_interval(h=1)["unique_id"]) == ["001", "01", "1"]


@pytest.mark.parametrize(
    "learner",
    [
        linear(),
        boosted(target_transforms=[Differences([7]), LocalStandardScaler()]),
        StatsForecast([SeasonalNaive(7, alias="m"), AutoETS(model="ANN")], "D"),
    ],
    ids=["linear", "differenced", "stats"],
)
def test_late_short_and_new_series_are_calibrated_from_the_pool(learner):
    df = sales(5)
    age = (df["ds"].max() - df["ds"]).dt.days
    train, night = split(df[age < df["unique_id"].map({"s000": 22, "s001": 2, "s002": 1}).fillna(999)], 1)
    model = fitted(train, learner)
    assert model.summary("series").set_index("unique_id").loc[["s001"], "from_pool_only"].all()
    result = model.update(night).predict_interval()
    assert result["unique_id"].nunique() == 5
    assert np.isfinite(numbers(result)).all()
    assert (result["m-hi-95"] > result["m-lo-95"]).all()
    assert model.summary()["series_from_pool_only"].min() >= 1


@pytest.mark.parametrize("scale", ["learned", "history"])
def test_items_younger_than_the_lags_are_covered(scale):
    df = sales(120, 154).sample(frac=1, random_state=0)
    train = split(df[df["unique_id"].str.endswith("0") | (df["ds"] > "2023-05-09")], 4)[0]
    learner = MLForecast({"m": trees(30)}, "D", lags=[28, 35])
    model = fitted(train, learner, method=MSCP(scale=scale))
    rows = model.predict_interval(95)
    inside = true_coverage(rows, sales_law(rows, 120), 95).reshape(120, 4).mean(axis=1)
    assert inside.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model), inside)


def test_a_new_item_too_short_to_search_for_a_season():
    train, night = split(sales(), 1)
    model = fitted(train, linear(target_transforms=[AutoSeasonalityAndDifferences(10, 1)]))
    assert np.isfinite(numbers(model.update(night[:1].assign(unique_id="new")).predict_interval())).all()


def test_a_shop_that_closed_for_a_while():
    df = sales(3, 200)
    model = fitted(df[~df["ds"].between("2023-06-01", "2023-07-12")], gaps="zero")
    assert len(model.history()) == len(df)


def test_each_series_is_forecast_from_its_own_end():
    df = sales()
    df = df[(df["unique_id"] != "s001") | (df["ds"] < "2023-03-20")]
    result = fitted(df).predict_interval()
    assert_frame_equal(result[[*KEYS, "m"]], linear().fit(df).predict(4), check_dtype=False, rtol=1e-4)


def test_flat_and_dormant_series_get_finite_bounds():
    df = sales(12, 200)
    df.loc[df["unique_id"] == "s000", "y"] = 0
    df.loc[df["unique_id"] == "s001", "y"] = 5
    df.loc[(df["unique_id"] == "s002") & (df["ds"] > "2023-01-20"), "y"] = 0
    result = fitted(df).predict_interval([95, 99.9]).set_index("unique_id")
    assert np.isfinite(numbers(result)).all()
    assert (result.loc[["s000", "s002"], "m-hi-95"] <= 3).all()
    assert ((result.loc["s001", "m-lo-95"] <= 5) & (result.loc["s001", "m-hi-95"] >= 5)).all()


@pytest.mark.parametrize("value", [0, 2.5])
def test_a_wholly_constant_panel(value):
    result = fitted(long_frame(np.full((3, 90), value))).predict_interval()
    np.testing.assert_allclose(numbers(result), value, atol=0.1)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_bounds_scale_with_the_target(factor):
    df, learner = sales(counts=False), StatsForecast([Naive(alias="m")], "D")
    scaled = fitted(df.assign(y=df["y"] * factor), learner).predict_interval()
    np.testing.assert_allclose(numbers(scaled) / factor, numbers(fitted(df, learner).predict_interval()), rtol=1e-3)


@pytest.mark.parametrize("learner", [linear(), StatsForecast([Naive(alias="m")], "D")], ids=["ml", "stats"])
def test_huge_integers_keep_their_last_digits(learner):
    df = sales(1, 200)
    result = fitted(df.assign(y=df["y"] + 10**9 + 7), learner).predict_interval(80)
    assert (np.abs(numbers(result) - (10**9 + 9)) < 10).all()
    assert (result["m-hi-80"] > result["m-lo-80"]).all()


def test_float32_targets_come_back_in_float64():
    result = fitted(sales(counts=False).astype({"y": "float32"})).predict_interval()
    assert numbers(result).dtype == np.float64


@pytest.mark.parametrize(
    ("freq", "times"),
    [
        ("D", pd.date_range(end="2023-03-28", periods=94, tz="Europe/Berlin")),
        ("D", pd.date_range(end="2023-12-01", periods=94, tz="America/New_York")),
        ("h", pd.date_range(end="2023-10-29 04:00", periods=94, freq="h", tz="Europe/Berlin")),
        ("15min", pd.date_range("2023-01-01", periods=94, freq="15min")),
        *(
            (f, pd.date_range("2001-01-01", periods=94, freq=f))
            for f in ("MS", "ME", "W-MON", "W-SUN", "B", "QS", "2D")
        ),
        *(("D", pd.date_range("2023-01-01", periods=94, unit=unit)) for unit in ("s", "ms", "us")),
        ("D", [datetime.date(2023, 1, 1) + datetime.timedelta(i) for i in range(94)]),
        (1, np.arange(94, dtype="int32")),
        (5, np.arange(94) * 5 + 3),
    ],
)
def test_calendars(freq, times, tmp_path):
    df = sales(3, 94, times=times)
    train, test = split(df, 4)
    assert infer_frequency(df) == freq or freq == infer_frequency(df).removesuffix("-JAN")
    model = fitted(split(train, 2)[0], linear(freq)).update(split(train, 2)[1])
    model.save(tmp_path / "model")
    result = ConformalForecaster.load(tmp_path / "model").predict_interval()
    assert_frame_equal(result[KEYS], test[KEYS].reset_index(drop=True))
    assert model.evaluate(test)["n"].tolist() == [12, 12]


@pytest.mark.parametrize("id_type", [pl.String, pl.Categorical, pl.Enum([f"s00{i}" for i in range(7)])])
@pytest.mark.parametrize("time_type", [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Europe/Paris")])
def test_polars_and_custom_names_come_back_in_kind(id_type, time_type):
    train, test = split(sales(features=True).astype({"store": str}), 4)
    names = {"unique_id": "sku", "ds": "day", "y": "units"}

    def dress(df):
        day = pl.col("day").cast(pl.Datetime("us")).dt.replace_time_zone(getattr(time_type, "time_zone", None))
        return pl.from_pandas(df).rename(names).with_columns(pl.col("sku").cast(id_type), day.cast(time_type))

    model = ConformalForecaster(boosted("1d", date_features=["weekday"]), 4, random_state=seed()).fit(
        dress(train), ["store"], *names.values()
    )
    result = model.predict_interval(X_df=dress(test))
    assert result.select("sku", "day").equals(dress(test).select("sku", "day"))
    assert (result.schema["sku"], result.schema["day"]) == (id_type, time_type)
    expected = fitted(train, boosted(date_features=["dayofweek"]), static_features=["store"]).predict_interval(
        X_df=test
    )
    np.testing.assert_allclose(numbers(result), numbers(expected))
    forecast = model.predict_distribution(X_df=dress(test))
    others = [model.summary(), model.evaluate(dress(test), by="store"), newsvendor(forecast.total(2, "store"), 4, 1)]
    assert all(isinstance(frame, pl.DataFrame) for frame in others)


@pytest.mark.parametrize("day", ["MS", "ME"])
def test_polars_months(day):
    train, test = (pl.from_pandas(df) for df in split(sales(times=pd.date_range("2001", periods=90, freq=day)), 4))
    assert fitted(train, linear("1mo")).predict_interval()["ds"].equals(test["ds"])


@pytest.mark.parametrize("columns", [["promo"], ["store"], ["store", "promo"]])
def test_features_of_either_kind_may_be_text(columns):
    df = sales(features=True)
    train, test = split(df[[*KEYS, "y"]].join("is " + df[columns].astype(str)), 4)
    model = fitted(train, boosted())
    assert (model.columns_.static, model.columns_.dynamic) == tuple((c,) * (c in columns) for c in ("store", "promo"))
    coded = train.astype(dict.fromkeys(columns, "category"))
    X_df = test[[*KEYS, "promo"]].astype({"promo": "category"}) if "promo" in columns else None
    theirs = boosted().fit(coded, static_features=list(model.columns_.static)).predict(4, X_df=X_df)
    np.testing.assert_allclose(model.predict_interval(X_df=test)["m"], theirs["m"], rtol=1e-6)


def test_short_h_and_fractional_levels():
    model = fitted(sales())
    result = model.predict_interval([97.5, 90.0, 94.5], h=2)
    bounds = ["lo-97.5", "lo-94.5", "lo-90", "hi-90", "hi-94.5", "hi-97.5"]
    assert list(result) == [*KEYS, "m", *(f"m-{bound}" for bound in bounds)]
    full = model.predict_interval([97.5, 90, 94.5]).groupby("unique_id").head(2)
    assert_frame_equal(result, full.reset_index(drop=True))


def test_several_direct_models_with_transforms():
    def learner():
        models = {"m": LinearRegression(), "trees": trees()}
        return MLForecast(models, "D", lags=[1, 7], target_transforms=[Differences([7]), LocalStandardScaler()])

    train = sales(40, 116)
    model = ConformalForecaster(learner(), 4, random_state=seed()).fit(train, max_horizon=4)
    theirs = learner().fit(train, max_horizon=4).predict(4)
    np.testing.assert_allclose(model.predict_interval()[["m", "trees"]], theirs[["m", "trees"]], rtol=1e-5)
    rows = model.predict_interval(95)
    for name in ("m", "trees"):
        inside = true_coverage(rows, sales_law(rows, 40), 95, name).reshape(40, 4).mean(axis=1)
        assert inside.mean() >= 0.95 - coverage_slack(0.95, n_outcomes(model), inside)
    assert model.predict_distribution(model="trees").model == "trees"


def test_counts_stay_whole_and_above_zero_until_negatives_persist():
    train, week = split(sales(), 5)
    model = fitted(train)
    forecast = model.predict_distribution()
    for values in (numbers(forecast.ppf([0.001, 0.3, 0.9])), numbers(forecast.sample(50, 0))):
        assert (values >= 0).all()
        assert (values % 1 == 0).all()
    model.update(week.assign(y=-3))
    assert model.predict_interval(99)["m-lo-99"].min() < 0


@pytest.mark.parametrize("minimum", [0, 1])
def test_a_given_minimum(minimum):
    assert fitted(sales(), minimum=minimum).predict_interval(99)["m-lo-99"].min() == minimum


def test_too_few_scores_give_infinite_bounds_unless_the_pool_can_widen():
    model = fitted(sales(counts=False), method=MSCP("series", None), n_windows=10, minimum=None)
    with pytest.warns(TooFewScoresWarning, match="39 scores"):
        result = model.predict_interval([80, 95])
    assert np.isinf(result[["m-lo-95", "m-hi-95"]]).all(axis=None)
    assert np.isfinite(result[["m-lo-80", "m-hi-80"]]).all(axis=None)
    assert np.isfinite(numbers(fitted(sales(), method=MSCP("series"), n_windows=4).predict_interval(95))).all()


def test_an_extract_without_zero_days_is_filled():
    df = sales(features=True).drop(columns="price")
    df["promo"] = (df["ds"].dt.day % 5 == 0).astype(int)
    df.loc[(df["unique_id"] == "s000") & (df["ds"] > "2023-03-20"), "y"] = 0
    train, test = split(df, 4)
    extract = train[(train["y"] > 0) | (train["ds"] == train["ds"].min())]
    assert_frame_equal(
        fitted(extract, gaps="zero").predict_interval(X_df=test), fitted(train).predict_interval(X_df=test)
    )
