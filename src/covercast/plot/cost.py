"""The chart of expected cost around an order."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.inventory.orders import newsvendor
from covercast.inventory.terms import Demand, Terms
from covercast.panel.frames import to_pandas
from covercast.plot import style
from covercast.plot.fan import chosen_series

_POINTS = 120
_OWN_TERMS = ("service_level", "on_hand", "on_order")


def cost_curve(
    forecast: Forecast,
    underage_cost: Any = None,
    overage_cost: Any = None,
    *,
    series: Any = None,
    step: int = 1,
    ax: Axes | None = None,
    **terms: Any,
) -> Figure:
    """One item's expected cost against the size of its order, with the order that `newsvendor` gives.

    Args:
        forecast: any `Forecast`, such as a total over the lead time.
        underage_cost: as in `newsvendor`.
        overage_cost: as in `newsvendor`.
        series: the item's id; by default the first.
        step: which of the item's rows, from 1. A total over steps has only one.
        ax: axes to draw on; by default those of a new figure.
        **terms: the other options of `newsvendor`, such as `service_level`, `on_hand` or `pack_size`.

    Returns:
        The figure.

    Raises:
        InputError: `forecast` is not a `Forecast`, it has no such series or step, or a term is refused as in
            `newsvendor`.
        UnsupportedLevelError: a critical ratio is beyond what the scores support.

    Examples:
        >>> from covercast import ConformalForecaster, plot
        >>> from covercast.datasets import load_grocery
        >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
        >>> plot.cost_curve(forecast.total(), underage_cost=4, overage_cost=1, series="AIR CARE").axes[0].get_xlabel()
        'Units ordered'
    """
    if not isinstance(forecast, Forecast):
        raise InputError(f"cost_curve needs a Forecast, not {type(forecast).__name__}.")
    orders = to_pandas(newsvendor(forecast, underage_cost, overage_cost, **terms), "orders")
    ids = orders[forecast.keys.columns.id]
    name, *others = chosen_series(ids, series, 1)
    rows = np.flatnonzero(ids == name)
    if others or step not in range(1, len(rows) + 1):
        raise InputError(f"A cost curve is for one series, and one of its steps from 1 to {len(rows)}.")
    row = rows[step - 1]
    deal = Terms.read(Demand(forecast), underage_cost, overage_cost, **{k: terms[k] for k in _OWN_TERMS if k in terms})
    order, cost, position = orders["order"].iloc[row], orders["expected_cost"].iloc[row], deal.position[row]

    one = forecast.distribution.take(np.array([row]))
    likely = [one.finite_ppf(q)[0] - position for q in (0.02, 0.995)]
    low, high = min(likely[0], order), max(likely[1], order)
    whole = bool(np.all(one.discrete))
    margin = 0.15 * (high - low) + 2 * whole or 1.0
    sizes = np.linspace(max(low - margin, 0), high + margin, _POINTS)
    sizes = np.union1d(np.rint(sizes) if whole else sizes, [order])
    shortage = one.take(np.zeros(len(sizes), np.int64)).shortage(position + sizes)
    short = deal.underage[row] * shortage
    over = deal.overage[row] * np.maximum(position + sizes - one.mean() + shortage, 0)

    figure, ax = style.canvas(ax)
    ax.plot(sizes, short + over, color=style.BLUE, linewidth=2.2, label="Expected cost", zorder=3)
    ax.plot(sizes, short, color=style.MUTED, linewidth=1.1, linestyle="--", label="of running short")
    ax.plot(sizes, over, color=style.MUTED, linewidth=1.3, linestyle=":", label="of leftovers")
    ax.plot(order, cost, "o", color=style.ORANGE, markeredgecolor="white", markersize=9, zorder=4, clip_on=False)
    text = f"Order {order:,.0f}" if order % 1 == 0 or order >= 1000 else f"Order {order:.4g}"
    look: dict[str, Any] = {"ha": "center" if order > sizes[0] else "left", "fontweight": "bold"}
    ax.annotate(text, (order, cost), (0, 11), textcoords="offset points", color=style.ORANGE, **look)
    ax.set(xlim=(sizes[0], sizes[-1]), ylim=(0, None))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole))
    ax.legend(loc="upper center", ncols=3, **style.LEGEND)
    ax.set_ylim(top=1.12 * ax.get_ylim()[1])
    style.name_axes(ax, "Units ordered", "Expected cost")
    style.set_title(ax, name)
    return figure
