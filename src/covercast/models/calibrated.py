"""What the forecaster and the calibrator share: their record, and saving."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.quantile import calibration_class
from covercast.calibration.specification import Specification
from covercast.core.levels import check_count, check_levels
from covercast.errors import InputError, StateError
from covercast.evaluation import track_record
from covercast.panel.frames import Columns, Frame
from covercast.panel.target import Target
from covercast.storage import archive
from covercast.storage.atomic import write_bytes


def check_seed(random_state: Any) -> int:
    """A seed; None draws one, so that the fitted state still repeats."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state must be a whole number from 0 to 2**32 - 1, not {random_state!r}.")
    return int(random_state)


def calibrate(
    specification: Specification, target: Target, backtest: Backtest, window: int, seed: int
) -> tuple[Calibration, ...]:
    """A calibration for each model in a backtest, keeping `window` origins unless the specification says otherwise."""
    kind, window = calibration_class(specification), specification.window or window
    models = kind.models_in(backtest.predictions, specification)
    return tuple(kind.fit(specification, model, target, backtest, window, seed) for model in models)


class Calibrated(BaseEstimator):
    """An estimator that holds one calibration for each model."""

    _saved_as: ClassVar[str]
    state_: Any

    @property
    def _calibrations(self) -> Sequence[Calibration]:
        raise NotImplementedError

    @property
    def models_(self) -> list[str]:
        """The names of the calibrated models."""
        return [calibration.model for calibration in self._calibrations]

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
        write_bytes(archive.in_folder(path), saved_bytes(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open what `save` wrote. The learner inside is a pickle, which runs code: load only what you trust."""
        saved = archive.read(path)
        kind = saved.get("kind") if isinstance(saved, dict) else None
        if kind != cls._saved_as:
            raise StateError(f"{path} holds {f'a {kind}' if kind else 'other state'}, not a {cls.__name__}.")
        self = cls.__new__(cls)
        self._restore(saved)
        return self

    def __getstate__(self) -> Any:
        # Some learners hold functions that plain pickle refuses.
        return archive.dumps(self._saved(), compress=False)

    def __setstate__(self, state: Any) -> None:
        self._restore(archive.loads(state, "The pickled model"))

    def _saved(self) -> dict[str, Any]:
        options = dict(vars(self))
        return {"kind": self._saved_as, "fitted": options.pop("state_", None), "options": options}

    def _restore(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved["options"], **({} if saved["fitted"] is None else {"state_": saved["fitted"]}))

    def _fitted(self) -> Any:
        if "state_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.state_


def saved_bytes(model: Calibrated) -> bytes:
    """The file that `save` writes."""
    return archive.dumps(model._saved())
