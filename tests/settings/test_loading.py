import pytest

from pagemill.core.errors import SettingsError
from pagemill.settings.loading import overridden, read_job_file

JOB = 'name = "archive"\nkind = "ocr"\nsource = "scans"\ndestination = "s3://corpus/text"\n'


@pytest.fixture
def load(tmp_path):
    def load(more="", encoding="utf-8"):
        (tmp_path / "job.toml").write_text(JOB + more, encoding, newline="\r\n")
        return read_job_file(tmp_path / "job.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_file_as_people_write_it(load, tmp_path, encoding):
    job = load('time_budget = "1h30m"\nstop_at = 06:00:00\ninclude = "*.pdf"\nkeys = "k"', encoding)
    assert (job.time_budget, job.stop_at, job.include) == (5400, "06:00:00", ["*.pdf"])
    assert (job.source, job.keys_file) == (str(tmp_path / "scans"), str(tmp_path / "k"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_atempts = 3", "did you mean max_attempts"),
        ("time-budget = 3", "did you mean time_budget"),
        ('[correction]\nservr = "x"', "correction.servr; did you mean server"),
        ('[correction]\nschedule = "0 2 * * *"', "move it above that table"),
        ('time_budget = "soon"', "not a duration"),
        ('stop_at = "25:00"', "such as 06:00"),
        ("engine = vllm", "not valid TOML"),
        ('engine = "vllm"\nengine_args = "--api-key hunter2"', "must hold no secret"),
        ('server = "http://me:hunter2@127.0.0.1"', "must hold no secret"),
    ],
)
def test_mistakes_are_named(load, line, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        load(line)
    assert "hunter2" not in str(refusal.value)


def test_a_server_replaces_the_engine_and_its_settings(load):
    job = overridden(load('engine = "vllm"\ngpus = "0"'), {"server": ["http://127.0.0.1:1"]})
    assert (job.engine, job.gpus) == (None, None)
