import gzip
from random import Random

import pytest

from runfold.errors import InvalidEvent
from runfold.interfaces.http.bodies import split_batch, unpacked

TEXT = Random(0).randbytes(100_000)
PACKED = gzip.compress(TEXT)


def test_joined_and_padded_gzip_is_read_whole_up_to_the_limit():
    body = PACKED + gzip.compress(b"") + gzip.compress(b"end") + bytes(1_000_000)
    assert unpacked(body, len(TEXT) + 3) == TEXT + b"end"
    with pytest.raises(InvalidEvent, match="larger than the limit"):
        unpacked(body, len(TEXT) + 2)


@pytest.mark.parametrize(
    "body",
    [PACKED[:-1], PACKED[:500], PACKED + b"x", PACKED[:-8] + bytes(4) + PACKED[-4:]],
    ids=["no trailer", "cut", "trailing text", "wrong checksum"],
)
def test_damaged_gzip_is_refused(body):
    with pytest.raises(InvalidEvent, match="damaged or cut short"):
        unpacked(body, 1 << 20)


def test_endless_empty_members_are_refused():
    with pytest.raises(InvalidEvent, match="members"):
        unpacked(gzip.compress(b"") * 1_000_000, 1 << 20)


def test_a_batch_as_people_save_it_is_read_or_refused_with_the_cause():
    assert split_batch(b'{"a": 1},\r\n{"a": 2},\n', "") == [b'{"a": 1}', b'{"a": 2}']
    for body, cause in (('{"a": 1}\n'.encode("utf-16"), "UTF-16"), (b'{\n  "a": 1\n}\n' * 2, "pretty-printed")):
        with pytest.raises(InvalidEvent, match=cause):
            split_batch(body, "")
