"""Whether each week's 95% orders were enough, through holidays that the history holds once or never.

    python benchmarks/holidays_weekly.py --data DIR
    python benchmarks/holidays_weekly.py --data DIR --only grocery --no-country

Each week `"auto"` is updated and orders for the next seven days. It is fitted again every `--refit` weeks. `enough` is
the share of items whose order met the week's demand, and `loss` is what the orders lost for each unit of demand, at
19 for a unit short and 1 for a unit over.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from covercast import ConformalForecaster, newsvendor

# The file in the data folder, the country, and how many of the last weeks are played.
SHOPS = {
    "grocery": ("data/grocery.parquet", "US", 8),
    "m5_items": ("arena/panels/m5_items.parquet", "US", 52),
    "m5_store_dept": ("arena/panels/m5_store_dept.parquet", "US", 52),
    "pasta": ("arena/panels/pasta.parquet", "IT", 52),
}


def weeks_of(sales, country, n_weeks, refit):
    days = np.sort(sales["ds"].unique())
    for number, start in enumerate(range(len(days) - 7 * n_weeks, len(days), 7)):
        week = sales[sales["ds"].isin(days[start : start + 7])]
        if number % refit == 0:
            model = ConformalForecaster("auto", 7, country=country).fit(sales[sales["ds"] < days[start]])
        total = model.predict_distribution(X_df=week[["unique_id", "ds", *model.columns_.dynamic]]).total()
        order, demand = newsvendor(total, 19, 1)["order"].to_numpy(), np.asarray(total.realised(sales))
        loss = np.maximum(19 * (demand - order), order - demand).sum() / demand.sum()
        yield {"week": pd.Timestamp(days[start]).date(), "enough": 100 * np.mean(order >= demand), "loss": loss}
        model.update(week)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=SHOPS, default=SHOPS)
    parser.add_argument("--refit", type=int, default=4)
    parser.add_argument("--no-country", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.only:
        file, country, n_weeks = SHOPS[name]
        sales = pd.read_parquet(args.data / file)
        weeks = pd.DataFrame(weeks_of(sales, None if args.no_country else country, n_weeks, args.refit))
        print(f"{name}: enough {weeks['enough'].mean():.1f} on average, loss {weeks['loss'].mean():.3f}. Worst weeks:")
        print(weeks.nsmallest(8, "enough").round(2).to_string(index=False))


if __name__ == "__main__":
    main()
