"""Class labels of any type, and the columns that stand for them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from covercast.core.arrays import Ints
from covercast.errors import InputError
from covercast.tabular.models import Precomputed
from covercast.tabular.rows import Features, some

Labels = NDArray[Any]


def check_labels(y: ArrayLike) -> Labels:
    """One label for each row, none of them missing."""
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any():
        raise InputError(f"Input y contains NaN or None in rows {some(pd.isna(labels))}. Drop those rows.")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def label_columns(classes: Labels, labels: Labels) -> Ints:
    """Each label's position in `classes`, or `len(classes)` if it is not there."""
    return pd.Index(classes).get_indexer(pd.Index(labels)) % (len(classes) + 1)


def prefit_classes(model: Any, X: Features, y: Labels, classes: ArrayLike | None) -> Labels:
    """The label of each column that a fitted model gives."""
    if not isinstance(model, Precomputed):
        if not hasattr(model, "classes_"):
            raise NotFittedError("The estimator has no classes_.")
        return np.asarray(model.classes_)
    seen = np.unique(y)
    names = list(getattr(X, "columns", []))
    labels = np.asarray(classes if classes is not None else names if set(seen) <= set(names) else seen)
    if labels.shape != (model.n_columns,) or len(set(labels)) != len(labels):
        raise InputError(
            f"X has {model.n_columns} columns, but the labels are {np.ravel(labels)[:10].tolist()}. "
            "Pass one column for each class, and name each once in classes=."
        )
    return labels
