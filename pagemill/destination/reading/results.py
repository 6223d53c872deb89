"""A destination, read as a stream of documents."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pagemill.core import jsontext
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import InputError
from pagemill.core.types import Json
from pagemill.destination.layout import OWN_FOLDER, sidecar_path
from pagemill.destination.reading import shape
from pagemill.destination.reading.document import Document, Unusable, read_vouched
from pagemill.destination.reading.job import Job
from pagemill.destination.reading.omissions import Omissions
from pagemill.destination.reading.originals import Originals
from pagemill.destination.reading.overlap import ahead
from pagemill.destination.reading.sorted_names import SortedNames
from pagemill.destination.sidecar import is_edited
from pagemill.storage import Access, open_destination, open_source

PATIENCE = 60.0
_SIDECAR = sidecar_path("")


class Results:
    """Trusts only what a KEY.json vouches for, and notes the rest in `left_out`.

    `source` says where the job's SOURCE is now, if it has moved.
    """

    def __init__(
        self, location: str, access: Access | None = None, source: str | None = None
    ) -> None:
        customer_key = reveal(Environment().destination_encryption_key)
        self.access = replace(access or Access(), customer_key=customer_key)
        self.store = open_destination(location, self.access, PATIENCE)
        self.job = Job.read(self.store)
        self.source = source or self.job.source
        self.left_out = Omissions()
        self.originals = Originals(
            lambda: open_source(self.source, self.job.source_access, PATIENCE),
            self.job.settings.get("encoding"),
        )

    @property
    def count(self) -> int:
        """How many KEY.json files there seem to be."""
        return len(self._listing[0])

    def names(self) -> Iterator[str]:
        """Their keys, without reading them."""
        return (name.removesuffix(_SIDECAR) for name in self._listing[0])

    def documents(self) -> Iterator[Document]:
        """In the order of their names. Each pass adds to `left_out`, so make one."""
        vouched = SortedNames()
        for _, reading in ahead(self._read, self.names()):
            document, unusable = reading.result()
            for file in document.files if document else ():
                vouched.add(file["name"])
            if unusable:
                self.left_out.add(unusable.reason, unusable.name)
            elif document:
                self._note_gaps(document)
                yield document
        for name in self._listing[1].without(vouched):
            self.left_out.add("unvouched", name)

    def runs(self) -> Iterator[Json]:
        """Each run's own figures, from the reports that can be read."""
        keys = (entry.key for batch in self.store.list(f"{OWN_FOLDER}/runs/") for entry in batch)
        for _, reading in ahead(self.store.read, (key for key in keys if key.endswith(".json"))):
            with suppress(InputError, ValueError, LookupError, TypeError):
                yield dict(jsontext.loads(reading.result() or b"")["run"])

    @cached_property
    def _listing(self) -> tuple[SortedNames, SortedNames]:
        sidecars, others = SortedNames(), SortedNames()
        for batch in self.store.list(skip=lambda folder: folder == OWN_FOLDER):
            for entry in batch:
                (sidecars if entry.key.endswith(_SIDECAR) else others).add(entry.key)
        return sidecars, others

    def _read(self, key: str) -> tuple[Document | None, Unusable | None]:
        """Neither, for a result that a run has removed since the listing."""
        name = sidecar_path(key)
        try:
            if (data := self.store.read(name)) is None:
                return None, None
            fields = shape.parse(data)
        except (InputError, ValueError):
            return None, Unusable("unreadable", name)
        if fields is None or fields["source"]["key"] != key:
            return None, Unusable("unvouched", name)
        document = Document(fields, self.job, self.store, self.left_out)
        try:
            return self._with_text(document), None
        except Unusable as unusable:
            return document, unusable

    def _note_gaps(self, document: Document) -> None:
        if self.job.kind == "correct" and document.text and document.original is None:
            self.left_out.add("no-original", document.key)
        if count := document.sidecar.get("bad_line_count"):
            self.left_out.add("bad-line", f"in {document.key}", count)

    def _with_text(self, document: Document) -> Document:
        is_ocr = self.job.kind == "ocr"
        name = f"{document.key}.md" if is_ocr else document.key
        file = next((file for file in document.files if file["name"] == name), None)
        if file is None:
            return document
        text = read_vouched(self.store, file).decode(errors="replace")
        if _has_edited_pages(document.sidecar, text):
            raise Unusable("altered", sidecar_path(document.key))
        original = None if is_ocr else self.originals.text(document.sidecar["source"])
        return replace(document, text=text, original=original)


def _has_edited_pages(sidecar: Json, markdown: str) -> bool:
    """Without a hash of its own, a KEY.json is compared with the KEY.md that it vouches for."""
    if "text_sha256" in sidecar:
        return is_edited(sidecar)
    paragraphs, position = f"\n\n{markdown}\n", 0
    for page in sidecar.get("pages", ()):
        if page["text"]:
            position = paragraphs.find(f"\n\n{page['text']}\n\n", position)
            if position < 0:
                return True
            position += len(page["text"])
    return False
