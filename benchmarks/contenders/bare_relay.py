"""The least delay between two topics: for each event, send on its first header at once, unread."""

import sys

from confluent_kafka import Producer

from benchmarks.contenders.floor import at_hand, consumer_like_a_workers
from runfold.kafka.config import producer_config
from runfold.settings import Settings


def main(address, source, group, target):
    consumer = consumer_like_a_workers(address, source, group)
    producer = Producer(producer_config(Settings(kafka_bootstrap_servers=address)) | {"linger.ms": 0})
    while True:
        for message in at_hand(consumer):
            producer.produce(target, message.headers()[0][1], message.key())
        producer.poll(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
