import json
import os
import pickle
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import sklearn
from mlforecast.target_transforms import LocalBoxCox
from pandas.testing import assert_frame_equal
from panels import fitted, linear, sales
from saved import assert_format_2
from sklearn.linear_model import Ridge
from statsforecast import StatsForecast
from statsforecast.models import Naive

from covercast import ACI, MSCP, PID, TSCQR, Calibrator, ConformalForecaster, EnbPI, NexCP, StateError
from covercast.learners import Auto
from covercast.tabular import ConformalRegressor

MODEL = fitted(sales(), method=ACI(MSCP(scale=Ridge())))


@pytest.mark.parametrize(
    ("learner", "method"),
    [
        (linear("1d", date_features=["weekday"]), ACI(MSCP(scale=Ridge()))),
        ("auto", PID(TSCQR())),
        ("auto", NexCP(EnbPI(3), weighted_refit=True)),
        (StatsForecast([Naive()], "1d"), MSCP(scale=None)),
    ],
)
def test_nothing_of_ours_is_pickled(learner, method, tmp_path):
    fitted(pl.from_pandas(sales()), learner, method=method).save(tmp_path / "state")
    assert_format_2(tmp_path / "state")


@pytest.mark.parametrize("unreadable", [b"cpandas\nGone\n.", b"cpandas\nStringDtype\n(NNNNtR."], ids=["name", "call"])
@pytest.mark.parametrize(
    ("libraries", "message"), [({"pandas": "0.1"}, r"saved with pandas 0.1 \(here"), ({}, f"pandas {pd.__version__}")]
)
def test_versions_are_recorded_and_named_when_a_whole_file_will_not_open(unreadable, libraries, message, tmp_path):
    MODEL.save(tmp_path / "state")
    manifest = assert_format_2(tmp_path / "state")
    assert manifest["libraries"]["sklearn"] == sklearn.__version__
    assert {"python", "covercast", "pandas", "mlforecast"} <= set(manifest["libraries"])
    with zipfile.ZipFile(tmp_path / "state") as good, zipfile.ZipFile(tmp_path / "old", "w") as old:
        for name in good.namelist():
            parts = {".json": json.dumps(manifest | {"libraries": libraries}), ".pickle": unreadable}
            old.writestr(name, parts.get(Path(name).suffix) or good.read(name))
    with pytest.raises(StateError, match=message) as refusal:
        ConformalForecaster.load(tmp_path / "old")
    assert "damaged" not in str(refusal.value)


def test_a_tabular_estimator_as_the_scale_is_the_users_own_object(tmp_path):
    model = fitted(sales(), method=MSCP(scale=ConformalRegressor(Ridge())))
    model.save(tmp_path / "state")
    assert_frame_equal(ConformalForecaster.load(tmp_path / "state").predict_interval(), model.predict_interval())


def test_an_unfitted_model_saves_its_options(tmp_path):
    ConformalForecaster(Auto("D"), 3, method=NexCP(decay=0.9)).save(tmp_path)
    assert repr(ConformalForecaster.load(tmp_path)) == repr(ConformalForecaster(Auto("D"), 3, method=NexCP(decay=0.9)))


@pytest.mark.parametrize(
    "path",
    ["{}", "{}/new/folder[1]/state", "memory://bucket/state", "memory://bucket/run[1]/state[2]", "memory://a*b?"],
)
def test_folders_and_remote_paths(path, tmp_path):
    path = path.format(tmp_path)
    MODEL.save(path)
    MODEL.save(path)
    assert_frame_equal(ConformalForecaster.load(path).predict_interval(), MODEL.predict_interval())


def test_a_save_that_dies_leaves_the_old_state(tmp_path, monkeypatch):
    MODEL.save(tmp_path / "state")
    before = (tmp_path / "state").read_bytes()

    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", die)
    with pytest.raises(KeyboardInterrupt):
        fitted(sales(seed=1)).save(tmp_path / "state")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_saving_again_keeps_a_private_file_private(tmp_path):
    (tmp_path / "state").touch(0o600)
    before = (tmp_path / "state").stat().st_mode
    MODEL.save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_mode == before


def test_missing_damaged_newer_and_other_files(tmp_path):
    path = tmp_path / "state"
    with pytest.raises(StateError, match="no saved model"):
        ConformalForecaster.load(path)
    MODEL.save(path)
    with pytest.raises(StateError, match="not a Calibrator"):
        Calibrator.load(path)
    good = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        inside = max(archive.infolist(), key=lambda part: part.compress_size).header_offset + 200
    for bad in (good[: len(good) // 2], good[:inside] + b"damage" + good[inside + 6 :], b""):
        path.write_bytes(bad)
        with pytest.raises(StateError, match="damaged"):
            ConformalForecaster.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"version": 99}))
    with pytest.raises(StateError, match="newer release"):
        ConformalForecaster.load(path)


def test_plain_pickle_takes_learners_that_it_would_refuse_alone():
    model = fitted(sales(counts=False), linear(target_transforms=[LocalBoxCox()]))
    assert_frame_equal(pickle.loads(pickle.dumps(model)).predict_interval(), model.predict_interval())
    forecast = MODEL.predict_distribution()
    assert_frame_equal(pickle.loads(pickle.dumps(forecast)).interval(), forecast.interval())
