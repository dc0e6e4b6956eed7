"""Jobs that a peer also does, side by side."""

import arena
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from sklearn.linear_model import Ridge

import covercast as cc
from timing.tools import seconds, show, simulated, timed, with_a_night


def compared(job, peer, theirs, ours):
    return {"Job": job, peer: theirs, "covercast": ours, "Times as fast": theirs / ours}


def with_mean(rows):
    means = {name: float(arena.geometric_mean([row[name] for row in rows])) for name in list(rows[0])[1:]}
    return [*rows, {"Job": "geometric mean", **means}]


def warm_up():
    """Imports and first calls, so that neither side pays for them."""
    panel = simulated(3, 120)
    train, test = next(panel.splits())
    arena.covercast(panel, train, panel.future(test))
    arena.CONTENDERS["mlforecast-pooled"](panel, train, panel.future(test))


def backtest_against_cross_validation(options):
    warm_up()
    rows = []
    for panel in arena.load(options.panels, ["m5_items", "m5_store_dept", "pasta", "yaz"]):
        step = int(np.clip((panel.df["ds"].nunique() // 2 - panel.horizon) // 59, 1, panel.horizon))
        windows = {"n_windows": 60, "step_size": step, "refit": False, "static_features": panel.static}
        expected, theirs = timed(panel.learner().cross_validation, panel.df, h=panel.horizon, **windows)
        result, ours = timed(lambda p=panel, w=windows: cc.backtest(p.learner(), p.df, p.horizon, **w).to_frame())
        expected = expected.sort_values(["cutoff", *arena.KEYS])
        np.testing.assert_allclose(result[arena.MODEL], expected[arena.MODEL], rtol=1e-6)
        rows.append(compared(panel.name, "cross_validation", theirs, ours))
    show(with_mean(rows))


def arena_against_tinyconformal(options):
    warm_up()
    rows = []
    for panel in arena.load(options.panels):
        train, test = list(panel.splits())[-1]
        theirs, ours = (
            seconds(arena.CONTENDERS[name], panel, train, panel.future(test))
            for name in ("tinyconformal-15", "covercast")
        )
        rows.append(compared(panel.name, "tinyconformal, 15 windows", theirs, ours))
    show(with_mean(rows))


def night_against_refit(options):
    warm_up()
    panel = next(arena.load(options.panels, ["m5_items"]))
    history, night, future = with_a_night(panel)
    theirs = seconds(arena.CONTENDERS["mlforecast-pooled"], panel, pd.concat([history, night]), panel.future(future))
    rows = []
    for name in ("default", "nexcp", "aci", "pid"):
        # A month of nights first, so that every step has forecasts falling due.
        early = history["ds"] <= history["ds"].max() - pd.Timedelta(panel.horizon, "D")
        model = arena.fit(panel, history[early], arena.METHODS[name]).update(history[~early])
        ours = seconds(lambda m=model: m.update(night).predict_interval(arena.LEVELS, X_df=future))
        rows.append(compared(f"m5_items, {name}", "MLForecast refit", theirs, ours))
    show(rows)


def stream_against_mapie(options, n_train=1000, n_stream=3000, n_peer=150):
    """Milliseconds for each observation of one series: an interval, and then its outcome."""
    from mapie.regression import TimeSeriesRegressor
    from mapie.subsample import BlockBootstrap

    warm_up()
    random = np.random.default_rng(0)
    X = random.normal(size=(n_train + n_stream, 4))
    y = X @ [2, 1, 0, 0] + random.normal(size=len(X))
    df = pd.DataFrame(X, columns=list("abcd")).assign(unique_id=0, ds=np.arange(len(y)), y=y)
    raw, rows = cc.MSCP(scale=None), []
    for regressor in (Ridge(), LGBMRegressor(verbosity=-1, n_jobs=1)):
        for name, method in (("aci", cc.ACI(raw, 0.005, 90)), ("enbpi", cc.EnbPI(20, 10, scale=None))):
            bootstrap = BlockBootstrap(20, length=10, overlapping=False, random_state=0)
            peer = TimeSeriesRegressor(regressor, method=name, cv=bootstrap).fit(X[:n_train], y[:n_train])

            def step_through(peer=peer, name=name):
                for i in range(n_train, n_train + n_peer):
                    row, outcome = X[i : i + 1], y[i : i + 1]
                    peer.predict(row, confidence_level=0.9, ensemble=True, allow_infinite_bounds=True)
                    if name == "aci":
                        peer.adapt_conformal_inference(row, outcome, gamma=0.005, ensemble=True)
                    peer.update(row, outcome, ensemble=True)

            model = cc.ConformalForecaster(MLForecast({"m": regressor}, 1), 1, method=method)
            ours = seconds(model.fit(df[:n_train], []).replay, df[n_train:], 90) / n_stream
            job = f"{name}, {type(regressor).__name__}"
            rows.append(compared(job, "MAPIE (ms)", 1000 * seconds(step_through) / n_peer, 1000 * ours))
    show(rows)
