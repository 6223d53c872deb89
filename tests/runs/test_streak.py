import random

from hypothesis import given
from hypothesis import strategies as st

from flows.failure_rate import is_clearly_above
from pagemill.runs.streak import Exchange, Streak


def add(streak, unit, outcome):
    """`f` is a failure, `s` the same reply to another request, and `g` a reply of its own."""
    exchange = Exchange(unit, "same" if outcome == "s" else str(unit))
    streak.add(unit, unit, has_failed=outcome == "f", exchange=exchange)


@given(st.text("fffffffffsssssssssg", min_size=15, max_size=80))
def test_a_streak_is_full_once_18_of_the_last_20_units_look_bad(outcomes):
    streak = Streak(20)
    for unit, outcome in enumerate(outcomes):
        add(streak, unit, outcome)
        last = outcomes[: unit + 1][-20:]
        bad = last.count("f") + (last.count("s") if last.count("s") > 1 else 0)
        if len(last) == 20 and bad >= 18:
            assert streak.is_full
        if streak.is_full:
            assert unit >= 19
            assert len(streak.failures + streak.repeats) >= 18
            assert all(outcomes[n] != "g" for n in streak.failures + streak.repeats)
            break


def test_a_streak_counts_units_and_not_attempts():
    streak = Streak(20)
    for attempt in range(100):
        add(streak, attempt % 19, "f")
    assert not streak.is_full


def test_equal_requests_may_get_equal_replies():
    streak = Streak(20)
    for unit in range(200):
        streak.add(unit, unit, has_failed=False, exchange=Exchange(1, "same"))
    assert not streak.is_full


def test_one_failure_in_three_never_fills_a_streak():
    streak = Streak(20)
    for unit in range(300):
        add(streak, unit, "fgg"[unit % 3])
    assert (streak.is_full, len(streak.failures) <= 2) == (False, True)


def test_a_run_at_its_failure_limit_goes_on_and_one_at_three_times_it_stops_early():
    def stops_at(rate, seed):
        chance, failed = random.Random(seed), 0
        for total in range(1, 5000):
            failed += chance.random() < rate
            if is_clearly_above(0.05, failed, total):
                return total
        return None

    assert [stops_at(0.05, seed) for seed in range(30)] == [None] * 30
    assert all(20 < stops_at(0.15, seed) < 400 for seed in range(30))
