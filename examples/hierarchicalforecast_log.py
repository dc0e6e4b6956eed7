"""Intervals at each level of a reconciled hierarchy: `python examples/hierarchicalforecast_log.py`.

Needs hierarchicalforecast. The point forecasts stay reconciled. Bounds never add up, so each level has its own pool.
"""

import pandas as pd
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.methods import MinTrace
from hierarchicalforecast.utils import aggregate
from statsforecast import StatsForecast
from statsforecast.models import SeasonalExponentialSmoothingOptimized

from covercast import MSCP, Calibrator, evaluate
from covercast.datasets import load_grocery

HORIZON, TODAY = 7, pd.Timestamp("2017-09-30")
sales = load_grocery().query("department in ['PRODUCE', 'MEAT', 'DELI']").rename(columns={"unique_id": "category"})
levels = [["shop"], ["shop", "department"], ["shop", "department", "category"]]
series, sums, tags = aggregate(sales.assign(shop="shop"), levels)
learner = StatsForecast([SeasonalExponentialSmoothingOptimized(7, alias="base")], freq="D")
reconciler = HierarchicalReconciliation([MinTrace("wls_struct")])


def reconciled(cutoff: pd.Timestamp) -> pd.DataFrame:
    base = learner.forecast(df=series[series.ds <= cutoff], h=HORIZON)
    return reconciler.reconcile(base, S_df=sums, tags=tags).drop(columns="base").assign(cutoff=cutoff)


history = series[series.ds <= TODAY]
history = history.assign(tier=history.unique_id.map({name: tier for tier, names in tags.items() for name in names}))
log = pd.concat(map(reconciled, pd.date_range(end=TODAY, periods=30, freq="5D")))
calibrator = Calibrator(MSCP(pool="tier")).fit(log, history=history)
forecast = calibrator.predict_distribution(log[log.cutoff == TODAY])
print(evaluate(forecast, series, by="tier", level=80)[["tier", "coverage", "width"]].round(2).to_string(index=False))
