"""Which columns of a cross-validation frame a Calibrator takes for models."""

import numpy as np
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from panels import linear, sales
from scipy.stats import norm

from covercast import MSCP, TSCQR, Calibrator, backtest

DF = sales(10, 120)
CV = backtest(linear(), DF, 4, n_windows=8).to_frame()
POINTS = linear().fit(DF).predict(4)
WINDOW = CV["cutoff"].rank(method="dense").astype(int)
STEP = (CV["ds"] - CV["cutoff"]).dt.days
NAIVE = DF.set_index(["unique_id", "ds"])["y"].loc[list(zip(CV["unique_id"], CV["cutoff"], strict=True))].to_numpy()
DECILES = [n / 10 for n in range(1, 10)]


def fit(frame, method=None, **options):
    return Calibrator(method or MSCP(scale=None)).fit(frame, **options)


def with_quantiles(frame, name=str):
    table = frame.drop(columns="m")
    for q in DECILES:
        table[name(q)] = frame["m"] + 3 * norm.ppf(q)
    return table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("history", [None, DF], ids=["alone", "history"])
def test_bookkeeping_is_ignored(history):
    extra = {"fold": WINDOW - 1, "Window_ID": 9.0 - WINDOW, "h": STEP, "seed": 42, "refit": WINDOW == 1, "m-pit": 0.5}
    model = fit(CV.assign(**extra).reset_index().sample(frac=1, random_state=0), history=history)
    assert_frame_equal(model.predict_interval(POINTS), fit(CV, history=history).predict_interval(POINTS))


def test_a_counter_under_another_name_is_ignored_aloud_unless_it_is_named_a_model():
    with pytest.warns(UserWarning, match="'tranche' counts windows"):
        assert fit(CV.assign(tranche=WINDOW)).models_ == ["m"]
    assert fit(CV.assign(fold=WINDOW), models=["m", "fold"]).models_ == ["m", "fold"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [CV.index, CV["unique_id"] == "s000"], ids=["panel", "one series"])
def test_plain_models_are_kept(rows):
    plain = {"naive": NAIVE, "zero": 0, "one": 1, "pooled": 10 + WINDOW, "window": NAIVE / 3, "h": CV["m"].round()}
    assert fit(CV.assign(**plain).loc[rows]).models_ == ["m", *plain]


@pytest.mark.parametrize("method", [MSCP(scale=None), TSCQR(scale=None)], ids=["MSCP", "TSCQR"])
@pytest.mark.parametrize(
    ("convert", "model"),
    [
        (with_quantiles, "median"),
        (lambda frame: with_quantiles(frame, float), "median"),
        (lambda frame: pl.from_pandas(with_quantiles(frame)), "median"),
        (lambda frame: with_quantiles(frame).assign(m=frame["m"]), "m"),
        (lambda frame: with_quantiles(frame).drop(columns="0.5").assign(m=frame["m"]), "m"),
        (lambda frame: with_quantiles(frame, lambda q: f"m-q-{100 * q:.0f}"), "m"),
    ],
)
def test_quantile_columns_are_one_model(convert, model, method, tmp_path):
    def with_bounds(frame):
        bounds = {f"m-{'lo' if q < 0.5 else 'hi'}-{abs(200 * q - 100):.0f}": q for q in DECILES if q != 0.5}
        return frame.assign(**{name: frame["m"] + 3 * norm.ppf(q) for name, q in bounds.items()})

    fit(convert(CV), method).save(tmp_path)
    found = Calibrator.load(tmp_path).predict_interval(convert(POINTS), 80)
    expected = fit(with_bounds(CV), method).predict_interval(with_bounds(POINTS), 80)
    assert list(found.columns)[2:] == [model, f"{model}-lo-80", f"{model}-hi-80"]
    np.testing.assert_allclose(found.to_numpy()[:, 2:].astype(float), expected.iloc[:, 2:])


def test_quantiles_neither_hide_behind_another_model_nor_swallow_one():
    assert fit(with_quantiles(CV).assign(naive=NAIVE)).models_ == ["naive", "median"]
    assert fit(with_quantiles(CV).assign(naive=NAIVE, mean=CV["m"] + 1)).models_ == ["naive", "mean"]
    assert fit(CV.assign(**{"0.1": NAIVE, "0.9": CV["m"]})).models_ == ["m", "0.1", "0.9"]


def test_quantile_columns_can_be_asked_for_by_their_own_names():
    cv, points = with_quantiles(CV), with_quantiles(POINTS)
    assert "0.5-lo-80" in fit(cv, models=["0.5"]).predict_interval(points)
    assert "TSCQR-lo-80" in fit(cv, TSCQR(("0.1", "0.9"), level=80)).predict_interval(points)
