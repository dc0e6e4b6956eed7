"""Explaining a forecast, adjusting it, and adding up a later window."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import KEYS, coverage_slack, fitted, n_outcomes, numbers, sales, sales_law, split, true_coverage
from scipy.stats import poisson
from seeds import seed

from covercast import MSCP, evaluate, newsvendor
from covercast.errors import InputError

TRAIN, TEST = split(sales(40, 146, features=True), 6)


@pytest.fixture(scope="module", params=[False, True], ids=["wrapped", "combined"])
def model(request):
    return fitted(TRAIN, horizon=6, static_features=["store"], combine=request.param)


@pytest.fixture(scope="module")
def forecast(model):
    return model.predict_distribution(X_df=TEST)


def test_an_explanation_rebuilds_the_bounds(model, forecast):
    for each in (forecast, forecast.total(), forecast.total((3, 5), by="store")):
        rows, law = each.explain(), each.distribution
        np.testing.assert_array_equal(rows["m"], each.point)
        weights = rows.filter(like="weight-")
        np.testing.assert_allclose(weights.sum(axis=1), 1)
        assert (weights >= -1e-6).all(axis=None)
        upper = rows["centre"] + rows["spread-above"] * law.pools.quantile(law.pool, 0.9)
        np.testing.assert_allclose(upper, law.ppf(0.9), atol=0.501)
    rows = forecast.explain()
    assert ("weight-last-cycle" in rows) == model.combine
    np.testing.assert_allclose(
        rows["m-raw"], model.learner_.predict(6, X_df=TEST.drop(columns=["y", "store"]))["m"], 1e-5
    )
    assert rows["pool"].str.fullmatch(r"panel(, band \d of \d)?, steps? \d( to \d)?").all()
    assert set(rows["n_scores"]) <= set(model.summary()["n_scores"])


def test_an_explanation_names_a_groups_pool():
    model = fitted(TRAIN, static_features=["store"], method=MSCP("store", None))
    assert model.predict_distribution(X_df=TEST).explain()["pool"][[0, 5]].tolist() == [
        "store=0, step 1",
        "store=1, step 2",
    ]


def test_a_factor_multiplies_a_series_everything_and_leaves_the_others(forecast):
    adjusted = forecast.adjust(pl.DataFrame({"unique_id": ["s039"], "factor": [3.0]}))
    for ask in (
        lambda each: each.to_frame()[["m", "m-mean"]],
        lambda each: each.interval(80, joint=True).filter(like="80"),
        lambda each: each.sample(3, seed=seed()).filter(like="sample"),
        lambda each: each.total((2, 5)).ppf([0.1, 0.9]).filter(like="q-"),
        lambda each: newsvendor(each.total(4), 4, 1)[["order"]],
    ):
        before, after = (ask(each).to_numpy().reshape(40, -1) for each in (forecast, adjusted))
        np.testing.assert_allclose(after[:-1], before[:-1], atol=1e-9)
        # Each was rounded to a whole unit.
        np.testing.assert_allclose(after[-1], 3 * before[-1], atol=2)


@pytest.mark.parametrize("column", ["factor", "value"])
def test_a_closed_date_is_certainly_nothing(forecast, column):
    closed = forecast.adjust(pd.DataFrame({"ds": TEST["ds"].unique()[:2], column: 0}))
    assert (numbers(closed.ppf(0.99)).reshape(40, 6)[:, :2] == 0).all()
    for by in (None, "all"):
        assert (newsvendor(closed.total(2, by), 99, 1)["order"] == 0).all()
    rest, whole = forecast.total((3, 6)).distribution, closed.total().distribution
    assert whole.ppf(0.9).sum() == pytest.approx(rest.ppf(0.9).sum(), rel=0.04)


def test_a_value_is_the_forecast_and_reaches_totals_and_groups(forecast):
    change = TEST[KEYS].iloc[[1]].assign(value=400)
    adjusted, added = forecast.adjust(change), 400 - forecast.point[1]
    row = adjusted.interval(80).iloc[1]
    assert row["m"] == 400
    # No narrower than a Poisson count, nor as wide as the item's own errors in proportion.
    assert 100 < row["m-lo-80"] < 385 < 415 < row["m-hi-80"] < 700
    assert adjusted.explain()["adjustment"].sum() == pytest.approx(added)
    for options in ({}, {"by": "all"}, {"steps": 3, "by": "store"}):
        before, after = forecast.total(**options), adjusted.total(**options)
        assert (after.point - before.point).sum() == pytest.approx(added)
        assert (after.distribution.mean() - before.distribution.mean()).sum() == pytest.approx(added, rel=0.25)
    assert adjusted.adjust(change.rename(columns={"value": "factor"}).assign(factor=0.5)).point[1] == 200
    assert forecast.point[1] < 10


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"unique_id": ["nobody"], "factor": 2}, "match no row"),
        ({"unique_id": ["s001"], "ds": pd.Timestamp("2020-01-01"), "factor": 2}, "match no row"),
        ({"unique_id": ["s001", "s001"], "factor": 2}, "duplicate"),
        ({"unique_id": ["s001"], "factor": -1}, "at least 0"),
        ({"unique_id": ["s001"], "factor": 2, "value": 3}, "either"),
        ({"unique_id": ["s001"], "factor": np.nan}, "either"),
        ({"unique_id": ["s001"], "lift": 2}, "'factor' or 'value'"),
        ({"unique_id": ["s001"], "date": TEST["ds"].min(), "factor": 2}, "'ds'"),
    ],
)
def test_an_unusable_adjustment_is_named(forecast, table, cause):
    with pytest.raises(InputError, match=cause):
        forecast.adjust(pd.DataFrame(table))


def test_a_total_cannot_be_adjusted(forecast):
    with pytest.raises(InputError, match="is a total"):
        forecast.total().adjust(pd.DataFrame({"unique_id": ["s001"], "factor": 2}))


def test_a_later_window_is_its_own_total(model, forecast):
    window = forecast.total(steps=(3, 5))
    np.testing.assert_allclose(window.point, forecast.point.reshape(40, 6)[:, 2:5].sum(axis=1))
    later = TEST[TEST["ds"].isin(TEST["ds"].unique()[2:5])]
    np.testing.assert_array_equal(window.realised(later), later.groupby("unique_id")["y"].sum())
    rows = window.interval(90)
    assert (rows["ds"] == later["ds"].max()).all()
    pd.testing.assert_frame_equal(forecast.total(range(3, 6)).interval(90), rows)
    pd.testing.assert_frame_equal(forecast.total((1, 4)).interval(90), forecast.total(4).interval(90))
    inside = true_coverage(rows, poisson(sales_law(later, 40).mean().reshape(40, 3).sum(axis=1)), 90)
    # Whole bounds hold a few points more.
    assert inside.mean() == pytest.approx(0.92, abs=0.02 + coverage_slack(0.9, n_outcomes(model) / 3, inside))
    assert evaluate(window, TEST, level=90)["n"].tolist() == [40]
    assert np.isfinite(numbers(window.sample(2))).all()


@pytest.mark.parametrize("steps", [(4, 3), (0, 3), (2, 7), (1.5, 3), (1, 2, 3), range(1, 6, 2)])
def test_an_unusable_window_is_refused(forecast, steps):
    with pytest.raises(InputError, match="step"):
        forecast.total(steps)


@pytest.mark.parametrize("options", [{"by": "all"}, {"by": "store"}, {"by": "store", "steps": 6}])
def test_a_groups_mean_is_the_sum_of_its_items_means(forecast, options):
    items = forecast.total(options["steps"]) if "steps" in options else forecast
    assert forecast.total(**options).distribution.mean().sum() == pytest.approx(items.distribution.mean().sum(), 1e-3)


def test_no_adjustments_change_nothing(forecast):
    same = forecast.adjust(pd.DataFrame({"unique_id": [], "ds": [], "factor": []}))
    pd.testing.assert_frame_equal(same.interval(), forecast.interval())
