"""Opens the store for a path or URL that the user typed."""

import os
import re
from pathlib import Path

from pagemill.core.errors import SettingsError
from pagemill.storage.folder.store import Folder
from pagemill.storage.names import to_key
from pagemill.storage.store import Access, Store

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_BUCKET = re.compile(r"(?:[A-Za-z0-9_-]+:(?!\d+\Z))?[A-Za-z0-9._-]{1,255}")
"""On Ceph, another project's bucket is `project:bucket`. `host:9000` is a misplaced endpoint."""


def normalize(location: str) -> str:
    """One spelling for each place: an absolute path, or s3://bucket/prefix with no final slash."""
    if not location or "\0" in location:
        raise SettingsError(f"{location!r} is no location; give a path or s3://bucket/prefix")
    url = _URL.fullmatch(location)
    if url is None:
        return _resolve(location)
    # Neither message repeats the URL, which may hold a password.
    if url[1].lower() != "s3":
        raise SettingsError(
            f"{url[1]}:// locations are not supported; give a path or s3://bucket/prefix "
            "(for other object stores, set their S3 endpoint)"
        )
    if not _BUCKET.fullmatch(url[2].partition("/")[0]):
        raise SettingsError("s3:// must be followed by a bucket's name, as in s3://bucket/prefix")
    return f"s3://{url[2].rstrip('/')}"


def _resolve(location: str) -> str:
    path = os.path.expanduser(location)  # noqa: PTH111 (Path's raises for a file named ~x)
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where it may not look)
        # A linked file keeps its own name: the target's may be a hash with no extension.
        return str(Path(path).parent.resolve() / Path(path).name)
    return os.path.realpath(path)


def open_source(location: str, access: Access, patience: float) -> Store:
    """Open a folder, a prefix, or one file or object, whose key is then its base name."""
    location = normalize(location)
    if location.startswith("s3://"):
        from pagemill.storage.s3.store import Bucket

        return Bucket.source(location, access, patience)
    path = Path(location)
    try:
        if path.is_file():
            return Folder(path.parent, confined=False, only=to_key(path.name))
        os.scandir(path).close()
    except FileNotFoundError:
        raise SettingsError(f"{location} does not exist; check the path") from None
    except OSError as error:
        raise SettingsError(
            f"{location} cannot be read ({error.strerror}); give a file or folder that you may read"
        ) from None
    return Folder(path, confined=False)


def open_destination(location: str, access: Access, patience: float) -> Store:
    """Open a folder or a prefix for results. Nothing is created until the first write."""
    location = normalize(location)
    if location.startswith("s3://"):
        from pagemill.storage.s3.store import Bucket

        return Bucket.destination(location, access, patience)
    try:
        os.scandir(location).close()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise SettingsError(
            f"{location} cannot hold results ({error.strerror}); give a folder of your own"
        ) from None
    return Folder(Path(location), confined=True)
