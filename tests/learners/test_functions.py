"""A function as a learner, and what becomes of a learner's quantiles."""

import importlib
import inspect
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import KEYS, fitted, long_frame, sales, split, true_coverage
from saved import assert_format_2
from scipy import stats
from seeds import rng, slack

from covercast import ACI, MSCP, TSCQR, ConformalForecaster, DataWarning, InputError, NexCP
from covercast.learners import Prediction
from covercast.learners.prediction import tails_of

DF = sales(8, 90)


def recent_mean(df, h):
    ends = df.groupby("unique_id").agg(ds=("ds", "max"), m=("y", lambda y: y.tail(14).mean())).reset_index()
    return pd.concat([ends.assign(ds=ends["ds"] + pd.Timedelta(step + 1, "D")) for step in range(h)])


def test_the_forecast_is_the_functions_own_and_it_never_sees_an_outcome():
    model = fitted(DF, recent_mean)
    own = recent_mean(DF, 4).sort_values(KEYS, ignore_index=True)
    assert_frame_equal(model.predict_interval(80)[[*KEYS, "m"]], own)
    for cutoff, rows in model.backtest_.to_frame().groupby("cutoff"):
        expected = rows[KEYS].merge(recent_mean(DF[DF["ds"] <= cutoff], 4))
        np.testing.assert_allclose(rows["m"], expected["m"])


def test_it_gets_the_kind_of_frame_that_the_user_has(tmp_path):
    def in_polars(df, h, X_df=None):
        assert X_df is None
        return pl.from_pandas(recent_mean(df.to_pandas(), h))

    model = fitted(pl.from_pandas(DF), in_polars)
    assert_frame_equal(model.predict_interval().to_pandas(), fitted(DF, recent_mean).predict_interval())
    model.save(tmp_path / "m.zip")
    assert_format_2(tmp_path / "m.zip")


