"""Searchable PDF and ALTO, read back by programs that are not ours."""

import asyncio
import io
import os
import shutil
import subprocess
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import pymupdf
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageStat

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.documents.placing.page import place_text
from pagemill.documents.placing.searchable import extend
from pagemill.documents.placing.types import BlockText, PageText, PdfFacts, PdfSheet
from pagemill.documents.types import Geometry
from pagemill.reports.export.alto_corrections import corrected_alto
from pagemill.reports.export.exporting import export
from pagemill.source.records import alto
from tests.support.browser import chromium
from tests.support.destinations import Destination, page
from tests.support.documents import encoded, photograph
from tests.support.pages import opened
from tests.support.shared import DATA, needs_shared_data

needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, ("pdftotext", "qpdf"))), reason="Poppler or qpdf is not installed"
)
SHEET = pymupdf.Rect(0, 0, 420, 200)
PROSE = "The mill stands where the river narrows, and makes good paper."
SCRIPTS = {
    "russian": "Мельница стоит там, где река сужается, и делает бумагу из тряпья уже много лет.",
    "hebrew": "הטחנה עומדת במקום שבו הנהר נעשה צר והיא מייצרת נייר כבר 120 שנים",
    "hindi": "यह कारखाना नदी के किनारे है और कई वर्षों से कागज़ बनाता है",
    "japanese": "川のそばに古い工場があります。毎日たくさんの紙を作っています。",
}


def typeset(html):
    sheet = pymupdf.open().new_page(width=SHEET.width, height=SHEET.height)
    sheet.insert_htmlbox((30, 30, 390, 190), html, css="* {font: 11pt serif}")
    return sheet


def in_script(name):
    return typeset(f'<p dir="{"rtl" if name == "hebrew" else "ltr"}">{SCRIPTS[name]}</p>')


def reply(text, label="text"):
    return Block(label, WHOLE_PAGE, text)


def add(destination, key, data, *pages):
    (destination.source / key).write_bytes(data)
    destination.add_pages(key, *pages)


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def poppler_text(path):
    run("qpdf", "--check", path)
    text = run("pdftotext", path, "-").decode()
    return " ".join(text.translate(dict.fromkeys(range(0x202A, 0x202F))).split())


def poppler_image(path, *options):
    return Image.open(io.BytesIO(run("pdftoppm", "-gray", "-r", 100, *options, path)))


def poppler_middle(path, word):
    """As fractions of the page as it is shown."""
    root = ElementTree.fromstring(run("pdftotext", "-bbox", "-cropbox", path, "-"))
    box = next(element for element in root.findall(".//{*}word") if element.text == word).attrib
    with pymupdf.open(path) as document:
        size = document[0].rect[2:]
    return [
        (float(box[f"{a}Min"]) + float(box[f"{a}Max"])) / 2 / s
        for a, s in zip("xy", size, strict=True)
    ]


def middle(sheet, word):
    found = next(pymupdf.Rect(w[:4]) for w in sheet.get_text("words") if w[4] == word)
    return (found.x0 + found.x1) / 2 / SHEET.width, (found.y0 + found.y1) / 2 / SHEET.height


def placed(tmp_path, image, text, rotation=0):
    image.save(tmp_path / "a.png")
    blocks = [BlockText("text", WHOLE_PAGE, text.split())]
    return place_text(
        opened(tmp_path / "a.png").page(0), PageText(blocks, rotation, "image"), False
    )


def holds(word, result, x, y):
    x0, y0, x1, y1 = word.box
    return word.is_placed and x0 < x * result.width < x1 and y0 - 3 < y * result.height < y1 + 3


@pytest.mark.parametrize("layout", ["columns", "table"])
def test_words_find_their_print_in_whatever_order_it_was_read(tmp_path, layout):
    sheet = typeset("")
    left = [
        "Rags are sorted by colour first",
        "then washed in the long trough",
        "and beaten for hours",
    ]
    right = ["Sheets dry up inside a loft", "until spring brings its buyers", "who pay with silver"]
    if layout == "table":
        left, right = ["Item", "Alum", "Felt", "7"], ["Price", "11.00", "0.75", "42"]
    for x, column in ((30, left), (230, right)):
        for row, text in enumerate(column):
            sheet.insert_text((x, 60 + 15 * row), text, fontsize=11)
    result = placed(tmp_path, photograph(sheet, 150), " ".join(right + left))
    assert [w.text for w in result.words() if not holds(w, result, *middle(sheet, w.text))] == []


