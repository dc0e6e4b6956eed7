"""A function of frames as a learner."""

import hashlib
import inspect
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.frozen import Frozen
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.learners.adapters import AdapterOptions
from covercast.learners.answers import read_answer
from covercast.learners.prediction import Predictions
from covercast.learners.protocol import Learner, Request
from covercast.panel.frames import Columns, Frame


def takes(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError, ValueError:
        return False
    return True


@dataclass(frozen=True, eq=False)
class FunctionLearner(Frozen, Learner):
    """`function(df, h, X_df)`, called for one origin at a time, since it may learn from all that `df` holds.

    Attributes:
        digest: of its source at `fit`, or empty.
    """

    function: Callable[..., Any]
    freq: Any = None
    digest: str = ""

    needs_training = False
    is_slow = True

    @classmethod
    def wrap(cls, function: Callable[..., Any], options: AdapterOptions, *_: object) -> Self:
        options.check((), "a function")
        if not (
            takes(function, "df", "h") or takes(function, "df", "h", "X_df") or takes(function, "df", "h", X_df="X_df")
        ):
            raise InputError("A function that is a learner takes (df, h, X_df=None), and returns a frame of forecasts.")
        return cls(function, digest=_digest(function))

    def predict(self, request: Request) -> Predictions:
        keys, columns = request.history.panel.keys, request.history.columns
        if self._is_edited:
            message = "The learner's function has been edited since fit, so its past errors may not hold. Fit again."
            warnings.warn(message, DataWarning, stacklevel=caller_stacklevel())
        df = keys.to_native(_plain(request.history.to_frame(), columns))
        future = _plain(request.to_frame(), columns).drop(columns=list(columns.static))
        X_df = keys.to_native(future) if columns.dynamic else None
        try:
            answer = self._call(df, request.horizon, X_df)
        except Exception as error:
            error.add_note(f"The learner's function raised this, on {len(request):,} series with {list(df.columns)}.")
            raise
        return read_answer(answer, request, "The learner's answer")

    @cached_property
    def _is_edited(self) -> bool:
        return bool(self.digest) and _digest(self.function) not in ("", self.digest)

    def _call(self, df: Frame, h: int, X_df: Frame | None) -> Any:
        parameters = inspect.signature(self.function).parameters
        if "X_df" in parameters and takes(self.function, df, h, X_df=X_df):
            return self.function(df, h, X_df=X_df)
        # A third parameter with a default of its own, such as `window=7`, is not for the features.
        is_open = X_df is not None and [each.default for each in parameters.values()][2:3] == [None]
        is_wanted = not takes(self.function, df, h) or (is_open and takes(self.function, df, h, X_df))
        return self.function(df, h, *[X_df] * is_wanted)

    def unwrapped(self) -> Any:
        return self.function


def _digest(function: Callable[..., Any]) -> str:
    """Of the source of a function that is saved by name, and so may change under a saved model."""
    module = getattr(function, "__module__", None)
    if (
        module == "__main__"
        or getattr(sys.modules.get(str(module)), getattr(function, "__name__", ""), None) is not function
    ):
        return ""
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()
    except OSError, TypeError:
        return ""


def _plain(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """With text as text. As categories, ids would bring in the series that a sample leaves out."""
    names = [*columns.text, *[columns.id] * (not columns.id_is_feature)]
    return table.assign(**{name: np.asarray(table[name]) for name in names if table[name].dtype == "category"})
