"""redis-py's cluster client, with errors that can be waited out where it would crash or read half of the store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.cluster import ClusterNode, RedisCluster
from redis.crc import key_slot
from redis.exceptions import ClusterError, RedisError, SlotNotCoveredError


@contextmanager
def _needing_a_primary() -> Iterator[None]:
    """Raise a cluster error where redis-py would raise `IndexError`.

    Whenever redis-py maps the cluster it takes the first primary, and a cluster that is still forming has none.
    """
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
                # The startup nodes are the only way back once every node has a new address.
                dynamic_startup_nodes=False,
                require_full_coverage=False,
                **options,
            )

    def execute_command(self, *words: Any, **options: Any) -> Any:
        with _needing_a_primary():
            self._refuse_a_split_slot()
            reply = super().execute_command(*words, **options)  # type: ignore[no-untyped-call]
            self._refuse_a_split_slot()  # The command may have been redirected to a new owner.
            return reply

    def determine_slot(self, *words: Any) -> Any:
        """Return a command's slot, without asking the server which words of a read-only script call are keys."""
        return self._slot if words[0] in ("EVAL_RO", "EVALSHA_RO") else super().determine_slot(*words)

    def _refuse_a_split_slot(self) -> None:
        """Raise `ClusterError` if the store's keys are split between nodes.

        A replica that takes over while the slot is being moved knows nothing of the move, so each new owner is checked
        once.
        """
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
        """Look up a node. Raise `ClusterError` if it is unknown, as when ASK names one taking its first slot."""
        node = super().get_node(host, port, node_name)  # type: ignore[no-untyped-call]
        if node is None and host:
            raise ClusterError("Redirected to a new node")
        return node
