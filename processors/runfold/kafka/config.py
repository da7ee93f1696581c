"""Client configurations: Runfold's defaults, then the user's properties, then the settings that the guarantees need."""

import logging
import re
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from runfold.errors import InvalidInput, Unavailable
from runfold.events.decoding import MAX_EVENT_BYTES
from runfold.kafka.msk import IamLogin
from runfold.settings import KAFKA_PREFIX, Settings

Client = TypeVar("Client")
Config = dict[str, Any]


class _Noise(logging.Filter):
    """Quiets librdkafka's log, by dropping harmless warnings and limiting failed connections to one in ten seconds.

    Every client is given all the user's properties, and would otherwise warn about those that it ignores.
    """

    _failed_at = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("FAIL "):
            if record.created - self._failed_at < 10:
                return False
            self._failed_at = record.created
        return not re.search("will be ignored by this|gapless.guarantee is experimental", message)


_log = logging.getLogger("librdkafka")
_log.addHandler(logging.NullHandler())
_log.addFilter(_Noise())

_COMMON = {"client.id": "runfold", "socket.keepalive.enable": True, "reconnect.backoff.max.ms": 2_000}
_PRODUCER = {
    "linger.ms": 1,
    "message.timeout.ms": 15_000,
    "topic.metadata.propagation.max.ms": 5_000,
    "allow.auto.create.topics": False,
}
_PRODUCER_FIXED = {
    "acks": "all",
    "enable.idempotence": "true",
    "message.max.bytes": str(2 * MAX_EVENT_BYTES),  # This is high, so that the topic's own limit decides.
}
# Snappy compresses by at most 22 times, which bounds the memory that one fetch takes in a worker. Under zstd, a
# megabyte of repetitive events can swell to gigabytes.
_COMPRESSED = {"compression.codec": "snappy"}
_CONSUMER = {
    # This is also how long a rebalance waits for a member that never rejoins. The default of five minutes would be an
    # outage.
    "max.poll.interval.ms": 60_000,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 8 * 1024,
    "fetch.max.bytes": 1024 * 1024,  # This counts compressed bytes, and events can swell twentyfold.
    "receive.message.max.bytes": 16 * MAX_EVENT_BYTES,  # An oversized event must arrive to be rejected.
    "topic.metadata.refresh.interval.ms": 5_000,  # This sets how soon a new partition is read.
}
_CLASSIC_GROUP = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 500}
_CONSUMER_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",  # A silent jump would hide expired records.
    "enable.partition.eof": "true",  # The end-of-partition event gives the offset past any transaction markers.
}
# The strategy is not cooperative-sticky, because librdkafka 2.16 ignores every later rebalance if partitions are added
# during a cooperative revoke. A worker keeps no state for a partition, so it loses little by giving them all up.
_EAGER = {"partition.assignment.strategy": "roundrobin"}
_IAM: Config = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_FIXED = _PRODUCER_FIXED | _CONSUMER_FIXED | _EAGER
_NOT_FOR_USERS = {
    "request.required.acks",
    "auto.commit.enable",
    "delivery.report.only.error",
    "transactional.id",
    *_FIXED,
}


def variable_of(name: str) -> str:
    return KAFKA_PREFIX + name.upper().replace(".", "_")


def admin_config(settings: Settings) -> Config:
    """Return the admin client's configuration. The client logs only when debugging, since its failures are raised."""
    users = _users(settings)
    return _COMMON | ({} if "debug" in users else {"log_level": 0}) | users


def producer_config(settings: Settings) -> Config:
    return _COMMON | _PRODUCER | _users(settings) | _PRODUCER_FIXED


def publisher_config(settings: Settings) -> Config:
    """Return the producer configuration with compression, which is used for everything but changes.

    Changes are small and go uncompressed, so that a subscriber's client needs no codec.
    """
    return _COMPRESSED | producer_config(settings)


def broker_assigns(config: Config) -> bool:
    """Return whether the newer group protocol is in use, where the broker sets the timing and assigns incrementally."""
    return config.get("group.protocol") == "consumer"


def consumer_config(settings: Settings) -> Config:
    users = _users(settings)
    group = {} if broker_assigns(users) else _CLASSIC_GROUP | _EAGER
    return _COMMON | _CONSUMER | group | users | _CONSUMER_FIXED | {"group.id": settings.group_id}


def create(kind: Callable[[Config], Client], config: Config) -> Client:
    """Make a client that logs through `logging`. A wrong property raises `InvalidInput`, with its value hidden."""
    if isinstance(login := config.get("oauth_cb"), IamLogin):
        login.sign()  # The client would wait ten seconds for a token, and not say why it got none.
    try:
        return kind(config | {"logger": _log})
    except KafkaException as error:
        if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:
            raise Unavailable(f"Cannot sign in to Kafka: {error.args[0].str()}") from None
        reason = error.args[0].str()
    except (TypeError, ValueError) as error:
        reason = str(error)
    if unknown := re.match(r'No such configuration property: "(.*)"', reason):
        raise InvalidInput(f"{variable_of(unknown[1])} is not a Runfold setting or a librdkafka property")
    # GSSAPI is the default mechanism, but the wheels are built without it.
    if "No provider for SASL mechanism GSSAPI" in reason:
        raise InvalidInput(f"Set {variable_of('sasl.mechanism')} to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
    for value in sorted((value for value in config.values() if value and isinstance(value, str)), key=len)[::-1]:
        reason = re.sub(rf"(?<![\w.]){re.escape(value)}(?![\w.])", "***", reason)
    raise InvalidInput(f"A {KAFKA_PREFIX}* setting is wrong: {' '.join(reason.split())}")


def _users(settings: Settings) -> Config:
    properties: Config = settings.kafka_config()
    if "group.id" in properties:
        raise InvalidInput(f"{variable_of('group.id')} is not used: set RUNFOLD_GROUP_ID")
    for name in sorted(_NOT_FOR_USERS & properties.keys()):
        if properties.pop(name).lower() != _FIXED.get(name):
            raise InvalidInput(f"{variable_of(name)} cannot be changed, or events could be lost: unset it")
    if settings.msk_region is None:
        return properties
    for name in ("sasl.mechanism", "sasl.mechanisms"):
        if properties.get(name, "OAUTHBEARER") != "OAUTHBEARER":
            raise InvalidInput(f"RUNFOLD_MSK_REGION signs in with IAM: unset it, or {variable_of(name)}")
    return _IAM | properties | {"oauth_cb": IamLogin(settings.msk_region)}
