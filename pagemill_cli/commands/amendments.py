"""The `edit` and `withdraw` commands."""

import sys
import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pagemill.core import user_files
from pagemill.core.errors import SettingsError
from pagemill.core.escaping import storable
from pagemill_cli.options import Destination, Json
from pagemill_cli.terminal import print_json, say

_KEY_HELP = "The file's path below SOURCE."


def edit(
    destination: Destination,
    key: Annotated[str, typer.Argument(metavar="KEY", help=_KEY_HELP)],
    page: Annotated[int, typer.Option(metavar="N", help="Its place in the file, from 1.")],
    text: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The page's whole text, as Markdown. - reads stdin."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the page's edit back.")] = False,
    as_json: Json = False,
) -> None:
    """Give a page your own text. It outlasts reruns and backfills, and every export uses it.

    Example: pagemill edit out letters/1887.pdf --page 3 --text page3.md
    """
    from tasks import edit as editing
    from tasks.runtime.workspace import Workspace

    if undo == (text is not None):
        raise SettingsError("Give either --text FILE or --undo.")
    content = None if text is None else _read_text(text)
    with Workspace() as workspace:
        edited = editing.edit(workspace, workspace.job(destination), key, page, content)
    if as_json:
        print_json({"page": page, "undone": undo, **asdict(edited)})
        return
    effect = ", which leaves it without text" if content == "" else ""
    printed = f" (printed as {edited.label})" if edited.label not in (None, str(page)) else ""
    say(f"{'Took back' if undo else 'Stored'} the edit of page {page}{printed}{effect}.")
    for name in edited.written:
        say(f"Rewrote the result of {name}")
    for name in edited.waiting:
        say(f"The next run rewrites the result of {name}")


def _read_text(file: str) -> str:
    try:
        text = user_files.decode(
            sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        )
    except OSError as error:
        raise SettingsError(
            f"--text {file[:200]} cannot be read ({error.strerror}). It names a file with the text."
        ) from None
    except UnicodeError:
        text = None
    if text is None or text.startswith(("{\\rtf", "%PDF-")):
        raise SettingsError(f"--text {file} is not a plain text file; save it as UTF-8 text")
    text = storable(text.replace("\r\n", "\n").replace("\r", "\n"))
    # A search for a typed word would miss one whose accents are separate characters.
    return unicodedata.normalize("NFC", text).lstrip("\n").rstrip()


def withdraw(
    destination: Destination,
    keys: Annotated[
        list[str], typer.Argument(metavar="KEY...", help=f"{_KEY_HELP} A folder takes all in it.")
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let the works in again.")] = False,
    as_json: Json = False,
) -> None:
    """Remove works from all that pagemill keeps, and keep them out of later runs.

    Example: pagemill withdraw out letters/1887.pdf --yes
    """
    from pagemill.runs.summary import command, counted
    from tasks import withdraw as withdrawal
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        job = workspace.job(destination)
        if undo:
            back = withdrawal.undo(workspace, job, keys)
            if as_json:
                return print_json({"undone": back})
            return say(f"The next run reads {counted(len(back), 'work')} again.")
        found = withdrawal.find(workspace, job, keys)
        for name in found.files:
            say(name, stderr=as_json)
        amount = f"{counted(len(found.files), 'file')} of {counted(len(found.keys), 'work')}"
        may_ask = sys.stdin.isatty() and not as_json
        agreed = yes or (may_ask and typer.confirm(f"Remove {amount}, with any edits, for good?"))
        if agreed:
            withdrawal.withdraw(workspace, found)
    if as_json:
        listed = {"documents": found.keys, "files": found.files, "out_of_reach": found.out_of_reach}
        print_json({"removed": agreed, **listed})
    elif agreed:
        say(f"Removed {amount}. pagemill cannot reach:")
        for place in found.out_of_reach:
            say(f"  {place}")
    else:
        again = command("withdraw", job.settings.destination, *keys, "--yes")
        say(f"Nothing was removed. To remove {amount}: {again}")
    return None
