"""The feed of changes.

A cursor is a change's sequence number and the random number of the commit that wrote it. Sequence numbers are reused
after Redis loses its latest writes, so the random number is what identifies a cursor from before the loss.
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
    """Each change's cursor, and the whole change as JSON."""
    next: str
    head: str
    """The cursor of the newest change."""


def sequence_of(cursor: str) -> int:
    if not _CURSOR.fullmatch(cursor):
        raise InvalidInput("That is not a cursor: pass the `cursor` of a change, or 0 for the start of the feed")
    return int(cursor.partition("-")[0])


def lost_cursor() -> str:
    """Make a cursor that stands for a position which Redis lost. Reading from it raises `CursorGone`."""
    return f"0-{secrets.randbits(48)}"


def is_lost(cursor: str) -> bool:
    return cursor.startswith("0-")


def head(store: Store) -> str:
    return store.meta("feed_head") or START


def predates_outcomes(store: Store, cursor: str) -> bool:
    """Return whether format 1 announced this change, in which case no `run.outcome` follows it."""
    return sequence_of(cursor) <= sequence_of(store.meta("outcomes_after") or START)


def read(store: Store, after: str | None, limit: int) -> FeedPage:
    """Read the changes after a cursor, or the oldest that are kept if `after` is None.

    Raise `CursorGone` if the feed no longer continues from the cursor.
    """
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
    """Read the last `limit` changes, oldest first."""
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
    """Find the changes after a cursor whose JSON begins with `start`. Return the last cursor read, and the changes.

    This is far quicker than reading every change. It does not check the cursor, and misses changes that were trimmed.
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
    """Trim the feed to the last `feed_length` changes, but keep every change after the cursor `not_past`."""
    through = sequence_of(head(store)) - store.settings.feed_length
    if not_past is not None:
        through = min(through, sequence_of(not_past))
    if through > 0:
        store.call("feed_trim", through)
