"""Intervals, orders and label sets for scikit-learn models: `python examples/tabular.py`."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from covercast.tabular import (
    ConformalClassifier,
    ConformalPredictiveSystem,
    ConformalQuantileRegressor,
    ConformalRegressor,
    calibration_size,
)

# Simulated first-week sales of new products, whose spread grows with their volume.
rng = np.random.default_rng(0)
products = pd.DataFrame({"price": rng.uniform(1, 9, 6000), "shop": rng.choice(["kiosk", "market"], 6000)})
units = rng.poisson(np.where(products["shop"] == "market", 90, 12) / products["price"])
X, X_new, y, y_new = train_test_split(products, units, random_state=0)
encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
pipeline = make_pipeline(encoder, HistGradientBoostingRegressor(max_depth=3, max_iter=60))

print(f"Coverage within 2 points of 90% takes {calibration_size(90, slack=0.02)} calibration rows.\n")

system = ConformalPredictiveSystem(pipeline)
models = {
    "one width": ConformalRegressor(pipeline),
    "a width for each shop": ConformalRegressor(pipeline, group_by="shop"),
    "learned scale": ConformalRegressor(pipeline, scale="learned"),
    "quantile models": ConformalQuantileRegressor(pipeline),
    "whole distribution": system,
}
reports = {name: model.fit(X, y).evaluate(X_new, y_new, level=90) for name, model in models.items()}
print(pd.DataFrame(reports).T[["coverage", "width", "interval_score"]].round(3), end="\n\n")

demand = system.predict_distribution(X_new.head())
print(X_new.head().assign(mean=demand.mean(), stock_for_95=demand.ppf(0.95), over_10=demand.sf(10)).round(2))

images, new_images, digits, new_digits = train_test_split(*load_digits(return_X_y=True), random_state=0)
classifier = ConformalClassifier(RandomForestClassifier(random_state=0), cv="oob").fit(images, digits)
report = classifier.evaluate(new_images, new_digits, level=99)
print(f"\n99% sets hold the digit {report['coverage']:.1%} of the time, with {report['mean_size']:.2f} labels.")
