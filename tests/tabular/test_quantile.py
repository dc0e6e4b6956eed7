import numpy as np
import pytest
from lightgbm import LGBMRegressor
from quantile_forest import RandomForestQuantileRegressor
from seeds import seed, slack
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from covercast.errors import InputError
from covercast.tabular import ConformalQuantileRegressor

FOREST = RandomForestQuantileRegressor(20, min_samples_leaf=20, max_samples_leaf=None, random_state=seed())
SMALL = {"n_estimators": 15, "max_depth": 3, "learning_rate": 0.3}


def linear(quantile):
    return QuantileRegressor(quantile=quantile, alpha=0)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": (linear(0.05), linear(0.95))},
        # Tails that shrink apart from a far wider band can cross, and so cover more than the level.
        {"estimator": make_pipeline(StandardScaler(), linear(0.5)), "symmetric": False, "base_level": [60, 90]},
        {"estimator": HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3, max_depth=3)},
        {"estimator": GradientBoostingRegressor(**SMALL)},
        {"estimator": LGBMRegressor(**SMALL, verbose=-1), "cv": 3},
        {"estimator": XGBRegressor(**SMALL)},
        {"estimator": XGBRegressor(**SMALL, objective="reg:quantileerror", quantile_alpha=[0.05, 0.95])},
        {"estimator": make_pipeline(StandardScaler(), FOREST), "base_level": [50, 90]},
        {"estimator": FOREST, "cv": "oob"},
    ],
)
def test_every_kind_of_quantile_model_covers_and_adapts(long_regression, options):
    X, y = long_regression
    y = y - X @ [1.0, -2.0, 3.0]
    model = ConformalQuantileRegressor(**options, calibration_size=2000, random_state=seed()).fit(X[:3000], y[:3000])
    X, y = X[-2000:], y[-2000:]
    for level in (60, 90):
        excess, tolerance = model.evaluate(X, y, level)["coverage"] - level / 100, slack(level / 100, 2000, 2000)
        # Only a single split is exact. Mixing models errs on the wide side, by a point or two.
        assert -tolerance < excess < tolerance + 0.02 * ("cv" in options)
    width = np.diff(model.predict_interval(X, 90))[:, 0]
    # The noise differs by a factor of 3.8, and a band that ignored it would give one.
    assert width[X[:, 0] > 0.7].mean() > 1.4 * width[X[:, 0] < 0.3].mean()


def test_the_correction_can_be_negative_and_never_crosses():
    model = ConformalQuantileRegressor("precomputed").calibrate(np.tile([-100, 100], (99, 1)), np.arange(1, 100))
    bounds = model.predict_interval([[-100, 100], [100, -100], [0, 4]], 90)
    assert bounds.tolist() == [[-90, 90], [-90, 90], [2, 2]]


def test_each_level_starts_from_the_nearest_band(regression):
    X, y = (values[:300] for values in regression)
    both = ConformalQuantileRegressor(linear(0.5), base_level=[50, 90]).fit(X, y)
    for level, base in ((60, 50), (95, 90)):
        one = ConformalQuantileRegressor(linear(0.5), base_level=base).fit(X, y)
        np.testing.assert_allclose(both.predict_interval(X, level), one.predict_interval(X, level))


def test_the_third_model_gives_the_point_prediction(regression):
    X, y = (values[:300] for values in regression)
    models = [linear(q).fit(X, y) for q in (0.05, 0.95, 0.5)]
    model = ConformalQuantileRegressor(models).calibrate(X, y)
    np.testing.assert_allclose(model.predict(X), models[2].predict(X))


def test_a_point_model_is_refused(regression):
    with pytest.raises(InputError, match="use ConformalRegressor"):
        ConformalQuantileRegressor(LinearRegression()).fit(*regression)
