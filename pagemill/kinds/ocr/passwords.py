"""The passwords to try on locked PDFs."""

from pathlib import Path

from pydantic import SecretStr

from pagemill.core import user_files
from pagemill.core.errors import SettingsError


def pdf_passwords(from_environment: SecretStr | None, file: str | None) -> list[str]:
    passwords = [from_environment.get_secret_value()] if from_environment else []
    for line in _lines(file) if file else ():
        # Spaces may belong to a password, or be left there by accident.
        passwords += [line, line.strip()]
    return list(dict.fromkeys(filter(None, passwords)))


def _lines(file: str) -> list[str]:
    try:
        data = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise SettingsError(
            f"cannot read --password-file {file}: {error.strerror}; "
            "give a text file with one password on each line"
        ) from None
    found = user_files.encoding_of(data) or "utf-8"
    # Passwords are in no language, so a guess among the older encodings may well be wrong.
    encodings = [found] if found.startswith("utf") else [found, "cp1252"]
    return [line for name in encodings for line in data.decode(name, "replace").splitlines()]
