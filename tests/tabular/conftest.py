import numpy as np
import pandas as pd
import pytest
from seeds import rng


def regression_rows(n):
    random = rng(0)
    X = random.uniform(size=(n, 3))
    return X, X @ [1.0, -2.0, 3.0] + (0.1 + X[:, 0]) * random.normal(size=n)


def classification_rows(n):
    random = rng(1)
    X = random.normal(size=(n, 4))
    return X, (1.5 * X + [1.5, 0.5, 0, -1.5] + random.gumbel(size=X.shape)).argmax(axis=1)


@pytest.fixture(scope="session")
def regression():
    """4,000 rows whose noise grows with the first feature."""
    return regression_rows(4000)


@pytest.fixture(scope="session")
def long_regression():
    """20,000 such rows, for tests of coverage."""
    return regression_rows(20_000)


@pytest.fixture(scope="session")
def classification():
    """4,000 rows in four classes of unequal size."""
    return classification_rows(4000)


@pytest.fixture(scope="session")
def long_classification():
    """20,000 such rows, for tests of coverage."""
    return classification_rows(20_000)


@pytest.fixture(scope="session")
def shops():
    """A frame with a string column that sets the noise, and a shuffled index."""
    random = rng(2)
    X = pd.DataFrame({"size": random.normal(size=3000), "shop": random.choice(["calm", "wild"], 3000)})
    y = 2 * X["size"] + np.where(X["shop"] == "wild", 5, 0.5) * random.normal(size=3000)
    index = random.permutation(3000)
    return X.set_axis(index), y.set_axis(index)
