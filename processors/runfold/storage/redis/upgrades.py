"""The store's side of an upgrade: choosing the one process that upgrades, and emptying the former generation.

All progress is kept in Redis, so any process can go on from where another stopped.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

from redis.exceptions import ResponseError

from runfold.errors import Unavailable
from runfold.storage.redis.cluster import Cluster
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.connection import server_info, translated_errors
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.store import Access, OtherFormat, Store, Upgrading

_LEASE_MS = 3_000
_REWRITE_POLL_SECONDS = 0.02
_ANY_BYTES = "surrogateescape"
_USES_OF_A_STORE = {"evalsha", "eval", "xread", "hget"}
"""Every service of an older release sends one of these commands all the time. Opening a store and this check do not."""
_GENERATION_STEP = 100_000
"""A rebuild numbers its generation below this, so the new generation holds nothing that a killed rebuild left."""


def may_have_other_users(store: Store) -> bool:
    """Return whether another connection's last command looks like Runfold's, or True if Redis will not tell."""
    client = store.client
    with translated_errors(store.settings):
        if isinstance(client, Cluster):
            client = client.get_redis_connection(client.get_node_from_key(store.meta_key))  # type: ignore[no-untyped-call]
        try:
            own, connections = client.client_info(), client.client_list()
        except ResponseError:
            return True
    return any(int(one["db"]) == own["db"] and one["cmd"] in _USES_OF_A_STORE for one in connections)


class Turn(NamedTuple):
    """The right to upgrade a store. Once another process has taken over, each call raises `Upgrading`."""

    staged: Store
    """The new generation."""
    lease: Lease
    former_format: int
    former_generation: str
    began_at: int

    @classmethod
    def take(cls, store: Store, found: Access, now: int) -> Self | None:
        """Take the right to upgrade.

        Return None if another process has it, or the store's access is no longer `found`.
        """
        lease = Lease(store, "upgrade", _LEASE_MS)
        access = Access(store.access.format, lease.token)
        with suppress(OtherFormat, Upgrading):
            as_found = Store(store.client, store.settings, access=found)
            if taken := as_found.call("upgrade_take", *access, lease.term_ms, now):
                former_format, generation, began_at = map(int, taken)
                staged = lease.store = Store(store.client, store.settings, str(generation + _GENERATION_STEP), access)
                return cls(staged, lease, former_format, str(generation), began_at)
        return None

    def former_key(self, name: str) -> str:
        return self.staged.key(f"{self.former_generation}:{name}")

    def scan(self, command: str, key: str, count: int) -> Iterator[Any]:
        """Yield the pages of an HSCAN or an SSCAN."""
        cursor = None
        while cursor != 0:
            cursor, page = self.staged.command(command, key, cursor or 0, "COUNT", count)
            if page:
                yield page

    def former_size(self, name: str) -> int:
        return int(self.staged.command("SCARD" if self._is_set(name) else "HLEN", self.former_key(name)))

    def former_pages(self, name: str, count: int) -> Iterator[dict[str, bytes]]:
        """Yield pages of a former hash, or of a former set with each member as its own value."""
        is_set = self._is_set(name)
        for page in self.scan("SSCAN" if is_set else "HSCAN", self.former_key(name), count):
            pairs = zip(page, page, strict=True) if is_set else page.items()
            yield {key.decode(errors=_ANY_BYTES): value for key, value in pairs}

    def _is_set(self, name: str) -> bool:
        return bool(self.staged.command("TYPE", self.former_key(name)) == b"set")

    def clear(self, leaving: Collection[str]) -> Iterator[int]:
        """Take over the offsets and gaps, and delete other generations' keys. Yield how many keys each step deletes."""
        cursor, gone_in_pass = b"0", 0
        while True:
            cursor, gone = self.staged.call("upgrade_clear", cursor, self.former_generation, *leaving)
            gone_in_pass += gone
            yield gone
            if cursor == b"0":
                if not gone_in_pass:  # Only a pass that finds nothing shows that a failover brought nothing back.
                    return
                gone_in_pass = 0

    def drop(self, name: str, keys: Collection[str], heard: Collection[bytes], receipt: Receipt) -> None:
        """Delete a page of a former key and add to the list `heard`, unless Redis has lost a commit on the receipt."""
        members = (key.encode(errors=_ANY_BYTES) for key in keys)
        self.staged.call("upgrade_drop", receipt.id, receipt.calls, self.former_key(name), len(keys), *members, *heard)

    def add_unheard(self, changes: Collection[bytes], receipt: Receipt) -> None:
        self.staged.call("upgrade_unheard", receipt.id, *changes)
        receipt.calls += 1

    def pages(self, name: str, size: int) -> Iterator[list[bytes]]:
        """Yield the items of one of the new generation's lists."""
        start = 0
        while page := self.staged.read(("LRANGE", name, start, start + size - 1))[0]:
            yield page
            start += len(page)

    def has_lost_nothing(self, receipt: Receipt, emptied: Collection[str]) -> bool:
        """Return whether Redis holds every write on the receipt, and none of the former keys that were emptied."""
        [calls] = self.staged.read(("GET", f"receipt:{receipt.id}"))
        return calls == b"%d" % receipt.calls and not self.staged.command("EXISTS", *map(self.former_key, emptied))

    def is_filled(self) -> bool:
        return bool(self.staged.command("HEXISTS", self.staged.format_key, "filled"))

    def set_filled(self, receipt: Receipt, other_keys: Collection[str]) -> None:
        self.staged.call("upgrade_filled", receipt.id, receipt.calls, *map(self.former_key, other_keys))

    def rewrite_append_only_file(self) -> None:
        """Have Redis rewrite its append-only file, and wait. Until then, the file still holds data that was deleted."""
        while True:
            self._last_rewrite()  # A rewrite that is under way may have started before the last delete.
            try:
                self.staged.command("BGREWRITEAOF")
                break
            except ResponseError as error:
                if "already in progress" not in str(error):
                    raise
        if self._last_rewrite() != "ok":
            raise Unavailable("The store could not rewrite its append-only file: make room on its disk")

    def _last_rewrite(self) -> str:
        while True:
            with translated_errors(self.staged.settings):
                info = server_info(self.staged.client, self.staged.meta_key)
            if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]):
                return str(info["aof_last_bgrewrite_status"])
            time.sleep(_REWRITE_POLL_SECONDS)

    def finish(self) -> None:
        self.staged.call("upgrade_finish")
