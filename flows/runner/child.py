"""Runs one deployed flow run. Unlike Prefect's own process, it exits 0 if the flow fails."""

import sys
from contextlib import suppress
from uuid import UUID

from prefect.exceptions import Pause
from prefect.flow_engine import load_flow_and_flow_run, run_flow

if __name__ == "__main__":
    flow_run, flow = load_flow_and_flow_run(UUID(sys.argv[1]))
    with suppress(Pause):
        run_flow(flow, flow_run=flow_run, return_type="state")
