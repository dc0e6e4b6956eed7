"""Files that releases have saved must keep opening, and keep giving what they gave. Never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import numbers

from covercast import ConformalForecaster, newsvendor

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
LATER = pd.read_csv(FIXTURES / "later.csv", parse_dates=["ds"])

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("name", ["default", "aci", "pid-tscqr", "enbpi"])
def test_format_1(name):
    model = ConformalForecaster.load(FIXTURES / f"{name}.zip")
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    np.testing.assert_allclose(numbers(model.predict_interval(80, X_df=LATER)), numbers(expected), rtol=1e-3)

    model.update(LATER[LATER["ds"] == LATER["ds"].min()]).retrain()
    assert np.isfinite(numbers(model.predict_interval(80, X_df=LATER))).all()
    if name != "pid-tscqr":
        assert (newsvendor(model.predict_distribution(X_df=LATER).total(), 4, 1)["order"] > 0).all()
