"""The command line: parse, start a flow, print."""

import gc
import time

STARTED = time.time()
"""Taken before anything slow is imported, since a time budget covers the whole command."""

# At the default of 700, collecting takes a fifth of the time of imports and of a fast run.
gc.set_threshold(20_000)
