import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import correction as bench
from pagemill.kinds.correct.guard import judge
from tests.support.shared import DATA, needs_shared_data

TRUTH = (
    "The harbour was quiet when the packet came in, and few of the townspeople were abroad. "
    "Her master reported that he had met with heavy weather off the cape. "
    "The mails were landed before seven, and the coach set off at once for the county town. "
    "Several passengers remained at the inn until the morning."
)
NOISY = TRUTH.replace("The ", "Tbe ").replace("with", "witli").replace("morning", "rnorning")
ADDED = "They had all been told that the old king was dead. "


def guarded(chunk, reply, level="standard"):
    return judge(chunk, reply, level).text


@pytest.mark.parametrize(
    "wrapping",
    [
        "{}",
        "Here is the corrected text:\n\n{}",
        'Sure! The text: "{}"',
        "```text\n{}\n```",
        "<think>Tbe harbour was quiet when the packet came in</think>\n{}",
        "{}\n\nNote: I changed 'at the inn until the rnorning.' and little else.",
        "Certainly.\n{}\nLet me know if there is anything more that I can do for you.",
    ],
)
def test_repairs_are_kept_and_chatter_is_trimmed(wrapping):
    assert guarded(f"\n {NOISY}\n\n", wrapping.format(TRUTH)) == f"\n {TRUTH}\n\n"


def test_a_short_chunk_is_found_in_its_chatter():
    assert (
        guarded("Tbe end.", "Here is the corrected text:\nThe end.\nAnything else?") == "The end."
    )


@pytest.mark.parametrize(
    ("reply", "rejection"),
    [
        ("", "empty"),
        ("I'm sorry, but I cannot help with that request.", "refused"),
        (TRUTH[:120], "skipped"),
        (TRUTH[:90] + "and so on, " * 80, "looped"),
        (TRUTH + " The end of it." * 80, "looped"),
        (
            "Der Hafen war still, als das Postschiff einlief, und nur wenige Leute waren draußen. "
            "Sein Kapitän meldete schweres Wetter vor dem Kap. Die Post wurde vor sieben Uhr "
            "gelandet, und die Kutsche fuhr sofort ab. Mehrere Reisende blieben im Gasthof.",
            "translated",
        ),
        (
            "The harbour was quiet when the packet came in, and a dragon rose from the sea to "
            "greet her crew. Nobody in the town believed this story until the mayor, who had "
            "seen everything from his tower, swore an oath on it in front of the whole council.",
            "invented",
        ),
    ],
)
def test_a_reply_that_is_no_copy_leaves_the_original(reply, rejection):
    verdict = judge(NOISY, reply, "standard")
    assert (verdict.text, verdict.rejection) == (NOISY, rejection)


@pytest.mark.parametrize("place", [m.start() for m in re.finditer(" ", TRUTH)])
def test_an_invented_passage_goes_and_the_repairs_around_it_stay(place):
    verdict = judge(NOISY, f"{TRUTH[:place]} {ADDED}{TRUTH[place + 1 :]}", "standard")
    words = zip(verdict.text.split(), NOISY.split(), TRUTH.split(), strict=True)
    assert all(word in (noisy, true) for word, noisy, true in words)
    # Close to an end, the last few words are trimmed off with it, and stay unrepaired.
    assert verdict.text == TRUTH or not 20 < place < len(TRUTH) - 20


def test_a_skipped_sentence_stays_as_it_was():
    sentence = "Her master reported that he had met with heavy weather off the cape. "
    verdict = judge(NOISY, TRUTH.replace(sentence, ""), "standard")
    assert (verdict.text, verdict.rejection) == (TRUTH.replace("with", "witli"), "skipped")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("quiet", "silent"),
        ("heavy", "rough"),
        ("were landed", "were not landed"),
        ("few of the", "few the"),
        ("passengers", "travellers"),
        ("cape", "[cape]"),
        ("inn", "**inn**"),
    ],
)
def test_a_change_of_wording_is_left_out(old, new):
    assert guarded(NOISY, TRUTH.replace(old, new)) == TRUTH


