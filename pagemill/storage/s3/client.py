"""A boto3 client for one `Access`."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    CredentialProvider,
    CredentialResolver,
    DeferredRefreshableCredentials,
)
from botocore.exceptions import BotoCoreError
from botocore.handlers import validate_bucket_name

from pagemill.core.errors import SettingsError
from pagemill.storage.store import Access

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_KEY_BYTES = 32


def make_client(location: str, access: Access, timeout: float) -> S3Client:
    config = Config(
        connect_timeout=timeout,
        read_timeout=timeout,
        retries={"mode": "standard", "total_max_attempts": 1},
        max_pool_connections=64,
        tcp_keepalive=True,
        # Many S3-compatible servers refuse the newer checksums. Writes carry Content-MD5.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        session = botocore.session.Session(profile=access.profile)
        if access.anonymous:
            config = config.merge(Config(signature_version=UNSIGNED))
        elif session.get_credentials() is None:
            raise SettingsError(
                f"no AWS credentials were found for {location}; set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, name a profile, or for a public source add "
                "--source-anonymous"
            )
        if access.role:
            role = _AssumedRole(session, access.role, config)
            session = botocore.session.Session(profile=access.profile)
            session.register_component("credential_provider", CredentialResolver([role]))
        # The name has been checked already, and botocore would refuse Ceph's `project:bucket`.
        session.unregister("before-parameter-build.s3", validate_bucket_name)  # type: ignore[arg-type]
        return boto3.Session(botocore_session=session).client(
            "s3", endpoint_url=access.endpoint, config=config
        )
    except (BotoCoreError, ValueError) as error:
        raise SettingsError(f"the AWS settings for {location} are wrong: {error}") from None


class _AssumedRole(CredentialProvider):
    """Credentials that are fetched on first use, and again before they expire."""

    def __init__(self, session: botocore.session.Session, role: str, config: Config) -> None:
        def create_client(service: str, **credentials: Any) -> Any:
            return session.create_client(service, config=config, **credentials)

        self._fetcher = AssumeRoleCredentialFetcher(
            create_client,
            session.get_credentials(),
            role,
            extra_args={"RoleSessionName": "pagemill"},
        )

    def load(self) -> DeferredRefreshableCredentials:
        return DeferredRefreshableCredentials(self._fetcher.fetch_credentials, "assume-role")


def customer_key_parameters(access: Access) -> dict[str, Any]:
    """What each request for an object's content needs, with SSE-C."""
    key = access.customer_key
    if key is None:
        return {}
    if access.kms_key:
        raise SettingsError("a KMS key and a customer key cannot both be used; give one")
    key = key.encode() if isinstance(key, str) else key
    if len(key) != _KEY_BYTES:
        with suppress(ValueError):
            key = base64.b64decode(key.strip(), validate=True)
    if len(key) != _KEY_BYTES:
        raise SettingsError("a customer key must be 32 bytes, as they are or in base64")
    return {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": key}


def kms_parameters(access: Access) -> dict[str, Any]:
    if not access.kms_key:
        return {}
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": access.kms_key}
