"""Every Prometheus metric. This list is also their documentation."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from runfold.engine.context import Context
from runfold.engine.reading import together
from runfold.errors import Unavailable
from runfold.names import split
from runfold.pipeline import wall_clock
from runfold.pipeline.counters import totals
from runfold.queries.deployment.models import KafkaStatus, Status
from runfold.queries.incidents.queries import incident_view
from runfold.services.alert_status import delivery_problems
from runfold.services.status import status
from runfold.stages.datasets.keys import DATASETS_WITH_POLICY
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.incidents.current import announced_incidents
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.storage.redis.write_probe import Cause
from runfold.times import SECOND

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Value = int | Mapping[str, int] | Mapping[tuple[str, ...], int] | None
"""A number, or a number for each value of the metric's labels."""


class Snapshot(NamedTuple):
    status: Status
    incidents: Mapping[tuple[str, ...], int]
    """How many are open, by kind, owner and level."""
    datasets: Mapping[tuple[str, ...], DatasetStatus]
    """The datasets that have a policy, by namespace and name."""
    now: int


Reading = Callable[[Snapshot | None], Value]


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge"]
    meaning: str
    read: Reading
    """Reads the value from a snapshot, which is None while Redis is unreachable. A result of None omits the metric."""
    label: str | None = None
    """The names of its labels, with commas between them."""


def _process(counter: str) -> Reading:
    return lambda _: totals[counter]


def _store(read: Callable[[Status], Value]) -> Reading:
    return lambda found: None if found is None else read(found.status)


def _seconds_since(time_of: Callable[[DatasetStatus], int | None]) -> Reading:
    def read(found: Snapshot | None) -> Value:
        if found is None:
            return None
        times = {name: time_of(one) for name, one in found.datasets.items()}
        return {name: (found.now - at) // SECOND for name, at in times.items() if at is not None}

    return read


def _kafka(read: Callable[[KafkaStatus], Value]) -> Reading:
    return _store(lambda found: None if found.kafka is None else read(found.kafka))


# fmt: off
METRICS = (
    Metric("runfold_events_total", "counter", "Events that this process took in, rejects included",
           _process("events")),
    Metric("runfold_rejects_total", "counter", "Events that this process rejected",
           _process("rejects")),
    Metric("runfold_conflicts_total", "counter", "Facts that this process merged again after another wrote first",
           _process("conflicts")),
    Metric("runfold_store_up", "gauge", "1 if Redis answers",
           lambda found: int(found is not None)),
    Metric("runfold_store_refusing_writes", "gauge", "1 for the cause for which Redis takes no writes, else 0",
           _store(lambda found: {one: int(one == found.store.refuses_writes) for one in get_args(Cause)}), "cause"),
    Metric("runfold_problems", "gauge", "Problems that the status lists",
           _store(lambda found: len(found.problems))),
    Metric("runfold_store_memory_bytes", "gauge", "Memory that Redis uses",
           _store(lambda found: found.store.memory_bytes)),
    Metric("runfold_runs", "gauge", "Runs in each state",
           _store(lambda found: found.runs), "state"),
    Metric("runfold_late_datasets", "gauge", "Late datasets at each level",
           _store(lambda found: found.late_datasets), "level"),
    Metric("runfold_open_incidents", "gauge", "Open incidents. An incident with several owners counts for each",
           lambda found: None if found is None else found.incidents, "kind, owner, level"),
    Metric("runfold_dataset_age_seconds", "gauge", "Time since each dataset that has a policy was last delivered",
           _seconds_since(lambda dataset: dataset.delivered_at), "dataset_namespace, dataset"),
    Metric("runfold_dataset_overdue_seconds", "gauge", "Time since each dataset was due, which is negative until then",
           _seconds_since(lambda dataset: dataset.due_at), "dataset_namespace, dataset"),
    Metric("runfold_derivation_backlog", "gauge", "Views that wait to be brought up to date",
           _store(lambda found: found.derivation.backlog)),
    Metric("runfold_derivation_set_aside", "gauge", "Views that are out of date because updating them keeps failing",
           _store(lambda found: found.derivation.set_aside)),
    Metric("runfold_subscriber_lag", "gauge", "Changes that each named subscriber has yet to read",
           _store(lambda found: {one.name: one.lag for one in found.feed.subscribers}), "subscriber"),
    Metric("runfold_alert_destination_failing", "gauge", "1 if a destination fails, or refused an alert within a day",
           _store(lambda found: {one.name: int(any(delivery_problems(one))) for one in found.alerts}), "subscriber"),
    Metric("runfold_alerts_refused_total", "counter", "Times that a destination refused an alert",
           _store(lambda found: {one.name: one.refused for one in found.alerts}), "subscriber"),
    Metric("runfold_kafka_up", "gauge", "1 if Kafka answers and has the events topic",
           _kafka(lambda kafka: int(kafka.lag is not None))),
    Metric("runfold_workers", "gauge", "Members of the consumer group",
           _kafka(lambda kafka: None if kafka.members is None else len(kafka.members))),
    Metric("runfold_lag", "gauge", "Records in each partition that are not yet processed",
           _kafka(lambda kafka: {str(one.partition): one.lag for one in kafka.partitions}), "partition"),
    Metric("runfold_expired_records_total", "counter", "Records that expired before a worker read them",
           _kafka(lambda kafka: kafka.expired)),
    Metric("runfold_relay_lag", "gauge", "Changes that are not yet on the changes topic",
           _kafka(lambda kafka: kafka.relay_lag)),
    Metric("runfold_archive_up", "gauge", "1 if the archive answers",
           _store(lambda found: None if found.archive is None else int(found.archive.reachable))),
    Metric("runfold_archive_lag", "gauge", "Records that are not yet archived",
           _store(lambda found: None if found.archive is None else found.archive.lag)),
)
# fmt: on


async def _open_incidents(context: Context) -> Mapping[tuple[str, ...], int]:
    views = await together(incident_view(context, one, limit=1) for one in await announced_incidents(context))
    return Counter((one.kind, owner, one.level or "") for one in views for owner in one.owners or [""])


def _snapshot(store: Store) -> Snapshot:
    found = status(store)
    try:
        return _with_views(store, found)
    except Unavailable:  # Redis holds every announced incident, so an outage of the archive hides none.
        return _with_views(store.redis_alone, found)


def _with_views(store: Store, found: Status) -> Snapshot:
    read, now = reader(store), wall_clock.now()
    statuses = read.run(read.many(DATASET_STATUS, read.run(read.members(DATASETS_WITH_POLICY))))
    incidents = read.run(_open_incidents(Context(read, store.policies(), now)))
    return Snapshot(
        found, incidents, {tuple(split(name)): one for name, one in statuses.items() if not one.is_gone}, now
    )


class _Scrape(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Family]:
        try:
            found = _snapshot(self._store)
        except Unavailable:
            found = None
        for metric in METRICS:
            if (value := metric.read(found)) is None:
                continue
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.meaning, labels=metric.label.split(", ") if metric.label else [])
            if isinstance(value, int):
                family.add_metric([], value)
            else:
                for label, number in value.items():
                    family.add_metric([label] if isinstance(label, str) else label, number)
            yield family


def render(store: Store) -> bytes:
    """Return the text for a /metrics route. This works even while Redis or Kafka is unreachable."""
    return generate_latest(_Scrape(store)) + generate_latest(PROCESS_COLLECTOR)
