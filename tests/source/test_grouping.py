"""`--group folder`: which documents a listing makes of images, packages and METS files."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.core.environment import Environment
from pagemill.settings import JobSettings
from pagemill.source import mets as mets_reader
from pagemill.source import subtrees
from pagemill.source.listing import Listing
from pagemill.storage import IncompleteListing
from pagemill.storage.job_stores import source_of
from tests.support.packages import mets, write_files, zipped

PAGES = {"c": "iv", "a": None, "b": "2"}
GROUPS = {"THUMBS": "thumbs/{}.jpg", "DEFAULT": "web/{}.jpg", "MASTER": "master/{}.tif"}


def images(*patterns):
    return {pattern.format(stem): b"image" for pattern in patterns for stem in PAGES}


def within(folder, files):
    return {f"{folder}/{name}": data for name, data in files.items()}


BOOK = images(*GROUPS.values()) | {"mets.xml": mets(PAGES, **GROUPS)}


@pytest.fixture
def listing(tmp_path):
    def make(files, **options):
        write_files(tmp_path / "in", files)
        places = {"source": str(tmp_path / "in"), "destination": str(tmp_path / "out")}
        job = JobSettings(kind="ocr", group="folder", unpack=True, **places, **options)
        return Listing(job, source_of(job, Environment(home=tmp_path)), lambda key: False)

    return make


def books(listing, keys=None):
    return {
        item.entry.key: item for batch in listing.batches(keys) for item in batch if item.members
    }


def pages(listing, keys=None):
    return {
        key: [member.key.removeprefix(f"{key}/") for member in item.members]
        for key, item in books(listing, keys).items()
    }


def test_mets_gives_the_pages_their_order_and_their_labels(listing):
    extra = {"master/colour-chart.tif": b"image", "small/a.jpg": b"image", "plates/1.png": b"image"}
    found = listing(within("book", BOOK | extra))
    masters = ["master/c.tif", "master/a.tif", "master/b.tif"]
    assert pages(found) == {"book": masters, "book/plates": ["1.png"]}
    book = books(found)["book"]
    assert book.labels == ("iv", None, "2")
    assert {"book/master/colour-chart.tif", "book/small/a.jpg"} < set(book.left_out)
    assert len(book.left_out) == 8
    assert found.look_again(book) == book
    assert pages(found, ["book/"]) == {"book": masters}


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        (images("web/{}.jpg", "thumbs/{}.jpg"), {}, "web/{}.jpg"),
        (images("thumbs/{}.jpg"), {}, "thumbs/{}.jpg"),
        (images("MASTER/{}.TIF"), {}, "MASTER/{}.TIF"),
        (images("{}.jp2"), {}, "{}.jp2"),
        (BOOK, {"include": ["*.jpg"]}, "web/{}.jpg"),
    ],
)
def test_the_best_copy_that_is_there_is_read(listing, files, options, expected):
    found = listing(within("book", files | {"mets.xml": BOOK["mets.xml"]}), **options)
    assert pages(found) == {"book": [expected.format(stem) for stem in PAGES]}


@pytest.mark.parametrize(
    "link", ["file://./my%20scans/{}.tif", "my scans\\{}.tif", "https://example.org/1/{}.tif?x=1"]
)
@pytest.mark.parametrize("name", ["1900-01-01.xml", "ID.METS.XML"])
def test_links_and_names_as_they_are_written(listing, link, name):
    files = images("my scans/{}.tif", "my scans/{}.xml") | {name: mets(PAGES, image=link)}
    assert pages(listing(files)) == {"in": [f"my scans/{stem}.tif" for stem in PAGES]}


def test_a_page_without_its_image_is_kept_as_a_problem(listing):
    files = {name: data for name, data in BOOK.items() if name not in ("master/a.tif", "web/a.jpg")}
    members = books(listing(within("book", files)))["book"].members
    assert [member.key for member in members if member.problem] == ["book/master/a.tif"]
    assert len(books(listing({}, exclude=["a.*"]))["book"].members) == 2


def test_broken_mets_fails_its_book_unless_it_is_excluded(listing):
    files = within("book", images("{}.png") | {"mets.xml": BOOK["mets.xml"][:-20]})
    assert "book/mets.xml is broken at line" in books(listing(files))["book"].entry.problem
    assert pages(listing({}, exclude=["mets.xml"])) == {"book": ["a.png", "b.png", "c.png"]}


def test_a_series_mets_does_not_take_its_volumes(listing):
    anchor = b'<mets xmlns="http://www.loc.gov/METS/"><structMap><div/></structMap></mets>'
    files = {"mets.xml": anchor} | within("v1", BOOK) | within("v2", images("{}.png"))
    assert set(books(listing(files))) == {"v1", "v2"}


def test_a_package_of_one_book_is_that_document(listing):
    found = listing(
        {
            "ia_jp2.zip": zipped(images("ia_jp2/{}.jp2", "__MACOSX/ia_jp2/._{}.jp2")),
            "hathi.zip": zipped(images("hathi/{}.jp2", "hathi/{}.txt")),
            "hathi.mets.xml": mets(PAGES, image="{}.jp2"),
            "two.zip": zipped(images("x/{}.png") | {"y.zip": zipped(within("y", BOOK))}),
            "more.zip": zipped(images("x/{}.png", "y/{}.png")),
        }
    )
    assert {key: members[0] for key, members in pages(found).items()} == {
        "ia_jp2.zip": "ia_jp2/a.jp2",
        "hathi.zip": "hathi/c.jp2",
        "two.zip": "x/a.png",
        "two.zip/y.zip": "y/master/c.tif",
        "more.zip/x": "a.png",
        "more.zip/y": "a.png",
    }
    for key, book in books(found).items():
        assert found.look_again(book) == book == books(found, [key])[key]


@settings(max_examples=30)
@given(st.lists(st.text("0123456789ivx[]&<é", min_size=1).filter(str.isalnum), min_size=1))
def test_any_labels_come_back_in_order(labels):
    read, _ = mets_reader.read(mets(dict(enumerate(labels)), image="{}.png"))
    assert [(page.label, page.images[0].path) for page in read] == [
        (label, f"{number}.png") for number, label in enumerate(labels)
    ]


def test_a_large_listing_gives_its_books_as_it_goes(listing, monkeypatch):
    monkeypatch.setattr(subtrees, "LARGEST", 20)
    monkeypatch.setattr("pagemill.storage.folder.listing.BATCH", 7)
    monkeypatch.setattr("pagemill.source.listing.BATCH", 1)
    found = listing({f"{n}/{name}": data for n in range(12) for name, data in BOOK.items()})
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(path) or scandir(path))
    progress = [len(scanned) for [item] in found.batches(None) if len(item.members) == 3]
    assert len(progress) == 12
    assert progress[0] < len(scanned) / 3


def test_a_folder_that_is_listed_in_part_is_no_document(listing, monkeypatch):
    found, scandir, keys = listing(images("good/{}.png", "bad/{}.png")), os.scandir, []

    class Breaking(list):
        __enter__, __exit__ = lambda self: self.items(), lambda *_: None

        def items(self):
            yield self[0]
            raise OSError(5, "Input/output error")

    monkeypatch.setattr(
        os, "scandir", lambda p: Breaking(scandir(p)) if "/bad" in p else scandir(p)
    )
    with pytest.raises(IncompleteListing):
        keys.extend(item.entry.key for batch in found.batches(None) for item in batch)
    assert keys == ["good"]
