"""Correction chained after reading."""

from dataclasses import replace

from pagemill.core.errors import ReplyError
from tests.support.documents import scan_pdf
from tests.support.ocr_jobs import SERVER, replying, run_ocr
from tests.support.text_jobs import FunctionModel, last_text

PAGE = """<header>Tbe Gazette</header>

# Tbe winter

Tbe harbour master recorded **every** vessel, and $Tbe = 1$ was his rule.

<table><tr><td>Tbe cell</td></tr></table>

$$Tbe^2$$

```
Tbe code
```

- Tbe last ship came in March."""


async def corrected(tmp_path, answer, **correction):
    models = {"read": replying(PAGE), "correction": FunctionModel(answer)}
    path = scan_pdf(tmp_path / "a.pdf", ["A page", ""])
    return await run_ocr(path, models, correction={**SERVER, **correction})


def mend(request):
    return last_text(request).replace("Tbe", "The")


async def test_only_prose_is_corrected_and_the_original_is_kept(tmp_path):
    job = await corrected(tmp_path, mend, chunk_words=8)
    page, blank = job.pages
    body = PAGE.split("\n\n", 1)[1]
    assert page["uncorrected"] == body
    for words in ("winter", "harbour", "last"):
        body = body.replace(f"Tbe {words}", f"The {words}")
    assert job.markdown == page["text"] + "\n" == body + "\n"
    assert page["blocks"][0]["text"] == "Tbe Gazette"
    assert (page["blocks"][1]["text"], page["blocks"][1]["uncorrected"]) == (
        "The winter",
        "Tbe winter",
    )
    assert len(page["chunks"]) > 1
    assert (blank["chunks"], blank["uncorrected"]) == ([], "")
    sent = "".join(last_text(request) for request in job.models["correction"].requests)
    assert not any(word in sent for word in ("Gazette", "cell", "^2", "code"))


async def test_a_failed_chunk_keeps_its_text(tmp_path):
    def fail(request):
        raise ReplyError("server-error", "No.")

    page = (await corrected(tmp_path, fail)).pages[0]
    assert (page["status"], page["text"]) == ("done", page["uncorrected"])
    assert [chunk["status"] for chunk in page["chunks"]] == ["failed"]


async def test_recover_gives_the_pages_as_they_were_read(tmp_path):
    job = await corrected(tmp_path, mend)
    assert job.kind.recover(job.files, job.sidecar) == [u for u in job.units if u.kind == "page"]


async def test_the_chunks_of_an_earlier_reading_are_not_applied(tmp_path):
    job = await corrected(tmp_path, mend)
    page, chunk, _ = job.units
    block = {"label": "text", "box": [0, 0, 1, 1], "text": "Tbe page, read anew."}
    units = [replace(page, result={**page.result, "blocks": [block]}), chunk]
    assert [plan.spec["text"] for plan in job.kind.follow_up(units)] == [block["text"]]
    assembly = await job.kind.assemble(job.source, units)
    assert assembly.files["a.pdf.md"] == b"Tbe page, read anew.\n"
