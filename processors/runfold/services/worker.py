"""The worker, which starts its three roles: folding events, deriving views from them, and archiving them.

Given one role, it runs that role in its own process. With all three, it folds in its own process and forks a child for
each of the others. Two roles in one interpreter would wait for each other at every call that releases the GIL.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal, TypeAlias

from runfold.errors import InvalidInput
from runfold.kafka.archiver import Archiver
from runfold.kafka.cluster import Cluster
from runfold.kafka.control import ControlTopic
from runfold.kafka.relay import Relay
from runfold.kafka.rounds import Rounds
from runfold.kafka.shares import ArchiveGroup, Share
from runfold.kafka.topics import ensure_topics
from runfold.kafka.watermark import Watermark
from runfold.maintenance.migrations import upgrade
from runfold.pipeline.background import Background
from runfold.services.child_process import ChildProcess
from runfold.services.cold_tier import cold_upkeep
from runfold.services.control import Reconciler
from runfold.services.folder import Folder
from runfold.services.health import check_exposure, health_port
from runfold.services.membership import membership
from runfold.services.refill import start_refiller
from runfold.services.upkeep import tidy
from runfold.services.watchdog import Watchdog, note_deriver
from runfold.settings import Settings
from runfold.storage.redis import attachment
from runfold.storage.redis.store import Store
from runfold.storage.sql import archive_of, has_archive, open_archive

log = logging.getLogger(__name__)

Role: TypeAlias = Literal["fold", "derive", "archive"]
_Child: TypeAlias = ChildProcess[Share | None]

_SIGNAL_SECONDS = 0.2
_NICENESS: dict[Role, int] = {"derive": 0, "archive": 6}
"""No alert waits for the archive. So it gives way during a backlog, and catches up while the last views are derived."""


def run_worker(
    settings: Settings,
    stop: threading.Event,
    listen: tuple[str, int] | None = None,
    own_process: bool = True,
    role: Role | None = None,
) -> None:
    """Run one role, or all three, until `stop` is set.

    An outage at the start raises `Unavailable`, and a later one is waited out. A caller that shares its process with
    other work passes `own_process=False`, and gets threads in place of the children.
    """
    if not settings.kafka_bootstrap_servers:
        raise InvalidInput("A worker reads from Kafka: set RUNFOLD_KAFKA_BOOTSTRAP_SERVERS, or use `runfold serve`")
    if role == "archive" and not has_archive(settings):
        raise InvalidInput("There is no archive for `--role archive` to fill: set RUNFOLD_ARCHIVE_URL")
    if listen:
        check_exposure(settings, listen[0])
    archive_of(settings)  # This connects to nothing, but loads the database's driver in time for the children to share.
    with ExitStack() as stack:
        roles: list[Role] = [] if role else ["derive", "archive"] if has_archive(settings) else ["derive"]
        children: list[_Child] = [
            stack.enter_context(
                ChildProcess(
                    f"The {one} process", partial(_in_child, settings, one), None, not own_process, _NICENESS[one]
                )
            )
            for one in roles
        ]
        store = stack.enter_context(Store.open(settings, partial(upgrade, stop=stop)))
        attachment.require_url(store)
        cluster = ensure_topics(settings)
        running: Folder | _InBackground
        if role == "derive":
            running = _InBackground(stop, _start_deriving(stack, cluster, store))
        elif role == "archive":
            group = stack.enter_context(ArchiveGroup(cluster, store))
            running = _InBackground(stop, [group, *_start_archiving(stack, cluster, store, lambda: group.share)])
        else:
            running = _start_folding(stack, cluster, store, stop, children)
        if listen:
            stack.enter_context(health_port(store, listen, running.is_alive, running.is_ready))
        running.run()
    log.info("Stopped")


def _start_folding(
    stack: ExitStack, cluster: Cluster, store: Store, stop: threading.Event, children: list[_Child]
) -> Folder:
    """Start relaying changes and copying the policies, and return the loop that folds."""
    control = ControlTopic(cluster)
    stack.enter_context(membership(store, cluster, control, stop))
    stack.enter_context(Reconciler(store, control))
    stack.enter_context(Watchdog(store, cluster))
    for child in children:
        child.start_work()
    stack.enter_context(Relay(cluster, store))
    log.info("Joining group %s on topic %s", store.settings.group_id, store.settings.events_topic)

    def tell(share: Share | None) -> None:
        for child in children:
            child.tell(share)

    return Folder(cluster, store, stop, tell)


def _start_deriving(stack: ExitStack, cluster: Cluster, store: Store) -> list[Background]:
    """Start the rounds, and the other work that needs complete views. Return the parts that health checks watch."""
    database, watermark = stack.enter_context(open_archive(store.settings)), Watermark(cluster, store)
    watch = stack.enter_context(Background("Watching the topic for alarms", watermark.sample))
    is_whole = start_refiller(stack, store, database, watermark)
    rounds = stack.enter_context(Rounds(store, watermark, is_whole))
    stack.enter_context(Background("Trimming and retention", lambda: tidy(store, is_whole())))
    stack.enter_context(Background("The deriver's heartbeat", lambda: note_deriver(store)))
    log.info("Deriving views")
    return [watch, rounds]


def _start_archiving(
    stack: ExitStack, cluster: Cluster, store: Store, share: Callable[[], Share | None]
) -> list[Background]:
    """Start archiving the partitions in `share`, and ageing old runs. Return the parts that health checks watch."""
    database = stack.enter_context(open_archive(store.settings))
    assert database is not None
    stack.enter_context(cold_upkeep(store))
    return [stack.enter_context(Archiver(cluster, store, database, share))]


@contextmanager
def _in_child(settings: Settings, role: Role, share: Callable[[], Share | None]) -> Iterator[None]:
    """Run a role beside the process that folds. `share` gives the partitions that it folds."""
    with ExitStack() as stack:
        store, cluster = stack.enter_context(Store.open(settings)), Cluster(settings)
        if role == "derive":
            _start_deriving(stack, cluster, store)
        else:
            _start_archiving(stack, cluster, store, share)
        yield


class _InBackground:
    """A role whose work is all on other threads, so that the main thread only waits."""

    def __init__(self, stop: threading.Event, parts: list[Background]) -> None:
        self._stop, self._parts = stop, parts

    def is_alive(self) -> bool:
        return all(part.is_alive() for part in self._parts)

    def is_ready(self) -> bool:
        return not any(part.outage.cause for part in self._parts)

    def run(self) -> None:
        # The wait has a timeout, since a signal that another thread received cannot interrupt it.
        while not self._stop.wait(_SIGNAL_SECONDS):
            pass
