"""The sections of `speed.py`.

A section takes the command line's options, and yields the parts of its text: paragraphs, and tables as lists of dicts.
"""

import os

# Libraries read these as they are imported, so they are set before any section is.
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