def test_a_large_panel_costs_a_few_forecasts_of_it_in_few_calls():
    asked = []

    def counting(df, h):
        asked.append(df["unique_id"].nunique())
        return recent_mean(df, h)

    fitted(sales(1000, 60), counting)
    assert sum(asked) <= 2.2 * 1000
    assert len(asked) <= 30


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda df: df, r"takes \(df, h, X_df=None\)"),
        (lambda df, h: np.zeros(h), "must be a frame"),
        (lambda df, h: recent_mean(df, h - 1), "has no row for"),
        (lambda df, h: pd.concat([recent_mean(df, h)] * 2), "duplicate rows"),
        (lambda df, h: recent_mean(df, h)[KEYS], "no column of forecasts"),
        (lambda df, h: recent_mean(df, h).assign(m=np.nan), "no forecast"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(InputError, match=message):
        fitted(DF, function)


def test_tails_are_the_deviations_of_a_normal_law_on_each_side():
    point, z = np.full((1, 1), 10.0), stats.norm.ppf
    quantiles = {q: point + z(q) * (2 if q < 0.5 else 5) for q in (0.01, 0.2, 0.7, 0.9)}
    np.testing.assert_allclose(tails_of(Prediction(point, quantiles)).ravel(), [2, 5])
    np.testing.assert_allclose(tails_of(Prediction(point, {0.9: quantiles[0.9]})).ravel(), [5, 5])
    assert tails_of(Prediction(point)) is None


N_SERIES, LENGTH = 40, 160
DEVIATION = long_frame(np.exp(rng(1).uniform(-1, 1.5, (N_SERIES, LENGTH)))).rename(columns={"y": "deviation"})
NOISY = DEVIATION[KEYS].assign(y=100 + DEVIATION["deviation"] * rng(2).normal(size=len(DEVIATION)))
PAST, COMING = split(NOISY, 4)


def knows_the_spread(df, h):
    """It alone knows each date's deviation, but it gives half of it, and stops at its deciles."""
    rows = recent_mean(df, h)[KEYS].merge(DEVIATION)
    half = stats.norm.ppf(0.9) * rows.pop("deviation") / 2
    return rows.assign(**{"m": 100.0, "m-q-10": 100 - half, "m-q-90": 100 + half})


@pytest.mark.parametrize("method", [MSCP(), TSCQR(), NexCP(), ACI()], ids=lambda each: type(each).__name__)
def test_quantiles_shape_the_spread_and_their_level_and_tails_are_corrected(method):
    model = fitted(PAST, knows_the_spread, method=method)
    result = model.predict_interval([80, 98]).merge(DEVIATION)
    width, law = result["m-hi-80"] - result["m-lo-80"], stats.norm(100, result["deviation"])
    assert np.corrcoef(width, result["deviation"])[0, 1] > 0.95
    for level in (80, 98):
        # Recency weights and trackers rest on the latest outcomes, so count no more than a tenth of them.
        assert true_coverage(result, law, level).mean() == pytest.approx(level / 100, abs=slack(level / 100, 300))


def test_quantiles_that_are_noise_are_left_out():
    def guessing(df, h):
        rows = recent_mean(df, h).assign(m=100.0)
        half = np.exp(rng(len(df)).normal(0, 2, len(rows)))
        return rows.assign(**{"m-q-10": 100 - half, "m-q-90": 100 + half})

    steady = long_frame(100 + rng(3).normal(size=(N_SERIES, LENGTH)))
    without = fitted(steady, lambda df, h: guessing(df, h)[[*KEYS, "m"]])
    assert_frame_equal(fitted(steady, guessing).predict_interval(), without.predict_interval())


def test_a_planners_value_is_not_sized_by_the_learners_quantiles():
    forecast = fitted(PAST, knows_the_spread, method=TSCQR()).predict_distribution()
    low = forecast.adjust(COMING[KEYS].assign(value=101.0)).explain()
    assert abs(np.corrcoef(low["spread"], COMING.merge(DEVIATION)["deviation"])[0, 1]) < 0.5


def test_named_pairs_reach_totals_adjustments_and_groups():
    def ends(df, h):
        rows = recent_mean(df, h)
        return rows[KEYS].assign(low=0.8 * rows["m"], high=1.2 * rows["m"])

    for combine in (False, True):
        model = ConformalForecaster(ends, 4, method=TSCQR({80: ("low", "high")}), combine=combine).fit(DF)
        forecast = model.predict_distribution()
        changed = forecast.adjust(pd.DataFrame({"unique_id": ["s000"], "value": 50.0}))
        assert changed.total().point[0] == pytest.approx(200)
        assert forecast.total(4, by="all").point.item() == pytest.approx(forecast.point.sum(), rel=0.05)


def test_a_series_that_the_function_leaves_out_gets_its_recent_mean_and_a_label():
    def needs_a_month(df, h):
        return recent_mean(df[df.groupby("unique_id")["y"].transform("size") >= 30], h)

    young = DF[DF["unique_id"] == "s007"].tail(20).assign(unique_id="young")
    model = fitted(DF, needs_a_month).update(young)
    with pytest.warns(DataWarning, match="m failed on 1 series.*young"):
        why = model.predict_distribution(h=1).explain()
    assert why.loc[why["fallback"], ["unique_id", "m"]].values.tolist() == [["young", pytest.approx(young["y"].mean())]]


def test_a_third_parameter_of_its_own_keeps_its_default_and_ids_are_plain():
    def windowed(df, h, window=14):
        assert window == 14 and df["unique_id"].dtype == object
        return recent_mean(df, h)

    df = sales(8, 90, features=True).astype({"unique_id": "category"})
    result = fitted(df, windowed).predict_interval(X_df=split(sales(8, 94, features=True), 4)[1])
    np.testing.assert_allclose(
        result["m"][::4], df.groupby("unique_id", observed=True)["y"].apply(lambda y: y[-14:].mean())
    )


def test_a_function_that_changes_under_a_saved_model_is_noticed(tmp_path, monkeypatch):
    def define(column):
        source = inspect.getsource(recent_mean).replace(" m=", f" {column}=")
        (tmp_path / "edited.py").write_text(f"import pandas as pd\n{source}")
        monkeypatch.delitem(sys.modules, "edited", raising=False)
        return importlib.import_module("edited").recent_mean

    monkeypatch.syspath_prepend(tmp_path)
    fitted(DF, define("m")).save(tmp_path)
    define("renamed")
    with pytest.warns(DataWarning, match="edited since fit"), pytest.raises(InputError, match=r"now \['renamed'\]"):
        ConformalForecaster.load(tmp_path).predict_interval()