@pytest.mark.parametrize("name", ["russian", "hebrew"])
def test_words_in_a_script_that_nothing_reads_are_placed_by_their_widths(tmp_path, name):
    sheet = in_script(name)
    result = placed(tmp_path, photograph(sheet, 150), SCRIPTS[name])
    assert [w.text for w in result.words() if not holds(w, result, *middle(sheet, w.text))] == []


@needs_tools
def test_a_scan_gains_text_over_its_print_and_looks_the_same(tmp_path):
    destination, sheet = Destination(tmp_path, "ocr"), typeset(PROSE)
    sideways = photograph(sheet, 150).rotate(2, fillcolor=255).rotate(90, expand=True)
    turned = {"geometry": Geometry(875, 417, "px", 90)}
    add(destination, "a.jpg", jpeg := encoded(sideways, "JPEG"), page(1, reply(PROSE), **turned))

    old = pymupdf.open()
    scan = old.new_page(width=SHEET.height + 20, height=SHEET.width + 10)
    scan.insert_image(
        SHEET.irect * pymupdf.Matrix(0, 1, 1, 0, 20, 10),
        stream=encoded(photograph(sheet, 150)),
        rotate=90,
    )
    scan.insert_text((60, 300), "Tbe rnill stancls", render_mode=3, rotate=90)
    scan.insert_link({"kind": pymupdf.LINK_URI, "from": scan.rect, "uri": "https://example.org"})
    scan.set_cropbox(pymupdf.Rect(20, 10, SHEET.height + 20, SHEET.width + 10))
    scan.set_rotation(90)
    add(destination, "b.pdf", original := old.tobytes(), page(1, reply(PROSE)))

    done = export(destination.results(), str(out := tmp_path / "pdf"), "pdf")
    assert done.to_json().items() >= {"files": 2, "words": 22, "unplaced": 0}.items()
    assert jpeg in (out / "a.jpg.pdf").read_bytes()
    assert (out / "b.pdf.pdf").read_bytes().startswith(original)
    assert poppler_text(out / "a.jpg.pdf") == poppler_text(out / "b.pdf.pdf") == PROSE
    x, y = middle(sheet, "river")
    assert poppler_middle(out / "b.pdf.pdf", "river") == pytest.approx([x, y], abs=0.015)
    assert poppler_middle(out / "a.jpg.pdf", "river") == pytest.approx([y, 1 - x], abs=0.025)
    assert poppler_image(out / "b.pdf.pdf") == poppler_image(destination.source / "b.pdf")
    assert len(pymupdf.open(out / "b.pdf.pdf")[0].get_links()) == 1


@needs_tools
def test_a_sound_layer_is_kept_and_a_wrong_one_gives_way(tmp_path):
    destination, sheet = Destination(tmp_path, "ocr"), typeset(PROSE)
    digital = sheet.parent.tobytes()
    edited = PROSE.replace("good", "fine")
    add(destination, "own.pdf", digital, page(1, reply(PROSE)) | {"method": "text-layer"})
    add(destination, "model.pdf", digital, page(1, reply(PROSE)))
    add(destination, "edited.pdf", digital, page(1, reply(edited)) | {"unedited": PROSE})
    covered = typeset("Old words under the scan")
    covered.insert_image(SHEET, stream=encoded(photograph(sheet, 150)))
    add(destination, "covered.pdf", covered.parent.tobytes(), page(1, reply(PROSE)))
    add(destination, "emptied.pdf", covered.parent.tobytes(), page(1))
    lock = {"encryption": pymupdf.PDF_ENCRYPT_AES_256, "owner_pw": "secret"}
    add(destination, "locked.pdf", covered.parent.tobytes(**lock), page(1, reply(PROSE)))
    export(destination.results(), str(out := tmp_path / "pdf"), "pdf")
    assert poppler_text(out / "emptied.pdf.pdf") == ""
    for name in "own", "model":
        assert len((out / f"{name}.pdf.pdf").read_bytes()) < len(digital) + 120
    for name in "own", "model", "edited", "covered", "locked":
        assert poppler_text(out / f"{name}.pdf.pdf") == (edited if name == "edited" else PROSE)
        source = destination.source / f"{name}.pdf"
        assert poppler_image(out / f"{name}.pdf.pdf") == poppler_image(source)


