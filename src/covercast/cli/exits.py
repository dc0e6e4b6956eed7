"""How a run ends: its exit code, and its one line on an error."""

import re
from enum import IntEnum

from covercast.errors import InputError, StateError


class Exit(IntEnum):
    """The exit codes. After any but `OK` and `DRIFT`, the state and the results are the last good ones."""

    OK = 0
    UNEXPECTED = 1
    USAGE = 2
    INPUT = 3
    STATE = 4
    BUSY = 5
    DRIFT = 6
    SYSTEM = 7


class BusyError(RuntimeError):
    """Another run holds the state folder."""


class GuardError(InputError):
    """The input looks like a slip, to these guards."""

    def __init__(self, message: str, guards: list[str]) -> None:
        super().__init__(message)
        self.guards = guards


_CAUSES = {InputError: Exit.INPUT, StateError: Exit.STATE, BusyError: Exit.BUSY, OSError: Exit.SYSTEM}

# The library's messages speak of its arguments.
_WORDING = {
    r'pass gaps="zero"': "give --gaps zero to `forecast` or `compare`",
    r'gaps="(zero|unknown)"': r"--gaps \1",
    r"read the file with read_sales\(freq='?([\w-]+)'?\)": r"pass --freq \1",
    r"Build the learner with freq='?([\w-]+)'?": r"Pass --freq \1, or give your own learner that frequency",
    r"give them to add_items": "use --new-items",
    r"^steps must": "--lead-time must",
    r"\bn_reviews\b": "--reviews",
    r"use newsvendor": "pass --review-period 0",
    r"(?<!, h, )\bX_df\b": "the --future file",
    r"(?<![\w/.'])df\b(?![./']|, h,)": "the sales file",
    r"leave it out of static_features.*": "leave it out of --static.",
}


def explain(error: Exception) -> tuple[Exit, str]:
    """The exit code for an error, and its message on one line."""
    message = " ".join(str(error).split())
    for cause, code in _CAUSES.items():
        if isinstance(error, cause):
            for pattern, wording in _WORDING.items():
                message = re.sub(pattern, wording, message)
            return code, message
    notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
    return Exit.UNEXPECTED, f"{type(error).__name__}: {message} (--verbose shows where){notes}"
