"""The runner's process."""

import asyncio
import logging
import sys

from flows.server import use_prefect
from pagemill.core.errors import PagemillError
from tasks.runtime.workspace import Workspace


def main() -> None:
    log = logging.getLogger("flows")
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with Workspace() as workspace:
            is_local = use_prefect(workspace) is not None
            from flows.runner.loop import Runner

            asyncio.run(Runner(workspace, is_local).serve())
    except PagemillError as error:
        log.error("%s", error)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
