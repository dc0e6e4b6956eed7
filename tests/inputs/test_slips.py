"""Calls that are well formed, but cannot be what was meant."""

import numpy as np
import pandas as pd
import pytest
from panels import fitted, linear, long_frame, sales

from covercast import MSCP, Calibrator, ConformalForecaster, InputError, TooFewScoresWarning

MODEL = fitted(sales(length=260), horizon=100, method=MSCP(scale=None))


@pytest.mark.parametrize("steps", [1, 14, np.int64(20), 52, 100])
def test_steps_are_not_taken_for_a_level(steps):
    for options in ({}, {"level": 80}, {"ids": ["s000"]}):
        with pytest.raises(InputError, match=rf"Did you mean h={steps}\?"):
            MODEL.predict_interval(steps, **options)


def test_any_level_can_still_be_asked_for():
    for result in (MODEL.predict_interval(level=20), MODEL.predict_interval([20]), MODEL.predict_interval(20, h=3)):
        assert "m-lo-20" in result
    for level in (50, 80, 92, 62.5):
        assert f"m-lo-{level}" in MODEL.predict_interval(level)
    assert "m-lo-68" in fitted(sales()).predict_interval(68)


def test_a_warning_names_the_callers_line():
    with pytest.warns(TooFewScoresWarning) as seen:
        MODEL.predict_interval(99.9999)
    assert seen[0].filename == __file__


def test_a_forecast_too_large_to_hold_is_refused_before_any_training():
    df = long_frame(np.ones((250_000, 2)), times=[1, 2], ids=np.arange(250_000))
    with pytest.raises(InputError, match="250,000 forecasts with a horizon of 1,000 are over the limit of 200,000,000"):
        ConformalForecaster(linear(1), 1000).fit(df)
    last_steps = pd.DataFrame({"unique_id": np.arange(250_000), "ds": 1000, "cutoff": 0, "y": 1.0, "m": 1.0})
    with pytest.raises(InputError, match="over the limit"):
        Calibrator().fit(last_steps, freq=1)
