"""The automations that tell a notification block of a job's trouble."""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.events.actions import SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from flows.dashboard.urls import ui_url
from flows.states import SKIPPED, TOO_MANY_FAILURES
from pagemill.core.errors import SettingsError

_ALERTS = {
    "failed": (("Failed", "Crashed", TOO_MANY_FAILURES), timedelta(0)),
    # After downtime these come in a bunch, which is worth one message.
    "missed": (("Late", SKIPPED), timedelta(minutes=10)),
}
_STATE = "{{ event.resource['prefect.state-name'] }}"
_SUBJECT = "pagemill: {{ deployment.name }}: " + _STATE
_MESSAGE = (
    "{{ event.resource['prefect.state-message'] or "
    "'The run is due, and nothing has started it. Check that `pagemill up` is running.' }}"
)
_BODY = "{{ flow_run.name }}: " + f"{_STATE}. {_MESSAGE}\n"


async def find_block(client: PrefectClient, slug: str) -> UUID:
    block_type, _, name = slug.partition("/")
    try:
        block = await client.read_block_document_by_name(name, block_type, include_secrets=False)
    except ObjectNotFound:
        raise SettingsError(
            f"Prefect has no block {slug}, which `notify` names. Create it under Blocks in "
            "Prefect's UI; `pagemill up` prints the address."
        ) from None
    if block.block_schema and "notify" not in block.block_schema.capabilities:
        raise SettingsError(
            f"The block {slug} cannot notify. Name one of a type such as slack-webhook or "
            "custom-webhook."
        )
    return block.id


async def notify(
    client: PrefectClient, job_name: str, deployments: Collection[UUID], block: UUID
) -> None:
    """Create or update the automations that report failed and missed runs to the block."""
    body = f"{_BODY}{await ui_url()}/runs/flow-run/" + "{{ flow_run.id }}"
    action = SendNotification(block_document_id=block, subject=_SUBJECT, body=body)
    for alert, (states, quiet_time) in _ALERTS.items():
        trigger = {
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "match_related": {
                "prefect.resource.role": "deployment",
                "prefect.resource.id": [f"prefect.deployment.{id_}" for id_ in deployments],
            },
            "expect": {f"prefect.flow-run.{state}" for state in states},
            "within": quiet_time,
        }
        automation = AutomationCore(
            name=_name(job_name, alert),
            description="Made by `pagemill deploy`, from the job's `notify`.",
            trigger=EventTrigger.model_validate(trigger),
            actions=[action],
        )
        if found := await client.read_automations_by_name(automation.name):
            automation.enabled = found[0].enabled
            # An update sends only the fields that were set, and the server wants them all.
            whole = AutomationCore.model_validate(automation.model_dump(exclude_none=True))
            await client.update_automation(found[0].id, whole)
        else:
            await client.create_automation(automation)


async def remove(client: PrefectClient, job_name: str) -> None:
    for alert in _ALERTS:
        for automation in await client.read_automations_by_name(_name(job_name, alert)):
            await client.delete_automation(automation.id)


def _name(job_name: str, alert: str) -> str:
    return f"pagemill: {job_name}: {alert} runs"
