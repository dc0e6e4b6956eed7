"""What a run says: logs on standard error, and on request a JSON summary on standard output."""

import gc
import importlib
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from covercast.cli.exits import Exit, GuardError, explain
from covercast.cli.options import Verbosity

log = logging.getLogger("covercast")


@contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    if not sys.stderr.isatty():
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning(" ".join(str(message).split()))
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def load_libraries() -> None:
    """Import what a forecast needs. All of it lives until the exit, so the garbage collector need never visit it."""
    if "covercast.cli.jobs" not in sys.modules:
        # Its threads spin while they wait, and our matrices are too small to gain from them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()
        for name in ("covercast.cli.jobs", "covercast.learners.direct"):
            importlib.import_module(name)
        gc.freeze()
        gc.enable()


@contextmanager
def run(command: str, verbosity: Verbosity) -> Iterator[dict[str, Any]]:
    """Frame a command: yield the summary for it to fill, and end with the exit code that it earned."""
    started = time.monotonic()
    summary: dict[str, Any] = {"command": command}
    code = Exit.OK
    with _logging(verbosity.quiet):
        try:
            yield summary
        except Exception as error:
            if verbosity.verbose:
                log.exception("Stopped here:")
            code, summary["error"] = explain(error)
            summary |= {"guards": error.guards} if isinstance(error, GuardError) else {}
            typer.echo(f"Error: {summary['error']}", err=True)
        if drift := summary.get("drift"):
            code = Exit.DRIFT
            log.warning(
                "Coverage has drifted: %g%% intervals covered %.0f%% over the last %d dates. The results were"
                " written. Check the data, then try --retrain or `covercast compare`.",
                *(drift["level"], 100 * drift["coverage"], drift["dates"]),
            )
    if verbosity.json:
        summary |= {
            "status": code.name.lower(),
            "exit_code": code,
            "seconds": round(time.monotonic() - started, 2),
        }
        # Strict JSON has no infinity, which a width can be.
        typer.echo(json.dumps(json.loads(json.dumps(summary), parse_constant=lambda _: None)))
    raise typer.Exit(code.value)
