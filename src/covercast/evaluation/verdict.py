"""Turn coverage and its limits into plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.core.levels import label
from covercast.evaluation.coverage import NOTABLE_TIES, CoverageRecord, binomial_limits

# Limits that reach this many tolerances under the level leave the question open.
_LOOSEST = 6
_MOST_INFINITE = 0.5
# With this many distinct outcomes, a record that is far short is called so even if its dates are too few to prove it.
_MANY_OUTCOMES = 500


@dataclass(frozen=True)
class Status:
    """A judgement in a word or two, and its tone: "good", "plain", "unsure" or "bad"."""

    words: str
    tone: str


HOLDS = Status("Holds", "good")
CAUTIOUS = Status("Wider than needed", "good")
UNSURE = Status("Too few to tell", "plain")
LOW = Status("Low, may be luck", "unsure")
UNBOUNDED = Status("Unbounded", "unsure")
NARROW = Status("Too narrow", "bad")
FAR_SHORT = Status("Far short", "bad")


def tolerance(level: float) -> float:
    """The gap in coverage that is too small to matter: 1.25 points at 95%, and 2.5 at 90% or under."""
    return min((100 - level) / 400, 0.025)


def judge(level: float, row: Mapping[str, Any]) -> Status:
    """Judge a row of `CoverageRecord.coverage`. A fault has to be both large enough to matter and beyond luck."""
    asked, slack = level / 100, tolerance(level)
    if not row["n"]:
        return UNBOUNDED
    if row["coverage"] < asked - slack:
        if row["high"] < asked:
            return NARROW
        return FAR_SHORT if _excess(level, row) > 2.5 and row["n_dates"] >= _MANY_OUTCOMES else LOW
    # Outcomes on a bound, as counts often are, lift coverage above the level with no width to spare.
    if row["low"] - row["on_bound"] > asked and row["coverage"] - row["on_bound"] > asked + slack:
        return CAUTIOUS
    return HOLDS if row["low"] >= asked - _LOOSEST * slack else UNSURE


def overall(record: CoverageRecord, level: float) -> dict[str, Any]:
    """A level's coverage over the whole record, with its `status` and what else is worth saying."""
    row = record.coverage(level).iloc[0].to_dict()
    infinite = 1 - record.finite(level).mean()
    status = UNBOUNDED if infinite > _MOST_INFINITE else judge(level, row)
    # Closed intervals and a floor can hide a heavy upper tail, which is the one that empties shelves.
    leans_high = (
        row["miss_above"] > 0.75 * (1 - level / 100) + tolerance(level) / 2
        and row["miss_above"] > 2 * row["miss_below"]
    )
    notes = {"infinite": infinite, "leans_high": leans_high, "has_ties": row["on_bound"] > NOTABLE_TIES}
    return {**row, **notes, "level": level, "status": status}


def lately(latest: CoverageRecord, past: CoverageRecord, level: float) -> dict[str, Any]:
    """Coverage over the latest dates, with the range of equally long stretches of the past as `low` and `high`.

    One stretch is one draw of whatever all series share, so it has no limits of its own. It is a fault only if it
    is far short, worse than any before, and more than a few series' bad luck.
    """
    row = latest.coverage(level).iloc[0].to_dict()
    stretches = past.rolling(level, len(latest.times)) if len(past.times) >= 2 * len(latest.times) else np.zeros(0)
    low, high = pd.Series(stretches).agg(["min", "max"])
    at_best = binomial_limits(row["coverage"], np.maximum(row["n_dates"] / past.clustering(level), 1))[1]
    if not row["n"]:
        status = UNBOUNDED
    elif _excess(level, row) > 1 and at_best < level / 100 and not row["coverage"] >= low:
        status = FAR_SHORT
    else:
        status = LOW if row["coverage"] < level / 100 - tolerance(level) else HOLDS
    return {**row, "level": level, "low": low, "high": high, "status": status}


def _excess(level: float, row: Mapping[str, Any]) -> float:
    """The misses beyond those promised, in units of the promised miss rate, or of 15 points if that is less."""
    return (level / 100 - row["coverage"]) / min(1 - level / 100, 0.15)


def headline(levels: list[dict[str, Any]], latest: list[dict[str, Any]]) -> Status:
    """The answer to "can I trust these intervals?", from `overall` and `lately` at each level."""

    def named(rows: list[dict[str, Any]], *statuses: Status) -> str:
        return " and ".join(f"{label(row['level'])}%" for row in rows if row["status"] in statuses)

    if which := named(levels, NARROW, FAR_SHORT):
        return Status(f"No: the {which} intervals have been too narrow.", "bad")
    if which := named(latest, FAR_SHORT):
        return Status(f"Not lately: the {which} intervals missed far too often on the latest dates.", "bad")
    if which := named(levels, UNBOUNDED):
        return Status(f"Not yet known: the backtest had too few errors to test the {which} intervals.", "unsure")
    if which := named(levels, LOW):
        return Status(f"With care: the {which} intervals fell short, though luck could explain it.", "unsure")
    if named(levels, UNSURE):
        return Status(
            "Probably: the intervals have covered so far, but there is too little evidence to be sure.", "unsure"
        )
    if which := named(levels, CAUTIOUS):
        return Status(f"Yes, and the {which} intervals have been wider than they needed to be.", "good")
    return Status("Yes: the intervals have covered what they promise.", "good")
