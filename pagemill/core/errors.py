"""The classes of failure. Which one is raised decides what a run does next."""

from typing import Self


class PagemillError(Exception):
    """Something to tell the user in one message, which names the cause and the remedy."""

    exit_code = 1
    problem: str | None = None
    remedy: str | None = None

    @classmethod
    def with_remedy(cls, problem: str, remedy: str) -> Self:
        """An error that also keeps its message's two parts, for callers that show them apart."""
        error = cls(f"{problem}; {remedy}")
        error.problem, error.remedy = problem, remedy
        return error


class SettingsError(PagemillError):
    """Wrong usage or settings. Trying again cannot help, and no attempt is spent."""

    exit_code = 2


class OutageError(PagemillError):
    """An engine, the database or storage stayed down. The run ends and can be resumed."""


class StoppedEarly(PagemillError):
    """A budget or a signal ended the command before its run could begin."""

    exit_code = 4


class Fault(PagemillError):
    """A failure of one document or unit. `cause` is a short slug that failures are grouped by."""

    def __init__(self, cause: str, message: str, *, remedy: str | None = None) -> None:
        if remedy:
            self.problem, self.remedy, message = message, remedy, f"{message}; {remedy}"
        super().__init__(cause, message)
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        return self.message


ACCESS_CAUSES = ("unreadable", "archived")


class InputError(Fault):
    """The input is damaged, locked or over a limit. It fails at once, without retries."""


class NotADocument(Fault):
    """The file is of no type that this job reads. It is listed as skipped and is no failure."""


class ReplyError(Fault):
    """This try went wrong for this unit alone. It spends one of the unit's attempts."""


class ContextOverflow(ReplyError):
    """The request does not fit the model's context."""

    def __init__(self, message: str) -> None:
        super().__init__("too-long", message)

    def __reduce__(self) -> tuple[type["ContextOverflow"], tuple[str]]:
        return ContextOverflow, (self.message,)


class EngineCrash(PagemillError):
    """The engine died or hung with this request inside it. It is counted apart from attempts."""


class SourceChanged(PagemillError):
    """A source file changed or disappeared after it was listed."""
