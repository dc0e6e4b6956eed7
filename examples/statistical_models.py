"""Two StatsForecast models on a Polars frame, calibrated by department: `python examples/statistical_models.py`."""

import polars as pl
from statsforecast import StatsForecast
from statsforecast.models import SeasonalNaive, SimpleExponentialSmoothing

from covercast import MSCP, ConformalForecaster
from covercast.datasets import load_grocery

grocery = pl.from_pandas(load_grocery()).filter(pl.col("department").is_in(["PRODUCE", "NUTRITION"]))
is_past = pl.col("ds") < pl.datetime(2017, 10, 1)
learner = StatsForecast([SeasonalNaive(7), SimpleExponentialSmoothing(alpha=0.1)], freq="1d")

model = ConformalForecaster(learner, horizon=14, method=MSCP(pool=["department"])).fit(grocery.filter(is_past))
scores = model.evaluate(grocery.filter(~is_past), level=90, by="department")
print(scores.select("model", "department", "coverage", "width", "interval_score"))
