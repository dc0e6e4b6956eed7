"""Tell which columns of a frame from elsewhere are models, which are quantiles, and which only count rows."""

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from covercast.core.arrays import Floats
from covercast.core.columns import bound_name, parse_bound
from covercast.errors import caller_stacklevel
from covercast.panel.calendar import time_ranks
from covercast.panel.frames import Columns, numeric_column

MEDIAN = "median"
"""The model whose quantile columns name none, and stand beside no point forecast of their own."""

# Chronos and AutoGluon write 0.1, skforecast q_0.1 or p_10, and covercast m-q-10.
_QUANTILE = re.compile(
    r"(?:q_)?(?P<fraction>0?\.\d*[1-9]\d*)|(?:p_|(?P<model>.+)-q-)(?P<percent>[1-9]\d?(?:\.\d+)?)|(?P<end>lower|upper)_bound"
)
# skforecast's bounds do not say their level. Only their shape is used, so any will do.
_ENDS = {"lower": 0.1, "upper": 0.9}
_POINT_NAME = re.compile(r"mean|median|point|forecast|pred(ictions?)?|y_?(hat|pred)", re.IGNORECASE)
_COUNTER_NAME = re.compile(
    r"((cv|backtest|forecast|test)[_ ]?)?(fold|split|window|origin|cutoff|step|horizon|h|lead|run|seed|row)"
    r"([_ ]?(id|idx|index|no|nr|num|number|ahead|time))?|index|level_\d+|unnamed: \d+",
    re.IGNORECASE,
)
# Quantile models cross now and then. Two models that are merely named 0.1 and 0.9 cross about half the time.
_ORDERED_SHARE = 0.9
# A point forecast this near the middle of some quantiles, as a share of their range, is from the same model.
_SAME_MODEL = 0.05
# With fewer values or forecasts than these, a slow item's forecasts could count 0, 1, 2 by chance.
_FEWEST_COUNTS, _FEWEST_FORECASTS = 3, 10

Quantiles = dict[float, str]
"""The column of each probability."""


def bookkeeping(table: pd.DataFrame, candidates: Sequence[str], names: Columns) -> list[str]:
    """The columns that are plainly not forecasts: flags, ranks of outcomes, and numbers of windows, steps or rows.

    To be constant over a window is not enough, as a naive forecast is too.
    """
    found = [
        column
        for column in candidates
        if pd.api.types.is_bool_dtype(table[column]) or (column.endswith("-pit") and column[:-4] in table)
    ]
    numbers = {column: numeric_column(table, column, "the frame") for column in candidates if column not in found}
    whole = {column: values for column, values in numbers.items() if (values == np.round(values)).all()}
    if not whole or len(candidates) == 1 or table.empty:
        return found
    counters, n_forecasts = _counters(table, names)
    for column, values in whole.items():
        if _COUNTER_NAME.fullmatch(column):
            is_label = any((pd.Series(values).groupby(each).nunique() == 1).all() for each in counters)
            found += [column] if is_label or _counts_rows(values) else []
        elif n_forecasts >= _FEWEST_FORECASTS and any(_counts_with(values, each) for each in counters):
            found.append(column)
            message = f"Column '{column}' counts windows or steps, so it is ignored. If it is a model, use models=."
            warnings.warn(message, stacklevel=caller_stacklevel())
    return found


def _counters(table: pd.DataFrame, names: Columns) -> tuple[list[Floats], int]:
    """Each row's number by each usual way of counting windows and steps, and how many forecasts there are."""
    cutoff, time = (time_ranks(table[column]) for column in ("cutoff", names.time))
    series = pd.factorize(table[names.id])[0]
    windows, steps = cutoff.groupby(series), time.groupby([series, cutoff])
    counters = [cutoff, windows.rank("dense"), windows.rank("dense", ascending=False), steps.rank("dense")]
    return [each.to_numpy(float) for each in counters], steps.ngroups


def _counts_with(values: Floats, counter: Floats) -> bool:
    in_step = np.ptp(values - counter) == 0 or np.ptp(values + counter) == 0
    return bool(in_step and values.min() in (0, 1) and np.ptp(values) + 1 >= _FEWEST_COUNTS)


def _counts_rows(values: Floats) -> bool:
    """Whether these could be a saved index, even of frames that were numbered apart and then joined."""
    return bool(pd.Index(values).is_unique or np.isin(np.diff(values), 1).mean() > 0.5)


def quantile_columns(columns: Collection[str], as_named: Collection[str]) -> dict[str | None, Quantiles]:
    """Columns such as `m-q-10` by their model, and such as `0.1` under None; but no set with one of `as_named`."""
    found: dict[str | None, Quantiles] = {}
    for column in columns:
        if match := _QUANTILE.fullmatch(column):
            q = _ENDS.get(match["end"]) or float(match["fraction"] or float(match["percent"]) / 100)
            found.setdefault(match["model"], {})[round(q, 9)] = column
    return {model: each for model, each in found.items() if not any(name in as_named for name in each.values())}


def gather_quantiles(
    table: pd.DataFrame, models: Sequence[str], as_named: Collection[str], trusted: bool = False
) -> dict[str, str]:
    """The column of the table behind each forecast column, with quantiles under the names of their model's bounds.

    Unless their names are `trusted`, quantiles must be seen to rise.
    """
    sources = {column: column for column in models}
    for model, quantiles in quantile_columns(models, as_named).items():
        low, high = (numeric_column(table, quantiles[end(quantiles)], "the frame") for end in (min, max))
        if trusted or (len(quantiles) > 1 and (low <= high).mean() >= _ORDERED_SHARE):
            sources = {name: column for name, column in sources.items() if column not in quantiles.values()}
            points = [name for name in sources if parse_bound(name)[1] is None and not _QUANTILE.fullmatch(name)]
            owner = model or _owner(table, points, quantiles, low, high)
            sources |= {name: column for name, column in as_bounds(owner, quantiles).items() if name not in sources}
    return sources


def as_bounds(model: str, quantiles: Quantiles) -> dict[str, str]:
    """The column behind each of a model's bounds, and behind its point forecast if that has to be the median."""
    return {model if q == 0.5 else bound_name(model, q): column for q, column in quantiles.items()}


def _owner(table: pd.DataFrame, points: Sequence[str], quantiles: Quantiles, low: Floats, high: Floats) -> str:
    """The point forecast that nameless quantiles belong to. Another model's would hide them."""
    if 0.5 not in quantiles and len(points) == 1:
        return points[0]
    middle = numeric_column(table, quantiles[0.5], "the frame") if 0.5 in quantiles else (low + high) / 2
    distance = {name: np.abs(numeric_column(table, name, "the frame") - middle).mean() for name in points}
    near = _SAME_MODEL * (high - low).mean()
    owners = [name for name in points if _POINT_NAME.fullmatch(name) or distance[name] <= near]
    return MEDIAN if MEDIAN in points else min(owners, key=distance.__getitem__, default=MEDIAN)
