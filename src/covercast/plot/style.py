"""The look that all charts share. It is set on each chart, and never through matplotlib's global settings."""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors, dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

INK, MUTED, FAINT = "#1c2733", "#5b6878", "#e3e8ee"
BLUE, ORANGE = "#1f64b4", "#d9620f"
LEVEL_COLOURS = (BLUE, "#0f8a7a", "#8552b5", "#a8791a", "#b8386b", MUTED)
# Users' text must not be read as mathtext or TeX.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "labelcolor": INK,
    "handlelength": 1.4,
    "columnspacing": 1.1,
    "handletextpad": 0.5,
}
_LONGEST_TITLE = 60


class Chart(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Chart((width, height), layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08), facecolor="white")


def canvas(ax: Axes | None) -> tuple[Figure, Axes]:
    """The user's axes or new ones, styled, with their figure."""
    ax = new_figure(7, 3.8).add_subplot() if ax is None else ax
    ax.set_facecolor("white")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color("#b9c2cd")
    ax.tick_params(color="#b9c2cd", labelcolor=MUTED, labelsize=9.5, left=False)
    ax.grid(axis="y", color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def name_axes(ax: Axes, x: str = "", y: str = "") -> None:
    ax.set_xlabel(x, color=MUTED, fontsize=9.5, **AS_TEXT)
    ax.set_ylabel(y, color=MUTED, fontsize=9.5, **AS_TEXT)


def set_title(ax: Axes, title: object) -> None:
    text = " ".join(str(title).split())
    if len(text) > _LONGEST_TITLE:
        text = f"{text[: _LONGEST_TITLE // 2]}…{text[1 - _LONGEST_TITLE // 2 :]}"
    ax.set_title(text, loc="left", color=INK, fontsize=11, fontweight="bold", **AS_TEXT)


def legend_above(ax: Axes) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1.01), borderaxespad=0, borderpad=0.1, ncols=5, **LEGEND)


def tint(colour: str, strength: float) -> tuple[float, float, float]:
    """An opaque mix of a colour and white."""
    red, green, blue = 1 - strength * (1 - np.array(colors.to_rgb(colour)))
    return red, green, blue


def positions(times: pd.Series | pd.Index) -> Any:
    """Times as numbers on the x axis. Dates in a time zone are placed by their wall clock."""
    if pd.api.types.is_numeric_dtype(times):
        return np.asarray(times, float)
    return dates.date2num(pd.DatetimeIndex(times).tz_localize(None).to_numpy())  # type: ignore[no-untyped-call]


def time_axis(ax: Axes, times: pd.Series | pd.Index) -> None:
    """Ticks that suit these times' `positions`."""
    if pd.api.types.is_numeric_dtype(times):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        return
    calendar: Any = dates
    locator = calendar.AutoDateLocator("UTC", minticks=3, maxticks=8)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    zeros = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    ax.xaxis_date("UTC")
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator, "UTC", formats, None, zeros, False))


def percent_axis(axis: Any) -> None:
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
