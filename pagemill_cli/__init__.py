"""The command line: parse, start a flow, print."""

import gc
import time

from pagemill.core.import_path import search_pythonpath_last

STARTED = time.time()
"""Taken before anything slow is imported, since a time budget covers the whole command."""

# This must come before `flows`, `tasks` or `db` is imported.
search_pythonpath_last()

# At the default of 700, collecting takes a fifth of the time of imports and of a fast run.
gc.set_threshold(20_000)
