import pytest
from pydantic import SecretStr

from pagemill.kinds.ocr.passwords import pdf_passwords


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_any_editor(tmp_path, encoding):
    (tmp_path / "list").write_bytes("one\r\n\r\nsésame \r\nfirst".encode(encoding))
    passwords = pdf_passwords(SecretStr("first"), str(tmp_path / "list"))
    assert passwords == ["first", "one", "sésame ", "sésame"]
