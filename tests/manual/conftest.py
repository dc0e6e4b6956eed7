import pytest


@pytest.fixture(autouse=True)
def empty_folder_and_one_core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # LightGBM's default thread count comes from joblib, and its threads stall when other tests hold a core.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
