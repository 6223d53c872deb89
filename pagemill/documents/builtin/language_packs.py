"""Tesseract's language packs: which are installed, and which suits a language."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache

from pagemill.core.checks import Check
from pagemill.core.errors import SettingsError

PROGRAM = "tesseract"

_LANGUAGES = """
    amh am amharic; ara ar arabic; asm as assamese; bel be belarusian; ben bn bengali;
    bod bo tib tibetan; bul bg bulgarian; ell el gre greek; fas fa per persian; grc;
    guj gu gujarati; heb he hebrew; hin hi hindi; hye hy arm armenian; kan kn kannada;
    kat ka geo georgian; kaz kk kazakh; khm km khmer; kor ko korean; lao lo; mal ml malayalam;
    mar mr marathi; mkd mk mac macedonian; mon mn mongolian; mya my bur burmese; nep ne nepali;
    ori or odia; pan pa punjabi; rus ru russian; san sa sanskrit; sin si sinhala; srp sr serbian;
    tam ta tamil; tel te telugu; tha th thai; ukr uk ukrainian; urd ur urdu; vie vi vietnamese;
    yid yi yiddish; frk latf fraktur
"""
"""Each pack for a script that the built-in reader lacks, followed by what catalogues call it."""
_PACKS = {name: names.split()[0] for names in _LANGUAGES.split(";") for name in names.split()}
_FRAKTUR = ("frk", "deu_latf")
"""The same pack, before and after it was renamed."""


@cache
def installed() -> frozenset[str] | None:
    """The packs on this machine, or None if it has no Tesseract."""
    try:
        listing = subprocess.run([PROGRAM, "--list-langs"], capture_output=True, text=True)
    except OSError:
        return None
    return frozenset(listing.stdout.splitlines()[1:]) - {"osd"}


def chosen(required: Sequence[str], hint: str | None = None) -> list[str]:
    """The packs to read with: the job's own, and those installed for a document's language."""
    hinted = [pack for name in _names(hint or "") if (pack := _PACKS.get(name))]
    if not required and not hinted:
        return []
    present = installed() or frozenset()
    renamed = next((name for name in _FRAKTUR if name in present), _FRAKTUR[0])
    hinted, required = (
        [renamed if pack in _FRAKTUR else pack for pack in packs] for packs in (hinted, required)
    )
    if missing := [pack for pack in required if pack not in present]:
        raise SettingsError(" ".join(_problem(missing)))
    return list(dict.fromkeys(pack for pack in [*hinted, *required] if pack in present))


def checks(required: Sequence[str]) -> list[Check]:
    """For `doctor`. Tesseract is mentioned only if a job needs it or the machine has it."""
    try:
        chosen(required)
    except SettingsError as error:
        return [Check("Tesseract", False, str(error))]
    packs = installed()
    return [Check("Tesseract", True, f"has {', '.join(sorted(packs))}")] if packs else []


def _names(hint: str) -> list[str]:
    """The languages in `ru`, `rus; eng` or `de-Latf`. Regions and other scripts are left out."""
    tags = [re.split("[-_]", tag) for tag in re.findall(r"[\w-]+", hint.lower())]
    return ["latf" if "latf" in tag else tag[0] for tag in tags if "latn" not in tag]


def _problem(missing: Sequence[str]) -> tuple[str, str]:
    packages = " ".join(f"tesseract-ocr-{pack.lower().replace('_', '-')}" for pack in missing)
    packages = packages.replace("/", "-")
    if (present := installed()) is None:
        return (
            "--tesseract-languages needs the program tesseract, which is not on PATH.",
            f"On Debian or Ubuntu, run: apt install tesseract-ocr {packages}",
        )
    return (
        f"Tesseract has no language pack named {', '.join(missing)}; it has "
        f"{', '.join(sorted(present)) or 'none'}.",
        f"Correct --tesseract-languages, or on Debian or Ubuntu run: apt install {packages}",
    )
