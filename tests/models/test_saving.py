import json
import os
import pickle
import zipfile
from pathlib import Path

import pytest
from mlforecast.target_transforms import LocalBoxCox
from pandas.testing import assert_frame_equal
from panels import fitted, linear, sales
from sklearn.linear_model import Ridge

from covercast import ACI, MSCP, Calibrator, ConformalForecaster, StateError

MODEL = fitted(sales(), method=ACI(MSCP(scale=Ridge())))


def test_our_classes_are_never_pickled(tmp_path):
    MODEL.save(tmp_path / "state")
    with zipfile.ZipFile(tmp_path / "state") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy", ".parquet", ".pickle"}
        assert not any(b"covercast" in archive.read(name) for name in archive.namelist() if name.endswith(".pickle"))


@pytest.mark.parametrize("path", ["{}", "{}/new/folder/state", "memory://bucket/state"])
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
