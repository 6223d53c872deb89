from dataclasses import replace

import pytest

from pagemill.kinds.ocr import profiles
from pagemill.kinds.ocr.approaches import approach

UNLIMITED = profiles.named("unlimited-ocr")


def retry(attempts, cause, profile=UNLIMITED, fixed_limit=False):
    return approach(profile, attempts, cause, fixed_limit=fixed_limit)


@pytest.mark.parametrize("cause", ["loop", "cut-off", "empty-reply", "too-long", "server-error"])
@pytest.mark.parametrize("name", profiles.built_in())
def test_no_two_tries_are_alike(name, cause):
    tries = [retry(attempts, cause, profiles.named(name)) for attempts in range(5)]
    assert len({(t.view, t.profile.sampling, t.profile.image_mode) for t in tries}) == 5


def test_an_empty_reply_gets_the_other_mode_and_only_later_a_turn():
    tries = [retry(attempts, "empty-reply") for attempts in range(5)]
    assert [t.profile.image_mode for t in tries] == ["gundam", "base", "gundam", "base", "gundam"]
    assert [t.view.turn for t in tries] == [0, 0, 0, 180, 90]
    assert {replace(t.view, turn=0) for t in tries} == {UNLIMITED.view()}


def test_an_overflow_gets_a_smaller_image():
    sides = [
        retry(n, "too-long", profiles.named("generic")).view.longest_side for n in (0, 1, 2, 99)
    ]
    assert sides == [1600, 1200, 900, 512]
    assert retry(1, "too-long").view.grid is None


def test_a_cut_off_reply_gets_more_room_unless_the_user_set_the_limit():
    generic = profiles.named("generic")
    limits = [retry(n, "cut-off", generic).profile.sampling.max_tokens for n in (0, 1, 2, 3, 99)]
    assert limits == [8192, 16384, 32768, 65536, 131072]
    assert retry(2, "cut-off", generic, fixed_limit=True).profile.sampling.max_tokens == 8192


def test_a_fixed_seed_moves_on():
    seeded = replace(UNLIMITED, sampling=replace(UNLIMITED.sampling, seed=7))
    assert [retry(n, "loop", seeded).profile.sampling.seed for n in (0, 8, 9)] == [7, 15, 16]
