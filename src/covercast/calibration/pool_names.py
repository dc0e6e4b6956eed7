"""What a calibration's pools are called."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercast.calibration.calibration import Calibration


def pool_names(calibration: Calibration) -> NDArray[np.object_]:
    """The name of each pool: that of its band, and the steps that share it."""
    steps = pd.Series(np.arange(1, calibration.backtest.horizon + 1)).groupby(calibration.strata.block)
    spans = [f", step {a}" if a == b else f", steps {a} to {b}" for a, b in zip(steps.min(), steps.max(), strict=True)]
    return (band_names(calibration)[:, None] + np.array(spans, object)[:, None]).ravel()


def band_names(calibration: Calibration) -> NDArray[np.object_]:
    """(groups, bands). The last group is that of series never seen, which borrows from the panel."""
    keys, n_bands = calibration.backtest.panel.keys, calibration.strata.n_strata
    names = pd.Series("panel", index=range(len(keys)))
    for i, column in enumerate(calibration.specification.groups(keys.columns)):
        names = (names + ", " if i else "") + f"{column}=" + keys.static(column).astype(str)
    groups = np.append(names.to_numpy(object)[np.unique(calibration.groups, return_index=True)[1]], "panel")
    return groups[:, None] + np.array([f", band {i + 1} of {n_bands}" * (n_bands > 1) for i in range(n_bands)], object)
