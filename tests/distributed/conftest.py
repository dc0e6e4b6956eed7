import importlib.util
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from seeds import rng

from covercast import ConformalForecaster

STORES = ["north", "../South: 1/2", "NORTH"]


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("COVERCAST_FULL_TESTS") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def sales():
    """Twelve series of 150 days, across a clock change, in stores whose names make poor file names."""
    random, days = rng(), pd.date_range("2024-01-01", periods=150)
    table = pd.MultiIndex.from_product([range(12), days], names=["item", "ds"]).to_frame(index=False)
    item, promo = table.pop("item"), random.integers(0, 2, len(table))
    return table.assign(
        unique_id=item.map("{:03}".format),
        store=np.array(STORES)[item % 3],
        size=item // 6,
        promo=promo,
        y=random.poisson((3 + item) * (1 + promo)),
    )


@pytest.fixture(scope="session")
def make_model():
    def make(**options):
        learner = MLForecast({"lgbm": LGBMRegressor(n_estimators=10, verbosity=-1, n_jobs=1)}, "D", lags=[1, 7])
        return ConformalForecaster(learner, 4, **options)

    return make


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    require(importlib.util.find_spec("pyspark"), "covercast[spark]")
    require(shutil.which("java") or os.environ.get("JAVA_HOME"), "Java")
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        options = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": "America/New_York",
            "spark.sql.execution.arrow.pyspark.enabled": "true",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    require(importlib.util.find_spec("dask"), "covercast[dask]")
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, local_directory=folder, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client
