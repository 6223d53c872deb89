"""What a run consists of. Every flow that works on a job does this, as does `pagemill worker`."""

from collections.abc import Sequence

from pagemill.runs.outcome import Outcome
from tasks.pipeline import RunHook, open_pipeline
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.tracker import Tracker
from tasks.runtime.workspace import Workspace
from tasks.steps import discover, plan, publish, report, select, work


async def execute_run(
    workspace: Workspace,
    request: RunRequest,
    control: RunControl,
    tracker: Tracker | None = None,
    hooks: Sequence[RunHook] = (),
) -> Outcome:
    """Do a whole run. Raises only if it cannot begin; later errors are in the outcome.

    No step waits for the one before it to end. `after` says where its work comes from.
    """
    async with open_pipeline(workspace, request, control, tracker or Tracker(), hooks) as pipeline:
        if request.purpose != "worker":
            pipeline.take_in(select if request.choice else discover)
        pipeline.plan(plan, after=[discover, select])
        if request.purpose != "plan":
            pipeline.work_on_each_partition(work, after=[plan])
        pipeline.publish(publish, after=[plan, work])
        await pipeline.wait_and_drain()
        return await pipeline.report(report, after=[publish])