@pytest.mark.parametrize(
    ("chunk", "reply", "expected"),
    [
        ("the gov--nment of Ire-and", "the government of Ireland", None),
        ("in Parl—ent to-day", "in Parliament to-day", None),
        ("an exa mination ofthe case", "an examination of the case", None),
        ("in l841 it was", "in 1841 it was", None),
        ("iu 1841 it was", "in 1847 it was", "in 1841 it was"),
        ("tbe beſt ſbip", "the best ship", "the beſt ſhip"),
        ("das ſchoͤne Hans", "das schöne Haus", "das ſchoͤne Haus"),
        ("Он пошёл дoмой сегодпя", "Он пошёл домой сегодня", None),
        (
            "今天天汽很好，\n我们去公园。",
            "今天天气很好，我们去公园。",
            "今天天气很好，\n我们去公园。",
        ),
        ("我们 今天 去公园散步。", "我们今天去公园散步。", None),
        ("one\r\ntbe two\r\n\r\n  tbree", "one the two three", "one\r\nthe two\r\n\r\n  three"),
        ("tbe one and two", "the one\n\nand two", "the one and two"),
        ("a corre-\nspondeut wrote", "a correspondent wrote", "a corre-\nspondent wrote"),
        ("zu be-\nfchimpfen ist", "zu beschimpfen ist", "zu be-\nschimpfen ist"),
        ("die Theil»\nnahme ist", "die Theilnahme ist", "die Theil-\nnahme ist"),
        ("a\ttbe\t12", "a the 12", "a\tthe\t12"),
        ("tbe \ud800 mark", "the \ufffd mark", "the \ud800 mark"),
        ("# Tbe title\n- an itern", "The title\nan item", "# Tbe title\n- an item"),
        ("see `fo0(x)` aud $a_l$", "see `foo(x)` and $a_1$", "see `fo0(x)` and $a_l$"),
        (
            "tbe code\n```\nprnt(l)\n```",
            "the code\n```\nprint(1)\n```",
            "the code\n```\nprnt(l)\n```",
        ),
        ("at http://a.test/tbe aud", "at http://a.test/the and", "at http://a.test/tbe and"),
    ],
)
def test_single_edits(chunk, reply, expected):
    assert guarded(chunk, reply) == (expected or reply)


def test_a_model_that_modernises_is_not_followed():
    chunk = "Hee said that wee should doe it onely for the poore folkes and the olde towne"
    reply = "He said that we should do it only for the poor folks and the old town"
    assert guarded(chunk, reply) == chunk


def test_levels():
    chunk, reply = TRUTH.replace("weather", "vvcatber").replace("inn", "iun"), f"Text:\n{TRUTH}"
    assert guarded(chunk, reply) == TRUTH
    assert guarded(chunk, reply, "strict") == TRUTH.replace("weather", "vvcatber")
    assert guarded(chunk + "\n", reply, "off") == reply + "\n"


def test_heavy_noise_is_repaired():
    rng = random.Random(0)
    swaps = {"e": "c", "h": "b", "n": "u", "t": "l", "o": "0", "a": "o", "s": "f"}
    noisy = "".join(swaps.get(char, char) if rng.random() < 0.3 else char for char in TRUTH)
    assert guarded(noisy, TRUTH) == TRUTH


PIECES = st.sampled_from([*"ab中 \n\t-.*ſ", "the ", "\r\n", "  ", "-\n", "o\u0364", "word ", "12"])
TEXTS = st.lists(PIECES, max_size=60)


@given(TEXTS, st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6), TEXTS), max_size=3))
def test_line_breaks_survive_any_reply(pieces, splices):
    chunk = "".join(pieces) + "x"
    for at, length, new in splices:
        pieces[at : at + length] = new[:8]
    text = guarded(chunk, "".join(pieces) + "x")
    assert re.findall("[\r\n\t]", text) == re.findall("[\r\n\t]", chunk)


@given(st.text(min_size=1).filter(str.strip))
def test_a_reply_that_only_reflows_changes_nothing(chunk):
    assert guarded(chunk, "\n".join(chunk.split())) == chunk


@needs_shared_data
def test_recorded_replies_meet_the_targets():
    sets = bench.read_sets(DATA / "correction")
    assert bench.report_accuracy({name: sets[name] for name in bench.TARGETS})


@pytest.mark.parametrize(("edits", "is_taken"), [(1, True), (4, False)])
def test_changes_of_style_are_taken_only_from_a_reply_that_makes_few(edits, is_taken):
    styles = {"ruis-seau": "ruisseau", "hélas !": "hélas!", "coeur": "cœur", "quoi ?": "quoi?"}
    old, new = (" et puis ".join(list(side)[:edits]) for side in (styles, styles.values()))
    assert guarded(f"{NOISY} {old}", f"{TRUTH} {new}") == f"{TRUTH} {new if is_taken else old}"
