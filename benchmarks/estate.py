"""A generated data platform: its workflows, their tasks, and the tables that each task reads and writes."""

import random
from dataclasses import dataclass, field

AIRFLOW, DBT, SPARK = "airflow", "dbt", "spark"
NAMESPACES = {AIRFLOW: "postgres://warehouse:5432", DBT: "snowflake://acme-eu", SPARK: "hive://metastore:9083"}
_AREAS = ("sales", "billing", "stock", "support", "marketing", "people", "shipping", "risk")
_NOUNS = ("orders", "customers", "invoices", "sessions", "refunds", "parcels", "accounts", "campaigns")
_HOT_TABLES = 5


@dataclass(frozen=True)
class Table:
    namespace: str
    name: str
    width: int


@dataclass(eq=False)
class Task:
    name: str
    inputs: list[Table]
    outputs: list[Table]
    mapped: int = 0
    is_test: bool = False


@dataclass(eq=False)
class Workflow:
    producer: str
    name: str
    team: str
    tasks: list[Task] = field(default_factory=list)


class Estate:
    """Exactly `jobs` jobs, workflows included, and two tables for each job.

    A few tables are hot: five that a tenth of the tasks read, and five logs that a fiftieth of them write.
    """

    def __init__(self, jobs, seed):
        self._random = random.Random(seed)
        self.tables = []
        self.workflows = []
        self._written = []
        hot = min(_HOT_TABLES, jobs // 20 + 1)
        self._hot_inputs = [self._table(AIRFLOW, "reference") for _ in range(hot)]
        self._hot_outputs = [self._table(AIRFLOW, "audit") for _ in range(hot)]
        left = jobs
        while left:
            left -= 1 + len(self._workflow(left - 1).tasks)
        self._connect_the_rest(2 * jobs)

    def _table(self, producer, area):
        name = f"analytics.{area}.{self._random.choice(_NOUNS)}_{len(self.tables)}"
        self.tables.append(Table(NAMESPACES[producer], name, min(40, 2 + int(self._random.lognormvariate(0.5, 0.8)))))
        return self.tables[-1]

    def _workflow(self, most_tasks):
        draw = self._random
        producer = draw.choices((AIRFLOW, DBT, SPARK), (45, 20, 35))[0]
        team = draw.choice(_AREAS)
        workflow = Workflow(producer, f"{team}_{draw.choice(_NOUNS)}_{len(self.workflows)}", team)
        typical = {AIRFLOW: 1.8, DBT: 2.0, SPARK: 1.1}[producer]
        size = min(most_tasks, 300, 1 + int(draw.lognormvariate(typical, 1)))
        own = []
        for number in range(size):
            workflow.tasks.append(self._task(workflow, number, own))
        self._written += own
        self.workflows.append(workflow)
        return workflow

    def _task(self, workflow, number, own):
        draw = self._random
        name = f"{draw.choice(('load', 'clean', 'join', 'score'))}_{draw.choice(_NOUNS)}_{number}"
        if workflow.producer == DBT and own and draw.random() < 0.25:
            return Task(name, [own[-1]], [], is_test=True)
        task = Task(name, [], [self._table(workflow.producer, workflow.team)])
        if own and draw.random() < 0.5:
            task.inputs.append(draw.choice(own))
        elif self._written and draw.random() < 0.3:
            task.inputs.append(draw.choice(self._written))
        own.append(task.outputs[0])
        if draw.random() < 0.1:
            task.inputs.append(draw.choice(self._hot_inputs))
        if draw.random() < 0.02:
            task.outputs.append(draw.choice(self._hot_outputs))
        if workflow.producer == AIRFLOW and draw.random() < 0.04:
            task.mapped = draw.randint(2, 8)
        return task

    def _connect_the_rest(self, tables):
        writers = [(flow, task) for flow in self.workflows for task in flow.tasks if not task.is_test]
        for table, (_, task) in zip(self._hot_inputs, writers, strict=False):
            if table not in task.inputs:
                task.outputs.append(table)
        while len(self.tables) < tables:
            workflow, task = self._random.choice(writers)
            task.inputs.append(self._table(workflow.producer, "raw"))
