"""A run's log, in Prefect's UI."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger

PACKAGES = ("pagemill", "db", "tasks", "flows")


@contextmanager
def logs_in_prefect() -> Iterator[None]:
    """Send pagemill's log to the current flow run."""
    # Otherwise each task run logs how it has ended, which its state already says.
    logging.getLogger("prefect.task_runs").setLevel(logging.CRITICAL)
    handler, loggers = _Forwarder(), list(map(logging.getLogger, PACKAGES))
    for package in loggers:
        package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
        package.addHandler(handler)
    try:
        yield
    finally:
        for package in loggers:
            package.removeHandler(handler)


class _Forwarder(logging.Handler):
    """Sends messages without their tracebacks, which may quote a document."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._flow_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._flow_logger.log(record.levelno, "%s", record.getMessage())
