"""Admin requests to the brokers, and the messages that explain their failures to a user."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import combinations
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition, Uuid
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from runfold.errors import Denied, InvalidInput, Unavailable
from runfold.events.decoding import MAX_EVENT_BYTES
from runfold.kafka.config import admin_config, create
from runfold.settings import Settings
from runfold.storage.sql import has_archive

log = logging.getLogger(__name__)

PARTITIONS = 6
SIZE_LIMIT = "max.message.bytes"
MESSAGE_BYTES = MAX_EVENT_BYTES + 1024 * 1024
"""The size of the largest event, with room for its key, its headers and Kafka's framing."""
MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
)

_REQUEST_SECONDS = 5
_NEW_TOPIC_SECONDS = 15
_NO_ANSWER = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT, KafkaError._TIMED_OUT_QUEUE)
_NO_ID = str(Uuid(0, 0))
_TOPIC_RIGHTS = {"EVENTS": "Read and Write", "CHANGES": "Write", "REJECTS": "Write", "CONTROL": "Read and Write"}
_UNCOMPACTED = {"cleanup.policy": "delete", SIZE_LIMIT: str(MESSAGE_BYTES)}
_RETENTION_MS, _RETENTION_BYTES = "retention.ms", "retention.bytes"
_TIMESTAMP_TYPE = "message.timestamp.type"
_RETENTION_MARGIN = timedelta(days=7)
"""Events are kept this much longer than runs, since a run's retention counts from its end, not its first event."""
_CONFIG_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
_CONNECTION_TROUBLE = {
    KafkaError._AUTHENTICATION: "refused the SASL login (RUNFOLD_KAFKA_SASL_* or RUNFOLD_MSK_REGION)",
    KafkaError._SSL: "failed the TLS handshake (RUNFOLD_KAFKA_SSL_*, RUNFOLD_KAFKA_SECURITY_PROTOCOL)",
    KafkaError._RESOLVE: "cannot be reached",
    KafkaError._TRANSPORT: "cannot be reached",
    KafkaError._BAD_MSG: "does not speak this protocol (RUNFOLD_KAFKA_SECURITY_PROTOCOL)",
}
_HUNG_UP = "may expect another protocol or a client certificate (RUNFOLD_KAFKA_SECURITY_PROTOCOL, RUNFOLD_KAFKA_SSL_*)"
# An error's text often tells more than its code. The first symptom that matches is used.
_SYMPTOMS = {
    "certificate verify failed": "has a certificate that is not trusted (RUNFOLD_KAFKA_SSL_CA_LOCATION), "
    "has expired or is for another host",
    "in state SSL_HANDSHAKE": _CONNECTION_TROUBLE[KafkaError._SSL],
    "in state APIVERSION_QUERY": _HUNG_UP,
}


class TopicMissing(Unavailable):
    """The topic was never made, or has been deleted."""


class BrokerTooOld(Unavailable):
    """The broker gives topics no ids, so a recreated topic would be read from old offsets, skipping events."""


class Topic(NamedTuple):
    name: str
    id: str
    """The id changes when a topic is deleted and made again."""
    partitions: int


def _retention_of_events(settings: Settings) -> dict[str, str]:
    """Return the retention settings for a new events topic.

    With no archive, only the topic can refill a lost Redis, so it must keep events for as long as runs are kept.
    """
    if has_archive(settings):
        return {}
    if settings.retention is None:
        return {_RETENTION_MS: "-1", _RETENTION_BYTES: "-1"}
    milliseconds = (settings.retention + _RETENTION_MARGIN) // timedelta(milliseconds=1)
    return {_RETENTION_MS: str(milliseconds), _RETENTION_BYTES: "-1"}


