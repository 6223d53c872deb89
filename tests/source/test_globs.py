import pytest

from pagemill.source.globs import matcher


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("*.pdf", ["a.pdf", "x/y/a.pdf"], ["a.pdf.bak"]),
        ("**/*.pdf", ["a.pdf", "x/a.pdf"], ["a.png"]),
        ("x/**/a.pdf", ["x/a.pdf", "x/y/z/a.pdf"], ["w/x/a.pdf"]),
        ("x/*", ["x/a", "x/y/a"], ["w/x/a", "xy/a"]),
        ("drafts", ["drafts/a", "x/drafts/a"], ["drafts2/a"]),
        ("drafts/", ["drafts/a"], ["a"]),
        ("./a?.txt", ["a1.txt"], ["x/a1.txt"]),
        ("scan [1].pdf", ["scan [1].pdf"], ["scan 2.pdf"]),
    ],
)
def test_patterns(pattern, yes, no):
    assert list(filter(matcher([pattern]), yes + no)) == yes


def test_no_pattern_matches_nothing():
    assert not matcher([])("a")
