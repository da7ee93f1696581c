"""Each workflow's failure rate in the current hour, in a windowed Faust table.

RUNFOLD_KAFKA_BOOTSTRAP_SERVERS=localhost:9092 python examples/failure_rate.py worker --without-web
"""

from datetime import timedelta

import faust
from confluent_kafka.admin import AdminClient

from runfold.faust import Change, changes_topic, each_change
from runfold.settings import Settings

settings = Settings()
app = faust.App(
    f"{settings.group_id}-failure-rate",
    broker=[f"kafka://{server}" for server in settings.kafka_bootstrap_servers.split(",")],
    web_bind="127.0.0.1",  # Its worker command serves on every interface otherwise, with no authentication.
    topic_disable_leader=True,
)

# A workflow's changes share a partition, so the table needs no group_by, only as many partitions as the topic.
topics = AdminClient(settings.kafka_config()).list_topics(timeout=30).topics
partitions = len(topics[settings.changes_topic].partitions)
outcomes = app.Table("outcomes", default=dict, partitions=partitions).tumbling(
    timedelta(hours=1), expires=timedelta(days=1)
)


@app.agent(changes_topic(app))
@each_change(type=["workflow.snapshot"], state=["COMPLETED", "ABORTED", "FAILED"])
async def failure_rate(change: Change):
    workflow = f"{change.subject.namespace}/{change.subject.name}"
    # By run, not a count: a run announced again, or one that turns out to have failed, still counts once.
    runs = outcomes[workflow].current() | {change.to.run_id: change.to.outcome or change.to.state.lower()}
    outcomes[workflow] = runs
    failed = sum(outcome in ("failed", "partly_failed") for outcome in runs.values())
    print(f"{workflow!r}: {failed} of {len(runs)} failed ({failed / len(runs):.0%})")


if __name__ == "__main__":
    app.main()
