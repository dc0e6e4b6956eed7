"""From daily sales to this week's orders, and what such orders would have cost: `python examples/weekly_orders.py`."""

import pandas as pd

from covercast import ConformalForecaster, replenish, simulate
from covercast.datasets import load_grocery

sales = load_grocery().query("ds < '2017-10-01' and department == 'PRODUCE'")
model = ConformalForecaster("auto", horizon=10, country="US").fit(sales)

terms = {"lead_time": 3, "review_period": 7, "holding_cost": 0.05, "shortage_cost": 1, "pack_size": 6}
coming = pd.DataFrame({"unique_id": ["CITRUS"], "ds": [pd.Timestamp("2017-10-02")], "quantity": [120]})
orders = replenish(model.predict_distribution(), on_hand=50, open_orders=coming, **terms)
shown = ["unique_id", "arrival_date", "on_order", "stock_on_arrival", "cycle_demand", "safety_stock", "order"]
print(orders.nlargest(5, "order")[shown].to_string(index=False, float_format="{:.1f}".format), end="\n\n")
print(simulate(model, sales, n_reviews=6, **terms).summary.round(2).to_string(index=False))
