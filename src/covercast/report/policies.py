"""What a simulation showed: how covercast did against each rule, and the items that fared worst."""

from typing import Any

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.evaluation.intervals import as_times
from covercast.inventory.simulation import OURS, TUNED, Simulation
from covercast.inventory.textbook import NORMAL
from covercast.panel.frames import to_pandas
from covercast.report import charts, words

_MOST_ITEMS = 10
# A difference of under one part in this many is called level.
_LEVEL_PARTS = 200
# A target counts as missed with this many times the shortages that it allows.
_MISSES_ALLOWED = 1.25


def simulation_section(result: Simulation) -> dict[str, Any]:
    """The policies as `rows`, a verdict on them, the charts, and the `worst` items."""
    if not isinstance(result, Simulation):
        raise InputError(f"simulation must be the result of simulate, not {type(result).__name__}.")
    summary, by_item = to_pandas(result.summary, "summary").set_index("policy"), to_pandas(result.by_item, "by_item")
    has_costs, times = "cost" in summary, as_times(to_pandas(result.by_date, "by_date").iloc[:, 1])
    by = "cost" if has_costs else "short"
    ours, rule = (by_item[by_item["policy"] == name].reset_index(drop=True) for name in (OURS, NORMAL))
    ours = ours.assign(id=ours.iloc[:, 1].astype(object), rule=rule[by])
    verdict = _by_cost(summary) if has_costs else _by_stock(summary, result)
    return {
        "rows": summary.reset_index().to_dict("records"),
        "has_costs": has_costs,
        "has_waste": bool(summary["wasted"].any()),
        "n_items": len(ours),
        "n_reviews": to_pandas(result.orders, "orders").iloc[:, -2].nunique(),
        "dates": " to ".join(dict.fromkeys(words.times(times[[0, -1]]))) if len(times) else "no dates",
        "worst": ours[ours[by] > 0].nlargest(_MOST_ITEMS, by).to_dict("records"),
        "n_better": int((ours[by] < ours["rule"]).sum()),
        "n_worse": int((ours[by] > ours["rule"]).sum()),
        "charts": charts.simulation_charts(result),
        **verdict,
    }


def _by_cost(summary: pd.DataFrame) -> dict[str, str]:
    cost = summary["cost"]
    (plain, lead), (tuned, tuned_lead) = (_against(cost[OURS], cost[name]) for name in (NORMAL, TUNED))
    return {
        "headline": f"covercast's orders cost {plain} the textbook rule's.",
        "detail": f"They cost {tuned} those of the best rule in hindsight, which was tuned on these very dates.",
        "tone": _tone(lead, tuned_lead),
    }


def _by_stock(summary: pd.DataFrame, result: Simulation) -> dict[str, str]:
    """Policies that served different shares are compared by the stock that the rules needed to serve covercast's."""
    fill, stock, curve = summary["fill_rate"], summary["stock"], to_pandas(result.curve, "curve")
    rules = curve[curve["policy"] != OURS]
    # As played, a rule may set each item apart, and so beat its own curve.
    played = stock[fill >= fill[OURS]].drop(OURS)
    needed = min(*(_stock_for(fill[OURS], rows) for _, rows in rules.groupby("policy")), *played)
    headline = (
        f"covercast served {words.percent(fill[OURS])} of demand with a mean stock of {words.number(stock[OURS])}."
    )
    detail = f"The textbook rule served {words.percent(fill[NORMAL])} with {words.number(stock[NORMAL])}. "
    amount, lead = _against(stock[OURS], needed)
    if np.isinf(needed):
        detail += "No setting of the rules that was tried served as much as covercast."
    elif lead > 0 and fill[OURS] < rules["fill_rate"].min():
        detail += (
            "Every setting of the rules that was tried served more than covercast, so their stocks do not compare."
        )
    else:
        detail += (
            f"covercast held {amount} the rules needed for its fill rate, when they were tuned on these very dates."
        )
    asked, got = result.target or 0, summary.loc[OURS, result.aim]
    detail += (
        f" It was asked for a {result.aim.replace('_', ' ')} of {words.percent(asked)}, and got {words.percent(got)}."
    )
    is_missed = 1 - got > _MISSES_ALLOWED * (1 - asked)
    return {"headline": headline, "detail": detail, "tone": "bad" if lead < 0 else "unsure" if is_missed else "plain"}


def _stock_for(fill: float, curve: pd.DataFrame) -> float:
    """The stock at which a rule's curve first reaches a fill rate, or infinity."""
    curve = curve.assign(fill_rate=curve["fill_rate"].cummax()).drop_duplicates("fill_rate")
    return float(np.interp(fill, curve["fill_rate"], curve["stock"], right=np.inf))


def _against(ours: float, theirs: float) -> tuple[str, int]:
    """How one amount compares with another in words, and 1 if it is lower, 0 if level or -1 if higher."""
    if abs(ours - theirs) * _LEVEL_PARTS <= theirs:
        return "about the same as", 0
    if not theirs:
        return "more than", -1
    share = words.percent(abs(ours / theirs - 1))
    return (f"{share} less than", 1) if ours < theirs else (f"{share} more than", -1)


def _tone(lead: int, tuned_lead: int) -> str:
    return "bad" if lead < 0 else "unsure" if tuned_lead < 0 else "good" if lead else "plain"
