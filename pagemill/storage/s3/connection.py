"""Makes calls to S3, waits out outages, and turns other failures into pagemill's errors."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from json import JSONDecodeError
from typing import Any, TypeVar
from xml.etree.ElementTree import ParseError

import urllib3.exceptions
from botocore import exceptions as aws
from botocore.parsers import ResponseParserError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random_exponential

from pagemill.core.errors import OutageError, SettingsError
from pagemill.storage.s3.client import customer_key_parameters, kms_parameters, make_client
from pagemill.storage.s3.transcoding import accept_gzip, as_stored
from pagemill.storage.store import Access

log = logging.getLogger(__name__)
T = TypeVar("T")

_GRACE = 3.0
"""Seconds that a call still gets once the connection is interrupted."""
BROKEN_TRANSFER = (
    aws.ConnectionError,
    aws.HTTPClientError,
    aws.IncompleteReadError,
    urllib3.exceptions.HTTPError,
    ResponseParserError,
    ParseError,
)
_TRANSIENT = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "KMS.ThrottlingException",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
}
_FULL = {"QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull"}
_CREDENTIALS = "check the AWS credentials or profile"
_RENEW = "renew the credentials and run again; for long runs use a profile or role, which renew"
_REGION = "set AWS_DEFAULT_REGION to the bucket's region"
_WRONG_SETTINGS = {
    "NoSuchBucket": "create the bucket, or check its name and the endpoint",
    "InvalidBucketName": "check the bucket's name",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "InvalidToken": _CREDENTIALS,
    "InvalidTokenId": _CREDENTIALS,
    "ExpiredToken": _RENEW,
    "ExpiredTokenException": _RENEW,
    "TokenRefreshRequired": _RENEW,
    "RequestTimeTooSkewed": "set this machine's clock",
    "AuthorizationHeaderMalformed": _REGION,
    "PermanentRedirect": _REGION,
}
_NOT_RENEWED = (RuntimeError, JSONDecodeError)
"""What botocore raises when a provider gives it expired credentials, or nothing that parses."""


class Refusal(Exception):
    """An error reply from S3. What it means depends on the request, so callers handle it."""

    def __init__(self, error: aws.ClientError) -> None:
        self.status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        self.code = error.response.get("Error", {}).get("Code", "")
        message = error.response.get("Error", {}).get("Message") or "no reason given"
        super().__init__(f"{self.code}: {message[:300].rstrip('.')}")

    @property
    def full(self) -> bool:
        return self.status == 507 or self.code in _FULL

    @property
    def is_transient(self) -> bool:
        busy = self.status in (408, 429) or (self.status >= 500 and self.status != 501)
        return (busy or self.code in _TRANSIENT) and not self.full


class Connection:
    def __init__(self, location: str, access: Access, patience: float) -> None:
        self.location = location
        self.bucket = location.removeprefix("s3://").partition("/")[0]
        self.is_directory_bucket = self.bucket.endswith("--x-s3")
        """Whether it is in S3 Express."""
        self.refused_conditions: set[str] = set()
        """The conditions on a write that the server has said it does not support."""
        self.paying: dict[str, Any] = {"RequestPayer": "requester"} if access.requester_pays else {}
        self.reading = customer_key_parameters(access) | self.paying
        self.writing = self.reading | kms_parameters(access)
        self.client = make_client(location, access, timeout=min(max(patience / 3, 5), 30))
        self.client.meta.events.register("before-send.s3", accept_gzip)
        self._patience = patience
        self._interrupted = threading.Event()

    def interrupt(self) -> None:
        self._interrupted.set()

    def call(self, request: Callable[[], T], before: Callable[[], None] = lambda: None) -> T:
        """Repeat `before` and `request` until the server answers. Raises `Refusal` for a no."""
        retrying = Retrying(
            retry=retry_if_exception(_is_transient),
            wait=wait_random_exponential(0.1, max=min(self._patience / 4, 5)),
            stop=self._out_of_patience,
            sleep=self._sleep,
            before_sleep=self._note_outage,
            reraise=True,
        )

        def attempt() -> T:
            before()
            return self._interruptible(request)

        try:
            return retrying(attempt)
        except (Refusal, aws.BotoCoreError, *BROKEN_TRANSFER) as error:
            raise self._classify(error) from None

    def head(self, name: str) -> Any:
        """An object's headers, or None if there is no such object."""
        place: dict[str, Any] = {"Bucket": self.bucket, "Key": name, **self.reading}
        try:
            return self.call(lambda: as_stored(self.client.head_object, **place))
        except Refusal as refusal:
            if refusal.status == 404:
                return None
            # A refused HEAD gives no reason. A GET tells stale credentials from a locked object.
            self.call(lambda: self.client.get_object(Range="bytes=0-0", **place)["Body"].close())
            raise

    def _interruptible(self, request: Callable[[], T]) -> T:
        """Run a request in a thread, so that an interrupted caller can leave a hung socket."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(request())
            except aws.ClientError as error:
                future.set_exception(self._refusal(error))
            except _NOT_RENEWED as error:
                reason = f"its credentials could not be renewed: {str(error).rstrip('.')}"
                future.set_exception(self._unusable(reason, _RENEW))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="s3-request", daemon=True).start()
        while not wait([future], 0.2).done:
            if self._interrupted.is_set() and not wait([future], _GRACE).done:
                raise OutageError(f"{self.location} was not answering when the run had to end")
        return future.result()

    def _refusal(self, error: aws.ClientError) -> Exception:
        refusal = Refusal(error)
        remedy = _WRONG_SETTINGS.get(refusal.code)
        if not remedy and not refusal.is_transient:
            remedy = self._sign_in_remedy(error.operation_name)
        return self._unusable(str(refusal), remedy) if remedy else refusal

    def _sign_in_remedy(self, operation: str) -> str | None:
        """The remedy for a refused call that botocore made to get credentials, if it was one."""
        if operation.startswith("AssumeRole"):
            return "check the role's name, and that it trusts these credentials"
        if operation == "CreateSession":
            return "allow s3express:CreateSession"
        return None if operation in self.client.meta.service_model.operation_names else _RENEW

    def _unusable(self, reason: str, remedy: str) -> SettingsError:
        return SettingsError.with_remedy(f"{self.location} cannot be used ({reason})", remedy)

    def _classify(self, error: Exception) -> Exception:
        if _is_malformed(error):
            # Its text quotes the header, which is a secret.
            return SettingsError.with_remedy(
                f"the AWS credentials for {self.location} cannot be sent",
                "look for a line break or another stray character in them",
            )
        if _is_transient(error):
            return OutageError.with_remedy(
                f"{self.location} stayed unavailable ({error})",
                "check the endpoint and the network, then run again",
            )
        if isinstance(error, Refusal):
            return error
        return self._unusable(str(error), "check the AWS settings")

    def _out_of_patience(self, state: RetryCallState) -> bool:
        waited = time.monotonic() - state.start_time
        return self._interrupted.is_set() or (state.attempt_number > 1 and waited >= self._patience)

    def _sleep(self, seconds: float) -> None:
        self._interrupted.wait(seconds)

    def _note_outage(self, state: RetryCallState) -> None:
        if state.attempt_number == 5 and state.outcome:
            log.warning("waiting for %s: %s", self.location, state.outcome.exception())


def _is_malformed(error: BaseException) -> bool:
    """Whether the request could not even be written."""
    cause = error.kwargs.get("error") if isinstance(error, aws.HTTPClientError) else None
    return type(cause) in (ValueError, UnicodeEncodeError)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, Refusal):
        return error.is_transient
    if _is_malformed(error):
        return False
    if isinstance(error, aws.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return False
    return isinstance(error, (*BROKEN_TRANSFER, aws.CredentialRetrievalError))
