"""One series, one observation at a time, beside MAPIE."""

import itertools

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import TimeSeriesRegressor
from mapie.subsample import BlockBootstrap
from mlforecast import MLForecast
from sklearn.base import clone
from sklearn.linear_model import Ridge

import covercast as cc
from timing.clocks import seconds

N_HISTORY, N_LIVE, N_REPLAYED = 1000, 100, 3000
FEATURES = list("abcd")
GAMMA, N_MEMBERS, BLOCK_LENGTH = 0.005, 20, 10


def live_loops(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(N_HISTORY + N_REPLAYED, len(FEATURES)))
    y = X @ [2, 1, 0, 0] + random.normal(size=len(X))
    df = pd.DataFrame(X, columns=FEATURES).assign(unique_id=0, ds=np.arange(len(y)), y=y)
    methods = {
        "ACI": cc.ACI(cc.MSCP(scale=None), GAMMA, 90),
        "EnbPI": cc.EnbPI(N_MEMBERS, BLOCK_LENGTH, scale=None),
    }
    regressors = {"ridge": Ridge(), "LightGBM": LGBMRegressor(n_estimators=20, verbosity=-1, n_jobs=1)}
    rows = []
    for (engine, method), (name, regressor) in itertools.product(methods.items(), regressors.items()):
        model = cc.ConformalForecaster(MLForecast({"m": regressor}, 1), 1, method=method).fit(df[:N_HISTORY], [])
        replayed = 1000 * seconds(model.replay, df[N_HISTORY:], 90) / N_REPLAYED
        theirs, ours = _mapie_loop(engine, regressor, X, y), _our_loop(model, df)
        job = f"ACI around one {name}" if engine == "ACI" else f"EnbPI, {N_MEMBERS} of {name}"
        rows.append(
            {"Job": job, "MAPIE": theirs, "covercast": ours, "Times as fast": theirs / ours, "`replay`": replayed}
        )
    yield f"""
Milliseconds for one 90% interval and one update with its outcome, the median of {N_LIVE} in a live loop. The series has
{N_HISTORY:,} past values and {len(FEATURES)} features. Both sides use the same regressor and plain errors, and neither
trains in the loop. For ACI, MAPIE wraps one prefit model. MAPIE takes arrays, and covercast pandas frames, which are
cut beforehand.

`replay` gives covercast's intervals for a stretch whose outcomes are already known, in one pass. That is another job,
which MAPIE does not have.
"""
    yield rows


def _median_milliseconds(step, inputs):
    return 1000 * float(np.median([seconds(step, *each) for each in inputs]))


def _our_loop(model, df):
    def step(plan, outcome):
        model.predict_interval(90, X_df=plan)
        model.update(outcome)

    outcomes = [df[i : i + 1] for i in range(N_HISTORY, N_HISTORY + N_LIVE)]
    return _median_milliseconds(step, [(row.drop(columns="y"), row) for row in outcomes])


def _mapie_loop(engine, regressor, X, y):
    if engine == "ACI":
        half = N_HISTORY // 2
        peer = TimeSeriesRegressor(clone(regressor).fit(X[:half], y[:half]), method="aci", cv="prefit")
        peer.fit(X[half:N_HISTORY], y[half:N_HISTORY])
    else:
        bootstrap = BlockBootstrap(N_MEMBERS, length=BLOCK_LENGTH, overlapping=False, random_state=0)
        peer = TimeSeriesRegressor(regressor, method="enbpi", cv=bootstrap).fit(X[:N_HISTORY], y[:N_HISTORY])
    ensemble = engine == "EnbPI"

    def step(row, outcome):
        peer.predict(row, confidence_level=0.9, ensemble=ensemble, allow_infinite_bounds=True)
        if engine == "ACI":
            peer.adapt_conformal_inference(row, outcome, gamma=GAMMA)
        peer.update(row, outcome, ensemble=ensemble)

    return _median_milliseconds(step, [(X[i : i + 1], y[i : i + 1]) for i in range(N_HISTORY, N_HISTORY + N_LIVE)])
