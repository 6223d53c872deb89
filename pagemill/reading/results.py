"""A DEST, read as a stream of documents."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pagemill.core import jsontext
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import InputError
from pagemill.core.types import Json
from pagemill.destination import sidecar_format
from pagemill.destination.layout import OWN_FOLDER, sidecar_path
from pagemill.destination.sidecar import Unusable, is_edited, read_file
from pagemill.reading.document import ResultDocument
from pagemill.reading.job import StoredJob
from pagemill.reading.omissions import Omissions
from pagemill.reading.originals import Originals
from pagemill.reading.prefetch import prefetched
from pagemill.reading.sorted_names import SortedNames
from pagemill.storage import Access, Store, open_destination, open_source
from pagemill.storage.job_stores import source_access
from pagemill.storage.packages.store import Packages

PATIENCE = 60.0
"""For how many seconds a reader waits for a store that is down."""
_SIDECAR = sidecar_path("")


class Results:
    """Reads the files that a KEY.json lists and whose hash matches. The rest goes in `left_out`.

    `source` says where the job's SOURCE is now, if it has moved. Without `with_originals`, a
    corrected text file comes without its original, and SOURCE is not opened.
    """

    def __init__(
        self,
        location: str,
        access: Access | None = None,
        source: str | None = None,
        *,
        with_originals: bool = True,
    ) -> None:
        environment = Environment()
        customer_key = reveal(environment.destination_encryption_key)
        self.access = replace(access or Access(), customer_key=customer_key)
        self.store = open_destination(location, self.access, PATIENCE)
        self.job = job = StoredJob.read(self.store)
        self.source = source or job.source
        self.left_out = Omissions()

        def open_originals() -> Store:
            store = open_source(self.source, source_access(job.settings, environment), PATIENCE)
            return Packages(store, unpack=True, encoding=job.settings.get("name_encoding"))

        self.originals = Originals(open_originals, job.settings.get("encoding"))
        self._with_originals = with_originals and job.traits.corrects_source

    @property
    def count(self) -> int:
        """How many files are named like a KEY.json."""
        return len(self._listing[0])

    def document_keys(self) -> Iterator[str]:
        """Yield the keys of those files, without reading them."""
        return (name.removesuffix(_SIDECAR) for name in self._listing[0])

    def documents(self) -> Iterator[ResultDocument]:
        """Yield the usable documents, sorted by name. Call it once, as it adds to `left_out`."""
        return (found for _, found in self.read_all() if isinstance(found, ResultDocument))

    def document(self, key: str) -> ResultDocument | None:
        """Read one document. None if it is absent or cannot be used."""
        document, unusable = self._read(key)
        return None if unusable else document

    def read_all(self) -> Iterator[tuple[str, ResultDocument | Unusable]]:
        """Yield each key with its document, or with the reason why that cannot be used."""
        listed = SortedNames()
        for key, reading in prefetched(self._read, self.document_keys()):
            document, unusable = reading.result()
            for file in document.sidecar["files"] if document else ():
                listed.add(file["name"])
            if unusable:
                self.left_out.add(unusable.reason, unusable.name)
                yield key, unusable
            elif document:
                self._note_gaps(document)
                yield key, document
        for name in self._listing[1].without(listed):
            self.left_out.add("unvouched", name)

    def runs(self) -> Iterator[Json]:
        """Yield each run's statistics, from the run reports that can be read."""
        keys = (entry.key for batch in self.store.list(f"{OWN_FOLDER}/runs/") for entry in batch)
        for _, reading in prefetched(self.store.read, (k for k in keys if k.endswith(".json"))):
            with suppress(InputError, ValueError, LookupError, TypeError):
                yield dict(jsontext.loads(reading.result() or b"")["run"])

    @cached_property
    def _listing(self) -> tuple[SortedNames, SortedNames]:
        """The names of the KEY.json files, and of all other files outside `_pagemill/`."""
        sidecars, others = SortedNames(), SortedNames()
        for batch in self.store.list(skip=lambda folder: folder == OWN_FOLDER):
            for entry in batch:
                (sidecars if entry.key.endswith(_SIDECAR) else others).add(entry.key)
        return sidecars, others

    def _read(self, key: str) -> tuple[ResultDocument | None, Unusable | None]:
        """Read a document, and say what is wrong with it. One removed since has neither."""
        name = sidecar_path(key)
        try:
            if (data := self.store.read(name)) is None:
                return None, None
            sidecar = sidecar_format.parse(data)
        except (InputError, ValueError):
            return None, Unusable("unreadable", name)
        if sidecar is None or sidecar["source"]["key"] != key:
            return None, Unusable("unvouched", name)
        document = ResultDocument(sidecar, self.job, self.store, self.left_out)
        try:
            return self._with_text(document), None
        except Unusable as unusable:
            return document, unusable

    def _note_gaps(self, document: ResultDocument) -> None:
        if self._with_originals and document.text and document.original is None:
            self.left_out.add("no-original", document.key)
        if count := document.sidecar.get("bad_line_count"):
            self.left_out.add("bad-line", f"in {document.key}", count)

    def _with_text(self, document: ResultDocument) -> ResultDocument:
        sidecar, name = document.sidecar, document.key + self.job.traits.text_suffix
        file = next((file for file in sidecar["files"] if file["name"] == name), None)
        if file is None:
            return document
        text = read_file(self.store, file).decode(errors="replace")
        # An older KEY.json has no hash of its pages, so they are compared with KEY.md.
        if is_edited(sidecar) if "text_sha256" in sidecar else _lacks_a_page(text, document):
            raise Unusable("altered", sidecar_path(document.key))
        original = self.originals.text(sidecar["source"]) if self._with_originals else None
        return replace(document, text=text, original=original)


def _lacks_a_page(markdown: str, document: ResultDocument) -> bool:
    """Whether the text of one of the pages is not in the Markdown, at its place in the order."""
    paragraphs, position = f"\n\n{markdown}\n", 0
    for page in document.pages:
        if page["text"]:
            position = paragraphs.find(f"\n\n{page['text']}\n\n", position)
            if position < 0:
                return True
            position += len(page["text"])
    return False
