import json

import pytest

from pagemill.core import user_files
from pagemill.kinds.ocr.passwords import pdf_passwords
from pagemill.source.listing import read_keys
from pagemill_cli.options import json_schema

CZECH = "Večer se snesl na město a lidé šli domů."
WESTERN = [
    "A café in town",
    "naïve résumé",
    "The price was £5.",
    "It’s “so” — he said",
    "5 µm × 3",
    "déjà vu",
    "Ça va, garçon?",
    "Straße",
    "OTTO von Bismarck war müde",
    "Saved by DOS: é\x1a",
]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CZECH, "cp1250"),
        ("Bugün hava çok güzel, dışarı çıkıp yürüyüş yapacağız.", "cp1254"),
        ("Rīga ir Latvijas galvaspilsēta un lielākā pilsēta.", "cp1257"),
        ("Le café était très animé à côté de l’église.", "mac_roman"),
        ("Это старая книга", "cp1251"),
        ("これは古い本です", "shift_jis"),
    ],
)
def test_older_encodings_are_recognised(text, encoding):
    assert user_files.decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_few_western_words_are_read_rightly(encoding):
    for words in WESTERN:
        for text in (words, json.dumps({"id": 1, "text": words}, ensure_ascii=False)):
            assert user_files.decode(text.encode(encoding)) == text


def test_repeating_a_line_adds_no_evidence():
    for words in WESTERN[:-1]:
        text = f"{words}\n" * 50
        assert user_files.decode(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_decides_in_spite_of_bad_bytes(encoding):
    data = "text\n".encode(encoding) + b"\xd8" * 4 + b"a\0\0\0"
    assert user_files.encoding_of(data) == encoding


def test_control_bytes_with_a_zero_are_binary_and_not_utf16():
    assert user_files.encoding_of(bytes(range(1, 8)) * 9 + b"\0") is None


def test_utf8_with_one_foreign_line_stays_utf8():
    data = "A café\n".encode() + "déjà vu à côté\n".encode("cp1252")
    assert user_files.encoding_of(data) == "utf-8"
    assert user_files.encoding_of(data, "cp1252") == "cp1252"


def test_keys_schemas_and_passwords_are_judged_alike(tmp_path):
    file = tmp_path / "file"
    file.write_text(CZECH, "cp1250")
    assert read_keys(str(file), "scans") == [CZECH]
    assert CZECH in pdf_passwords(None, str(file))
    file.write_text(f'{{"title": "{CZECH}"}}', "cp1250")
    assert json_schema(str(file)) == {"title": CZECH}
    file.write_text("ÀÁÂ§ðèë", "cp1252")
    assert "ÀÁÂ§ðèë" in pdf_passwords(None, str(file))
