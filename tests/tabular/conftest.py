import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def regression():
    """4,000 rows whose noise grows with the first feature."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 3))
    return X, X @ [1.0, -2.0, 3.0] + (0.1 + X[:, 0]) * rng.normal(size=len(X))


@pytest.fixture(scope="session")
def classification():
    """4,000 rows in four classes of unequal size."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(4000, 4))
    return X, (1.5 * X + [1.5, 0.5, 0, -1.5] + rng.gumbel(size=X.shape)).argmax(axis=1)


@pytest.fixture(scope="session")
def shops():
    """A frame with a string column that sets the noise, and a shuffled index."""
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"size": rng.normal(size=3000), "shop": rng.choice(["calm", "wild"], 3000)})
    y = 2 * X["size"] + np.where(X["shop"] == "wild", 5, 0.5) * rng.normal(size=3000)
    index = rng.permutation(3000)
    return X.set_axis(index), y.set_axis(index)
