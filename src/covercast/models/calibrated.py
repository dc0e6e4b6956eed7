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
from covercast.calibration.models import models_in
from covercast.calibration.quantile import calibration_class
from covercast.calibration.specification import Specification
from covercast.core.columns import raw_name
from covercast.core.levels import check_count, check_flag, check_levels
from covercast.errors import InputError, StateError
from covercast.evaluation import track_record
from covercast.learners.adapters import Auto, checked_learner
from covercast.panel.frames import Columns, Frame
from covercast.panel.knowledge.exceptions import exceptions_in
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


def combines(combine: Any, learner: Any = None) -> bool:
    """Whether to combine, which "auto" always does."""
    learner = None if learner is None else checked_learner(learner)
    if isinstance(learner, list) and not check_flag(combine, "combine"):
        raise InputError("A list of learners is mixed into one forecast, so it needs combine=True.")
    return check_flag(combine, "combine") or isinstance(learner, Auto)


def calibrate(
    specification: Specification,
    target: Target,
    combine: bool,
    backtest: Backtest,
    window: int,
    seed: int,
    like: Sequence[Calibration] = (),
) -> tuple[Calibration, ...]:
    """A calibration for each model in a backtest, keeping `window` origins unless the specification says otherwise.

    Any of those `like` it, on the same backtest, may lend their spreads.
    """
    kind, window = calibration_class(specification), specification.window or window
    models = models_in(backtest.predictions, specification)
    if target.maximum is not None and (median := np.nanmedian(backtest.panel.y)) > target.maximum:
        raise InputError(f"maximum={target.maximum!r} is below most of the history, whose median is {median:g}.")
    if taken := [raw_name(model) for model in models if combine and raw_name(model) in models]:
        raise InputError(f"A model cannot be named {taken[0]!r}, as a column of the combined results is. Rename it.")
    twins = {
        each.model: each for each in like if each.combine == combine and each.specification.shares_spread(specification)
    }
    return tuple(
        kind.fit(specification, model, target, combine, backtest, window, seed, twins.get(model)) for model in models
    )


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
            by: "step" or "series".

        Returns:
            By step, a row for each `model`, `step` and `pool`. It has the pool's `n_scores`; `max_level`, the highest
            level that it supports with any borrowing; `n_recent`, `recent_coverage_80` and `recent_coverage_95`, over
            the last 28 periods; `series_from_pool_only`, how many series have no scores of their own; and `score`, what
            the scores are.

            By series, a row for each model and series: the id, its last time, `model`, `n_periods`, `n_scores` and
            `from_pool_only`.

        Raises:
            InputError: `by` is neither of those.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> list(model.summary(by="series"))
            ['unique_id', 'ds', 'model', 'n_periods', 'n_scores', 'from_pool_only']
        """
        if by not in ("step", "series"):
            raise InputError(f'by must be "step" or "series", not {by!r}.')
        summarise = track_record.pool_summary if by == "step" else track_record.series_summary
        table = pd.concat(map(summarise, self._calibrations), ignore_index=True)
        return self.backtest_.panel.keys.to_native(table)

    def exceptions(self) -> Frame:
        """What was set aside in the history, or looks wrong, with the largest first.

        Returns:
            A row for each single value or run of periods: the id, its first time, the `reason`, its `periods`, the
            `sales` recorded, the demand `expected`, and its weight in `units`.

        Raises:
            NotFittedError: `fit` has not been called.

        Examples:
            >>> import warnings
            >>> from covercast import ConformalForecaster, datasets
            >>> sales = datasets.load_grocery().head(730)
            >>> sales.loc[700, "y"] = 90_000
            >>> with warnings.catch_warnings(action="ignore"):
            ...     model = ConformalForecaster("auto", horizon=3).fit(sales)
            >>> model.exceptions()[["unique_id", "reason", "sales"]].values.tolist()
            [['AIR CARE', 'spike', 90000.0]]
        """
        return self.backtest_.panel.keys.to_native(exceptions_in(self.backtest_.panel))

    def backtest_intervals(self, level: ArrayLike = (80, 95), last: int | None = None) -> Frame:
        """The intervals of past origins, each ranked on the scores that were known by then, beside the actuals.

        Args:
            level: one or more levels, in percent.
            last: how many of the latest origins to give; by default all, from the first that had
                enough scores before it for finite bounds.

        Returns:
            A row for each origin, series and step whose actual is known: the id, the time, `cutoff`, the target, and
            for each model `{model}`, `{model}-raw` if it is combined, a pair such as `{model}-lo-80` and
            `{model}-hi-80` at each level, and its randomised PIT, `{model}-pit`. The textbook `TSCQR` has none. A
            bound with too few scores is infinite, without a warning.

        Raises:
            InputError: a level is not a percentage, or `last` is not a whole number of at least 1.
            NotFittedError: `fit` has not been called.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
            >>> list(model.backtest_intervals(level=80, last=10))
            ['unique_id', 'ds', 'cutoff', 'y', 'lgbm', 'lgbm-raw', 'lgbm-lo-80', 'lgbm-hi-80', 'lgbm-pit']
        """
        origins = np.unique(self.backtest_.origin)
        origins = origins if last is None else origins[-check_count(last, "last") :]
        return track_record.backtest_intervals(self._calibrations, origins, check_levels(level), warm=last is None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, fitted or not. It replaces an older one whole, or not at all.

        Args:
            path: a local or fsspec path. In a folder that exists, the file is `model.zip`.

        Examples:
            >>> import os, tempfile
            >>> from covercast import ConformalForecaster, datasets
            >>> model = ConformalForecaster("auto", horizon=3).fit(datasets.load_grocery().head(730))
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     model.save(f"{folder}/demand.zip")
            ...     os.listdir(folder)
            ['demand.zip']
        """
        write_bytes(archive.in_folder(path), saved_bytes(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open what `save` wrote. The learner inside is a pickle, which runs code: load only what you trust.

        Args:
            path: as in `save`.

        Returns:
            The model as it was saved.

        Raises:
            StateError: the file is missing or damaged, is from a newer release, or holds another class.

        Examples:
            >>> import tempfile
            >>> from covercast import ConformalForecaster
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     ConformalForecaster("auto", horizon=3).save(folder)
            ...     ConformalForecaster.load(folder).horizon
            3
        """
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
