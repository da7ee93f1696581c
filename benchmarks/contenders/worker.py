"""`runfold worker` itself, with a consumer that marks the moment of its first event."""

import os
import runpy
import sys

import confluent_kafka

from benchmarks.marks import mark


class MarkingConsumer(confluent_kafka.Consumer):
    def poll(self, *arguments, **options):
        message = super().poll(*arguments, **options)
        self._look_at([] if message is None else [message])
        return message

    def consume(self, *arguments, **options):
        messages = super().consume(*arguments, **options)
        self._look_at(messages)
        return messages

    def _look_at(self, messages):
        # The control topic has a consumer too.
        if any(
            message.error() is None and message.topic() == os.environ["RUNFOLD_EVENTS_TOPIC"] for message in messages
        ):
            mark("first")
            del MarkingConsumer.poll, MarkingConsumer.consume


if __name__ == "__main__":
    confluent_kafka.Consumer = MarkingConsumer
    sys.argv[1:] = ["worker"]
    runpy.run_module("runfold", run_name="__main__")
