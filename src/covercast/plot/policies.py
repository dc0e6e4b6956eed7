"""The charts of a simulation: what each way of ordering held, and what it served."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from covercast.errors import InputError
from covercast.evaluation.intervals import as_times
from covercast.inventory.simulation import OURS, TUNED, Simulation
from covercast.inventory.textbook import COVER, NORMAL
from covercast.panel.frames import to_pandas
from covercast.plot import style

RATES = {"fill_rate": "Fill rate", "service_level": "Service level"}
_COLOURS = {OURS: style.BLUE, NORMAL: style.ORANGE, COVER: style.LEVEL_COLOURS[1], TUNED: style.MUTED}
# The tuned rule is hollow and dashed: nobody could have chosen it beforehand. It may also lie on the plain one.
_MARKS: dict[str, dict[str, Any]] = {
    OURS: {"marker": "o", "markersize": 9, "markeredgecolor": "white", "zorder": 6},
    NORMAL: {"marker": "s", "markersize": 8, "markeredgecolor": "white", "zorder": 5},
    TUNED: {"marker": "D", "markersize": 8, "markerfacecolor": "none", "markeredgewidth": 1.5, "zorder": 7},
}


def simulation(result: Simulation, *, rate: str = "fill_rate", ax: Axes | None = None) -> Figure:
    """The stock that each way of ordering needs for a fill rate, beside its stock and shortages over the dates.

    Lines show each policy as it is set to hold more and more, and marks show the policies as they were played. Lower
    and further right is better. The axes frame the range around those marks, and the lines run on beyond it.

    Args:
        result: what `simulate` returned.
        rate: "fill_rate" or "service_level", for the curve's horizontal axis.
        ax: axes to draw the curve alone on; by default a new figure holds all three charts.

    Returns:
        The figure.

    Raises:
        InputError: `result` is not a `Simulation`, or `rate` is neither of those.

    Examples:
        >>> from covercast import ConformalForecaster, plot, simulate
        >>> from covercast.datasets import load_grocery
        >>> model, sales = ConformalForecaster("auto", horizon=3), load_grocery().head(730)
        >>> result = simulate(model, sales, lead_time=1, review_period=2, fill_rate=95, n_reviews=2)
        >>> [each.get_ylabel() for each in plot.simulation(result).axes]
        ['Mean units in stock', 'Units in stock', 'Units short so far']
    """
    if not isinstance(result, Simulation):
        raise InputError(f"simulation needs the result of simulate, not {type(result).__name__}.")
    if rate not in RATES:
        raise InputError(f"rate must be one of {list(RATES)}, not {rate!r}.")
    if ax is not None:
        draw_curve(result, rate, ax)
        return style.canvas(ax)[0]
    figure = style.new_figure(11, 5)
    axes = figure.subplot_mosaic([["curve", "stock"], ["curve", "short"]])
    draw_curve(result, rate, axes["curve"])
    draw_stock(result, axes["stock"])
    draw_shortages(result, axes["short"])
    style.set_title(axes["curve"], f"Stock against {RATES[rate].lower()}")
    style.set_title(axes["stock"], "Through time, as played")
    axes["stock"].get_legend().remove()  # type: ignore[union-attr]
    axes["short"].legend(loc="upper left", **style.LEGEND)
    return figure


def draw_curve(result: Simulation, rate: str, ax: Axes) -> None:
    curve, played = to_pandas(result.curve, "curve"), to_pandas(result.summary, "summary")
    style.canvas(ax)
    for name, rows in curve.groupby("policy", sort=False):
        look: dict[str, Any] = {"linewidth": 2.2, "zorder": 4} if name == OURS else {"linewidth": 1.4}
        ax.plot(rows[rate], rows["stock"], color=_COLOURS[name], label=name, **look)
    for name, x, y in played[["policy", rate, "stock"]].to_numpy():
        label = name if name == TUNED else f"{name}, as played"
        ax.plot(x, y, linestyle="", color=_COLOURS[name], label=label, clip_on=False, **_MARKS[name])
    ax.set(**_frame(curve, played, rate))
    style.percent_axis(ax.xaxis)
    _units_axis(ax)
    style.name_axes(ax, RATES[rate], "Mean units in stock")
    ax.legend(loc="best", facecolor="white", edgecolor="none", **style.LEGEND | {"frameon": True})


def draw_stock(result: Simulation, ax: Axes) -> None:
    table = to_pandas(result.by_date, "by_date")
    _draw_dates(table, table["stock"], "Units in stock", ax)


def draw_shortages(result: Simulation, ax: Axes) -> None:
    """Added up as they come, because single dates' shortages are too spiky to compare."""
    table = to_pandas(result.by_date, "by_date")
    _draw_dates(table, table.groupby("policy")["short"].cumsum(), "Units short so far", ax)


def _draw_dates(table: pd.DataFrame, values: pd.Series, name: str, ax: Axes) -> None:
    times = as_times(table.iloc[:, 1])
    style.canvas(ax)
    for policy, rows in table.groupby("policy", sort=False).indices.items():
        look: dict[str, Any] = {"linewidth": 2, "zorder": 4} if policy == OURS else {"linewidth": 1.3}
        look |= {"linestyle": "--" if policy == TUNED else "-", "marker": "o" * (len(rows) == 1)}
        ax.plot(style.positions(times[rows]), values.iloc[rows], color=_COLOURS[policy], label=policy, **look)
    top = values.max() or 1.0
    ax.set_ylim(-0.02 * top, 1.08 * top)
    ax.margins(x=0.015)
    style.time_axis(ax, times)
    _units_axis(ax)
    style.name_axes(ax, y=name)
    style.legend_above(ax)


def _frame(curve: pd.DataFrame, played: pd.DataFrame, rate: str) -> dict[str, tuple[float, float]]:
    """From some way under the worst rate played, to a stock at which covercast misses far less than it did."""
    most, least = 1 - played[rate].min(), 1 - played[rate].max()
    low = max(1 - np.clip(3 * most, 0.05, most + 0.08), 0)
    needed = {
        name: np.interp([low, 1 - least / 3], rows[rate].cummax(), rows["stock"])
        for name, rows in curve.groupby("policy")
    }
    held = played["stock"].max()
    top = np.clip(1.15 * needed[OURS][1], 1.4 * held, 2.5 * held) or 1.0
    bottom = min(played["stock"].min(), *(each[0] for each in needed.values()))
    return {"xlim": (low, 1), "ylim": (max(bottom - 0.08 * (top - bottom), 0), top)}


def _units_axis(ax: Axes) -> None:
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter("{x:,.12g}")
