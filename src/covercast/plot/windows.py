"""The chart of a backtest's windows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from covercast.backtesting.result import Backtest
from covercast.core.arrays import Floats
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.evaluation.intervals import as_times
from covercast.panel.frames import to_pandas
from covercast.plot import style

_COMPLETE_WINDOWS, _MOST_TICKED_STEPS = 6, 31


def backtest_windows(backtest: Any, *, last: int | None = None, ax: Axes | None = None, time_col: str = "ds") -> Figure:
    """A row for each origin of a backtest: the history that it saw, and the steps that were scored.

    Args:
        backtest: a fitted model, a `Backtest`, or a frame with `cutoff` and time columns.
        last: how many of the latest origins to draw; by default back to the sixth latest complete window.
        ax: axes to draw on; by default those of a new figure.
        time_col: the time column of a frame.

    Returns:
        The figure.

    Raises:
        InputError: `backtest` is none of those or has no rows, or `last` is under 1.
        NotFittedError: the model has not been fitted.

    Examples:
        >>> from covercast import backtest, plot
        >>> from covercast.datasets import load_grocery
        >>> result = backtest("auto", load_grocery().head(730), horizon=3, n_windows=4)
        >>> plot.backtest_windows(result).axes[0].get_ylabel()
        'Window, of 4'
    """
    backtest = backtest.backtest_ if hasattr(type(backtest), "backtest_") else backtest
    if isinstance(backtest, Backtest):
        backtest, time_col = backtest.to_frame(), backtest.panel.keys.columns.time
    table = to_pandas(backtest, "backtest", ["cutoff", time_col])[["cutoff", time_col]].drop_duplicates()
    if table.empty:
        raise InputError("backtest has no rows.")
    times = as_times(table[time_col])
    cells = pd.Series(style.positions(times), style.positions(as_times(table["cutoff"]))).sort_values()
    every = cells.groupby(level=0).agg(["max", "size"])
    complete = np.flatnonzero(every["size"] == every["size"].max())
    windows = every.iloc[complete[-_COMPLETE_WINDOWS:][0] :] if last is None else every.tail(check_count(last, "last"))
    cutoffs, rows = windows.index.to_numpy(), np.arange(len(every) - len(windows), len(every)) + 1
    start = cutoffs[0] - 0.3 * (windows["max"].max() - cutoffs[0])

    dot = float(np.clip(140 / len(rows), 3, 7))
    figure, ax = style.canvas(ax)
    ax.barh(rows, cutoffs - start, 0.56, start, color="#d3dae2", label="History seen")
    ax.barh(rows, windows["max"] - cutoffs, 0.56, cutoffs, color=style.BLUE, label="Forecast and scored")
    if every["size"].max() <= _MOST_TICKED_STEPS:
        cells = cells[cells.index >= cutoffs[0]]
        row = rows[np.searchsorted(cutoffs, cells.index)]
        ax.vlines(cells, row - 0.28, row + 0.28, color="white", linewidth=0.7)
    ax.plot(cutoffs, rows, "o", color=style.ORANGE, markeredgecolor="white", markersize=dot, label="Origin (cutoff)")
    if windows["size"].iloc[0] == every["size"].max():
        _measure(ax, cutoffs[0], windows["max"].iloc[0], rows[0] - 0.55, f"horizon = {every['size'].max()}", "bottom")
    if len(rows) > 1:
        stride = _periods_between(cutoffs[-2], cutoffs[-1], style.positions(times), every)
        ax.vlines(cutoffs[-2:], rows[-2:], rows[-1] + 0.6, color=style.MUTED, linewidth=0.8, linestyle=":")
        _measure(ax, cutoffs[-2], cutoffs[-1], rows[-1] + 0.6, f"step size = {stride}", "top")
    room = 0.9 + 0.07 * len(rows)
    ax.set(xlim=(start, None), ylim=(rows[-1] + room, rows[0] - room))
    ax.grid(False)
    ticks = ticker.MaxNLocator(12, integer=True, min_n_ticks=1).tick_values(float(rows[0]), rows[-1] + 0.5)
    ax.set_yticks(np.intersect1d(ticks, rows))
    style.time_axis(ax, times)
    style.name_axes(ax, y=f"Window, of {len(every)}")
    style.legend_above(ax)
    return figure


def _periods_between(first: float, second: float, times: Floats, windows: pd.DataFrame) -> int:
    """Counted where the windows leave no gap, as months differ in length; else from the mean length of a period."""
    if windows.loc[first, "max"] >= second:
        return len(np.unique(times[(times > first) & (times <= second)]))
    return round((second - first) * windows["size"].sum() / (windows["max"] - windows.index).sum())


def _measure(ax: Axes, left: float, right: float, y: float, text: str, align: str) -> None:
    """A labelled span."""
    ax.plot([left, right], [y, y], color=style.INK, linewidth=1, marker="|", markersize=6)
    offset = (0, 3 if align == "bottom" else -5)
    look: dict[str, Any] = {"ha": "center", "va": align, "color": style.INK, "fontsize": 9.5}
    ax.annotate(text, ((left + right) / 2, y), offset, textcoords="offset points", **look)
