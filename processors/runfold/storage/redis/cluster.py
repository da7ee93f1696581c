"""redis-py's cluster client, with errors that can be waited out where it would crash or read half of the store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.cluster import ClusterNode, RedisCluster
from redis.crc import key_slot
from redis.exceptions import ClusterError, RedisError, SlotNotCoveredError


@contextmanager
def _needing_a_primary() -> Iterator[None]:
    """Whenever it maps the cluster, it takes the first primary. One that is still being formed has none."""
    try:
        yield
    except IndexError as error:
        raise SlotNotCoveredError("No node has a slot") from error


class Cluster(RedisCluster):
    def __init__(self, addresses: list[tuple[str, int]], hash_tag: str, **options: Any) -> None:
        self._slot, self._slot_is_whole_on = key_slot(hash_tag.encode()), ""
        with _needing_a_primary():
            super().__init__(
                startup_nodes=[ClusterNode(host, port) for host, port in addresses],  # type: ignore[no-untyped-call]
                dynamic_startup_nodes=False,  # These are the only way back once every node has a new address.
                require_full_coverage=False,
                **options,
            )

    def execute_command(self, *words: Any, **options: Any) -> Any:
        with _needing_a_primary():
            self._refuse_a_split_slot()
            reply = super().execute_command(*words, **options)  # type: ignore[no-untyped-call]
            self._refuse_a_split_slot()  # It may have been redirected.
            return reply

    def determine_slot(self, *words: Any) -> Any:
        """Spare redis-py from asking the server, before each read-only script, which of its words are keys."""
        return self._slot if words[0] in ("EVAL_RO", "EVALSHA_RO") else super().determine_slot(*words)

    def _refuse_a_split_slot(self) -> None:
        """A Redis replica that takes over during a move knows nothing of it, so each new owner is checked once."""
        owners = self.nodes_manager.slots_cache.get(self._slot)
        if owners and (owner := owners[0].name) != self._slot_is_whole_on:
            primaries = self.get_primaries()  # type: ignore[no-untyped-call]
            if any(self._has_keys(node) for node in primaries if node.name != owner):
                self.nodes_manager.initialize()  # The move may have ended since the cluster was mapped.
                raise ClusterError("The slot is split")
            self._slot_is_whole_on = owner

    def _has_keys(self, node: ClusterNode) -> bool:
        client: Any = self.get_redis_connection(node)
        with suppress(RedisError):  # Another shard's outage is not ours.
            return bool(client.execute_command("CLUSTER", "COUNTKEYSINSLOT", self._slot))
        return False

    def get_node(self, host: str | None = None, port: int | None = None, node_name: str | None = None) -> Any:
        """ASK may name a node that is taking its first slot, and so is not yet on the map."""
        node = super().get_node(host, port, node_name)  # type: ignore[no-untyped-call]
        if node is None and host:
            raise ClusterError("Redirected to a new node")
        return node
