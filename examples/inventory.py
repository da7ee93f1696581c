"""Report the tables that a crawler found, through Kafka, with openlineage-python. A `runfold worker` folds them.

RUNFOLD_KAFKA_BOOTSTRAP_SERVERS=localhost:9092 python examples/inventory.py 50000
runfold inventory catalog crawler tables
"""

import sys
import uuid
from datetime import UTC, datetime

from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, Run, RunEvent, RunState

from runfold.emit import inventory_events
from runfold.settings import Settings


def crawl(count):
    for number in range(count):
        yield f"sales.table_{number:06}", {"migrated": number % 3 == 0, "owner": None, "comment": "für später"}


def main(count):
    settings = Settings()
    if not settings.kafka_bootstrap_servers:
        sys.exit("This example publishes to Kafka: set RUNFOLD_KAFKA_BOOTSTRAP_SERVERS")
    transport = {"type": "kafka", "topic": settings.events_topic, "config": settings.kafka_config()}
    client = OpenLineageClient(config={"transport": transport})
    run, job = Run(runId=str(uuid.uuid4())), Job(namespace="catalog", name="crawler")

    def event(state):
        return RunEvent(eventType=state, eventTime=datetime.now(UTC).isoformat(), run=run, job=job)

    client.emit(event(RunState.START))
    for part in inventory_events(event(RunState.RUNNING), "tables", crawl(count)):
        client.emit(part)
    client.emit(event(RunState.COMPLETE))
    client.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
