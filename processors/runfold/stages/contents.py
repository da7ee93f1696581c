"""Schemas, column lineage and SQL are stored once for each distinct value. Other facts hold only its id."""

from hashlib import blake2b
from typing import NamedTuple

from runfold.engine.reading import Reader
from runfold.engine.tables import Facts, FactTable
from runfold.times import DAY

CONTENTS = FactTable[tuple[int, bytes]]("content", tuple[int, bytes], merge=max, recurs=True)
"""Maps a content's key to (the end of the last day on which an event gave it, its bytes).

The time lets the record age. It is rounded to a day so that the record is rewritten at most once a day.
"""


class Content(NamedTuple):
    id: int
    key: str
    value: bytes

    def keep(self, facts: Facts, at: int) -> int:
        facts.append((CONTENTS, self.key, (at - at % DAY + DAY, self.value)))
        return self.id


def key_of(id_: int) -> str:
    return f"{id_:016x}"


def content_of(value: bytes) -> Content:
    id_ = int.from_bytes(blake2b(value, digest_size=8).digest()) >> 1
    return Content(id_, key_of(id_), value)


async def read_content(read: Reader, id_: int | None) -> bytes | None:
    """Read the content that has this id, or return None if there is no id.

    The result is also None for a moment if the fact that holds the id was committed before the content.
    """
    found = None if id_ is None else await read.get(CONTENTS, key_of(id_))
    return None if found is None else found[1]


async def read_text(read: Reader, id_: int | None) -> str | None:
    value = await read_content(read, id_)
    return None if value is None else value.decode()
