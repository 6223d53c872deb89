"""The `chat` command, for trying a model and a prompt."""

import sys
from typing import Any

from pagemill.settings import ModelSettings, job
from pagemill.settings.loading import validated
from pagemill_cli.commands.jobs import ENGINE, MODEL, SERVER
from pagemill_cli.options import Panel, with_options

CONVERSATION = Panel("Conversation", job.GenerationSettings, without=["template", "json_schema"])


@with_options(CONVERSATION, MODEL, SERVER, ENGINE)
def chat(**options: Any) -> None:
    """Talk to a model, to try it and a prompt before a run. `clear` forgets; `stop` leaves.

    Example: pagemill chat --server http://127.0.0.1:8000 --system-prompt 'Be brief.'
    """
    import asyncio

    from pagemill.core.environment import Environment
    from pagemill.engines import chat as console

    given = MODEL.take(options) | SERVER.take(options) | ENGINE.take(options)
    asyncio.run(
        console.chat(
            validated(ModelSettings, given),
            environment=Environment(),
            read_line=lambda: input("> " if sys.stdin.isatty() else ""),
            write=lambda text: print(text, end="", flush=True),
            **CONVERSATION.take(options),
        )
    )
