"""Add series that have no history yet."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.panel.assemble import Observations, assemble
from covercast.panel.frames import Frame, a_few_rows, plain, to_pandas
from covercast.panel.panel import Panel
from covercast.panel.read import admit_series


def with_new_items(panel: Panel, df: Frame, predecessor_col: str, name: str = "items") -> Panel:
    """The panel with series that have no history yet: each has one unknown cell, on its last date."""
    columns = panel.keys.columns
    table = to_pandas(df, name, [columns.id])
    if table.empty:
        return panel
    if (twice := table.duplicated(columns.id)).any():
        raise InputError(f"{name} has duplicate rows for {a_few_rows(table, twice, [columns.id])}. Keep one for each.")
    replaced = table.get(predecessor_col, pd.Series(None, table.index, object))
    old = np.full(len(table), -1)
    old[replaced.notna()] = panel.keys.find(replaced.dropna())
    if (unknown := replaced.notna() & ((old < 0) | panel.is_new[old])).any():
        where = a_few_rows(table, unknown, [columns.id, predecessor_col])
        raise InputError(f"A predecessor must be a series with a history, which it is not in {where}.")
    # An item that has begun to sell stays as it is, so the same table can be given every night.
    known = panel.keys.find(table[columns.id])
    table, old = table[known < 0].reset_index(drop=True), old[known < 0]
    if table.empty:
        return panel
    for column in columns.static:
        inherited = pd.Series(panel.keys.static(column).array.take(old, allow_fill=True)).astype(object)
        if column in table or (old >= 0).all():
            table[column] = plain(
                table[column].astype(object).combine_first(inherited) if column in table else inherited
            )
    keys, series = admit_series(panel.keys, table, name)
    keys = replace(keys, predecessors={**keys.predecessors, **dict(zip(series.tolist(), old.tolist(), strict=True))})
    latest = np.full(len(table), panel.offsets[panel.end.argmax() + 1] - 1)
    rows = Observations(
        series, np.full(len(table), panel.end.max()), np.full(len(table), np.nan), panel.features.iloc[latest]
    )
    return assemble(keys, rows, "missing", name, panel)
