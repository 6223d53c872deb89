import hashlib
import io

from hypothesis import given
from hypothesis import strategies as st

from pagemill.source.hashing import HashingReader


@given(st.binary(max_size=200), st.lists(st.tuples(st.integers(0, 220), st.integers(1, 90))))
def test_the_hash_is_the_files_however_it_was_read(data, reads):
    reader = HashingReader(io.BytesIO(data))
    for offset, size in reads:
        reader.seek(offset)
        assert reader.read(size) == data[offset : offset + size]
    assert reader.sha256() == hashlib.sha256(data).hexdigest()