@needs_tools
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "1", {}),
        ("PNG", "RGB", {}),
        ("PNG", "P", {}),
        ("JPEG", "CMYK", {}),
        ("JPEG2000", "RGB", {}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "1", {"compression": "group4", "tiffinfo": {262: 0}}),
        ("TIFF", "1", {"tiffinfo": {274: 6}}),
        *(("JPEG", "L", {"exif": turn}) for turn in range(2, 9)),
    ],
)
def test_an_image_looks_in_the_pdf_as_it_does_alone(tmp_path, kind, mode, options):
    image = Image.new("L", (300, 210), 255)
    image.paste(0, (10, 10, 120, 90))
    if turn := options.get("exif"):
        (exif := Image.Exif())[274] = turn
        options = {"exif": exif}
    (path := tmp_path / "image").write_bytes(encoded(image.convert(mode), kind, **options))
    out = tmp_path / "a.pdf"
    extend(out, [PdfSheet(1, path, 0, None)], PdfFacts(None, True, {}, {}), opened, [])
    run("qpdf", "--check", out)
    wanted = Image.fromarray(opened(path).page(0).draw(1)).convert("L")
    shown = poppler_image(out, "-r", 300)
    assert shown.size == pytest.approx(wanted.size, abs=1)
    assert ImageStat.Stat(ImageChops.difference(shown.resize(wanted.size), wanted)).mean[0] < 12


def book(tmp_path):
    """A folder of three pages. The first has a divided word, and its reply an invented one."""
    destination, sheet = Destination(tmp_path, "ocr"), typeset("")
    sheet.insert_text((30, 60), "The <mill> & its wheel were thoroughly re-", fontsize=11)
    sheet.insert_text((30, 75), "paired in the dry summer of that year.", fontsize=11)
    text = "The <mill> & its wheel were thoroughly repaired in the dry summer of that year. Amen"
    (destination.source / "book").mkdir()
    for number, each in enumerate((sheet, in_script("japanese"), typeset(PROSE)), 1):
        photograph(each, 150).save(destination.source / f"book/{number}.png")
    pages = [
        page(n, reply(own), confidence=confidence)
        | {"member": {"index": n - 1, "name": f"{n}.png", "page": 1}, "label": f"({n})"}
        for n, own, confidence in ((1, text, 0.99), (2, SCRIPTS["japanese"], 0.9), (3, PROSE, 0.2))
    ]
    destination.add_pages("book", *pages, members=[f"book/{n}.png" for n in (1, 2, 3)])
    return destination, pages


