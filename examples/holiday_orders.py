"""Orders for a first Thanksgiving, with a country and a planner's change: `python examples/holiday_orders.py`."""

import pandas as pd

from covercast import ConformalForecaster, newsvendor
from covercast.datasets import load_grocery

grocery = load_grocery().query("department == 'PRODUCE'")
sales, week = grocery.query("ds < '2017-11-17'"), grocery.query("'2017-11-17' <= ds <= '2017-11-23'")

plain = ConformalForecaster("auto", horizon=7).fit(sales).predict_distribution()
festive = ConformalForecaster("auto", horizon=7, country="US").fit(sales).predict_distribution()
# The history holds no Thanksgiving, so only a person can know which items it lifts most.
adjusted = festive.adjust(pd.DataFrame({"unique_id": ["POTATOES"], "factor": 1.5}))

forecasts = {"no country": plain, "with US holidays": festive, "and adjusted": adjusted}
orders = {
    name: newsvendor(each.total(), service_level=95).set_index("unique_id").order for name, each in forecasts.items()
}
table = pd.DataFrame(orders | {"then sold": week.groupby("unique_id").y.sum()})
print(table.loc[["APPLES", "ONIONS", "POTATOES"]].astype(int).rename_axis(None).to_string())
