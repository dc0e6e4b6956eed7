"""Turn coverage and its limits into plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from covercast.core.levels import label
from covercast.plot.record import Record

# Limits that reach this many tolerances under the level leave the question open.
_LOOSEST = 6
_MOST_INFINITE = 0.5


@dataclass(frozen=True)
class Status:
    """A judgement in a word or two, and its tone: "good", "unsure" or "bad"."""

    words: str
    tone: str


HOLDS = Status("Holds", "good")
CAUTIOUS = Status("Wider than needed", "good")
UNSURE = Status("Too few to tell", "unsure")
LOW = Status("Low, may be luck", "unsure")
UNBOUNDED = Status("Unbounded", "unsure")
NARROW = Status("Too narrow", "bad")


def tolerance(level: float) -> float:
    """The gap in coverage that is too small to matter: 1.25 points at 95%, and 2.5 at 90% or under."""
    return min((100 - level) / 400, 0.025)


def judge(level: float, row: Mapping[str, Any]) -> Status:
    """Judge a row of `Record.coverage`. A fault has to be both large enough to matter and beyond luck."""
    asked, slack = level / 100, tolerance(level)
    if not row["n"]:
        return UNBOUNDED
    if row["coverage"] < asked - slack:
        return NARROW if row["high"] < asked else LOW
    # Outcomes on a bound, as counts often are, lift coverage above the level with no width to spare.
    if row["low"] - row["on_bound"] > asked and row["coverage"] - row["on_bound"] > asked + slack:
        return CAUTIOUS
    return HOLDS if row["low"] >= asked - _LOOSEST * slack else UNSURE


def overall(record: Record, level: float) -> dict[str, Any]:
    """A level's coverage over the whole record, its share of `infinite` intervals, and its `status`."""
    row = record.coverage(level).iloc[0].to_dict()
    infinite = 1 - row["n"] / len(record.y)
    status = UNBOUNDED if infinite > _MOST_INFINITE else judge(level, row)
    return {**row, "level": level, "infinite": infinite, "status": status}


def held_out(actual: Record, past: Record, level: float) -> dict[str, Any]:
    """Coverage on the given actuals, beside the range of equally long stretches of the past.

    One forecast is one draw of whatever all series share, so it has no limits of its own.
    """
    row = actual.coverage(level).iloc[0].to_dict()
    length = min(len(actual.times), int(actual.step.max()))
    stretches = past.rolling(level, length) if len(past.times) >= 2 * length else np.zeros(0)
    stretches = stretches[~np.isnan(stretches)]
    low, high = (stretches.min(), stretches.max()) if len(stretches) else (np.nan, np.nan)
    short = row["coverage"] < level / 100 - tolerance(level)
    if not row["n"]:
        status = UNBOUNDED
    elif short and row["coverage"] < low - tolerance(level):
        status = Status("Worse than ever before", "bad")
    else:
        status = LOW if short else HOLDS
    return {**row, "level": level, "low": low, "high": high, "status": status}


def headline(levels: list[dict[str, Any]], latest: list[dict[str, Any]]) -> Status:
    """The answer to "can I trust these intervals?", from `overall` and `held_out` at each level."""

    def named(rows: list[dict[str, Any]], *statuses: Status) -> str:
        return " and ".join(f"{label(row['level'])}%" for row in rows if row["status"] in statuses)

    if which := named(levels, NARROW):
        return Status(f"No: the {which} intervals have been too narrow.", "bad")
    if any(row["status"].tone == "bad" for row in latest):
        return Status("Not lately: the latest actuals fell outside more often than at any time in the record.", "bad")
    if which := named(levels, UNBOUNDED):
        return Status(f"Not yet: there were too few past errors to bound the {which} intervals.", "unsure")
    if which := named(levels, LOW):
        return Status(f"With care: the {which} intervals fell short, though luck could explain it.", "unsure")
    if named(levels, UNSURE):
        return Status("Probably: the intervals have covered so far, but the record is too short to be sure.", "unsure")
    if which := named(levels, CAUTIOUS):
        return Status(f"Yes, and the {which} intervals have been wider than they needed to be.", "good")
    return Status("Yes: the intervals have covered what they promise.", "good")
