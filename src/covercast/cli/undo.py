"""Keep the states from before the last few nights, and go back to one."""

import logging
from pathlib import Path
from typing import Any

from covercast.cli.destinations import set_aside_old_orders
from covercast.cli.options import Destinations
from covercast.cli.state import ISSUED, State, locked_state
from covercast.errors import StateError

log = logging.getLogger(__name__)

KEPT_NIGHTS = 7
_UNDO, _REACHES = "undo", "reaches"


def keep_for_undo(state: State) -> None:
    """Note the last commit as one to go back to. Its forecasts stay, even those that tonight's replace."""
    notes, files = state.loaded
    if not notes:
        return
    names = {}
    for name, file in files.items():
        if name.startswith(_UNDO) or not state.has(file):
            continue
        if not name.startswith(ISSUED):
            names[name] = f"{_UNDO}/{file}"
            state.files[names[name]] = state.write(f"{_UNDO}/{name}", Path(state.path(file)).read_bytes())
        elif state.files[name] != file:
            names[name], state.files[file] = file, file
    settings = {key: value for key, value in notes.items() if key not in (_UNDO, _REACHES)}
    earlier = {"notes": settings, "names": names, "issued": len(notes.get(_REACHES, ()))}
    _keep(state, [*notes.get(_UNDO, []), earlier][-KEPT_NIGHTS:])


def undo(folder: Path, nights: int, to: Destinations, wait: float) -> dict[str, Any]:
    """Go back to before the last runs that changed the sales. Their forecasts are kept, but are no longer scored."""
    with locked_state(folder, wait) as state:
        kept, reaches = state.notes.get(_UNDO, []), list(state.notes.get(_REACHES, {}).items())
        if nights > len(kept):
            raise StateError(f"{folder} can go back {len(kept)} runs, not {nights}. Fit again from a correct history.")
        for earlier in reversed(kept[-nights:]):
            # Under its file's own name, a forecast cannot be replaced by the corrected night's.
            for name, _ in reaches[earlier["issued"] :]:
                for each in {name, name.replace("/forecast-", "/orders-")} & set(state.files):
                    file = state.files.pop(each)
                    state.files[file] = file
            restored = {
                name: Path(state.get(stored)).read_bytes()
                for name, stored in earlier["names"].items()
                if not name.startswith(ISSUED)
            }
            for name in earlier["names"].keys() - restored.keys():
                state.files |= {state.files[name]: state.files[name]} if name in state.files else {}
                state.files[name] = earlier["names"][name]
            state.files = {name: file for name, file in state.files.items() if "/" in name}
            for name, data in restored.items():
                state.put(name, data)
            reaches = reaches[: earlier["issued"]]
            state.notes = earlier["notes"] | {_REACHES: dict(reaches)}
        _keep(state, kept[:-nights])
        state.commit()
        set_aside_old_orders(to)
    last = state.notes["last"].removesuffix(" 00:00:00")
    log.info("The state's sales now end on %s. Run `covercast update` with the right ones for new results.", last)
    return {"last_date": last, "can_undo": len(kept) - nights}


def _keep(state: State, kept: list[dict[str, Any]]) -> None:
    wanted = {stored for earlier in kept for stored in earlier["names"].values()}
    state.notes[_UNDO] = kept
    state.files = {name: file for name, file in state.files.items() if not name.startswith(_UNDO) or name in wanted}
