"""The steps of a run, and of the commands that maintain a job, in one file each.

Start with `pipeline.py`, which is the run loop. `runtime/` holds what the steps share.
"""
