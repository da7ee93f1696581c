"""The servers of one epoch, and the settings that lead to them."""

import uuid
from typing import NamedTuple

from runfold.settings import Settings
from tests.faults.traffic import retention
from tests.support.kafka_server import KafkaServer
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer

_DISK_MEBIBYTES = 512


class Servers(NamedTuple):
    settings: Settings
    kafka: KafkaServer
    redis: RedisServer
    postgres: PostgresServer | None


def start_servers(stack, kafka, setup):
    """`stack` ends them. Only Kafka is shared, since one epoch is verified while the next strikes."""
    redis = stack.enter_context(RedisServer())
    postgres = stack.enter_context(PostgresServer(_DISK_MEBIBYTES)) if setup.archive else None
    name = f"faults-{uuid.uuid4().hex[:8]}"
    settings = Settings(
        redis_url=redis.url,
        redis_prefix=name,
        archive_url=postgres and postgres.url,
        archive_after="1s",
        retention=retention() if setup.retention else None,
        kafka_bootstrap_servers=kafka.address,
        group_id=name,
        **{f"{kind}_topic": f"{name}.{kind}" for kind in ("events", "changes", "rejects", "control")},
    )
    return Servers(settings, kafka, redis, postgres)
