"""A real Redis Cluster on loopback ports."""

from contextlib import ExitStack
from itertools import combinations

from redis import ResponseError

from tests.support.ports import free_port
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

_SLOT_RANGES = [(0, 5460), (5461, 10922), (10923, 16383)]


class Node(RedisServer):
    def __init__(self):
        self.bus_port = free_port()
        options = "cluster-enabled yes\ncluster-announce-ip 127.0.0.1\nrepl-diskless-sync-delay 0"
        super().__init__(config=f"{options}\ncluster-port {self.bus_port}")

    def command(self, *words):
        with self.client(decode_responses=True) as client:
            return client.execute_command(*words)

    def cluster(self, *words):
        return self.command("CLUSTER", *words)

    @property
    def id(self):
        return self.cluster("MYID")

    def port_of_owner(self, slot):
        return next((owner[1] for first, last, owner, *_ in self.cluster("SLOTS") if first <= slot <= last), None)

    def take_every_slot(self):
        self.cluster("ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: "cluster_state:ok" in self.cluster("INFO"))

    def follow(self, primary):
        eventually(lambda: self.cluster("REPLICATE", primary.id), ignoring=(ResponseError,))
        eventually(lambda: self.command("INFO")["master_link_status"] == "up")


class Cluster(ExitStack):
    """Three `primaries` that share the slots, and `spares` that have none, as when a cluster has just grown."""

    def __init__(self, spares):
        super().__init__()
        with ExitStack() as started:
            self.nodes = [started.enter_context(Node()) for _ in range(len(_SLOT_RANGES) + spares)]
            self.primaries, self.spares = self.nodes[: len(_SLOT_RANGES)], self.nodes[len(_SLOT_RANGES) :]
            for epoch, node in enumerate(self.nodes, 1):
                node.cluster("SET-CONFIG-EPOCH", epoch)
            for node, slots in zip(self.primaries, _SLOT_RANGES, strict=True):
                node.cluster("ADDSLOTSRANGE", *slots)
            for one, other in combinations(self.nodes, 2):
                one.cluster("MEET", "127.0.0.1", other.port, other.bus_port)
            eventually(self._is_formed)
            self.push(started.pop_all())
        self.url = f"redis+cluster://127.0.0.1:{self.primaries[0].port}"

    def _is_formed(self):
        ids = [node.id for node in self.nodes]
        return all(
            "cluster_state:ok" in node.cluster("INFO") and all(one in node.cluster("NODES") for one in ids)
            for node in self.nodes
        )

    def owner(self, slot):
        port = self.primaries[0].port_of_owner(slot)
        return next(node for node in self.nodes if node.port == port)


class Migration:
    """The steps by which `redis-cli --cluster reshard` moves the slot of `key`. Making one takes the first."""

    def __init__(self, cluster, key, target):
        self.slot = target.cluster("KEYSLOT", key)
        self.source, self.target, self._cluster = cluster.owner(self.slot), target, cluster
        target.cluster("SETSLOT", self.slot, "IMPORTING", self.source.id)
        self.source.cluster("SETSLOT", self.slot, "MIGRATING", target.id)

    def keys_left(self):
        return self.source.cluster("GETKEYSINSLOT", self.slot, 1_000_000)

    def move(self, keys):
        self.source.command("MIGRATE", "127.0.0.1", self.target.port, "", 0, 30_000, "KEYS", *keys)

    def finish(self):
        if keys := self.keys_left():
            self.move(keys)
        for node in dict.fromkeys([self.target, self.source, *self._cluster.primaries]):
            node.cluster("SETSLOT", self.slot, "NODE", self.target.id)
