"""`score`, `review` and `export`, as the terminal shows them."""

import json

import pytest
import typer
from typer.testing import CliRunner

from pagemill_cli.commands.export import export
from pagemill_cli.commands.review import review
from pagemill_cli.commands.score import score
from pagemill_cli.terminal import console
from tests.support.destinations import Destination
from tests.support.text_jobs import jsonl

app = typer.Typer()
for command in (score, review, export):
    app.command()(command)


def run(*arguments):
    console.cache_clear()
    try:
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        console.cache_clear()


async def test_score_names_the_better_model(tmp_path):
    records = [{"n": f"[red]{n}\x1b", "text": "tbe cat", "truth": "the cat"} for n in range(25)]
    (tmp_path / "truth.jsonl").write_bytes(jsonl(records))
    good, idle = (Destination(tmp_path / name, "correct", id_field="n") for name in ("a", "b"))
    await good.add_file("x.jsonl", records, lambda text: "the cat")
    await idle.add_file("x.jsonl", records)
    good.add_run("1", seconds=10, chunks_done=25, prompt_tokens=175, completion_tokens=75)
    shown = run("score", good.path, "--truth", tmp_path / "truth.jsonl", "--against", idle.path)
    assert shown.exit_code == 0
    for expected in (
        "record [red]0\\x1b",
        "and 5 better",
        "before  CER 14.29%",
        "25 better, 0 worse",
        "2.50 chunks/s",
        "7 in and 3 out per chunk",
        "The first is more accurate",
    ):
        assert expected in shown.stdout


@pytest.mark.parametrize("command", ["score", "review", "export"])
def test_damage_is_named_and_changes_the_exit_code(tmp_path, command):
    destination = Destination(tmp_path, "ocr")
    destination.add_pages("a.pdf", "text")
    destination.add_pages("b.pdf", "text")
    destination.add_unopened("c.pdf")
    (destination.source / "a.txt").write_text("text")
    more = {"score": ["--truth", destination.source], "review": [], "export": [tmp_path / "x"]}
    assert run(command, destination.path, *more[command]).exit_code == 0
    (destination.path / "b.pdf.md").write_text("edited")
    shown = run(command, destination.path, *more[command], "--json")
    assert shown.exit_code == 3
    assert json.loads(shown.stdout)["left_out"]["altered"]["examples"] == ["b.pdf.md"]
    assert "b.pdf.md" in shown.stderr
