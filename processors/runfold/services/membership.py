"""Keeping a worker with another store out of the consumer group, where it would take events from the group's store.

An address cannot identify a store: one Redis may have several addresses, and one address may lead to several. Nor can
an id that is kept in the store, since a wipe takes it away. So workers ask each other:

1. Every second, each worker stamps its own random token in its store.
2. A worker that starts introduces itself on the control topic, with its token.
3. A worker that hears a token which is not in its own store answers by introducing itself.
4. Two workers with one store fall silent, even if it was just wiped, because each stamps its token before it speaks.
   Two with different stores keep answering each other, and after three answers the lower in rank stops.

So only a worker that is alive, and can write to its store, ever turns another away.
"""

import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from runfold.errors import InvalidInput, Unavailable
from runfold.kafka.cluster import Cluster
from runfold.pipeline import wall_clock
from runfold.pipeline.background import Background
from runfold.storage.redis import heartbeats
from runfold.storage.redis.connection import describe
from runfold.storage.redis.control import Copy
from runfold.storage.redis.store import Store

_KEY = "introduction"
_BEAT_SECONDS = 1.0
_ANSWERS_TO_LOSE = 3
_CONVERSATION_SECONDS = 15
"""Answers that are further apart than this do not count towards `_ANSWERS_TO_LOSE`."""
_SILENCE_SECONDS = 5
"""A worker that finds only strangers in the group joins once none of them has answered for this long."""
_RECENT_BEAT_SECONDS = 3


class Introduction(msgspec.Struct):
    token: str
    host: str
    store: str
    is_embedded: bool
    store_in_use_since: int
    started_at: int
    said_at: int = 0
    """The time of speaking, which makes each answer differ from the last."""

    def outranks(self, other: "Introduction") -> bool:
        """Return whether this worker wins over the other.

        A configured Redis beats an embedded one. After that, the store that workers have used for longer wins.
        """
        return self._rank() < other._rank()

    def _rank(self) -> tuple[bool, int, int, str]:
        return self.is_embedded, self.store_in_use_since, self.started_at, self.token


@contextmanager
def membership(store: Store, cluster: Cluster, control: Copy, stop: threading.Event) -> Iterator[None]:
    """Check that this worker uses the same store as its group, and raise `InvalidInput` if it does not.

    Enter this before joining the group. If the mismatch shows only later, as when two workers start at once, this sets
    `stop` and raises when the block ends.
    """
    member = _Member(store, control, stop)
    try:
        member.beat()
        # These run on two threads, so that the heartbeat goes on while Kafka does not answer.
        with Background("The worker's heartbeat", member.beat), Background("Meeting other workers", member.listen):
            if not member.has_colleague() and _group_has_members(cluster):
                member.wait_for_silence()
            if member.refusal is None:
                yield
    finally:
        with suppress(Unavailable):  # If Redis is unreachable, the heartbeat lapses by itself.
            heartbeats.leave(store, member.token)
    if member.refusal is not None:
        raise member.refusal


def _group_has_members(cluster: Cluster) -> bool:
    with suppress(Unavailable):  # Joining the group will meet the same error, and report it.
        return bool(cluster.members(cluster.settings.group_id))
    return False


class _Member:
    def __init__(self, store: Store, control: Copy, stop: threading.Event) -> None:
        self._store, self._control, self._stop = store, control, stop
        self.token, now = secrets.token_hex(8), wall_clock.now()
        self.refusal: InvalidInput | None = None
        self._own = Introduction(
            token=self.token,
            host=socket.gethostname(),
            store=f"{describe(store.settings)}, prefix {store.settings.redis_prefix}",
            is_embedded=store.settings.redis_url is None,
            store_in_use_since=now,
            started_at=now,
        )
        self._last_text: str | None = None
        """The last introduction that this worker made or dealt with. None until it has introduced itself."""
        self._witness = ""
        self._answers_from_above = 0
        self._spoke_at = time.monotonic()

    def beat(self) -> float:
        self._own.store_in_use_since = heartbeats.beat(self._store, self.token, self._own.store_in_use_since)
        return _BEAT_SECONDS

    def has_colleague(self) -> bool:
        return bool(heartbeats.live_workers(self._store, _RECENT_BEAT_SECONDS) - {self.token})

    def wait_for_silence(self) -> None:
        """Wait until this worker is refused or stopped, or the group's workers have had time to answer."""
        while time.monotonic() - self._spoke_at < _SILENCE_SECONDS and not self._stop.wait(0.1):
            pass

    def listen(self) -> float:
        text = self._control.read().get(_KEY, "")
        if self._last_text is None:
            self._introduce()
        elif text != self._last_text:
            if (stranger := self._stranger_in(text)) is None:
                self._last_text = text
            else:
                self._answer(stranger)
        return _BEAT_SECONDS

    def _stranger_in(self, text: str) -> Introduction | None:
        with suppress(msgspec.DecodeError):
            speaker = msgspec.json.decode(text, type=Introduction)
            if speaker.token not in heartbeats.live_workers(self._store):
                return speaker
        return None

    def _answer(self, stranger: Introduction) -> None:
        if time.monotonic() - self._spoke_at > _CONVERSATION_SECONDS:
            self._answers_from_above = 0
        # The stranger's token may be missing only because the store lost writes. So its answer counts only if the store
        # still has the witness that this worker wrote before it last spoke.
        is_above = stranger.outranks(self._own) and self._witness in heartbeats.witnesses(self._store)
        if is_above and self._answers_from_above + 1 >= _ANSWERS_TO_LOSE:
            self.refusal = self._refusal_by(stranger)
            self._stop.set()
            return
        self._introduce()
        self._answers_from_above += is_above  # This comes last, so that an answer which is retried counts once.

    def _introduce(self) -> None:
        self._witness = heartbeats.new_witness(self._store)
        self.beat()
        text = msgspec.json.encode(msgspec.structs.replace(self._own, said_at=wall_clock.now())).decode()
        self._control.write({_KEY: text})
        self._last_text, self._spoke_at = text, time.monotonic()

    def _refusal_by(self, stranger: Introduction) -> InvalidInput:
        return InvalidInput(
            f"This worker's store ({self._own.store}) is not the store of group {self._store.settings.group_id}, "
            f"whose worker on host {stranger.host!r} uses {stranger.store!r}. Each store would get only some events: "
            "set RUNFOLD_REDIS_URL and RUNFOLD_REDIS_PREFIX as that worker has them, or set another RUNFOLD_GROUP_ID. "
            "To move the group to this store, stop its other workers first"
        )
