"""Models of how large a row's error tends to be."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from covercast.core.arrays import Floats
from covercast.tabular.rows import Features, take

# Scales under this share of the typical error would let a few rows set everyone's quantile.
_FLOOR = 0.05
_FEWEST_ROWS = 100
_BOOSTING = {
    "objective": "tweedie",
    "learning_rate": 0.1,
    "num_leaves": 6,
    "min_data_in_leaf": 30,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Scale:
    """A fitted model of absolute errors, kept above a positive floor."""

    model: Any
    floor: float

    @classmethod
    def fit(cls, estimator: Any, X: Features, predictions: Floats, errors: Floats, seed: int) -> Self:
        """Learn from errors made on rows that the point model did not see.

        Args:
            estimator: a regressor on `X`, or a string for the built-in model.
            X: the features.
            predictions: the point predictions.
            errors: their errors.
            seed: fixes the built-in model.
        """
        sizes = np.abs(errors)
        if isinstance(estimator, str):
            model = _BoostedScale(X, predictions, sizes, seed)
        else:
            model = clone(estimator).fit(X, sizes)
        return cls(model, _FLOOR * float(sizes.mean()) or 1.0)

    def predict(self, X: Features, predictions: Floats) -> Floats:
        """(n,) each row's scale."""
        inputs = (X, predictions) if isinstance(self.model, _BoostedScale) else (X,)
        return np.maximum(np.ravel(self.model.predict(*inputs)), self.floor)


class _BoostedScale:
    """Small boosted trees on the prediction and the raw columns, constant unless held-out rows gain."""

    def __init__(self, X: Features, predictions: Floats, sizes: Floats, seed: int) -> None:
        self.typical = float(sizes.mean())
        self.booster: lightgbm.Booster | None = None
        if len(sizes) < _FEWEST_ROWS or self.typical == 0:
            return
        self.centre = float(np.median(predictions))
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        schema = frame.schema if isinstance(frame, nw.DataFrame) else {}
        self.names = list(schema)
        self.all_numbers = not schema and _is_numeric_table(X)
        # None marks a column of numbers.
        self.columns = {
            name: None if dtype.is_numeric() else pd.Index(frame.get_column(name).to_numpy()).unique()
            for name, dtype in schema.items()
            if dtype.is_numeric() or dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean)
        }
        categorical = [1 + at for at, labels in enumerate(self.columns.values()) if labels is not None]
        table, target = self._table(X, predictions), sizes / self.typical
        held, train = np.split(np.random.default_rng(seed).permutation(len(sizes)), [len(sizes) // 4])
        if target[train].sum() == 0:
            return
        data = lightgbm.Dataset(table[train], target[train], categorical_feature=categorical)
        self.booster = lightgbm.train(
            _BOOSTING,
            data,
            num_boost_round=200,
            valid_sets=[data.create_valid(table[held], target[held])],
            callbacks=[lightgbm.early_stopping(10, verbose=False)],
        )

    def predict(self, X: Features, predictions: Floats) -> Floats:
        if self.booster is None:
            return np.full(len(predictions), self.typical)
        return self.typical * np.asarray(self.booster.predict(self._table(X, predictions)))

    def _table(self, X: Features, predictions: Floats) -> Any:
        """The unit-free prediction, then whichever columns are numbers or labels."""
        first = ((predictions - self.centre) / self.typical)[:, None]
        if sparse.issparse(X):
            return sparse.csr_matrix(sparse.hstack([first, X]))
        if not self.columns:
            return np.column_stack([first, np.asarray(X, float)]) if self.all_numbers else first
        frame = nw.from_native(X if hasattr(X, "columns") else pd.DataFrame(X, columns=self.names), eager_only=True)
        columns = [
            frame.get_column(name).cast(nw.Float64).to_numpy()
            if labels is None
            else labels.get_indexer(frame.get_column(name).to_numpy())
            for name, labels in self.columns.items()
        ]
        return np.column_stack([first, *columns])


def _is_numeric_table(X: Features) -> bool:
    if sparse.issparse(X):
        return True
    row = np.asarray(take(X, np.array([0])))
    return row.ndim == 2 and row.dtype.kind in "biuf"
