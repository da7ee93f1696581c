"""The feed of changes.

A cursor is a change's sequence number and the random number of the commit that wrote it. Sequence numbers come round
again after Redis loses its tail; the random number is how a cursor from before the loss is recognised.
"""

import re
import secrets
from typing import NamedTuple

from runfold.errors import CursorGone, InvalidInput
from runfold.storage.redis.store import Store

START = "0"
"""The cursor before the first change."""

_CURSOR = re.compile(r"0|(0|[1-9]\d{0,15})-\d{1,19}", re.ASCII)
_LONGEST_WAIT_SECONDS = 5
_READ_AT_ONCE = 10_000


class FeedPage(NamedTuple):
    changes: list[tuple[str, bytes]]
    """(cursor, the whole change as JSON)."""
    next: str
    head: str
    """The cursor of the newest change."""


def sequence_of(cursor: str) -> int:
    if not _CURSOR.fullmatch(cursor):
        raise InvalidInput("That is not a cursor: pass the `cursor` of a change, or 0 for the start of the feed")
    return int(cursor.partition("-")[0])


def lost_cursor() -> str:
    """It stands for a position that Redis lost. No change has it, so whoever reads from it is told."""
    return f"0-{secrets.randbits(48)}"


def is_lost(cursor: str) -> bool:
    return cursor.startswith("0-")


def head(store: Store) -> str:
    return store.meta("feed_head") or START


def predates_outcomes(store: Store, cursor: str) -> bool:
    """Whether format 1 announced this change, so that no `run.outcome` follows it."""
    return sequence_of(cursor) <= sequence_of(store.meta("outcomes_after") or START)


def read(store: Store, after: str | None, limit: int) -> FeedPage:
    """The changes that follow a cursor; with none, the oldest that are kept."""
    position = 0 if after is None else sequence_of(after)
    if after is not None and is_lost(after):
        raise CursorGone("Redis lost this subscriber's position: read the views, then subscribe anew from a cursor")
    reply = store.call("feed_read", position, limit)
    trimmed, newest = reply[0].decode(), reply[1].decode()
    cursor = trimmed if after is None else after
    stands = cursor == trimmed
    changes: list[tuple[str, bytes]] = []
    for entry_id, text in zip(reply[2::2], reply[3::2], strict=True):
        last, _, nonce = entry_id.decode().partition("-")
        lines = text.split(b"\n")
        first = int(last) - len(lines) + 1
        stands = stands or (first <= position <= int(last) and cursor == f"{position}-{nonce}")
        for sequence, line in enumerate(lines, first):
            if sequence > position and len(changes) < limit:
                at = f"{sequence}-{nonce}"
                changes.append((at, b'{"id":"%b","cursor":"%b",%b' % (at.encode(), at.encode(), line[1:])))
    if not stands:
        cause = "was trimmed" if position < sequence_of(trimmed) else "lost its tail when Redis did"
        raise CursorGone(
            f"The feed {cause}, so it does not continue from {cursor}: read the views, then subscribe anew"
        )
    return FeedPage(changes, changes[-1][0] if changes else cursor, newest)


def newest(store: Store, limit: int) -> FeedPage:
    """The last changes, oldest first."""
    end = sequence_of(head(store))
    # A stream entry's id is the cursor of its last change.
    before = store.command("XREVRANGE", store.key("feed"), max(end - limit, 0), "-", "COUNT", 1)
    page = read(store, before[0][0].decode() if before else None, _READ_AT_ONCE)
    changes = page.changes[-limit:]
    while page.changes and sequence_of(page.next) < end:
        page = read(store, page.next, _READ_AT_ONCE)
        changes = (changes + page.changes)[-limit:]
    return page._replace(changes=changes)


def lines_with(store: Store, after: str, start: bytes) -> tuple[str, list[bytes]]:
    """Find the changes after a cursor whose JSON starts so, and return them with the last cursor that was read.

    It skips any that were trimmed, and does not check the cursor. It is far quicker than reading every change.
    """
    found = []
    while entries := store.command("XRANGE", store.key("feed"), "(" + after, "+", "COUNT", 500):
        for entry_id, fields in entries:
            after, text = entry_id.decode(), fields[b"lines"]
            if start in text:
                header = b'{"id":"%b","cursor":"%b",' % (entry_id, entry_id)
                found += [header + line[1:] for line in text.split(b"\n") if line.startswith(start)]
    return after, found


def wait(store: Store, cursor: str, seconds: float) -> None:
    """Return once there may be changes after a cursor that had reached the head, or after `seconds`."""
    milliseconds = max(1, int(1_000 * min(seconds, _LONGEST_WAIT_SECONDS)))
    store.command("XREAD", "COUNT", 1, "BLOCK", milliseconds, "STREAMS", store.key("feed"), cursor)


def trim(store: Store, not_past: str | None = None) -> None:
    """Keep `feed_length` changes, and all those after the cursor `not_past`."""
    through = sequence_of(head(store)) - store.settings.feed_length
    if not_past is not None:
        through = min(through, sequence_of(not_past))
    if through > 0:
        store.call("feed_trim", through)
