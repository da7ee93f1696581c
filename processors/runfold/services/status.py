"""Reading the status, and saying what in it is wrong."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from runfold.engine.index_queries import Count
from runfold.errors import Unavailable
from runfold.maintenance.ageing.passes import ageing
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import backlog, trouble
from runfold.queries.deployment.models import (
    DerivationStatus,
    FeedStatus,
    Gap,
    KafkaStatus,
    Member,
    PartitionStatus,
    Status,
    StoreStatus,
    Subscriber,
)
from runfold.services.alert_status import alert_problems, deliveries
from runfold.services.archive_status import archive_status
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.lateness import CALM_LEVELS
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.jobs.joining import is_joining
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.clocks import clock_problems
from runfold.storage.redis import changed, feed, offsets, rejects, relay, subscribers, troubles, waiting
from runfold.storage.redis.connection import describe, server_info, translated_errors
from runfold.storage.redis.reads import fetch, reader, tier_of
from runfold.storage.redis.store import FORMAT, Store
from runfold.storage.sql.tiers import ArchiveAway, TierLost
from runfold.times import DAY, micros, moment

if TYPE_CHECKING:
    from runfold.kafka.cluster import Cluster, Topic

_STATES = ("NEW", "RUNNING", "COMPLETED", "ABORTED", "FAILED")
_KAFKA_PATIENCE_SECONDS = 3
_NEARLY_FULL = 0.9
_GAP_IS_NEWS_FOR = 3 * DAY
_STALLED_SECONDS = 120
_VIEWS_NAMED = 10
_SQL_VIEWS_LATE_SECONDS = 120


def status(store: Store) -> Status:
    """An unreachable Kafka is one of the problems. An unreachable store raises `Unavailable`."""
    dirty = backlog(store)
    problems: list[str] = []
    kafka, topic_id = _kafka_status(store, problems) if store.settings.kafka_bootstrap_servers else (None, None)
    runs, late_datasets = _totals(store, problems)
    found = Status(
        problems=[],
        store=_store_status(store),
        runs=runs,
        late_datasets=late_datasets,
        derivation=DerivationStatus(backlog=dirty.dirty_keys, set_aside=dirty.set_aside, joining=_is_joining(store)),
        feed=_feed_status(store),
        alerts=deliveries(store),
        rejects=rejects.total(store),
        kafka=kafka,
        archive=archive_status(store, topic_id, kafka.partitions if kafka else [], problems),
    )
    found.problems = [
        *problems,
        *_kafka_problems(found),
        *_derivation_problems(store, found),
        *_store_problems(found),
        *_clock_problems(store.redis_alone),
        *_cold_problems(store),
        *alert_problems(store, found.alerts),
    ]
    return found


def _totals(store: Store, problems: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Runs by state, and late datasets by level."""
    try:
        store.cold.check(tier_of(store))
        return _runs_by_state(store), _late_datasets(store)
    except (ArchiveAway, TierLost) as error:
        problems.append(f"Older runs cannot be read or counted, and the views that need them wait. {error}")
        return _runs_by_state(store.redis_alone), _late_datasets(store.redis_alone)


def _runs_by_state(store: Store) -> dict[str, int]:
    _, sizes = fetch(store, {}, [Count(run_keys.RUNS_IN_STATE + state) for state in _STATES])
    return dict(zip(_STATES, sizes, strict=True))


def _cold_problems(store: Store) -> Iterator[str]:
    if count := waiting.count(store):
        yield f"{count:,} facts that may be about older runs wait for the archive: views lack them, and no alarm rings"
    if cause := ageing(store).trouble:
        yield f"Old runs are not leaving Redis: {cause}"
    if (seconds := changed.seconds_behind(store)) > _SQL_VIEWS_LATE_SECONDS:
        yield f"The SQL views are {seconds / 60:,.0f} minutes behind: check the database, and the workers' logs"


def _is_joining(store: Store) -> bool:
    read = reader(store.redis_alone)
    return read.run(is_joining(read, store.policies()))


def _store_status(store: Store) -> StoreStatus:
    with translated_errors(store.settings):
        info = server_info(store.client, store.meta_key)
    return StoreStatus(
        address=describe(store.settings),
        format=FORMAT,
        program="Valkey" if "valkey_version" in info else "Redis",
        version=str(info.get("valkey_version") or info["redis_version"]),
        memory_bytes=info["used_memory"],
        max_memory_bytes=info.get("maxmemory") or None,
    )


def _late_datasets(store: Store) -> dict[str, int]:
    read = reader(store)
    watched = read.run(read.members(freshness_keys.DATASETS_WITH_POLICY))
    [found], _ = fetch(store, {DATASET_STATUS: watched}, ())
    return dict(sorted(Counter(one.level for one in found if one and one.level not in CALM_LEVELS).items()))


def _feed_status(store: Store) -> FeedStatus:
    positions, trimmed = subscribers.positions(store), store.meta("feed_trimmed") or feed.START
    head = feed.head(store)
    return FeedStatus(
        head=head,
        length=_distance(trimmed, head),
        subscribers=[Subscriber(name=name, cursor=at, lag=_distance(at, head)) for name, at in positions.items()],
    )


def _distance(cursor: str, head: str) -> int:
    return max(0, feed.sequence_of(head) - feed.sequence_of(cursor))