class Cluster:
    """An admin connection that threads may share. Its requests raise `Unavailable` when Kafka does not answer."""

    def __init__(self, settings: Settings, patience: float = 7) -> None:
        self.settings = settings
        self._address = f"Kafka at {settings.kafka_bootstrap_servers} (RUNFOLD_KAFKA_BOOTSTRAP_SERVERS)"
        self._last_failure: list[KafkaError] = []
        failures = self._last_failure

        def remember(error: KafkaError) -> None:
            if error.code() in _CONNECTION_TROUBLE:
                failures[:] = [error]

        self._admin = create(AdminClient, admin_config(settings) | {"error_cb": remember})
        self._mock_id = self._connect(patience)

    def _connect(self, patience: float) -> str | None:
        """Wait for the brokers to answer. Return the cluster's id if it is librdkafka's mock, and otherwise None.

        The mock needs special handling, because it has no admin requests and no topic ids.
        """
        timeout = patience / 7
        while True:
            try:
                with self._asking():
                    cluster_id = str(self._admin.list_topics(timeout=timeout).cluster_id)
                return cluster_id if cluster_id.startswith("mockCluster") else None
            except Unavailable as failure:
                refused = any(error.code() == KafkaError._AUTHENTICATION for error in self._last_failure)
                timeout *= 2
                if timeout > patience and not self._last_failure:  # librdkafka does not report a broker that hangs up.
                    raise Unavailable(f"{failure}. It {_HUNG_UP}") from None
                if refused or timeout > patience:
                    raise

    def topic(self, name: str) -> Topic:
        with self._asking(name):
            if self._mock_id:  # The mock broker makes a topic when first asked about it.
                found = self._admin.list_topics(name, timeout=_REQUEST_SECONDS).topics[name]
                return Topic(name, f"{self._mock_id}/{name}", len(found.partitions))
            answers = self._admin.describe_topics(TopicCollection([name]), request_timeout=_REQUEST_SECONDS)
            described = answers[name].result()
        if str(described.topic_id) == _NO_ID:
            raise BrokerTooOld(
                f"{self._address} gives topic {name} no id, so events could be skipped unnoticed: Runfold needs "
                "Kafka 2.8 or later with an inter.broker.protocol.version to match, or another broker with topic ids"
            )
        return Topic(name, str(described.topic_id), len(described.partitions))

    def ensure(self, name: str, partitions: int = PARTITIONS, config: Mapping[str, str] = _UNCOMPACTED) -> Topic:
        """Make the topic if it is missing, and wait until its partitions have leaders."""
        try:
            return self.topic(name)
        except TopicMissing:
            if name == self.settings.events_topic:
                # The broker then stamps each record, so a producer's fast clock cannot say when its event arrived.
                config = {**config, **_retention_of_events(self.settings), _TIMESTAMP_TYPE: "LogAppendTime"}
            self._create(name, partitions, config)
        give_up_at = time.monotonic() + _NEW_TOPIC_SECONDS
        while True:
            try:
                topic = self.topic(name)
                self.ends(topic)
                return topic
            except Unavailable as error:
                if isinstance(error, BrokerTooOld) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)

    def ensure_events_topic(self) -> None:
        """Make the events topic if it is missing. Raise `InvalidInput` if it is compacted."""
        self.ensure(self.settings.events_topic)
        if problem := self.compaction_problem():
            raise InvalidInput(problem)

    def compaction_problem(self) -> str | None:
        """Say what is wrong if the events topic is compacted.

        Return None if it is not, or the broker hides its settings.
        """
        name = self.settings.events_topic
        if "compact" not in (policy := self._setting(name, "cleanup.policy") or ""):
            return None
        return (
            f"Topic {name} (RUNFOLD_EVENTS_TOPIC) has cleanup.policy={policy}, so Kafka keeps only the last of the "
            "events that share a key, and the rest are lost unnoticed: set its cleanup.policy to delete"
        )

    def _create(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """Create the topic. If that is refused, try with fewer settings, since hosted services cap some of them."""
        optional = [key for key in (SIZE_LIMIT, _TIMESTAMP_TYPE, _RETENTION_BYTES, _RETENTION_MS) if key in config]
        choices = [left_out for size in range(len(optional) + 1) for left_out in combinations(optional, size)]
        with self._asking(name, ignoring=KafkaError.TOPIC_ALREADY_EXISTS):
            for left_out in choices:
                wanted = NewTopic(name, partitions, config={key: config[key] for key in config if key not in left_out})
                try:
                    self._admin.create_topics([wanted], request_timeout=_NEW_TOPIC_SECONDS)[name].result()
                except KafkaException as refusal:
                    if left_out == choices[-1] or refusal.args[0].code() not in _CONFIG_REFUSED:
                        raise
                    log.warning("Topic %s is asked for again with other settings: %s", name, refusal.args[0].str())
                else:
                    if left_out:
                        log.warning("Topic %s was made with the default %s", name, " and ".join(left_out))
                    return

    def size_limit(self, name: str) -> int | None:
        """Return the most bytes that the topic takes at once, after compression, or None if the broker hides it."""
        limit = self._setting(name, SIZE_LIMIT)
        return None if limit is None else int(limit)

    def _setting(self, name: str, key: str) -> str | None:
        if not self._mock_id:
            with suppress(KafkaException, KeyError):
                topic = ConfigResource(ResourceType.TOPIC, name)
                answers = self._admin.describe_configs([topic], request_timeout=_REQUEST_SECONDS)
                value: str | None = answers[topic].result()[key].value
                return value
        return None

    def describe_size_limit(self, name: str) -> str:
        limit = self.size_limit(name)
        size = "" if limit is None else f", {limit:,} bytes after compression"
        return f"the limit of topic {name}{size}: raise its {SIZE_LIMIT} to {MESSAGE_BYTES}"

    def starts(self, topic: Topic) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def ends(self, topic: Topic) -> dict[int, int]:
        """Return each partition's end, counting open transactions, since committed events may wait behind one."""
        return self._offsets(topic, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def _offsets(self, topic: Topic, which: Any) -> dict[int, int]:
        wanted = {TopicPartition(topic.name, number): which for number in range(topic.partitions)}
        with self._asking(topic.name):
            answers = self._admin.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=_REQUEST_SECONDS
            )
            return {partition.partition: answer.result().offset for partition, answer in answers.items()}

    def members(self, group: str) -> list[Any] | None:
        """List the members of a consumer group, or return None if the broker cannot tell."""
        if self._mock_id:
            return None
        with self._asking(ignoring=KafkaError.GROUP_ID_NOT_FOUND):
            answers = self._admin.describe_consumer_groups([group], request_timeout=_REQUEST_SECONDS)
            return list(answers[group].result().members)
        return []

    def unavailable(self, error: KafkaError, topic: str | None = None) -> Unavailable:
        """Turn a Kafka error into an `Unavailable` whose one-line message names the setting to look at."""
        # A producer that gives up uses an error code of its own, and only quotes the broker's error in its text.
        code = next((one for one in DENIED if KafkaError(one).str() in error.str()), error.code())
        settings = self.settings
        self._admin.poll(0)
        if code in _NO_ANSWER and self._last_failure:
            error = self._last_failure[-1]
            causes = (cause for symptom, cause in _SYMPTOMS.items() if symptom in error.str())
            trouble = f"{next(causes, _CONNECTION_TROUBLE[error.code()])}: {error.str()}"
        elif code == KafkaError.GROUP_AUTHORIZATION_FAILED:
            trouble = f"denies access to group {settings.group_id} (RUNFOLD_GROUP_ID): the login needs Read on it"
        elif code in _NO_ANSWER or topic is None:
            trouble = f"{'did not answer' if code in _NO_ANSWER else 'gave an error'}: {error.str()}"
        else:
            names = {
                settings.changes_topic: "CHANGES",
                settings.rejects_topic: "REJECTS",
                settings.control_topic: "CONTROL",
            }
            role = names.get(topic, "EVENTS")
            which = f"topic {topic} (RUNFOLD_{role}_TOPIC)"
            if code in MISSING:
                trouble = f"has no {which}"
            elif code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
                rights = f"{_TOPIC_RIGHTS[role]} on it, and Create if it does not exist"
                trouble = f"denies access to {which}: the login needs {rights}"
            else:
                trouble = f"gave an error for {which}: {error.str()}"
        message = f"{self._address} {trouble}"
        kind = TopicMissing if code in MISSING else Denied if code in DENIED else Unavailable
        return kind(" ".join(settings.without_secrets(message).split()))

    @contextmanager
    def _asking(self, topic: str | None = None, ignoring: int | None = None) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if error.args[0].code() != ignoring:
                raise self.unavailable(error.args[0], topic) from None
        self._admin.poll(0)  # The client's logs wait in a queue until it is polled.
        self._last_failure.clear()
