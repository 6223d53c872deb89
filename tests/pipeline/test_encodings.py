from tests.support.old_ledger import make_old_ledger

CZECH = "Večer se snesl na město a lidé šli domů."


def test_key_json_records_the_encoding_that_was_used(mill, engine):
    mill.workspace.unchecked_database.run(make_old_ledger)
    mill.workspace.migrate()
    (mill.source / "a.txt").write_text(CZECH, "cp1250")
    (mill.source / "a.csv").write_text(f"text\n{CZECH}\n", "cp1250")
    (mill.source / "plain.jsonl").write_text('{"text": "Only ASCII is in here."}\n')
    assert mill.run("correct", server=engine.url).exit_code == 0
    assert (mill.out / "a.txt").read_text("utf-8") == CZECH
    assert mill.records("a.csv")[0]["text"] == CZECH
    used = [mill.sidecar(key)["encoding"] for key in ("a.txt", "a.csv", "plain.jsonl")]
    assert used == ["cp1250", "cp1250", "utf-8"]
