"""The events that Airflow and Spark send, in the shapes that they were recorded in."""

import uuid
from datetime import UTC, datetime, timedelta

TABLES = "file"
FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)


def path(table):
    return f"/warehouse/shop.db/{table}"


def dataset(table, change=None, **facets):
    if change:
        facets["lifecycleStateChange"] = {"lifecycleStateChange": change}
    return {"namespace": TABLES, "name": path(table), "facets": facets}


def only(partition, named, side):
    """A dataset narrowed to a partition. `side` is `input` or `output`."""
    if partition is None:
        return named
    condition = {"type": "location", "locations": [f"{named['name']}/{partition}"]}
    return named | {f"{side}Facets": {"subset": {f"{side}Condition": condition}}}


class Wire:
    """The clock, and the events that are not yet delivered. No two things happen at the same instant."""

    def __init__(self, chance):
        self.chance = chance
        self.today = self.now = FIRST_DAY
        self.events = []

    def tick(self):
        self.now += timedelta(milliseconds=self.chance.randrange(1, 10_000))
        return self.now

    def send(self, event):
        self.events.append({"eventTime": self.tick().isoformat(), **event})


class Run:
    def __init__(self, wire, job, kind, parent=None, inputs=(), outputs=(), sql=None, facets=None):
        self.wire, self.job = wire, job
        self.id = str(uuid.UUID(int=wire.chance.getrandbits(128), version=4))
        self.datasets = {"inputs": list(inputs), "outputs": list(outputs)}
        self.facets = dict(facets or {})
        if parent:
            self.facets["parent"] = {"run": {"runId": parent.id}, "job": parent.named()}
        self.job_facets = {"jobType": {"processingType": "BATCH", "integration": job[0].upper(), "jobType": kind}}
        if sql:
            self.job_facets["sql"] = {"query": sql}

    def named(self):
        return {"namespace": self.job[0], "name": self.job[1]}

    def send(self, *event_types, with_datasets=True, **facets):
        for event_type in event_types:
            self.wire.send(
                {
                    "eventType": event_type,
                    "run": {"runId": self.id, "facets": self.facets | facets},
                    "job": self.named() | {"facets": self.job_facets},
                    **(self.datasets if with_datasets else {}),
                }
            )
        return self


class DagRun(Run):
    def __init__(self, wire, dag, task_ids, backfill_of=None):
        period = (backfill_of or wire.today).isoformat()
        run_type = "backfill" if backfill_of else "scheduled"
        self.details = {"run_id": f"{run_type}__{wire.tick().isoformat()}", "run_type": run_type, "clear_number": 0}
        self.period = {"nominalTime": {"nominalStartTime": period, "nominalEndTime": period}}
        self.states = dict.fromkeys(task_ids, "upstream_failed")
        super().__init__(
            wire, ("airflow", dag), "DAG", facets=self.period | {"airflowDagRun": {"dagRun": self.details}}
        )
        self.job_facets["airflow"] = {"tasks": {task_id: {} for task_id in task_ids}}
        self.send("START")

    def task(self, task_id, attempt=1, retries=0, map_index=-1, **described):
        airflow = {
            "dagRun": self.details,
            "task": {"task_id": task_id, "retries": retries},
            "taskInstance": {"try_number": attempt, "map_index": map_index},
        }
        job = ("airflow", f"{self.job[1]}.{task_id}")
        return Run(self.wire, job, "TASK", self, facets=self.period | {"airflow": airflow}, **described)

    def run_task(self, task_id, **described):
        self.task(task_id, **described).send("START", "COMPLETE")
        self.states[task_id] = "success"

    def end(self, has_cleanup=False):
        """A last task that runs whatever happened makes the DAG run a success."""
        failed = "failed" in self.states.values() and not has_cleanup
        self.send("FAIL" if failed else "COMPLETE", airflowState={"tasksState": self.states})


class Application(Run):
    def __init__(self, wire, name, parent=None):
        super().__init__(wire, ("spark", name), "APPLICATION", parent)
        self.send("START")

    def query(self, node, **described):
        return Run(self.wire, ("spark", f"{self.job[1]}.{node}"), "SQL_JOB", self, **described)

    def command(self, node, outputs, **described):
        """Spark reports a command twice."""
        self.query(node, outputs=outputs, **described).send("START", "COMPLETE")
        self.query("command_result", outputs=outputs, sql=described.get("sql")).send("COMPLETE")
