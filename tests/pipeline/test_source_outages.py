"""A source that refuses every read, or readers that are broken, fail no document."""

from functools import partial

import pytest

from pagemill.documents import child
from tasks import plan
from tests.support.documents import page_image, text_pdf
from tests.support.mill import files_in, text_of
from tests.support.s3 import FlakyProxy

WORDS = "A sound page with enough words to be read from its text layer."


class Source:
    """A bucket behind a proxy that refuses to read the objects whose keys hold `refused`."""

    def __init__(self, server):
        self.client, self.bucket = server.client, server.new_bucket()
        self.proxy, self.refused = FlakyProxy(server.endpoint), None
        self.proxy.rule = lambda seen: (
            "denied" if self.is_read(seen) and self.refused and self.refused in seen.path else None
        )
        self.settings = {"source": f"s3://{self.bucket}", "source_endpoint": self.proxy.endpoint}

    def is_read(self, seen):
        return seen.method == "GET" and "/file-" in seen.path and "?" not in seen.path

    @property
    def reads(self):
        return sum(map(self.is_read, self.proxy.requests))

    def put(self, pattern, count, body=text_of):
        for key in map(pattern.format, range(count)):
            self.client.put_object(Bucket=self.bucket, Key=key, Body=body(key))


@pytest.fixture
def source(s3_server):
    yield (source := Source(s3_server))
    source.proxy.close()


@pytest.mark.parametrize(
    ("pattern", "count", "body"),
    [
        ("file-{}.txt", 90, text_of),
        ("file-{}.jsonl", 21, '{{"text": "{}"}}'.format),
        ("file-{}.txt", 5, text_of),
    ],
    ids=["texts", "records", "small job"],
)
def test_a_source_that_refuses_every_read_is_an_outage(
    mill, correct, source, monkeypatch, pattern, count, body
):
    monkeypatch.setattr(plan, "AT_ONCE", 1)  # Reading stops after one batch: 16 small files.
    source.put(pattern, count, body)
    source.refused = "file-"
    outcome = correct(patience=1, **source.settings)
    assert (outcome.exit_code, "AccessDenied" in str(outcome.error)) == (1, True)
    assert (outcome.counts.documents.failed, files_in(mill.out)) == (0, {})
    assert source.reads <= 45
    source.refused = None
    outcome = correct(**source.settings)
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, count)


def test_a_grouped_folder_that_is_refused_is_an_outage(mill, read, source, tmp_path):
    page_image(WORDS).save(image := tmp_path / "page.png")
    source.put("book/file-{}.png", 20, lambda key: image.read_bytes())
    source.refused = "file-"
    outcome = read(group="folder", patience=1, **source.settings)
    assert (outcome.exit_code, outcome.counts.pages.failed, files_in(mill.out)) == (1, 0, {})


def test_refusals_that_pass_are_waited_out(correct, source):
    source.put("file-{}.txt", 22)
    source.proxy.rule = lambda seen: (
        "denied" if source.is_read(seen) and source.reads < 40 else None
    )
    assert correct(**source.settings).exit_code == 0


def test_files_that_are_refused_fail_alone_and_each_run_tries_them_again(engine, correct, source):
    correct = partial(correct, patience=1, **source.settings)
    source.put("file-open-{}.txt", 1)
    correct()
    source.put("file-locked-{}.txt", 25)
    source.refused = "locked"
    for _night in range(2):
        outcome = correct()
        assert (outcome.exit_code, outcome.counts.documents.failed) == (3, 25)
    source.refused = None
    outcome = correct()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 26)


def break_children(monkeypatch, folder, error):
    """Have each reading child raise this while it reads a text layer, as long as a file exists."""
    (folder / "sitecustomize.py").write_text(
        "import os\n"
        "from pagemill.documents.worker import operations\n"
        "def broken(*arguments):\n"
        f"    raise {error}\n"
        f"if os.path.exists({str(folder / 'broken')!r}):\n"
        "    operations.read_layer = broken\n"
    )
    monkeypatch.setitem(child.ENVIRONMENT, "PYTHONPATH", str(folder))
    (folder / "broken").touch()
    return folder / "broken"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("ImportError('libgomp.so.1: cannot open')", "libgomp"),
        ("OSError(28, 'No space left on device')", "No space left"),
    ],
)
def test_broken_readers_are_an_outage(mill, monkeypatch, tmp_path, error, words):
    text_pdf(mill.source / "a.pdf", [WORDS])
    switch = break_children(monkeypatch, tmp_path, error)
    outcome = mill.run("ocr", patience=1)
    assert (outcome.exit_code, words in str(outcome.error), files_in(mill.out)) == (1, True, {})
    switch.unlink()
    assert mill.run("ocr").counts.pages.done == 1


def test_a_reader_that_fails_on_every_page_is_an_outage(mill, engine, monkeypatch, tmp_path):
    text_pdf(mill.source / "a.pdf", [f"{WORDS} Page {n}." for n in range(22)])
    break_children(monkeypatch, tmp_path, "AttributeError('a library has changed')")
    outcome = mill.run("ocr", server=engine.url, patience=1)
    assert (outcome.exit_code, "reader-error" in str(outcome.error)) == (1, True)
    assert (outcome.counts.pages.pending, files_in(mill.out)) == (22, {})


def test_a_decoders_own_error_is_the_files(mill, monkeypatch, tmp_path):
    text_pdf(mill.source / "a.pdf", [WORDS])
    break_children(monkeypatch, tmp_path, "OSError('image file is truncated')")
    assert mill.run("ocr", patience=1).exit_code == 3
