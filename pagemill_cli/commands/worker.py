"""`worker`."""

from typing import Any

from pagemill.settings.overrides import Overrides
from pagemill_cli.options import Destination, Json, Panel, with_options

THIS_RUN = Panel("For this run, in place of the job's settings", Overrides)


@with_options(THIS_RUN)
def worker(destination: Destination, as_json: Json = False, **options: Any) -> None:
    """Work on a job until nothing is left. Any number can share it, and none needs Prefect.

    In a Slurm job it ends before its allocation does.

    Example: pagemill worker s3://corpus/text --gpus 0
    """
    from pagemill_cli.running import run_order
    from tasks.runtime.request import RunRequest

    run_order(RunRequest("worker", destination, THIS_RUN.take(options)), as_json)
