"""What the steps of a run share. `run.py` is the state that each of them is given.

- Whether a unit is retried or given up is decided in `attempt.py`.
- A lease is renewed in `heartbeat.py`. It ends in `db/workers.py`, by `leave` or by `reap`.
- All deadlines come from `pagemill/runs/deadlines.py`.
"""
