"""The state in which a flow run ends."""

from datetime import datetime
from typing import Any

from prefect import State
from prefect.states import Cancelled, Completed, Failed, Scheduled, Suspended

from pagemill.core.errors import PagemillError
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import headline

OUT_OF_TIME = "OutOfTime"
SKIPPED = "Skipped"
WAITING = "Waiting"
TOO_MANY_FAILURES = "TooManyFailures"
NOTHING_TO_DO = "NothingToDo"

_STOPPED: dict[str, str] = {
    StopReason.TIME_BUDGET: OUT_OF_TIME,
    StopReason.TOKEN_BUDGET: "OutOfTokens",
    StopReason.CHOICE_DONE: "DoneWithWorkLeft",
}


def final_state(ending: Outcome | Exception) -> State[Any]:
    if isinstance(ending, PagemillError):
        return failed(str(ending))
    if isinstance(ending, Exception):
        # Its own message may quote a document.
        return failed(f"pagemill hit a bug ({type(ending).__name__}). The process's log has more.")
    message = f"{ending.error} {headline(ending)}" if ending.error else headline(ending)
    if ending.found_nothing:
        return Completed(name=NOTHING_TO_DO, message=message)
    return state_of(ending.ending, ending.stopped_by, message)


def state_of(ending: str, stopped_by: str | None, message: str) -> State[Any]:
    """The state for a run's ending and stop reason, as the ledger keeps them."""
    if ending == "failed":
        return failed(message)
    if ending != "stopped":
        return Completed(name=ending.title().replace(" ", ""), message=message)
    if stopped_by in (StopReason.SIGNAL, StopReason.CANCELLATION, StopReason.PAUSE):
        return Cancelled(message=message)
    return Completed(name=_STOPPED.get(stopped_by or "", "Stopped"), message=message)


def failed(message: str, name: str = "Failed") -> State[Any]:
    # Prefect raises a failed state's data to whoever asks for the result.
    return Failed(name=name, message=message, data=PagemillError(message))


def skipped(message: str) -> State[Any]:
    return Cancelled(name=SKIPPED, message=message)


def waiting(due_at: datetime | None, message: str) -> State[Any]:
    """Still scheduled, under a name that Prefect does not turn into Late."""
    return Scheduled(name=WAITING, message=message, scheduled_time=due_at)


def suspended(message: str | None) -> State[Any]:
    """Paused with no time limit. The UI's own pause would turn into a failure after 5 minutes."""
    return Suspended(message=f"{message} It holds no GPU now. Resume it to go on.")


def asks_to_stop(state: State[Any] | None) -> StopReason | None:
    """Why a flow run that has begun should drain, given its state in Prefect."""
    # A pause that was resumed at once is Scheduled, and a new process will take it up.
    if state and (state.is_paused() or state.is_scheduled()):
        return StopReason.PAUSE
    return StopReason.CANCELLATION if is_called_off(state) else None


def is_called_off(state: State[Any] | None) -> bool:
    return bool(state and (state.is_cancelling() or state.is_cancelled()))
