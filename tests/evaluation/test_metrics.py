import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import fitted, sales, split
from scipy.stats import norm
from utilsforecast import losses
from utilsforecast.evaluation import evaluate as nixtla_evaluate
from utilsforecast.plotting import plot_series

from covercast import InputError, evaluate

ACTUALS = pd.DataFrame({"unique_id": list("aabb"), "ds": [1, 2, 1, 2], "y": [0, 2, 4, 9], "aisle": list("xxyy")})
BOUNDS = ACTUALS[["unique_id", "ds"]].assign(**{"m-lo-80": 2.0, "m-hi-80": 4.0})


def test_scores_by_hand():
    row = evaluate(BOUNDS, ACTUALS[::-1]).iloc[0]
    assert row[["coverage", "miss_below", "miss_above", "width", "n"]].tolist() == [0.5, 0.25, 0.25, 2, 4]
    assert row["interval_score"] == pytest.approx(2 + 10 * (2 + 5) / 4)
    assert row["pinball"] == pytest.approx((1.8 + 0.4 + 0.2 + 0.2 + 0.7 + 4.5) / 8)


@pytest.mark.parametrize(
    ("by", "column"), [("step", "step"), ("series", "unique_id"), ("date", "ds"), ("aisle", "aisle")]
)
def test_groups(by, column):
    result = evaluate(BOUNDS[::-1], ACTUALS, by)
    assert result["miss_below"].tolist() == [0.5, 0]
    assert result[column].is_monotonic_increasing
    assert_frame_equal(evaluate(pl.from_pandas(BOUNDS), pl.from_pandas(ACTUALS), by).to_pandas(), result)


def test_crps_of_normal_bounds():
    z = (ACTUALS["y"] - 3) / 2
    bounds = {
        f"m-{s}-{v}": 3 + sign * 2 * norm.ppf(0.5 + v / 200) for v in (80, 95) for s, sign in (("lo", -1), ("hi", 1))
    }
    exact = 2 * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    np.testing.assert_allclose(evaluate(ACTUALS.assign(**bounds))["crps"], exact.mean(), rtol=0.01)


@pytest.mark.parametrize(
    ("predictions", "actuals", "message"),
    [
        (BOUNDS, ACTUALS.iloc[1:], r"missing rows for \(a, 1\)"),
        (BOUNDS, pd.concat([ACTUALS, ACTUALS.iloc[3:]]), r"duplicate rows for \(b, 2\)"),
        (BOUNDS, ACTUALS.assign(y=np.nan), "missing or infinite"),
        (BOUNDS.drop(columns="m-hi-80"), ACTUALS, "no pair of columns"),
    ],
)
def test_refusals(predictions, actuals, message):
    with pytest.raises(InputError, match=message):
        evaluate(predictions, actuals)


def test_our_frames_work_in_utilsforecast():
    train, test = split(sales(), 4)
    model = fitted(train)
    intervals = model.predict_interval()
    theirs = nixtla_evaluate(intervals.merge(test), [losses.coverage], level=[80, 95], agg_fn="mean")
    np.testing.assert_allclose(theirs["m"], model.evaluate(test)["coverage"])
    assert_frame_equal(
        *(each.drop(columns="crps") for each in (model.evaluate(test, by="step"), evaluate(intervals, test, "step")))
    )
    assert all(len(axes.collections) == 2 for axes in plot_series(train, intervals, level=[80, 95]).axes)


def test_a_group_cannot_take_the_place_of_a_result_column():
    with pytest.raises(InputError, match=r"by \['level'\]"):
        evaluate(BOUNDS, ACTUALS.rename(columns={"aisle": "level"}), by="level")
