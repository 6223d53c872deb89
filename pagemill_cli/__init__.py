"""The command line: parse, start a flow, print."""

import time

STARTED = time.time()
"""Taken before anything slow is imported, since a time budget covers the whole command."""
