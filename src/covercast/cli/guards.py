"""Stop a run at what looks like a slip and would change orders, unless the user says that it is real."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from covercast.cli.exits import GuardError
from covercast.cli.options import Guard
from covercast.cli.ordering.terms import GivenTerms
from covercast.panel.frames import a_few
from covercast.reading.layout import JOINT, Layout

# A value so many times beyond all earlier ones is in another unit.
_OTHER_UNIT = 10
_LEAST_STOCK = 100


class Doubt(NamedTuple):
    """What a guard saw."""

    guard: Guard
    evidence: str


def stop_at(doubts: Iterable[Doubt], accepted: Collection[str]) -> None:
    """Raise a `GuardError` with all the doubts that were not accepted."""
    if left := [doubt for doubt in doubts if doubt.guard not in accepted]:
        guards = list(dict.fromkeys(doubt.guard.value for doubt in left))
        evidence = " ".join(doubt.evidence for doubt in left)
        raise GuardError(f"{evidence} Nothing was changed. If this is real, add --accept {','.join(guards)}.", guards)


def likeness(name: Any) -> str:
    """A name without what exports change: case, accents, punctuation, leading zeros and a closing `.0`."""
    parts = (re.sub(r"\.0$", "", part) for part in str(name).split(JOINT))
    plain = (re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", part.casefold())) for part in parts)
    return JOINT.join(re.sub(r"(?<!\d)0+(?=\d)", "", part) for part in plain)


def respelt(strangers: Iterable[Any], absent: Iterable[Any]) -> str:
    """The strangers that are other spellings of absent names, in words; empty if there are none."""
    if not (strangers := list(strangers)):
        return ""
    known = {likeness(name): name for name in absent}
    return a_few([f"{name!r} for {known[likeness(name)]!r}" for name in strangers if likeness(name) in known])


def table_doubts(terms: GivenTerms, items: pd.DataFrame) -> Iterator[Doubt]:
    """An id that a table spells another way leaves its item with no open order, no pack or the default."""
    for table in {table.path: table for term, table in terms.tables.items() if term != "deliveries"}.values():
        if table.keys and len(table.rows):
            theirs, ours = (
                set(map(JOINT.join, rows[table.keys].astype(str).to_numpy())) for rows in (table.rows, items)
            )
            if twins := respelt(sorted(theirs - ours), ours - theirs):
                yield Doubt(Guard.ids, f"{table.path} has {twins}, so those rows would not be used.")


def stock_doubts(on_hand: float, earlier: dict[str, float] | None, sold: float) -> Iterator[Doubt]:
    """All items' stock, against what there was and was coming at the last order, and what has sold since."""
    if earlier is None:
        return
    least, most = earlier["on_hand"] - sold, earlier["on_hand"] + earlier["coming"]
    if (least > max(_LEAST_STOCK, sold) and _OTHER_UNIT * on_hand < least) or on_hand > _OTHER_UNIT * max(
        most, _LEAST_STOCK
    ):
        yield Doubt(
            Guard.stock,
            f"The stock comes to {on_hand:,.0f}. At the last order it was {earlier['on_hand']:,.0f}, with"
            f" {earlier['coming']:,.0f} due or ordered, and {sold:,.0f} have sold since.",
        )


def with_known_labels(rows: pd.DataFrame, history: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """With each label of a known-future feature spelt as the history spells it."""
    for name in (name for name in layout.dynamic if name not in layout.numeric and name in rows):
        known, labels = history[name].dropna().unique().tolist(), rows[name].dropna().unique().tolist()
        spelling = {label.casefold(): label for label in known}
        mended = {label: label if label in known else spelling.get(label.casefold(), label) for label in labels}
        rows = rows.assign(**{name: rows[name].astype(object).map(mended).astype("category")})
    return rows


def plan_doubts(plan: pd.DataFrame, history: pd.DataFrame, layout: Layout) -> Iterator[Doubt]:
    """A label that the history never had gets no effect, and a number in another unit a wrong one."""
    for name in layout.dynamic:
        planned, known = plan[name].dropna(), history[name].dropna()
        if name not in layout.numeric:
            if new := [repr(label) for label in planned.unique() if label not in set(known.unique())]:
                had = a_few(list(map(repr, known.unique())))
                yield Doubt(Guard.plan, f"The plan's {name} has {a_few(new)}, where the history has only {had}.")
            continue
        usual, sizes = planned[planned != 0].abs().median(), known[known != 0].abs()
        if usual > _OTHER_UNIT * sizes.max() or _OTHER_UNIT * usual < sizes.min():
            span = f"{sizes.min():,.4g} to {sizes.max():,.4g}"
            yield Doubt(Guard.plan, f"The plan's {name} is about {usual:,.4g}, where the history's runs from {span}.")
