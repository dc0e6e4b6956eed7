"""Imports and first calls, so that no timed job pays for them."""

import gc
import tempfile
from functools import cache

import arena

import covercast as cc
from timing.inputs import HORIZON, REPEAT_ORDER, LightPanel, simulated


@cache
def warm_up(everything=False):
    panel = simulated(3, 120, LightPanel)
    train, test = next(panel.splits())
    for name in ("covercast", "mlforecast-pooled", "tinyconformal-5")[: None if everything else 2]:
        arena.CONTENDERS[name](panel, train, panel.future(test))
    if everything:
        from covercast.report import write_report

        model = cc.ConformalForecaster("auto", HORIZON, country="US").fit(train, panel.static)
        forecast = model.predict_distribution(X_df=panel.future(test))
        orders = cc.replenish(forecast, on_hand=0, **REPEAT_ORDER)
        with tempfile.TemporaryDirectory() as folder:
            write_report(model, f"{folder}/report.html", forecast=forecast, orders=orders)
            train.to_csv(f"{folder}/sales.csv", index=False)
            cc.read_sales(f"{folder}/sales.csv")
    # Or a full collection of all that was imported would land in some job of a millisecond.
    gc.freeze()
