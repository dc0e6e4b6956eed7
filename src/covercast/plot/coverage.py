"""Charts of how often intervals held what happened."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from covercast.core.levels import check_count, label
from covercast.errors import InputError
from covercast.evaluation.coverage import NOTABLE_TIES, CoverageRecord
from covercast.evaluation.intervals import read_intervals
from covercast.forecast.forecast import Forecast
from covercast.panel.frames import Columns, Frame
from covercast.plot import style

_DASHED: dict[str, Any] = {"linestyle": (0, (4, 3)), "linewidth": 1}
_MOST_MARKERS = 31


def coverage_by_step(
    predictions: Frame | Forecast,
    actuals: Frame | None = None,
    *,
    level: ArrayLike | None = None,
    model: str | None = None,
    ax: Axes | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Figure:
    """Coverage at each step ahead, with 95% confidence limits where a step has been seen on several dates.

    Infinite intervals, and rows whose actual has not arrived, are left out.

    Args:
        predictions: a `Forecast`, or a frame with `{model}-lo-{level}` and `{model}-hi-{level}` columns, such as
            `backtest_intervals` gives.
        actuals: a long frame of what happened. None reads it from `predictions`.
        level: the levels to draw: by default all in a frame, or 80 and 95 for a `Forecast`.
        model: which model, if the frame has several.
        ax: axes to draw on; by default those of a new figure.
        id_col: the id column of a frame.
        time_col: the time column of a frame.
        target_col: the target column of a frame.

    Returns:
        The figure.

    Raises:
        InputError: `predictions` lacks the model or a level, or no row has an actual.

    Warns:
        TooFewScoresWarning: a bound of a `Forecast` is infinite.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
        >>> plot.coverage_by_step(model.backtest_intervals()).axes[0].get_xlabel()
        'Steps ahead'
    """
    record = CoverageRecord(read_intervals(predictions, actuals, model, level, Columns(id_col, time_col, target_col)))
    return draw_by_step(record, record.levels, ax)


def coverage_by_level(
    predictions: Frame | Forecast,
    actuals: Frame | None = None,
    *,
    level: ArrayLike | None = None,
    model: str | None = None,
    ax: Axes | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Figure:
    """Asked-for against achieved coverage. Points under the diagonal are intervals that were too narrow.

    Counts often land on a bound, which lifts their coverage. Where there is a PIT, hollow points show the coverage
    with such ties split at random.

    Args:
        predictions: as in `coverage_by_step`.
        actuals: as in `coverage_by_step`.
        level: the levels to draw: by default all in a frame, or six from 50 to 95 for a `Forecast`.
        model: as in `coverage_by_step`.
        ax: as in `coverage_by_step`.
        id_col: as in `coverage_by_step`.
        time_col: as in `coverage_by_step`.
        target_col: as in `coverage_by_step`.

    Returns:
        The figure.

    Raises:
        InputError: as in `coverage_by_step`.

    Warns:
        TooFewScoresWarning: a bound of a `Forecast` is infinite.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
        >>> plot.coverage_by_level(model.backtest_intervals(level=[50, 80, 95])).axes[0].get_xlabel()
        'Coverage asked for'
    """
    level = (50, 60, 70, 80, 90, 95) if level is None and isinstance(predictions, Forecast) else level
    names = Columns(id_col, time_col, target_col)
    return draw_by_level(CoverageRecord(read_intervals(predictions, actuals, model, level, names)), ax)


def rolling_coverage(
    predictions: Frame | Forecast,
    actuals: Frame | None = None,
    *,
    window: int | None = None,
    level: ArrayLike | None = None,
    model: str | None = None,
    ax: Axes | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Figure:
    """Coverage through time.

    Args:
        predictions: as in `coverage_by_step`.
        actuals: as in `coverage_by_step`.
        window: how many dates each point looks back over; by default about an eighth of all.
        level: as in `coverage_by_step`.
        model: as in `coverage_by_step`.
        ax: as in `coverage_by_step`.
        id_col: as in `coverage_by_step`.
        time_col: as in `coverage_by_step`.
        target_col: as in `coverage_by_step`.

    Returns:
        The figure.

    Raises:
        InputError: `window` is more than the dates there are, or as in `coverage_by_step`.

    Warns:
        TooFewScoresWarning: a bound of a `Forecast` is infinite.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
        >>> plot.rolling_coverage(model.backtest_intervals(), window=28).axes[0].get_ylabel()
        'Coverage over 28 periods'
    """
    record = CoverageRecord(read_intervals(predictions, actuals, model, level, Columns(id_col, time_col, target_col)))
    return draw_rolling(record, record.levels, window, ax)


def pit_histogram(
    predictions: Frame | Forecast,
    actuals: Frame | None = None,
    *,
    bins: int = 10,
    model: str | None = None,
    ax: Axes | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Figure:
    """Where outcomes fell in their distributions: flat is calibrated, a U too narrow, and a slope biased.

    Ties, as counts have, are split at random with a fixed seed.

    Args:
        predictions: a `Forecast`, or the frame from `backtest_intervals`.
        actuals: as in `coverage_by_step`.
        bins: the number of bars.
        model: as in `coverage_by_step`.
        ax: as in `coverage_by_step`.
        id_col: as in `coverage_by_step`.
        time_col: as in `coverage_by_step`.
        target_col: as in `coverage_by_step`.

    Returns:
        The figure.

    Raises:
        InputError: the frame has no `{model}-pit` column, `bins` is under 1, or as in `coverage_by_step`.

    Warns:
        TooFewScoresWarning: a `Forecast` has too few scores for even a 50% interval.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730))
        >>> len(plot.pit_histogram(model.backtest_intervals(), bins=5).axes[0].patches)
        5
    """
    level = 50 if isinstance(predictions, Forecast) else None
    names = Columns(id_col, time_col, target_col)
    return draw_pit(
        CoverageRecord(read_intervals(predictions, actuals, model, level, names)), check_count(bins, "bins"), ax
    )


def draw_by_step(record: CoverageRecord, levels: list[float], ax: Axes | None) -> Figure:
    figure, ax = style.canvas(ax)
    for level, colour in _targets(ax, levels):
        table = record.coverage(level, record.step - 1)
        steps, marker = table.index + 1, "o" if len(table) <= _MOST_MARKERS else ""
        ax.plot(steps, table["coverage"], color=colour, marker=marker, markersize=3.5, label=_named(level))
        if len(table) == 1:
            ax.vlines(steps, table["low"], table["high"], color=colour, alpha=0.25, linewidth=6)
        else:
            ax.fill_between(steps, table["low"], table["high"], color=colour, alpha=0.14, linewidth=0)
    ax.set_xlim(0.5, record.step.max() + 0.5)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, min_n_ticks=1))
    _finish(ax, "Steps ahead", "Coverage")
    return figure


def draw_by_level(record: CoverageRecord, ax: Axes | None) -> Figure:
    figure, ax = style.canvas(ax)
    table, asked = pd.concat(map(record.coverage, record.levels)), np.array(record.levels) / 100
    diagonal = [max(asked[0] - 0.05, 0), 1]
    ax.plot(diagonal, diagonal, color=style.MUTED, label="As asked", **_DASHED)
    ax.plot(asked, table["coverage"], "o-", color=style.BLUE, markersize=4.5, label="Achieved")
    if table["low"].notna().any():
        ax.vlines(asked, table["low"], table["high"], style.tint(style.BLUE, 0.28), linewidth=7, zorder=1.5)
    if (pit := record.pit) is not None and table["on_bound"].max() > NOTABLE_TIES:
        split = [np.mean(np.abs(pit - 0.5) <= share / 2) for share in asked]
        ax.plot(asked, split, "o", color=style.BLUE, markerfacecolor="white", markersize=5, label="With ties split")
    ax.set_xlim(*diagonal)
    style.percent_axis(ax.xaxis)
    _finish(ax, "Coverage asked for", "Coverage achieved")
    return figure


def draw_rolling(record: CoverageRecord, levels: list[float], window: int | None, ax: Axes | None) -> Figure:
    n_dates = len(record.times)
    window = max(1, n_dates // 8) if window is None else check_count(window, "window", n_dates)
    figure, ax = style.canvas(ax)
    x, marker = style.positions(record.times), "o" if n_dates <= _MOST_MARKERS else ""
    for level, colour in _targets(ax, levels):
        ax.plot(x, record.rolling(level, window), color=colour, marker=marker, markersize=3.5, label=_named(level))
    style.time_axis(ax, record.times)
    _finish(ax, "", f"Coverage over {window} periods" if window > 1 else "Coverage")
    return figure


def draw_pit(record: CoverageRecord, bins: int, ax: Axes | None) -> Figure:
    pit = record.pit
    if pit is None:
        raise InputError("A PIT needs a Forecast, or the -pit column of backtest_intervals.")
    figure, ax = style.canvas(ax)
    counts, edges = np.histogram(pit, bins, (0, 1))
    ax.bar(edges[:-1] + 0.5 / bins, counts / max(len(pit), 1), 0.92 / bins, color=style.tint(style.BLUE, 0.6))
    ax.axhline(1 / bins, color=style.INK, label="If calibrated", **_DASHED)
    ax.set_xlim(0, 1)
    style.percent_axis(ax.xaxis)
    _finish(ax, "Percentile of the outcome in its forecast", "Share of outcomes")
    return figure


def _named(level: float) -> str:
    return f"{label(level)}% interval"


def _targets(ax: Axes, levels: list[float]) -> list[tuple[float, str]]:
    """Draw a dashed line at each level, and give the levels with their colours, highest first."""
    coloured = [(level, style.LEVEL_COLOURS[i % len(style.LEVEL_COLOURS)]) for i, level in enumerate(levels[::-1])]
    for level, colour in coloured:
        ax.axhline(level / 100, color=colour, **_DASHED)
    return coloured


def _finish(ax: Axes, x: str, y: str) -> None:
    bottom, top = ax.get_ylim()
    # A scale of a point or two would make noise look like trouble.
    ax.set_ylim(max(min(bottom, top - 0.1), -0.005 * (bottom < 0)), min(top + 0.01, 1.005))
    style.percent_axis(ax.yaxis)
    style.name_axes(ax, x, y)
    style.legend_above(ax)
