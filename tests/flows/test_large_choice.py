import pytest

from tests.support import deployments
from tests.support.mill import asked, text_of, write_texts

api = deployments.api


@pytest.mark.slow
def test_more_keys_than_prefect_takes_still_make_a_flow_run(pagemill, mill, api, engine, tmp_path):
    write_texts(mill.source, "a.txt", "z.txt")
    mill.run("correct", server=[engine.url])
    asked(engine)
    keys = [f"a-folder-with-a-long-name/{number:06}.txt" for number in range(20_000)]
    (tmp_path / "keys.txt").write_text("\n".join([*keys, "z.txt"]))
    ended = pagemill("backfill", mill.out, "--keys", "keys.txt", "--json")
    assert asked(engine, "words of") == [text_of("z.txt")]
    flow_run = api.get(f"/flow_runs/{ended.json['links']['run'].rpartition('/')[2]}")
    assert flow_run["state_name"] == "Done"
    assert flow_run["parameters"]["choose"]["key_list"][-1] == "(and 19,951 more)"
