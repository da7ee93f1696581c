"""Making the topics that are missing."""

from runfold.kafka.cluster import Cluster
from runfold.settings import Settings


def ensure_topics(settings: Settings) -> Cluster:
    """Topics that exist are left as they are, and need no permission to create. Return the connection."""
    cluster = Cluster(settings)
    for name in (settings.events_topic, settings.changes_topic, settings.rejects_topic):
        cluster.ensure(name)
    return cluster
