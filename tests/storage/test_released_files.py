"""Files that releases have saved must keep opening, and keep giving what they gave. Never regenerate them."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import numbers
from saved import assert_format_2

from covercast import ConformalForecaster, StateError, newsvendor
from covercast.cli.commands import main
from covercast.distributed import DistributedForecaster
from covercast.storage.bytecode import ForeignCode, make_function

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
LATER = pd.read_csv(FIXTURES / "later.csv", parse_dates=["ds"])
SALES = pd.read_csv(FIXTURES / "sales.csv", parse_dates=["ds"])
# The fixtures made from these sales know them up to the day before the first night, or up to that night.
FIRST, SECOND = (SALES[SALES["ds"] == day] for day in ("2023-04-04", "2023-04-05"))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def reopened(name, folder):
    """The released model, after a round trip through today's format."""
    ConformalForecaster.load(FIXTURES / f"{name}.zip").save(folder)
    assert_format_2(folder / "model.zip")
    return ConformalForecaster.load(folder)


def assert_close(found, name, tolerance=1e-3, first_row=0):
    """The learner's own forecasts are as they were. Other answers are within a few percent, taken together."""
    expected = pd.read_csv(FIXTURES / f"{name}.csv")[first_row:]
    found = pd.read_csv(io.StringIO(found.to_csv(index=False)))[first_row:]
    raw = {column: column.removesuffix("-raw") for column in found if column.endswith("-raw")}
    found = found.drop(columns=list(raw.values())).rename(columns=raw)
    assert list(found) == list(expected)
    # What an order is expected to leave over or short is a small difference, which moves by more than the order.
    for column, values in expected.loc[:, ~expected.columns.str.startswith("expected")].items():
        if column in ("m", "lgbm"):
            np.testing.assert_allclose(found[column], values, rtol=tolerance, atol=1e-6)
        elif values.dtype.kind in "fi":
            assert (found[column] - values).abs().sum() <= 0.05 * values.abs().sum(), column
        else:
            pd.testing.assert_series_equal(found[column], values)


@pytest.mark.parametrize("name", ["default", "aci", "pid-tscqr", "enbpi"])
def test_a_model_file(name, tmp_path):
    model = reopened(name, tmp_path)
    # "default" was saved two days after training, by a release that fitted its scaler again on each update.
    assert_close(rows := model.predict_interval(80, X_df=LATER), name, 0.02 if name == "default" else 1e-3)
    # Only the learned scale ever moved the centre.
    assert model.combine == ("m-raw" in rows) == ("scale=" not in repr(model.method))

    model.update(LATER[LATER["ds"] == LATER["ds"].min()]).retrain()
    assert np.isfinite(numbers(model.predict_interval(80, X_df=LATER))).all()
    if name != "pid-tscqr":
        assert (newsvendor(model.predict_distribution(X_df=LATER).total(), 4, 1)["order"] > 0).all()


@pytest.mark.parametrize(("name", "native"), [("stats", pd.DataFrame), ("polars", pl.from_pandas)])
def test_a_model_carries_on_and_retrains_as_it_did(name, native, tmp_path):
    model = reopened(name, tmp_path)
    before = model.predict_interval(80, X_df=native(SALES))
    after = model.update(native(FIRST)).retrain().predict_interval(80, X_df=native(SALES))
    assert_close(pd.concat([before, after]) if name == "stats" else pl.concat([before, after]).to_pandas(), name)


def test_functions_that_an_older_python_compiled_are_compiled_again(tmp_path):
    """MLForecast's Box-Cox and robust scalers hold lambdas, and a date feature for Polars is a closure."""
    model = reopened("lambdas", tmp_path)
    assert_close(model.predict_interval(80).to_pandas().drop(columns="ds"), "lambdas")
    assert model.retrain().predict_interval(80)["m"].is_finite().all()


def test_such_a_function_with_no_source_is_named():
    with pytest.raises(StateError, match="function gone of nowhere"):
        make_function(ForeignCode("gone", 1, ()), {"__name__": "nowhere"}, None, None, None)


def test_a_pickled_calibrator():
    calibrator = pickle.loads((FIXTURES / "calibrator.pickle").read_bytes())
    assert_close(calibrator.predict_interval(FIRST[["unique_id", "ds"]].assign(m=5.0), 80), "calibrator")


def test_a_state_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = shutil.copytree(FIXTURES / "state", tmp_path / "state")
    issued = {path.name: path.read_bytes() for path in state.glob("issued/*")}
    SECOND.to_csv("night.csv", index=False)
    SALES.drop(columns="y").to_csv("plan.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["update", "night.csv", "--state", "state", "--future", "plan.csv", "--retrain", "--scores", "scores.csv"])
    for name in ("forecast", "orders", "scores"):
        assert_close(pd.read_csv(f"{name}.csv"), f"state-{name}")
    assert issued.items() < {path.name: path.read_bytes() for path in state.glob("issued/*")}.items()
    assert json.loads((state / "state.json").read_text())["format"] == 2
    assert_format_2(*state.glob("model.*"))


def test_a_state_folders_model_is_auto_and_can_be_fitted_afresh():
    model = ConformalForecaster.load(*(FIXTURES / "state").glob("model.*"))
    history = model.update(SECOND).retrain().history()
    expected = ConformalForecaster("auto", model.horizon).fit(history).predict_interval(X_df=SALES)["lgbm-raw"]
    pd.testing.assert_series_equal(model.fit(history).predict_interval(X_df=SALES)["lgbm-raw"], expected)


def test_a_cluster_state_with_a_waiting_partition(tmp_path):
    folder = shutil.copytree(FIXTURES / "cluster", tmp_path / "state")
    cluster = DistributedForecaster.load(folder, "pandas")
    east = SALES[SALES["unique_id"] == "s005"].assign(store="east")
    plan = pd.concat([SALES, east])
    assert_close(cluster.predict_interval(80, X_df=plan), "cluster-forecast")
    cluster.update(pd.concat([SECOND, east[east["ds"].between("2023-01-04", "2023-04-05")]]), retrain=True)
    # The waiting partition is fitted only now, by this release.
    orders = cluster.orders(4, 1, X_df=plan)
    assert orders["store"][0] == "east"
    assert_close(orders, "cluster-orders", first_row=1)
    cluster.retrain()
    for path in folder.rglob("*.zip"):
        assert_format_2(path)
