import os
import tempfile
import time

import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.runs.machine import this_process
from tasks.runtime.scratch import ABANDONED_SECONDS, make_scratch


def test_the_cache_is_at_home_or_on_a_slurm_node_or_where_it_is_set(tmp_path, monkeypatch):
    def top_folder():
        scratch = make_scratch(Environment(home=tmp_path / "home"), this_process(), 1)
        return scratch.relative_to(tmp_path).parts[0]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    for name in ("SLURM_JOB_ID", "SLURM_TMPDIR"):
        monkeypatch.delenv(name, raising=False)
    assert top_folder() == "home"
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert top_folder() == "tmp"
    monkeypatch.setenv("SLURM_TMPDIR", str(tmp_path / "node"))
    assert top_folder() == "node"
    monkeypatch.setenv("PAGEMILL_CACHE_DIR", str(tmp_path / "chosen"))
    assert top_folder() == "chosen"


def test_only_old_folders_of_other_machines_are_removed(tmp_path):
    old, fresh = (tmp_path / "cache" / "elsewhere" / name for name in ("1-1.1", "2-2.1"))
    for folder in (old, fresh):
        folder.mkdir(parents=True)
    os.utime(old, (0, time.time() - ABANDONED_SECONDS - 60))
    make_scratch(Environment(home=tmp_path), this_process(), 1)
    assert (old.exists(), fresh.exists()) == (False, True)


def test_the_size_is_read_with_its_unit_and_a_wrong_one_is_named(monkeypatch):
    monkeypatch.setenv("PAGEMILL_CACHE_SIZE", "1.5 GiB")
    assert Environment().cache_size == 3 * 2**29
    monkeypatch.setenv("PAGEMILL_CACHE_SIZE", "plenty")
    with pytest.raises(SettingsError, match="PAGEMILL_CACHE_SIZE"):
        Environment()
