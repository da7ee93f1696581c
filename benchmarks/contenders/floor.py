"""The least that a consumer could do: read as the worker reads, parse each event with orjson, and keep nothing."""

import sys

import orjson
from confluent_kafka import Consumer

from benchmarks.marks import mark
from runfold.kafka.config import consumer_config
from runfold.settings import Settings


def consumer_like_a_workers(address, topic, group):
    config = consumer_config(Settings(kafka_bootstrap_servers=address, group_id=group))
    consumer = Consumer(config | {"auto.offset.reset": "earliest", "enable.partition.eof": False})
    consumer.subscribe([topic])
    return consumer


def at_hand(consumer):
    """Wait for one message, and take those that came with it."""
    first = consumer.poll(1)
    return [] if first is None else [first, *consumer.consume(500, 0)]


def main(address, topic, group, count):
    consumer, parsed = consumer_like_a_workers(address, topic, group), 0
    while parsed < int(count):
        messages = at_hand(consumer)
        if messages and not parsed:
            mark("first")
        for message in messages:
            orjson.loads(message.value())
        parsed += len(messages)
    mark("last")
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
