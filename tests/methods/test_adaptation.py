"""The online engines against their recursions, their bounds, and a shift."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import cv_frame, fitted, linear, long_frame, next_points, numbers, split, true_coverage
from scipy.stats import norm
from seeds import rng, slack

from covercast import ACI, MSCP, PID, Calibrator, NexCP, evaluate

RAW = MSCP(scale=None)
pytestmark = pytest.mark.filterwarnings("ignore::covercast.errors.TooFewScoresWarning")


def issued(method, errors, level=80):
    model = Calibrator(method, discrete=False, minimum=None).fit(cv_frame(errors))
    frame = model.backtest_intervals(level, last=len(errors))
    return frame.assign(step=frame["ds"] - frame["cutoff"])


def test_aci_follows_the_delayed_recursion():
    errors = np.random.default_rng(0).normal(size=(150, 3)) * np.linspace(1, 4, 150)[:, None]
    frame = issued(ACI(RAW, gamma=0.05, level=80), errors)
    for step in (1, 3):
        scores, rate, bounds = errors[:, step - 1], 0.1, []
        for origin in range(150):
            due = origin - step
            # An origin counts once its pool could support the nominal level, which takes nine scores.
            if due - step + 1 >= 9:
                rate += 0.05 * (0.1 - (scores[due] > bounds[due]))
            known = np.sort(scores[: max(due + 1, 0)])
            rank = int(np.ceil((len(known) + 1) * (1 - rate) - 1e-9))
            bounds.append(known[rank - 1] if rank <= len(known) else np.inf)
        assert np.isinf(bounds[30:]).any()
        np.testing.assert_allclose((frame["m-hi-80"] - frame["m"])[frame["step"] == step], bounds)


@settings(max_examples=6)
@given(st.sampled_from([0.05, 0.2]), st.integers(2, 60), st.sampled_from([1.0, -1.0]), st.floats(1.0, 1.1))
def test_acis_long_run_bound_holds_against_adversaries(gamma, run, sign, growth):
    time = np.arange(300)
    errors = (sign * growth**time * (1 + time) * np.where(time // run % 3 == 2, 1e-3, 1))[:, None] * np.ones(3)
    frame = issued(ACI(RAW, gamma=gamma, level=80), errors)
    for step, rows in frame[frame["cutoff"] >= 8 + frame["step"]].groupby("step"):
        bound = (0.9 + step * gamma) / (gamma * len(rows))
        assert (rows["y"] > rows["m-hi-80"]).mean() <= 0.1 + bound
        assert (rows["y"] < rows["m-lo-80"]).mean() <= 0.1 + bound


def test_pid_has_no_units_and_reaches_past_its_scores():
    errors = rng().normal(size=(200, 2)) + np.maximum(np.arange(200) - 100, 0)[:, None] / 20
    small, large = (issued(PID(RAW, level=80), errors * size) for size in (1e-6, 1e6))
    np.testing.assert_allclose(large["m-hi-80"], small["m-hi-80"] * 1e12)
    late, plain = (evaluate(frame[frame["cutoff"] > 120], by=None) for frame in (large, issued(RAW, errors)))
    # Of 79 late origins, counting each one's two steps as one outcome.
    assert late["miss_above"].item() < 0.1 + slack(0.1, 79) < plain["miss_above"].item()


def test_each_series_can_keep_its_own_state():
    noise, gamma = rng().normal(size=(2, 1000, 1)), 0.005
    cv = pd.concat([cv_frame(noise[0]).assign(unique_id="calm"), cv_frame(3 * noise[1]).assign(unique_id="wild")])
    models = (Calibrator(ACI(RAW, gamma, 80, state), discrete=False, minimum=None) for state in ("pool", "series"))
    shared, own = (model.fit(cv).predict_interval(next_points(cv), 80) for model in models)
    np.testing.assert_array_equal(*numbers(shared))
    # A state remembers about 1 / gamma outcomes. Shared bounds would cover 98% and 62%.
    np.testing.assert_allclose(true_coverage(own, norm(0, [1, 3]), 80), 0.8, atol=slack(0.8, 1 / gamma))


@pytest.mark.parametrize("method", [NexCP(RAW, 0.97), ACI(RAW), PID(RAW), RAW], ids=["NexCP", "ACI", "PID", "MSCP"])
def test_recovery_after_the_noise_triples(method):
    noise = rng().normal(size=(60, 520)) * np.where(np.arange(520) < 300, 1, 3)
    before, after = split(long_frame(50 + noise), 220)
    frame = fitted(before, linear(), 7, method=method).update(after).backtest_intervals(80, last=110)
    days = (frame["ds"] - after["ds"].min()).dt.days
    coverage = true_coverage(frame[days >= 120], norm(50, 3), 80).mean()
    # Bounds that follow the last 100 days have the luck of those days' outcomes. Trackers still repay their
    # earlier misses, by up to a point.
    tolerance = slack(0.8, 60 * 100)
    assert coverage < 0.8 - tolerance if method is RAW else 0.8 - tolerance < coverage < 0.81 + tolerance


@pytest.mark.parametrize(("method", "overshoot"), [(ACI(RAW), 0), (PID(RAW), 0.04)], ids=["ACI", "PID"])
def test_recovery_takes_weeks(method, overshoot):
    noise = rng(1).normal(size=(120, 360)) * np.where(np.arange(360) < 300, 1, 3)
    before, after = split(long_frame(50 + noise), 60)
    frame = fitted(before, linear(), 7, method=method).update(after).backtest_intervals(80, last=20)
    # PID's integrator makes up for the first weeks' misses by covering too much.
    tolerance = slack(0.8, 120 * 20)
    assert 0.8 - tolerance < true_coverage(frame, norm(50, 3), 80).mean() < 0.8 + overshoot + tolerance
