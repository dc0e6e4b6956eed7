"""Work on the parts of a large job side by side."""

import contextvars
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

WORTH_THREADS = 100_000
"""On fewer values than this, starting threads costs more than it saves."""
# Past this, threads mostly wait for the interpreter's lock, and each holds a part in memory.
_MOST_THREADS = 4
_IS_PART = contextvars.ContextVar("is_part", default=False)


def n_threads() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so, as it does on a cluster's workers."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked) if asked.isdigit() else _MOST_THREADS, os.process_cpu_count() or 1))


def side_by_side[Part, Answer](function: Callable[[Part], Answer], parts: Sequence[Part]) -> list[Answer]:
    """The answer for each part, in order. Threads that wait go to sleep, so a busy machine is not slowed down."""
    if len(parts) < 3 or _IS_PART.get() or n_threads() == 1:
        return list(map(function, parts))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(n_threads()) as pool:
        # The first part fills the caches that all share.
        first, context = function(parts[0]), contextvars.copy_context()
        context.run(_IS_PART.set, True)
        return [first, *pool.map(lambda part: context.copy().run(function, part), parts[1:])]


def slices(n: int, size: int) -> list[slice]:
    """At least one slice, each of up to `size` items, that together hold `n`."""
    return [slice(start, start + size) for start in range(0, max(n, 1), size)]
