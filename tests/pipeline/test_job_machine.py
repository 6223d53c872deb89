"""Whole jobs through any order of edits, commands and mishaps."""

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from pagemill.source.records import segments
from tests.support.job_machine import JobMachine


@pytest.fixture
def new_machine(cluster, engine, tmp_path_factory, monkeypatch):
    # So that a few records make several parts.
    monkeypatch.setattr(segments, "FEWEST_RECORDS", 1)
    monkeypatch.setattr(segments, "USUAL_RECORDS", 3)
    return lambda: JobMachine(cluster, engine, tmp_path_factory.mktemp("job"))


def explore(new_machine, number, jobs, nights):
    """A failure prints its steps. It is not shrunk, since each try takes many seconds."""
    run_state_machine_as_test(
        seed(number)(lambda: new_machine()),
        settings=settings(
            max_examples=jobs,
            stateful_step_count=nights,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_job_keeps_its_promises(new_machine):
    explore(new_machine, 0, jobs=4, nights=12)


@pytest.mark.slow
@pytest.mark.parametrize("number", range(1, 11))
def test_many_jobs_keep_their_promises(new_machine, number):
    explore(new_machine, number, jobs=6, nights=15)
