"""Time and memory: of a call, and of a whole process."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from timing import THREAD_LIMITS

# Read before `keep_to_one_core` narrows them.
CORES = sorted(os.sched_getaffinity(0))


class Usage(NamedTuple):
    wall: float
    cpu: float
    gib: float


def keep_to_one_core():
    """A library may count its cores and ignore the thread limits."""
    os.sched_setaffinity(0, CORES[:1])


def timed(function, *arguments, **options):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def seconds(function, *arguments, **options):
    return timed(function, *arguments, **options)[1]


def _status_gib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def resident_gib():
    return _status_gib("VmRSS")


def peak_gib():
    """Since this process began, or since `forget_peak`. `getrusage` would count the parent's memory too."""
    return _status_gib("VmHWM")


def forget_peak():
    Path("/proc/self/clear_refs").write_text("5")


def in_fresh_process(function, *arguments):
    """So that its peak memory is its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *arguments).result()


def python(folder, *arguments, n_cores=1, accepted=(0,)):
    """The `Usage` of a Python process from start to end. It may use its cores as it likes, with no thread limits."""
    if n_cores > len(CORES):
        raise RuntimeError(f"This section needs {n_cores} cores.")
    stopwatch = [sys.executable, "-S", "-P", Path(__file__).with_name("stopwatch.py"), json.dumps(CORES[:n_cores])]
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_LIMITS}
    command = [*stopwatch, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    exit_code, *usage = json.loads(done.stdout)
    if exit_code not in accepted:
        raise RuntimeError(f"{' '.join(map(str, arguments))} exited with {exit_code}:\n{done.stderr}")
    return Usage(*usage)
