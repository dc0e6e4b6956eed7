"""Whole jobs on real panels that a peer also does, side by side."""

from dataclasses import replace

import arena
import numpy as np
import pandas as pd
from mlforecast.utils import PredictionIntervals

import covercast as cc
from covercast.datasets import load_grocery
from timing.clocks import seconds, timed
from timing.inputs import simulated, with_a_night
from timing.warm_up import warm_up


def compared(job, peer, theirs, ours, heading="Panel"):
    return {heading: job, peer: theirs, "covercast": ours, "Times as fast": theirs / ours}


def with_mean(rows):
    label, *figures = rows[0]
    means = {name: float(arena.geometric_mean([row[name] for row in rows])) for name in figures}
    return [*rows, {label: "Geometric mean", **means}]


def _few(panels, options):
    """A trial takes only the last."""
    return list(panels)[-1 if options.shrink > 1 else 0 :]


def _other_panels(options):
    vn2 = pd.read_parquet(options.data / "vn2.parquet", columns=[*arena.KEYS, "y"]).sort_values(arena.KEYS)
    yield arena.Panel("grocery", load_grocery()[[*arena.KEYS, "y"]], "D", 7, 14, 1, "none", [], [])
    yield arena.Panel("vn2", vn2, "W-MON", 4, 8, 1, "none", [], [])
    yield simulated(300)


def fits(options):
    warm_up(everything=True)

    def row(panel):
        train, test = list(panel.splits())[-1]
        times = [
            seconds(arena.CONTENDERS[name], panel, train, panel.future(test))
            for name in ("tinyconformal-15", "covercast")
        ]
        return compared(panel.name, "tinyconformal", *times)

    yield """
From sales to intervals at six levels, around the same LightGBM, at each panel's last test origin. The answer is the
same kind, and the work is not: tinyconformal trains the learner on each of its default 15 windows, and forecasts again
for each level. covercast trains it for its backtest and once more, and also learns a model of the spread.
"""
    yield with_mean([row(panel) for panel in _few(arena.load(options.panels), options)])
    yield "On panels outside the arena:"
    yield with_mean([row(panel) for panel in _few(_other_panels(options), options)])


def _backtest(panel, df, windows):
    return cc.backtest(panel.learner(), df, panel.horizon, clean=False, **windows).to_frame()


def backtests(options):
    warm_up()
    rows = []
    for panel in _few(arena.load(options.panels, ["m5_items", "m5_store_dept", "pasta", "yaz"]), options):
        step = int(np.clip((panel.df["ds"].nunique() // 2 - panel.horizon) // 59, 1, panel.horizon))
        windows = {"n_windows": 60, "step_size": step, "refit": False, "static_features": panel.static}
        # Under these names, covercast would take the columns for closures and leave those days out.
        df = panel.df.rename(columns={"closed": "flag", "is_closed": "flag"})
        expected, theirs = timed(panel.learner().cross_validation, df, h=panel.horizon, **windows)
        result, ours = timed(_backtest, panel, df, windows)
        expected = expected.sort_values(["cutoff", *arena.KEYS])
        np.testing.assert_allclose(result[arena.MODEL], expected[arena.MODEL], rtol=1e-6)
        rows.append(compared(panel.name, "`cross_validation`", theirs, ours))
    yield """
60 origins, with one training on each side. MLForecast sets no spikes or closed days aside, so here covercast does not
either. The run checks that the forecasts are equal.
"""
    yield with_mean(rows)


def nights(options):
    warm_up()
    panel = next(arena.load(options.panels, ["m5_items" if options.shrink == 1 else "m5_store_dept"]))
    # MLForecast cannot recalibrate with a known-future feature, so both sides go without.
    panel = replace(panel, df=panel.df.drop(columns=panel.dynamic), dynamic=[])
    history, night, _ = with_a_night(panel)
    early = history["ds"] <= history["ds"].max() - pd.Timedelta(panel.horizon, "D")
    so_far, ask = pd.concat([history, night]), {"level": arena.LEVELS}

    windows = PredictionIntervals(panel.windows(history, 5), panel.horizon)
    peer = panel.learner().fit(history, static_features=panel.static, prediction_intervals=windows)
    times = {
        ("MLForecast: `update` and `predict`", "No"): seconds(
            lambda: (peer.update(night), peer.predict(panel.horizon, **ask))
        ),
        (f"MLForecast: `predict`, recalibrated on {windows.n_windows} windows", "Yes"): seconds(
            peer.predict, panel.horizon, new_df=so_far, transfer_conformal="recalibrate", **ask
        ),
    }
    for name in ("default", "nexcp", "aci", "pid"):
        # A month of nights first, so that every step has forecasts falling due.
        model = arena.fit(panel, history[early], method := arena.METHODS[name]).update(history[~early])
        job = f"covercast, {type(method).__name__}: `update` and `predict_interval`"
        times[job, "Yes"] = seconds(lambda m=model: m.update(night).predict_interval(**ask))
    yield f"""
One new day of {panel.name} without its known-future feature, then intervals at six levels for {panel.horizon} steps.
Neither side trains its learner.
"""
    yield [{"Job": job, "Learns from new errors": learns, "Seconds": spent} for (job, learns), spent in times.items()]


def tabular_models(options):
    import tabular
    from sklearn.model_selection import KFold, LeaveOneOut

    cases = [
        *tabular.distribution_cases(10_000, 50_000),
        # MAPIE holds rows times scores in memory, several times over, so it gets fewer rows.
        tabular.plus_case("CV+", KFold(5), 10_000, 2000),
        tabular.plus_case("Jackknife+", LeaveOneOut(), 500, 10_000),
        *(tabular.aps_case(n_classes, 10_000, 50_000) for n_classes in (10, 100)),
    ]
    rows = []
    for name, ours, theirs, describe in cases:
        (answer, spent, size), (peer_answer, peer_spent, peer_size) = (tabular.measure(f, 2) for f in (ours, theirs))
        memory = {"Peer's MB": peer_size, "covercast's MB": size, "Answers": describe(answer, peer_answer)}
        rows.append(compared(name, "Peer", peer_spent, spent, "Job (peer)") | memory)
    yield """
Answers for new rows from [tabular models](tabular.md) that both sides have calibrated already. The MAPIE rows include
the linear models' own predictions. Memory is the peak that Python and NumPy allocate. For APS, the answers are
covercast's coverage and mean set size, then MAPIE's.
"""
    yield rows
