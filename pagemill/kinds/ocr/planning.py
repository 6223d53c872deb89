"""Splits a document into page units, and finds the file that holds a page."""

import asyncio
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pagemill.core.batches import batched
from pagemill.core.errors import Fault, InputError, NotADocument
from pagemill.core.escaping import storable
from pagemill.core.types import Json, LocalFile
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.base import Finished, Source, Unit, UnitPlan

FIRST_STAGE = "read"
_MEMBERS_AT_ONCE = 8


def _is_grouped(source: Source) -> bool:
    return list(source.members) != [source.key]


async def plan_pages(pool: DocumentPool, source: Source) -> list[UnitPlan]:
    if not _is_grouped(source):
        file = await source.fetch()
        info = await pool.inspect(file.path)
        return [
            _plan(page, f"{file.sha256}:{page}", {"label": label} if label else {})
            for page, label in zip_longest(range(1, info.pages + 1), info.labels)
        ]
    pages: list[tuple[str, Json]] = []
    for batch in batched(range(len(source.members)), _MEMBERS_AT_ONCE):
        calls = (_member_pages(pool, source, member) for member in batch)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            pages += outcome
    if not pages:
        raise NotADocument("not-a-document", "The folder holds no page images.")
    return [_plan(number, *page) for number, page in enumerate(pages, 1)]


async def check_whole(
    pool: DocumentPool, source: Source, changed: Sequence[UnitPlan], done: Sequence[Finished]
) -> None:
    """Raise if a file is cut short. In a grouped folder, only images that were read count."""
    if not _is_grouped(source):
        return await pool.check_whole((await source.fetch()).path)
    read = {unit.spec["member"]["name"] for unit in done if "member" in unit.spec}
    members = {unit.spec["member"]["name"]: unit.spec["member"]["index"] for unit in changed}
    for name in sorted(read & members.keys()):
        try:
            await pool.check_whole((await source.fetch(members[name])).path)
        except InputError as error:
            raise InputError(error.cause, f"{name}: {error}") from None
    return None


def skipped_members(source: Source, pages: Sequence[Finished]) -> list[str]:
    """The files of a grouped folder that turned out to be no documents."""
    read = {page.spec["member"]["index"] for page in pages if "member" in page.spec}
    members = enumerate(source.members) if read else ()
    return [storable(key) for index, key in members if index not in read]


async def locate(source: Source, number: int, spec: Json) -> tuple[Path, int]:
    """Fetch a page's file, and return it with the page's index there, from 0."""
    member = spec.get("member")
    file = await source.fetch(member["index"] if member else 0)
    return file.path, (member["page"] if member else number) - 1


async def check_member(pool: DocumentPool, unit: Unit, path: Path) -> None:
    """Fail the page that stands for a file which could not be opened, unless it now can."""
    if not unit.spec.get("unopened"):
        return
    try:
        count = (await pool.inspect(path)).pages
    except NotADocument as fault:
        raise InputError(fault.cause, fault.message) from None
    if count != 1:
        raise InputError(
            "replan",
            f"This file opens now and has {count} pages, but its folder was planned with one. "
            "Backfill the folder to read them all.",
        )


async def _member_pages(pool: DocumentPool, source: Source, index: int) -> list[tuple[str, Json]]:
    """The identity and the spec of each of a member's pages."""
    key = storable(source.members[index])
    name = key.rpartition("/")[2]

    def spec(page: int) -> Json:
        return {"member": {"index": index, "name": name, "page": page}}

    file: LocalFile | None = None
    try:
        file = await source.fetch(index)
        count = (await pool.inspect(file.path)).pages
    except NotADocument:
        return []
    except Fault:
        identity = f"{file.sha256}:1" if file else f"unopened:{key}"
        return [(identity, {**spec(1), "unopened": True})]
    return [(f"{file.sha256}:{page}", spec(page)) for page in range(1, count + 1)]


def _plan(number: int, identity: str, spec: Json) -> UnitPlan:
    return UnitPlan("page", FIRST_STAGE, number, 0, identity, spec)
