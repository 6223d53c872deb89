"""Makes the files in samples/. Run it as `python -m tests.support.samples`."""

from pathlib import Path

import pymupdf

from tests.support.documents import LETTER, encoded, photograph, save

SAMPLES = Path(__file__).resolve().parents[2] / "samples"

STYLE = """
* { font-family: serif; font-size: 12pt; }
h1 { font-size: 22pt; } h2 { font-size: 15pt; }
table { border-collapse: collapse; }
td, th { border: 0.5pt solid black; padding: 4pt 12pt; text-align: left; }
"""

REPORT = [
    """<h1>A year at the paper mill</h1>
    <p>The mill stands where the river narrows, and it has made paper from rags for as long as
    the town has kept records. This report sets out what the mill made in the past year, and
    what must be mended before the next.</p>
    <h2>What was made</h2>
    <p>Output rose in every season but the summer, when the river ran too low to turn the wheel
    for more than a few hours a day.</p>
    <table><tr><th>Season</th><th>Writing paper</th><th>Wrapping paper</th></tr>
    <tr><td>Spring</td><td>410</td><td>260</td></tr>
    <tr><td>Summer</td><td>280</td><td>190</td></tr>
    <tr><td>Autumn</td><td>455</td><td>300</td></tr>
    <tr><td>Winter</td><td>430</td><td>275</td></tr></table>
    <p>All figures are in reams of five hundred sheets.</p>""",
    """<h2>What must be mended</h2>
    <p>Three repairs cannot wait for another year. They are listed in order of need.</p>
    <ol><li>Replace the oak paddles on the water wheel.</li>
    <li>Line the second vat with new lead.</li>
    <li>Mend the shutters in the drying loft.</li></ol>
    <p>The work should be done in the summer, when the mill loses least by standing still.</p>""",
]

NOTES = """<h1>How a sheet is made</h1>
<p>Rags are sorted, cut and left to soften in water. Hammers driven by the wheel then beat them
to a pulp, which is thinned in a warm vat.</p>
<p>A wire mould is dipped into the vat and lifted level. The water drains away and leaves a wet
sheet, which is laid on felt, pressed, and hung in the loft to dry.</p>"""

NOTICE = """<h1>Notice</h1>
<p>The mill will be closed on Monday while the wheel is repaired.</p>
<p>Clean linen rags may be left at the gate.</p>"""


def make(folder: Path) -> None:
    report = pymupdf.open()
    for number, html in enumerate(REPORT, 1):
        page = _page(report, html)
        page.insert_text((72, 48), "The paper mill: yearly report", fontsize=9, fontname="tiro")
        page.insert_text((303, 756), str(number), fontsize=9, fontname="tiro")
    report.subset_fonts()
    save(report, folder / "report.pdf")

    scan = pymupdf.open()
    sheet = photograph(_page(pymupdf.open(), NOTES), dpi=150).point(lambda grey: 30 + grey * 0.83)
    sheet = sheet.rotate(0.6, resample=3, fillcolor=241)
    page = scan.new_page(width=LETTER.width, height=LETTER.height)
    page.insert_image(page.rect, stream=encoded(sheet, "JPEG", quality=60))
    save(scan, folder / "scan.pdf")

    notice = photograph(_page(pymupdf.open(), NOTICE), dpi=150).crop((60, 90, 1000, 560))
    notice.save(folder / "notice.png", optimize=True)


def _page(document: pymupdf.Document, html: str) -> pymupdf.Page:
    page = document.new_page(width=LETTER.width, height=LETTER.height)
    page.insert_htmlbox(pymupdf.Rect(72, 80, 540, 720), html, css=STYLE)
    return page


if __name__ == "__main__":
    make(SAMPLES)
