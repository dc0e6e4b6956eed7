"""Run a command on some cores, and print its exit code, wall seconds, CPU seconds and peak GiB.

    python stopwatch.py "[0, 1]" COMMAND...

A process's peak memory starts from that of its parent, so the parent has to be as small as this.
"""

import json
import os
import subprocess
import sys
import time

if __name__ == "__main__":
    os.sched_setaffinity(0, json.loads(sys.argv[1]))
    start = time.perf_counter()
    process = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(json.dumps([os.waitstatus_to_exitcode(status), wall, cpu, usage.ru_maxrss / 2**20]))
