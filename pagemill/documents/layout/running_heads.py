"""What the wording of a line at a page's edge says about it."""

import re

_NUMERAL = r"(?:\d{1,5}|(?=[ivxl])l?x{0,3}(?:ix|iv|v?i{0,3})|(?:[A-Z]{1,2}|\d{1,2}) ?- ?\d{1,3})"
_PAGE = r"(?:page|seite|página|pagina|p\.|第)"
_OF = r"(?: ?(?:/|of|von|de|sur) ?\d{1,5})"
PAGE_NUMBER = re.compile(
    rf"[-–—(\[|·• ]*(?:{_PAGE} ?)?{_NUMERAL}{_OF}?[-–—)\]|·•页. ]*", re.IGNORECASE
)
NOTE = re.compile(
    r"\(?[⁰¹²³⁴-⁹*†‡]|\[\d+\]|(?:Source|Note)s?:"
    r"|\d{1,3}[.)]? ?(?:[A-Z]\S* \S*[a-z]\S* \S+ .*[^\d]$|[A-Z].*[a-z\d]\.$|https?:|www\.)"
)
"""A footnote or a reference."""
_FOLIO = r"(?!19\d\d|20\d\d)(?:\d{1,4}|(?=[ivx]{2})x{0,3}(?:ix|iv|v?i{0,3}))"
PARTED_NUMBER = re.compile(
    rf"^{_FOLIO} [|·•/–—] |\D [|·•/–—] {_FOLIO}$|\b{_PAGE} \d{{1,4}}{_OF}?$", re.IGNORECASE
)
"""A page number that a sign parts from a title."""
NUMBERED_END = re.compile(rf"^{_FOLIO} \D\S* \S|\S \S*[^\d\s:] {_FOLIO}$", re.IGNORECASE)
IMPRINT = re.compile(
    r"""©|\(c\)\ \d{4}|\bcopyright\W+\d{4}|all\ rights\ reserved|https?://|\bwww\.|\bdoi\b|\barxiv:
    | \b[ep]?-?is[sb]n\b|\bvol(?:\.|ume)\ ?\d|\bet\ al\b|\bjournal\b|\bproceedings\b|\bpreprint\b
    | \bdownloaded\ (?:from|by|on)\b|\bdigitized\ by\b|\bpp?\.\ ?\d+[-–]\d|\bcreative\ commons\b
    | \(\d{4}\),?\ \d+(?:[-–:]\d|$)|\b\d{4}[;,]\ ?\d+\ ?(?:\(\d+\)|[:,]\ ?\d)""",
    re.IGNORECASE | re.VERBOSE,
)
"""What publishers print on every page."""
_FACT = re.compile(
    r"""(?:\b(?:invoice|receipt|order|account|customer|policy|claim|case|docket|ticket|sample|batch
      |lot|serial|patient|member|ref(?:erence)?|id|no|nr|number|total|due|balance|rechnung|facture
      |factura|fattura|quote|bill|slip|voucher|permit|licen[cs]e|certificate|contract
      |note|statement|specimen|model|flight|booking|shipment|waybill|meter|forward)\b
      \.?|№|[^\W\d]\ ?[:：]|n[°º])[\ \#]*[A-Z]{0,5}[-/]?\d | \#\ ?\w*\d\d
    | [$€£¥]\ ?\d|\d[.,]\d\d(?!\d|\.\d)
    | (?-i:\b[A-Z]{1,4}-\d{4}|\b\d{3,}-[A-Z]{1,2}\b)""",
    re.IGNORECASE | re.VERBOSE,
)
NOTICE = re.compile(
    r"^(?:do not|never|keep (?:away|out|this|dry)|not (?:fit|for|valid|to be)|valid (?:until|for)"
    r"|expires|void|(?:warning|caution|danger|important) ?[:!])",
    re.IGNORECASE,
)
"""An instruction or a warning, which often has no full stop."""
FIRST_PAGE = re.compile(rf"\W*(?:{_PAGE} ?)?1{_OF}?\W*", re.IGNORECASE)


def states_a_fact(text: str) -> bool:
    """Whether it gives an identifier, an amount or a notice, such as an invoice's number."""
    if NOTICE.match(text):
        return True
    return bool(_FACT.search(text)) and not (IMPRINT.search(text) or PARTED_NUMBER.search(text))


def is_sentence(text: str) -> bool:
    return text[-1] in ".!。" and not text.isupper() and len(text.split()) > 2


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,12}", text)]
