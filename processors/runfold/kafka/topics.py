"""Making the topics that are missing."""

import logging

from runfold.events.decoding import MAX_EVENT_BYTES
from runfold.kafka.cluster import Cluster
from runfold.settings import Settings

log = logging.getLogger(__name__)


def ensure_topics(settings: Settings) -> Cluster:
    """Make any missing topics, and return the connection.

    Topics that exist are left as they are, so the login then needs no permission to create topics.
    """
    cluster = Cluster(settings)
    cluster.ensure_events_topic()
    for name in (settings.changes_topic, settings.rejects_topic):
        cluster.ensure(name)
    if (cluster.size_limit(settings.events_topic) or MAX_EVENT_BYTES) < MAX_EVENT_BYTES:
        log.warning("Kafka refuses events that are over %s", cluster.describe_size_limit(settings.events_topic))
    return cluster
