"""Chronos and NeuralForecast. They need PyTorch, and Chronos a download, so only the full checks run them."""

import os
import zipfile

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from panels import KEYS, fitted, sales, split
from saved import assert_format_2

from covercast import TSCQR, ConformalForecaster, InputError, newsvendor
from covercast.learners import Chronos, Trained

pytestmark = pytest.mark.skipif(not os.environ.get("COVERCAST_FULL_TESTS"), reason="needs PyTorch and the hub")
DECILES = [k / 10 for k in range(1, 10)]
TINY = "amazon/chronos-bolt-tiny"
PAST, COMING = split(sales(6, 80, features=True), 4)
PLAIN = PAST[[*KEYS, "y"]]


def test_bolt_gives_its_own_median_and_tails_past_its_deciles(tmp_path):
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(TINY)
    own = pipeline.predict_df(PLAIN, id_column="unique_id", timestamp_column="ds", target="y", prediction_length=4)
    model = fitted(PLAIN, Chronos(TINY))
    result = model.predict_interval(98)
    np.testing.assert_allclose(result["chronos"], own["0.5"], rtol=1e-3)
    assert (result["chronos-hi-98"] > own["0.9"]).all()

    model.save(tmp_path / "m.zip")
    assert_format_2(tmp_path / "m.zip")
    assert sum(part.file_size for part in zipfile.ZipFile(tmp_path / "m.zip").infolist()) < 1e6
    loaded = ConformalForecaster.load(tmp_path / "m.zip")
    assert len(loaded.learner_.revision) == 40
    assert_frame_equal(loaded.predict_interval(98), result)

    pipeline.model.save_pretrained(tmp_path / "weights")
    assert_frame_equal(fitted(PLAIN, Chronos(tmp_path / "weights")).predict_interval(98), result)


def test_chronos_2_reads_features_as_its_own_frames_give_them(tmp_path):
    import torch
    from chronos import Chronos2Pipeline
    from chronos.chronos2 import Chronos2Model
    from chronos.chronos2.config import Chronos2CoreConfig

    torch.manual_seed(0)
    settings = {"context_length": 64, "quantiles": DECILES, "use_reg_token": True}
    settings |= dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 8)
    config = Chronos2CoreConfig(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, chronos_config=settings)
    config.chronos_pipeline_class = "Chronos2Pipeline"
    Chronos2Model(config).save_pretrained(tmp_path)
    past, plan = PAST.drop(columns="store"), COMING.drop(columns=["y", "store"])
    names = {"id_column": "unique_id", "timestamp_column": "ds", "target": "y", "quantile_levels": DECILES}
    own = Chronos2Pipeline.from_pretrained(tmp_path).predict_df(past, plan, prediction_length=4, **names)
    model = fitted(past, Chronos(tmp_path), n_windows=3)
    result = model.predict_interval(50, X_df=plan)["chronos"]
    np.testing.assert_allclose(result, own[list(map(str, DECILES))].median(axis=1), rtol=1e-3)
    assert (model.predict_interval(50, X_df=plan.assign(promo=1 - plan["promo"]))["chronos"] != result).all()


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded as a Chronos model"):
        fitted(PLAIN, Chronos(tmp_path))
    with pytest.raises(InputError, match="neither a folder nor a model"):
        fitted(PLAIN, Chronos(tmp_path / "absent"))


def network(h=4, **options):
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import MLP

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False, "accelerator": "cpu"}
    model = MLP(
        h,
        14,
        hidden_size=16,
        max_steps=20,
        num_lr_decays=1,
        loss=MQLoss([80]),
        scaler_type="robust",
        **quiet,
        **options,
    )
    return NeuralForecast([model], "D")


def test_a_neuralforecast_gives_its_own_forecast_and_orders(tmp_path):
    options, plan = {"futr_exog_list": ["promo"], "stat_exog_list": ["store"]}, COMING[[*KEYS, "promo"]]
    model = fitted(PAST, network(**options), static_features=["store"], method=TSCQR(), n_windows=5)
    model.save(tmp_path / "m.zip")
    forecast = ConformalForecaster.load(tmp_path / "m.zip").predict_distribution(X_df=COMING)
    own = network(**options)
    own.fit(PAST[[*KEYS, "y", "promo"]], PAST[["unique_id", "store"]].drop_duplicates())
    np.testing.assert_allclose(forecast.point, own.predict(futr_df=plan)["MLP-median"], rtol=1e-4)
    assert (newsvendor(forecast.total(), 3, 1)["order"] > 0).all()


def test_a_trained_neuralforecast_is_not_trained_again():
    own, early = network(), split(PLAIN, 12)[0]
    own.fit(early)
    model = fitted(PLAIN, Trained(own))
    assert model.backtest_.to_frame()["ds"].min() > early["ds"].max()
    np.testing.assert_allclose(model.predict_interval(50)["MLP"], own.predict(PLAIN)["MLP-median"], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"h": 2}, "h=2"), ({"hist_exog_list": ["price"]}, "known ahead"), ({"futr_exog_list": ["rain"]}, "rain")],
)
def test_networks_that_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fitted(PAST, network(**options))
