"""Random draws that are a function of a row's features.

A seeded generator would hand every one-row request the same draw, and so break coverage in serving. An
unseeded one would give the same row a different answer each time.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from covercast.core.arrays import Floats
from covercast.tabular.rows import Features

# These low bits of a sum can vary with the batch that its row is in.
_NOISY_BITS = 18


def row_uniforms(X: Features, seed: int) -> Floats:
    """(n,) a uniform draw for each row, fixed by the row's values and the seed."""
    rng = np.random.default_rng(seed)
    numbers, others = _numbers_and_others(X)
    direction = rng.uniform(1, 2, numbers.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.asarray(numbers @ direction, np.float64)
    gaps = np.flatnonzero(~np.isfinite(sums))
    if len(gaps) and not sparse.issparse(numbers):
        sums[gaps] = np.nan_to_num(numbers[gaps], posinf=0, neginf=0) @ direction
    keys = (sums + 0.0).view(np.uint64) >> np.uint64(_NOISY_BITS)
    if others is not None:
        keys += pd.util.hash_pandas_object(others.astype(str), index=False).to_numpy()
    return (pd.util.hash_array(keys + rng.integers(2**64, dtype=np.uint64)) >> np.uint64(11)) / 2.0**53


def _numbers_and_others(X: Features) -> tuple[Features, pd.DataFrame | None]:
    if sparse.issparse(X):
        return X, None
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X.reshape(len(X), -1), None
    if isinstance(X, list) and np.ndim(X[0]) > 1:
        X = [np.ravel(row) for row in X]
    frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X).infer_objects()
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    numbers = frame.loc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    return numbers, None if numeric.all() else frame.loc[:, ~numeric]
