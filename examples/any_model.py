"""A plain function as the learner, alone and mixed with covercast's own: `python examples/any_model.py`."""

import pandas as pd

from covercast import ConformalForecaster, evaluate
from covercast.datasets import load_grocery


def same_weekday(df: pd.DataFrame, h: int, X_df: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each weekday's mean over the last four weeks. Any code that turns a history into forecasts would do."""
    recent = df.groupby("unique_id").tail(28)
    means = recent.groupby(["unique_id", recent.ds.dt.dayofweek.rename("day")]).y.mean().rename("weekday")
    ends = df.groupby("unique_id", as_index=False).ds.max()
    future = pd.concat(ends.assign(ds=ends.ds + pd.Timedelta(step, "D")) for step in range(1, h + 1))
    return future.assign(day=future.ds.dt.dayofweek).merge(means.reset_index()).drop(columns="day")


grocery = load_grocery().query("department == 'PRODUCE'").drop(columns="department")
sales = grocery.query("ds < '2017-10-01'")

wrapped = ConformalForecaster(same_weekday, horizon=7)
mixed = ConformalForecaster([same_weekday, "auto"], horizon=7, combine=True)
scores = pd.concat(evaluate(model.fit(sales).predict_interval(80), grocery) for model in (wrapped, mixed))
print(scores[["model", "level", "coverage", "width", "interval_score"]].round(2).to_string(index=False))