@needs_tools
def test_a_folder_becomes_one_pdf_which_is_made_again_only_if_it_would_differ(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("pagemill.reports.export.placed_pages._BATCH", 2)
    (destination, _), out = book(tmp_path), tmp_path / "pdf"
    results = destination.results()
    first = export(results, str(out), "pdf", min_confidence=0.5).to_json()
    assert (first["rows"], first["unplaced"], first["unchanged"]) == (2, 1, 0)
    assert results.left_out.counts["unplaced"] == 1 and not results.left_out.has_damage
    text = poppler_text(out / "book.pdf")
    assert "thoroughly repaired in" in text and "Amen" in text and SCRIPTS["japanese"] in text
    assert "narrows" not in text and b"Pages:           3" in run("pdfinfo", out / "book.pdf")

    (destination.source / "book/3.png").rename(tmp_path / "3.png")
    again = export(destination.results(), str(out), "pdf", min_confidence=0.5).to_json()
    assert again == first | {"unchanged": 1}
    results = destination.results()
    assert export(results, str(out), "pdf").written.files == 0
    assert results.left_out.has_damage and poppler_text(out / "book.pdf") == text


def test_alto_has_blocks_lines_words_and_hyphens(tmp_path):
    (destination, pages), out = book(tmp_path), tmp_path / "alto"
    export(destination.results(), str(out), "alto")
    root = ElementTree.parse(out / "book_page_0001.xml")
    sheet = root.find(".//{*}Page").attrib
    assert sheet.items() >= {"WIDTH": "875", "PC": "0.99", "PRINTED_IMG_NR": "(1)"}.items()
    words = {word.get("CONTENT"): word.attrib for word in root.findall(".//{*}String")}
    assert (words["re"]["SUBS_TYPE"], words["paired"]["SUBS_CONTENT"]) == ("HypPart1", "repaired")
    assert (words["Amen"]["TAGREFS"], words["summer"]["WC"]) == ("unplaced", "1.00")
    assert int(words["paired"]["HPOS"]) == pytest.approx(30 * 150 / 72, abs=4)
    assert alto.read(out / "book_page_0001.xml").startswith(
        "The <mill> & its wheel were thoroughly re-\npaired in the dry summer of that year.\n"
    )
    members = [f"book/{n}.png" for n in (1, 2, 3)]
    destination.add_pages("book", *pages[:2], pages[2] | {"confidence": 0.3}, members=members)
    assert export(destination.results(), str(out), "alto").written.counts["unchanged"] == 2


OLD_ALTO = """<?xml version="1.0" encoding="ISO-8859-1"?>
<a:alto xmlns:a="http://www.loc.gov/standards/alto/ns-v4#"><!-- kept -->
<a:Layout><a:Page ID="p" PHYSICAL_IMG_NR="1"><a:PrintSpace><a:TextBlock ID="b">
<a:TextLine><a:String ID="s1" CONTENT="Tbe" WC="0.4" HPOS="0" WIDTH="30"/><a:SP/>
<a:String ID="s2" CONTENT="mi" HPOS="40" WIDTH="20"/><a:SP/>
<a:String ID="s3" CONTENT="ll" HPOS="62" WIDTH="18"/><a:SP/>
<a:String ID="s4" CONTENT="wasre" HPOS="90" WIDTH="60" SUBS_TYPE="HypPart1" SUBS_CONTENT="x"/>
<a:HYP CONTENT="-"/></a:TextLine>
<a:TextLine><a:String ID="s5" CONTENT="paircd" SUBS_TYPE="HypPart2" SUBS_CONTENT="x"/><a:SP/>
<a:String ID="s6" CONTENT="café" WC="0.9" HPOS="70" WIDTH="40"/></a:TextLine>
<a:TextLine><a:String ID="s7" CONTENT="~~"/></a:TextLine>
</a:TextBlock></a:PrintSpace></a:Page></a:Layout></a:alto>""".encode("latin-1")


async def corrected(tmp_path, answer):
    destination = Destination(tmp_path, "correct")
    xml = OLD_ALTO.decode("latin-1").replace("ISO-8859-1", "UTF-8")
    stamp = "<!-- pagemill-export 0 words 7 unplaced 0 -->"
    await destination.add_file("a.xml", xml + stamp, lambda _: answer)
    await destination.add_file("b.txt", "plain")
    export(results := destination.results(), str(tmp_path / "alto"), "alto")
    assert results.left_out.counts == {"no-alto": 1}
    again = export(destination.results(), str(tmp_path / "alto"), "alto")
    assert again.written.counts["unchanged"] == 1
    return tmp_path / "alto/a.xml"


@pytest.mark.parametrize("word", ["re-\npaired", "repaired"])
async def test_corrected_words_go_back_into_their_own_alto(tmp_path, word):
    path = await corrected(tmp_path, f"The mill was {word} café")
    assert b"<!-- kept -->" in path.read_bytes() and b"<a:String" in path.read_bytes()
    assert [string.attrib for string in ElementTree.parse(path).findall(".//{*}String")] == [
        {"ID": "s1", "CONTENT": "The", "HPOS": "0", "WIDTH": "30"},
        {"ID": "s2", "CONTENT": "mill", "HPOS": "40", "WIDTH": "40"},
        {"ID": "s4", "CONTENT": "was", "HPOS": "90", "WIDTH": "30"},
        {"ID": "s4_2", "CONTENT": "re", "HPOS": "130", "WIDTH": "20"}
        | {"SUBS_TYPE": "HypPart1", "SUBS_CONTENT": "repaired"},
        {"ID": "s5", "CONTENT": "paired", "SUBS_TYPE": "HypPart2", "SUBS_CONTENT": "repaired"},
        {"ID": "s6", "CONTENT": "café", "WC": "0.9", "HPOS": "70", "WIDTH": "40"},
    ]


def alto_of(lines):
    """Lines are parted by `/` and strings by `|`. `~X` is a HYP, and `:1W` half of the word W."""

    def string(text):
        text, has_mark, mark = text.partition("~")
        text, _, half = text.partition(":")
        marked = half and f'SUBS_TYPE="HypPart{half[0]}" SUBS_CONTENT="{half[1:]}"'
        hyphen = has_mark and f'<HYP CONTENT="{mark}"/>'
        return f'<String CONTENT="{text}" HPOS="0" WIDTH="90" {marked}/>{hyphen}'

    rows = ("<SP/>".join(map(string, line.split("|"))) for line in lines.split("/"))
    body = "".join(f"<TextLine>{row}</TextLine>" for row in rows)
    return f"<alto><TextBlock>{body}</TextBlock></alto>".encode()


@pytest.mark.parametrize(
    "lines",
    [
        "tbe old mill was re-/paired in June",
        "tbe|un~-/re~-/paired",
        "un~-/tbe~-/paired",
        "tbe|mill,~-/was|-~-/here",
        "tbe|re~–/paired|re⸗~-/paired|re~173/paired",
        "tbe|a\xa0!| padded ",
        "tbe|Zuk:1Zucker~-/ker,:2Zucker",
        "tbe:2batbe|mill|tbe:1tbere~-",
        "tbe:1tbere~-/12",
    ],
)
def test_write_back_changes_only_what_was_corrected(tmp_path, lines):
    (path := tmp_path / "a.xml").write_bytes(alto_of(lines))
    for new in ("tbe", "the"):
        written, unplaced = corrected_alto(alto_of(lines), alto.read(path).replace("tbe", new))
        wanted = alto_of(lines.replace("tbe", new))
        assert (ElementTree.canonicalize(written), unplaced) == (
            ElementTree.canonicalize(wanted),
            0,
        )


@seed(1)
@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["Tbe", "mill", "was", "re", "repaired", "café", "<&", "~", "a"])))
def test_no_corrected_letter_is_lost_or_moved(words):
    root = ElementTree.fromstring(corrected_alto(OLD_ALTO, " ".join(words))[0])
    strings = root.findall(".//{*}String")
    assert "".join(string.get("CONTENT") for string in strings) == "".join(words)
    assert len({string.get("ID") for string in strings}) == len(strings)
    assert all(line.findall("{*}String") for line in root.findall(".//{*}TextLine"))


