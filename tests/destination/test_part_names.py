from hypothesis import given
from hypothesis import strategies as st

from pagemill.destination.part_names import PartNamer, name_of, position_of

versions = st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=12), min_size=1, max_size=8)


def name_all(earlier, digests):
    namer = PartNamer(earlier)
    named = [pair for digest in digests for pair in namer.add(digest, digest)]
    return named + namer.finish()


@given(versions)
def test_names_sort_in_input_order_after_any_edits(history):
    earlier = {}
    for digests in history:
        named = name_all(earlier, digests)
        names = [name for name, _ in named]
        assert [digest for _, digest in named] == digests
        assert names == sorted(set(names)) == sorted(names, key=lambda n: n.replace(".", ""))
        assert all(name_of(position_of(name)) == name for name in names)
        earlier = dict(named)


@given(st.integers(0, 6), st.integers(0, 2), st.integers(0, 20))
def test_an_edit_renames_no_other_part(at, removed, inserted):
    digests = list("abcdef")
    earlier = dict(name_all({}, digests))
    digests[at : at + removed] = map(str, range(inserted))
    assert all(earlier[name] == d for name, d in name_all(earlier, digests) if d.isalpha())


def test_names_stay_short_when_parts_are_always_put_first():
    earlier, digests = {}, []
    for number in range(120):
        digests.insert(0, str(number))
        earlier = dict(name_all(earlier, digests))
        assert list(earlier) == sorted(earlier)
        assert max(map(len, earlier)) < 50
