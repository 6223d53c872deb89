"""The process of one deployed run. Unlike Prefect's own, it takes a failed run for no crash."""

import sys
from uuid import UUID

from prefect.flow_engine import load_flow_and_flow_run, run_flow

if __name__ == "__main__":
    flow_run, flow = load_flow_and_flow_run(UUID(sys.argv[1]))
    run_flow(flow, flow_run=flow_run, return_type="state")
