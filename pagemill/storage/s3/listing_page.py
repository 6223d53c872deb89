"""One page of a bucket's listing.

botocore spends most of a listing's CPU on parsing dates and shapes, so pages are parsed here.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import unquote_plus, urlsplit
from xml.etree import ElementTree

from pagemill.core.errors import SettingsError
from pagemill.storage.s3.connection import Connection
from pagemill.storage.store import ARCHIVED, Entry

_COLD = ("GLACIER", "DEEP_ARCHIVE")
_AWS_HOST = re.compile(r"\.(amazonaws\.com(\.cn)?|api\.aws)\Z")


@dataclass(frozen=True)
class ListingPage:
    entries: list[Entry]
    """Folder markers included, with keys below the store's root."""
    more: bool
    token: str | None
    seekable: bool
    """Whether the server can be trusted to start a listing after any key."""
    ordered: bool = True
    """False for a directory bucket, which lists keys in any order."""


def object_entry(
    key: str, size: int, etag: str | None, modified: float, storage_class: str | None, thawed: bool
) -> Entry:
    etag = etag.strip('"') if etag else None
    problem = ARCHIVED if storage_class in _COLD and not thawed else None
    return Entry(key, size, etag or f"{size}:{int(modified)}", modified, etag, problem)


def is_aws(endpoint: str, server: str) -> bool:
    """Whether a reply with this `Server` header came from Amazon S3 itself.

    Either sign alone can mislead: other servers run on AWS's hosts, and some send its header.
    """
    return server == "AmazonS3" and bool(_AWS_HOST.search(urlsplit(endpoint).hostname or ""))


class Pages:
    """Fetches the pages of a listing below one root."""

    def __init__(self, connection: Connection, root: str) -> None:
        self._connection = connection
        self._root = root
        connection.client.meta.events.register("before-parse.s3.ListObjectsV2", _keep_body)

    def get(self, prefix: str, after: str, token: str | None, size: int) -> ListingPage:
        parameters: dict[str, Any] = {"Prefix": self._root + prefix, "MaxKeys": size}
        if token:
            parameters["ContinuationToken"] = token
        elif after:
            parameters["StartAfter"] = self._root + after
        page = self._request(parameters)
        if any(entry.problem for entry in page.entries):
            # Asked only now, because servers without archives may not know the header.
            page = self._request(parameters | {"OptionalObjectAttributes": ["RestoreStatus"]})
        return page

    def _request(self, parameters: dict[str, Any]) -> ListingPage:
        connection = self._connection

        def request() -> ListingPage:
            reply: Any = connection.client.list_objects_v2(
                Bucket=connection.bucket, EncodingType="url", **connection.paying, **parameters
            )
            server = reply["ResponseMetadata"]["HTTPHeaders"].get("server", "")
            return self._parse(reply.get("Body", b""), server)

        return connection.call(request)

    def _parse(self, body: bytes, server: str) -> ListingPage:
        result = ElementTree.fromstring(body)
        if not result.tag.endswith("ListBucketResult"):
            raise SettingsError.with_remedy(
                f"the server for {self._connection.location} does not speak S3",
                "check the endpoint",
            )
        space = result.tag.removesuffix("ListBucketResult")
        encoded = result.findtext(space + "EncodingType") == "url"
        key, size, etag, modified, tier, restore = (
            space + name
            for name in ("Key", "Size", "ETag", "LastModified", "StorageClass", "RestoreStatus")
        )
        entries = []
        for item in result.findall(space + "Contents"):
            name = item.findtext(key, "")
            status = item.find(restore)
            entries.append(
                object_entry(
                    (unquote_plus(name) if encoded else name)[len(self._root) :],
                    int(item.findtext(size, "0")),
                    item.findtext(etag),
                    datetime.fromisoformat(item.findtext(modified, "")).timestamp(),
                    item.findtext(tier),
                    status is not None and status.find(space + "RestoreExpiryDate") is not None,
                )
            )
        more = result.findtext(space + "IsTruncated", "").lower() == "true"
        token = result.findtext(space + "NextContinuationToken")
        # Asked to start after a key in `1/`, MinIO and SeaweedFS can leave out `1-a/` or `10/` and
        # call the listing complete. So only AWS is trusted, less its unordered directory buckets.
        endpoint = self._connection.client.meta.endpoint_url
        ordered = not self._connection.is_directory_bucket
        return ListingPage(entries, more, token, ordered and is_aws(endpoint, server), ordered)


def _keep_body(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """A botocore hook that hands us the raw XML, and gives botocore an empty page to parse."""
    if response_dict["status_code"] == 200 and b"<Error>" not in response_dict["body"][:200]:
        customized_response_dict["Body"] = response_dict["body"]
        response_dict["body"] = b"<ListBucketResult/>"
