"""What a run takes over from the state's earlier ones, and must not lose."""

from collections.abc import Collection
from dataclasses import asdict, replace

import pandas as pd

from covercast.cli import models
from covercast.cli.options import (
    Contents,
    Guard,
)
from covercast.cli.ordering.terms import merge_terms
from covercast.cli.state import LINES, State
from covercast.errors import StateError
from covercast.panel.frames import a_few_rows, has_match
from covercast.reading.dialect import Dialect
from covercast.reading.layout import Layout
from covercast.reading.summing import by_day, whole_periods
from covercast.reading.table import stamp


def recall(state: State, dialect: Dialect, contents: Contents) -> tuple[Layout, Dialect, Contents]:
    """The state's settings, overruled by those given tonight."""
    try:
        layout = Layout(**state.notes["layout"])
        known, earlier = Dialect(**state.notes["dialect"]), Contents(**state.notes["request"])
    except (KeyError, TypeError) as error:
        raise state.damaged(State.manifest) from error
    dialect = replace(known, **{name: value for name, value in asdict(dialect).items() if value is not None})
    given = {name: value for name, value in asdict(contents).items() if value}
    given["terms"] = merge_terms(earlier.terms, contents.terms)
    return layout, dialect, replace(earlier, **given)


def check_nothing_is_lost(
    state: State, lines: pd.DataFrame, layout: Layout, dates: pd.Index, accepted: Collection[str]
) -> None:
    """A refit may replace a state only with history of the same kind that has a row for each of its sales."""
    stored, _, _ = recall(state, Dialect(), Contents())
    last, keys = dates[-1], [layout.id, layout.time]
    mend = "If those sales were wrong, add --accept history, which keeps the issued forecasts"
    if (stored.keys, stored.roles, state.notes["time_type"]) != (layout.keys, layout.roles, time_type(dates)):
        lost, mend = (
            "under other columns or another type or zone of time",
            "Pass --overwrite to discard the whole folder",
        )
    elif Guard.history in accepted:
        return
    elif last < type(last)(state.notes["last"]):
        lost = f"after {stamp(last)}"
    else:
        if stored.summed_to and layout.summed_to:
            history, sales = by_day(pd.read_parquet(state.get(LINES)), stored), by_day(lines, layout)
        else:
            history, sales = models.load(state).history(), whole_periods(lines, layout)
        # An extract may omit the dates with no sale.
        old = history.loc[history[layout.target].abs() > 0, keys]
        if not (lacking := ~has_match(old, sales, keys)).any():
            return
        lost = f"for {old[layout.id][lacking].nunique():,} series: {a_few_rows(old, lacking, keys)}"
    raise StateError(
        f"{state.root} holds history that this file does not, {lost}. Add new sales with `covercast update`. {mend}."
    )


def time_type(dates: pd.Index) -> str:
    return f"{dates.dtype.kind} {getattr(dates, 'tz', None)}"
