"""What an empty shelf does to the next order, unless it is flagged: `python examples/stockouts.py`."""

import pandas as pd

from covercast import ConformalForecaster, replenish
from covercast.datasets import load_grocery

SHELF = 15
demand = load_grocery().query("department == 'PRODUCE' and ds < '2017-10-01'")
# A made-up shortage: through September, the shop has only so many apples to sell each day.
ran_out = (demand.unique_id == "APPLES") & (demand.ds >= "2017-09-01") & (demand.y >= SHELF)
sales = demand.assign(y=demand.y.mask(ran_out, SHELF))


def apples(history: pd.DataFrame, stockouts: pd.DataFrame | None = None) -> pd.Series:
    forecast = ConformalForecaster("auto", horizon=7).fit(history, stockouts=stockouts).predict_distribution()
    orders = replenish(forecast, lead_time=0, review_period=7, on_hand=0, fill_rate=95)
    return orders.set_index("unique_id").loc["APPLES", ["cycle_demand", "order"]].astype(float)


results = {
    "from true demand": apples(demand),
    "from sales": apples(sales),
    "from sales, flagged": apples(sales, stockouts=sales.loc[ran_out, ["unique_id", "ds"]]),
}
print(pd.DataFrame(results).T.round().astype(int).to_string())
