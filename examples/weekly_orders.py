"""From daily sales to this week's orders, and what such orders would have cost: `python examples/weekly_orders.py`."""

from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

from covercast import ConformalForecaster, replenish, simulate
from covercast.datasets import load_grocery

sales = load_grocery().query("ds < '2017-10-01' and department == 'PRODUCE'")
learner = MLForecast({"lgbm": LGBMRegressor(verbosity=-1)}, "D", lags=[1, 7], lag_transforms={1: [RollingMean(28)]})
model = ConformalForecaster(learner, horizon=10).fit(sales, static_features=["department"])

terms = {"lead_time": 3, "review_period": 7, "holding_cost": 0.05, "shortage_cost": 1, "pack_size": 6}
orders = replenish(model.predict_distribution(), on_hand=50, **terms)
shown = ["unique_id", "arrival_date", "stock_on_arrival", "cycle_demand", "safety_stock", "order"]
print(orders.nlargest(5, "order")[shown].to_string(index=False, float_format="{:.1f}".format), end="\n\n")
print(simulate(model, sales, n_reviews=6, **terms).summary.round(2).to_string(index=False))
