"""A destination filled by the real kinds and the real KEY.json writer, without a ledger."""

import hashlib
import json
from pathlib import Path

from pagemill.core.blocks import Block
from pagemill.core.errors import InputError
from pagemill.destination import ownership, sidecar
from pagemill.destination.layout import run_report_path, sidecar_path
from pagemill.kinds.base import Finished
from pagemill.kinds.ocr.assembly import document_markdown, page_entry
from pagemill.kinds.ocr.figures import PageFigures
from pagemill.kinds.ocr.page import Page
from pagemill.reading import Results
from pagemill.settings import JobSettings
from pagemill.storage import Access, Entry, open_destination
from pagemill.storage.item import Item
from tests.support.text_jobs import FunctionModel, jsonl, last_text, make_kind, run_file

FAILED = InputError("damaged", "The file is cut short.")


def block(text: str, label: str = "text", box=(0.1, 0.1, 0.9, 0.3)) -> Block:
    return Block(label, box, text)


def page(number: int, *blocks: Block | str, error=None, **details) -> dict:
    """An entry of KEY.json's `pages`."""
    read = Page([block(b) if isinstance(b, str) else b for b in blocks], **details)
    unit = Finished("page", number, 0, {}, "model", "r1", read.to_json(), error)
    return page_entry(unit, None, PageFigures(), "model")


class Destination:
    def __init__(self, folder: Path, kind: str, location=None, access=None, **settings) -> None:
        self.kind, self.folder, self.settings = kind, folder, settings
        self.source, self.path = folder / "in", folder / "out"
        self.source.mkdir(parents=True)
        self.access = access or Access()
        self.store = open_destination(location or str(self.path), self.access, 60)
        served = {"server": "http://127.0.0.1:1", "model": "m", **settings}
        job = JobSettings(
            kind=kind, source=str(self.source), destination=self.store.location, **served
        )
        ownership.take(self.store, job, "ledger", adopt=False)

    def results(self, **options) -> Results:
        return Results(self.store.location, self.access, **options)

    def add_pages(self, key: str, *pages: dict | str, files=None, members=()) -> None:
        entries = [page(n, p) if isinstance(p, str) else p for n, p in enumerate(pages, 1)]
        files = {f"{key}.md": document_markdown(entries).encode(), **(files or {})}
        status = "partial" if any(entry["error"] for entry in entries) else "done"
        self._publish(key, status, files, {"pages": entries}, members)

    def add_unopened(self, key: str) -> None:
        self._publish(key, "failed", {}, {"error": sidecar.describe(FAILED)})

    async def add_file(self, key: str, content: str | list[dict], answer=lambda text: text) -> None:
        """A text or a record file, with `answer` as the model."""
        data = content.encode() if isinstance(content, str) else jsonl(content)
        self._write_source(key, data)
        guard = {"guard": "off"} if self.kind == "correct" else {}
        kind = make_kind(self.kind, self.folder, **guard | self.settings)
        model = FunctionModel(lambda request: answer(last_text(request)))
        outcome = await run_file(kind, self.folder, key, data, model)
        status = "partial" if any(unit.error for unit in outcome.units) else "done"
        bad = [{"line": line.number, **sidecar.describe(line.error)} for line in outcome.bad_lines]
        fields = outcome.sidecar | {"bad_line_count": len(bad), "bad_lines": bad}
        self._publish(key, status, outcome.files, fields)

    def add_run(self, name: str, **figures) -> None:
        self.store.write(run_report_path(name, ".json"), json.dumps({"run": figures}).encode())

    def _write_source(self, key: str, data: bytes) -> None:
        (self.source / key).parent.mkdir(parents=True, exist_ok=True)
        (self.source / key).write_bytes(data)

    def _publish(self, key: str, status: str, files: dict, fields: dict, members=()) -> None:
        path = self.source / key
        content = path.read_bytes() if path.is_file() else b""
        records = []
        for name, data in files.items():
            self.store.write(name, data)
            counted = {"records": data.count(b"\n")} if name.endswith(".jsonl") else {}
            records.append(sidecar.file_record(name, data) | counted)
        published = {
            "status": status,
            "content_hash": hashlib.sha256(content).hexdigest(),
            "recipe": "r1",
            "files": records,
        }
        item = Item(Entry(key, len(content), "", 0), tuple(Entry(m, 0, "", 0) for m in members))
        self.store.write(sidecar_path(key), sidecar.build(self.kind, item, published, fields))
