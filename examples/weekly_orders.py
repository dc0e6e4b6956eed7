"""From daily sales to a week's orders, and what they would have cost: `python examples/weekly_orders.py`."""

from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

from covercast import ConformalForecaster, newsvendor, replay_orders
from covercast.datasets import load_grocery

grocery = load_grocery()
sales, later = grocery[grocery.ds < "2017-10-01"], grocery[grocery.ds >= "2017-10-01"]
learner = MLForecast({"lgbm": LGBMRegressor(verbosity=-1)}, "D", lags=[1, 7], lag_transforms={1: [RollingMean(28)]})

model = ConformalForecaster(learner, horizon=7).fit(sales, static_features=["department"])
week = model.predict_distribution().total(steps=7)

terms = {"underage_cost": 4, "overage_cost": 1, "on_hand": 5, "pack_size": 6}
print(newsvendor(week, **terms).nlargest(5, "order").round(2).to_string(index=False), end="\n\n")
print(replay_orders(week, later, **terms).round(2).to_string(index=False))
