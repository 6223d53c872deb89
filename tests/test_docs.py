"""The manual's links and source paths lead somewhere, and the README lists every page."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = "pagemill|pagemill_cli|flows|tasks|db|tests|bench|infra|examples|docs"
# Paths with a placeholder, such as `pagemill/kinds/NAME/`, are checked up to the placeholder.
SOURCE_PATH = re.compile(rf"(?<![\w./:@-])(?:{FOLDERS})/(?:[a-z0-9_./-]|Dockerfile)*")
NAME_IN_FILE = re.compile(r"([\w/]+\.py)::([\w.]+)")
MODULE = re.compile(r"python (?:-P )?-m ([\w.]+)")


def tokens(page):
    for block in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def links(page):
    """The file and the anchor of each relative link and image."""
    for token in tokens(page):
        url = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if not url.scheme and (url.path or url.fragment):
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    found = list(tokens(page))
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    code = "\n".join(t.content for t in tokens(page) if t.type in ("code_inline", "fence"))
    broken += [path for path in SOURCE_PATH.findall(code) if not (ROOT / path).exists()]
    modules = [ROOT / name.replace(".", "/") for name in MODULE.findall(code)]
    broken += [str(m) for m in modules if not (m.is_dir() or m.with_suffix(".py").exists())]
    assert not broken
    for path, names in NAME_IN_FILE.findall(code):
        for name in names.split("."):
            definition = rf"(def|class) {name}\b|^{name}\b"
            assert re.search(definition, (ROOT / path).read_text(), re.M), f"{path}::{names}"


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {file for file, _ in links(README)} == {README}
