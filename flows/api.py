"""Asking Prefect's API, with its errors in pagemill's terms."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus

import httpx
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext
from prefect.exceptions import ObjectAlreadyExists, ObjectLimitReached, ObjectNotFound

from pagemill.core.errors import OutageError, SettingsError

PAGE = 200
"""The most objects that a server gives in one reply."""
FORBIDDEN_IN_NAMES = "/%&><"

_TRANSIENT = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def as_name(text: str) -> str:
    """Replace the characters that Prefect forbids in a name."""
    return text.translate(dict.fromkeys(map(ord, FORBIDDEN_IN_NAMES), "_"))


@asynccontextmanager
async def prefect_client() -> AsyncIterator[PrefectClient]:
    with explained():
        async with AsyncClientContext.get_or_create() as context:
            yield context.client


@contextmanager
def explained() -> Iterator[None]:
    """Turn the errors of Prefect's client into an OutageError or a SettingsError."""
    try:
        yield
    except httpx.TransportError as error:
        raise OutageError(
            f"Prefect does not answer ({type(error).__name__}). "
            "Check that it runs and that PREFECT_API_URL is right, then try again."
        ) from error
    except httpx.HTTPStatusError as error:
        raise _refusal(error.response) from error
    except ObjectLimitReached as error:
        raise SettingsError(
            "Your Prefect plan allows no more deployments. A job needs four, or five with a work "
            "pool. Delete some, raise the plan, or use a Prefect server of your own."
        ) from error
    except (ObjectAlreadyExists, ObjectNotFound) as error:
        cause = error.http_exc
        raise (
            _refusal(cause.response) if isinstance(cause, httpx.HTTPStatusError) else error
        ) from error


def _refusal(response: httpx.Response) -> OutageError | SettingsError:
    status = f"{response.status_code} {response.reason_phrase}"
    if response.is_server_error or response.status_code in _TRANSIENT:
        return OutageError(f"Prefect answered {status}. Try again later.")
    return SettingsError(
        f"Prefect refused pagemill ({status}: {response.text[:300]}). Check that PREFECT_API_URL "
        "is the API of a current Prefect 3, and check PREFECT_API_KEY or PREFECT_API_AUTH_STRING."
    )
