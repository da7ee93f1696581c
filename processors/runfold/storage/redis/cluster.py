"""redis-py's cluster client, with errors that can be waited out where it would crash on a node that has no slots."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redis.cluster import ClusterNode, RedisCluster
from redis.exceptions import ClusterError, SlotNotCoveredError


@contextmanager
def _needing_a_primary() -> Iterator[None]:
    """Whenever it maps the cluster, it takes the first primary. One that is still being formed has none."""
    try:
        yield
    except IndexError as error:
        raise SlotNotCoveredError("No node has a slot") from error


class Cluster(RedisCluster):
    def __init__(self, addresses: list[tuple[str, int]], **options: Any) -> None:
        with _needing_a_primary():
            super().__init__(
                startup_nodes=[ClusterNode(host, port) for host, port in addresses],  # type: ignore[no-untyped-call]
                dynamic_startup_nodes=False,  # These are the only way back once every node has a new address.
                require_full_coverage=False,
                **options,
            )

    def execute_command(self, *words: Any, **options: Any) -> Any:
        with _needing_a_primary():
            return super().execute_command(*words, **options)  # type: ignore[no-untyped-call]

    def get_node(self, host: str | None = None, port: int | None = None, node_name: str | None = None) -> Any:
        """ASK may name a node that is taking its first slot, and so is not yet on the map."""
        node = super().get_node(host, port, node_name)  # type: ignore[no-untyped-call]
        if node is None and host:
            raise ClusterError("Redirected to a new node")
        return node