@pytest.mark.slow
@needs_shared_data
@pytest.mark.skipif(not shutil.which("xmllint"), reason="xmllint is not installed")
async def test_alto_fits_its_schema(tmp_path):
    destination, _ = book(tmp_path)
    figure = Block("figure", (0.1, 0.5, 0.9, 0.9), "A drawing of a wheel")
    table = reply("| The | mill\x01 |\n| --- | --- |\n| stands | where |", "table")
    add(
        destination,
        "a.pdf",
        typeset(PROSE).parent.tobytes(),
        page(1, table, figure) | {"language": "en"},
    )
    await asyncio.to_thread(export, destination.results(), str(tmp_path / "pages"), "alto")
    written_back = await corrected(tmp_path / "correct", "The mill was repaired café")
    # The schema imports XLink from the web, for attributes that these files do not use.
    xlink, catalog = tmp_path / "xlink.xsd", tmp_path / "catalog.xml"
    xlink.write_text(
        '<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace='
        '"http://www.w3.org/1999/xlink"><attributeGroup name="simpleLink"/></schema>'
    )
    catalog.write_text(
        '<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog"><uri name='
        f'"http://www.loc.gov/standards/xlink/xlink.xsd" uri="{xlink.as_uri()}"/></catalog>'
    )
    files = list((tmp_path / "pages").glob("*.xml"))
    assert len(files) == 4
    command = ["xmllint", "--nonet", "--noout", "--schema", DATA / "schemas/alto-4-4.xsd"]
    environment = os.environ | {"XML_CATALOG_FILES": str(catalog)}
    subprocess.run([*command, *files, written_back], check=True, env=environment)


@pytest.mark.slow
@needs_tools
def test_chromium_and_poppler_find_words_of_any_script_over_their_print(tmp_path):
    destination, out = Destination(tmp_path, "ocr"), tmp_path / "pdf"
    hits = {
        "russian": "делает бумагу",
        "hebrew": "שבו הנהר",
        "hindi": "नदी के",
        "japanese": "古い工場",
    }
    for name, text in SCRIPTS.items():
        image = encoded(photograph(in_script(name), 150), dpi=(150, 150))
        add(destination, name, image, page(1, reply(text)))
    export(destination.results(), str(out), "pdf")
    with chromium() as browser:
        for name, phrase in hits.items():
            assert phrase in poppler_text(out / f"{name}.pdf")
            tab = browser.new_page(viewport={"width": 900, "height": 400})
            tab.goto(f"{(out / name).as_uri()}.pdf#:~:text={quote(phrase)}")
            for _ in range(200):
                shot = np.array(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"), int)
                highlight = (shot[..., 2] - shot[..., 1] > 20) & (shot[..., 2] > 200)
                highlight[:, :300] = False  # The sidebar's thumbnail has a blue frame.
                if (highlight.sum(axis=1) > 10).sum() > 8:  # The loading bar is thinner.
                    break
                tab.wait_for_timeout(500)
            Image.fromarray(shot.astype(np.uint8)).save(tmp_path / f"{name}.png")
            rows, columns = np.nonzero(highlight)
            marked = shot[rows.min() : rows.max(), columns.min() : columns.max()]
            assert np.ptp(rows) < 30 and np.ptp(columns) < 150
            assert (marked.max(axis=2) < 150).mean() > 0.04
            tab.close()
