"""Remember the closures that a plan declared, since the sales of those dates will seldom say so again."""

import pandas as pd

from covercast.cli.state import State
from covercast.cli.writing import to_parquet
from covercast.reading.flags import CLOSED
from covercast.reading.layout import Layout

CLOSURES = "closures.parquet"


def remembered(state: State | None) -> pd.DataFrame | None:
    """The items and dates that were planned to be closed."""
    return pd.read_parquet(state.get(CLOSURES)) if state and CLOSURES in state.files else None


def remember(state: State, plan: pd.DataFrame | None, layout: Layout) -> None:
    """Tonight's plan replaces what earlier ones said of its dates."""
    if plan is None or CLOSED not in plan:
        return
    closed = plan.loc[plan[CLOSED] == 1, [layout.id, layout.time]].astype({layout.id: object})
    if (earlier := remembered(state)) is not None:
        closed = pd.concat([earlier[earlier[layout.time] < plan[layout.time].min()], closed], ignore_index=True)
    state.put(CLOSURES, to_parquet(closed))
