"""What the forecaster and the calibrator share: their record, and saving."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from covercast.backtesting.result import Backtest
from covercast.core.levels import check_count, check_levels
from covercast.errors import InputError, StateError
from covercast.evaluation import track_record
from covercast.methods.calibration import Calibration
from covercast.methods.quantile_calibration import QuantileCalibration
from covercast.methods.recipe import Recipe
from covercast.methods.scaling import Target
from covercast.methods.sources import sources_of
from covercast.panel.frames import Columns, Frame
from covercast.storage import archive


def check_seed(random_state: Any) -> int:
    """A seed; None draws one, so that the fitted state still repeats."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state must be a whole number from 0 to 2**32 - 1, not {random_state!r}.")
    return int(random_state)


def calibrate(recipe: Recipe, target: Target, backtest: Backtest, window: int, seed: int) -> tuple[Calibration, ...]:
    """A calibration for each model in a backtest, keeping `window` origins unless the recipe says otherwise."""
    kind = Calibration if recipe.intervals is None else QuantileCalibration
    sources = sources_of(backtest.models, recipe)
    return tuple(kind.fit(recipe, source, target, backtest, recipe.window or window, seed) for source in sources)


class Calibrated(BaseEstimator):
    """An estimator that holds one calibration for each model."""

    @property
    def _calibrations(self) -> Sequence[Calibration]:
        raise NotImplementedError

    @property
    def models_(self) -> list[str]:
        """The names of the calibrated models."""
        return [calibration.source.name for calibration in self._calibrations]

    @property
    def backtest_(self) -> Backtest:
        """The backtest that the scores come from, carried on to the last update."""
        return self._calibrations[0].backtest

    @property
    def columns_(self) -> Columns:
        """The names of the `id`, `time` and `target` columns, and of the `static` and `dynamic` features."""
        return self.backtest_.panel.keys.columns

    def summary(self, by: str = "step") -> Frame:
        """What the calibration rests on.

        Args:
            by: "step" gives a row for each model, step and pool: its `n_scores`, the highest level that it supports
                with any borrowing (`max_level`), its coverage over the last 28 periods, and how many series have no
                scores of their own. "series" gives each series' last time, its `n_scores` and `from_pool_only`.
        """
        if by not in ("step", "series"):
            raise InputError(f'by must be "step" or "series", not {by!r}.')
        summarise = track_record.pool_summary if by == "step" else track_record.series_summary
        table = pd.concat(map(summarise, self._calibrations), ignore_index=True)
        return self.backtest_.panel.keys.to_native(table)

    def backtest_intervals(self, level: ArrayLike = (80, 95), last: int | None = None) -> Frame:
        """The intervals of past origins, each ranked on the scores that were known by then, beside the actuals.

        The frame has the cross-validation layout, and for a distribution its randomised PIT, `{model}-pit`.

        Args:
            level: one or more levels, in percent.
            last: how many of the latest origins to give; by default all, from the first that had
                enough scores before it for finite bounds.
        """
        origins = np.unique(self.backtest_.origin)
        origins = origins if last is None else origins[-check_count(last, "last") :]
        return track_record.backtest_intervals(self._calibrations, origins, check_levels(level), warm=last is None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file to a local or fsspec path. It replaces an older one whole, or not at all."""
        archive.write(path, {"kind": type(self).__name__, "attributes": dict(vars(self))})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open what `save` wrote. The learner inside is a pickle, which runs code: load only what you trust."""
        saved = archive.read(path)
        if saved["kind"] != cls.__name__:
            raise StateError(f"{path} holds a {saved['kind']}, not a {cls.__name__}.")
        self = cls.__new__(cls)
        self.__dict__.update(saved["attributes"])
        return self

    def __getstate__(self) -> Any:
        # Some learners hold functions that plain pickle refuses.
        return archive.dumps(dict(vars(self)))

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(archive.loads(state))

    def _check_fitted(self, attribute: str) -> None:
        if attribute not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
