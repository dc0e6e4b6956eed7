"""Find the learner that `--learner` names."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from covercast.errors import InputError
from covercast.learners import Chronos
from covercast.learners.adapters import checked_learner
from covercast.learners.function import takes

_CHRONOS = "chronos="


def allow_local_imports() -> None:
    # A console script, unlike `python`, does not look for modules in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def import_learner(reference: str) -> Any:
    """The learner at `module:name`, or the one that a function there returns if it takes no history."""
    if reference.startswith(_CHRONOS):
        return Chronos(reference.removeprefix(_CHRONOS))
    allow_local_imports()
    try:
        found = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"--learner {reference} cannot be imported: {error}. Give module:name, such as models:learner"
            " for `learner` in models.py, or chronos=amazon/chronos-2."
        ) from error
    return checked_learner(found() if callable(found) and takes(found) and not takes(found, "df", "h") else found)
