"""Series whose rows have stopped coming."""

import numpy as np

from covercast import tuning
from covercast.core.arrays import Ints
from covercast.panel.marks import ABSENT, CLOSED, STOCKOUT
from covercast.panel.panel import Panel


def periods_behind(panel: Panel, today: int | None = None) -> tuple[Ints, int]:
    """How long each series has been without a record, and up to when. Integer times need not share a calendar."""
    on_sale = panel.launch <= panel.end
    if isinstance(panel.keys.calendar.offset, int):
        return np.zeros(len(on_sale), np.int64), int(panel.end.max())
    last = panel.end.copy()
    if len(filled := np.flatnonzero(panel.marked(ABSENT) & ~(panel.is_known | panel.marked(STOCKOUT | CLOSED)))):
        # The last position of each run of filled cells, and the length of that run.
        stops = np.flatnonzero(np.diff(filled, append=-1) != 1)
        at = np.searchsorted(filled[stops], panel.offsets[1:] - 1).clip(max=len(stops) - 1)
        last -= np.where(filled[stops[at]] == panel.offsets[1:] - 1, np.diff(stops, prepend=-1)[at], 0)
    # One series that runs ahead of the others may be a mistyped date.
    dated = last[on_sale & ((last > panel.launch) | (last <= panel.launch)[on_sale].all())]
    today = int(np.sort(dated)[-1 - int(tuning.AHEAD_SHARE * len(dated))]) if today is None else today
    return np.where(on_sale, np.maximum(today - last, 0), 0), today