def _kafka_status(store: Store, problems: list[str]) -> tuple[KafkaStatus, str | None]:
    """With the topic's id, if the brokers answer."""
    from runfold.kafka.cluster import Cluster

    settings = store.settings
    gaps, expired = offsets.gaps(store)
    kafka = KafkaStatus(
        servers=settings.kafka_bootstrap_servers or "",
        topic=settings.events_topic,
        group=settings.group_id,
        members=None,
        partitions=[],
        lag=None,
        gaps=[Gap(topic=g.topic, partition=g.partition, start=g.start, end=g.end, at=moment(g.at)) for g in gaps],
        expired=expired,
        relay_lag=_distance(relay.position(store), feed.head(store)),
    )
    for activity in ("folding", "relaying"):
        if cause := troubles.trouble(store, activity):
            problems.append(f"Within the last minute, {activity} was held up: {cause}")
    topic_id = None
    try:
        cluster = Cluster(settings, _KAFKA_PATIENCE_SECONDS)
        topic = cluster.topic(settings.events_topic)
        kafka.partitions, topic_id = _partitions(store, cluster, topic), topic.id
        kafka.lag = sum(partition.lag for partition in kafka.partitions)
        kafka.members = _members(cluster)
        if cause := troubles.trouble(store, "control"):
            problems.append(f"Policies, mutes and subscribers' names would not outlast a loss of Redis: {cause}")
    except Unavailable as error:
        problems.append(str(error))
    return kafka, topic_id


def _partitions(store: Store, cluster: "Cluster", topic: "Topic") -> list[PartitionStatus]:
    starts, ends = cluster.starts(topic), cluster.ends(topic)
    stored = offsets.stored(store, topic.id)
    return [
        PartitionStatus(
            partition=number, start=start, end=ends[number], offset=stored[number], lag=max(0, ends[number] - next_read)
        )
        for number, start in sorted(starts.items())
        for next_read in [max(start, stored[number])]
    ]


def _members(cluster: "Cluster") -> list[Member] | None:
    if (members := cluster.members(cluster.settings.group_id)) is None:
        return None
    return [
        Member(
            id=member.member_id,
            host=member.host.removeprefix("/"),
            partitions=sorted(one.partition for one in member.assignment.topic_partitions),
        )
        for member in sorted(members, key=lambda member: str(member.member_id))
    ]


def _kafka_problems(found: Status) -> Iterator[str]:
    if (kafka := found.kafka) is None:
        return
    recent = [gap for gap in kafka.gaps if micros(gap.at) > wall_clock.now() - _GAP_IS_NEWS_FOR]
    unread = [(gap.partition, gap.start, gap.end) for gap in recent]
    unread += [(one.partition, one.offset, one.start) for one in kafka.partitions]
    if found.archive and found.archive.reachable:  # It makes good all but its own gaps.
        unread = [
            (partition, max(start, gap.start), min(end, gap.end))
            for partition, start, end in unread
            for gap in found.archive.gaps
            if gap.partition == partition
        ]
    lost = sum(max(0, end - start) for _, start, end in unread)
    if lost:
        yield (
            f"{lost:,} records of topic {kafka.topic} expired before they were read, so the views lack them: "
            "publish them again, and raise the topic's retention"
        )
    if kafka.members == []:
        yield f"No worker is in group {kafka.group}, so nothing is folded: start `runfold worker`"


def _derivation_problems(store: Store, found: Status) -> Iterator[str]:
    rounds, dirty, set_aside = trouble(store, _VIEWS_NAMED), found.derivation.backlog, found.derivation.set_aside
    # With no broker, no process need be running: the next one to open the store derives what waits.
    should_progress = rounds.has_round or found.kafka is not None
    if dirty and should_progress and rounds.waited_seconds > _STALLED_SECONDS:
        yield f"No view has been derived for {rounds.waited_seconds:,} seconds, though {dirty:,} wait: see the log"
    if found.derivation.joining:
        yield f"Past events are being brought under the new [[same]] rules, with {dirty:,} views to go"
    if rounds.failing:
        yield f"Derivation keeps failing, and is looking for the cause among {rounds.failing:,} views: see the log"
    if rounds.set_aside:
        more = f" and {set_aside - _VIEWS_NAMED:,} more" if set_aside > _VIEWS_NAMED else ""
        names = ", ".join(rounds.set_aside) + more
        yield f"Deriving {names} keeps failing, so the views that depend on it are out of date: see the log"


def _clock_problems(store: Store) -> list[str]:
    read = reader(store)
    return read.run(clock_problems(read, wall_clock.now(), _VIEWS_NAMED))


def _store_problems(found: Status) -> Iterator[str]:
    limit = found.store.max_memory_bytes
    if limit and found.store.memory_bytes > _NEARLY_FULL * limit:
        share = found.store.memory_bytes / limit
        remedy = "shorten RUNFOLD_ARCHIVE_AFTER" if found.archive else "set RUNFOLD_RETENTION"
        yield f"Redis uses {share:.0%} of its maxmemory, where folding pauses: raise it, or {remedy}"
    for subscriber in found.feed.subscribers:
        if feed.is_lost(subscriber.cursor):
            yield f"Redis lost the position of subscriber {subscriber.name!r}, which may have missed changes"
        elif subscriber.lag > found.feed.length:
            yield f"Subscriber {subscriber.name!r} fell behind the feed's start, and has missed changes"
