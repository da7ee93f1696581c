"""Reporting events that the views lack for good, because neither Kafka nor an archive has them any more."""

from collections.abc import Iterable, Iterator
from functools import cache

from runfold.errors import Unavailable
from runfold.storage.gaps import GapRecord
from runfold.storage.redis import losses
from runfold.storage.redis.store import Store
from runfold.storage.sql import has_archive, open_archive, topics


def lost_history(store: Store, topic_id: str | None, unrecorded: Iterable[GapRecord] = ()) -> Iterator[str]:
    """Describe the loss that no operator has accepted, if there is one.

    `topic_id` is the events topic's, and `unrecorded` are gaps in it that no worker has come to yet.
    """
    if _lost_topics(store, topic_id):
        yield (
            f"{store.settings.events_topic} was deleted and made again, and Redis has since lost the old topic's "
            "events: publish again what you can, then run `runfold accept-loss`"
        )
    gaps = [(loss.topic_id or topic_id, loss.gap) for loss in losses.unaccepted(store)]
    gaps += [(topic_id, gap) for gap in unrecorded]
    if not gaps:
        return
    expired = f"records of topic {store.settings.events_topic} expired before they were read"
    try:
        count = _count_lost(store, gaps)
    except Unavailable as error:
        yield f"{_size(gap for _, gap in gaps):,} {expired}, and only the archive can say if it has them. {error}"
        return
    if count:
        yield (
            f"{count:,} {expired}, so the views lack them: raise the topic's retention and publish again what you "
            "can, then run `runfold accept-loss`"
        )


def accept_loss(store: Store) -> tuple[int, int]:
    """Accept the loss, so that `check` and `status` stop reporting it. Return how many records and topics it covers."""
    gaps, lost_topics = losses.unaccepted(store), _lost_topics(store, _current_topic_id(store))
    losses.accept(store, gaps)
    for topic_id in lost_topics:
        losses.note_folded(store, topic_id)
    return _size(loss.gap for loss in gaps), len(lost_topics)


def _current_topic_id(store: Store) -> str | None:
    if not store.settings.kafka_bootstrap_servers:
        return None
    from runfold.kafka.cluster import Cluster

    return Cluster(store.settings).topic(store.settings.events_topic).id


def _lost_topics(store: Store, current: str | None) -> list[str]:
    if current is None or has_archive(store.settings):
        return []
    return [topic_id for topic_id, is_held in losses.topic_ids(store).items() if not is_held and topic_id != current]


def _size(gaps: Iterable[GapRecord]) -> int:
    return sum(gap.end - gap.start for gap in gaps)


def _count_lost(store: Store, gaps: list[tuple[str | None, GapRecord]]) -> int:
    """Count the records in these gaps, each given with its topic's id, that the archive lacks too."""
    with open_archive(store.settings) as database:
        if database is None:
            return _size(gap for _, gap in gaps)
        archive_gaps = cache(lambda topic_id: topics.gaps(database, topic_id or ""))
        return sum(
            max(0, min(gap.end, unarchived.end) - max(gap.start, unarchived.start))
            for topic_id, gap in gaps
            for unarchived in archive_gaps(topic_id)
            if unarchived.partition == gap.partition
        )
