"""The pen that stories write events with: a clock, a cast of names, and random facets."""

import random
import uuid
from datetime import timedelta, timezone

from tests.oracle.events import EPOCH, SHAPES
from tests.oracle.policies import AT

ODD_NAMES = ["a:b/c", "{x} y", "naïve 🦆", 'q"\\|', "tab\tline\n", "nul\x00", "", "a", "a b", "\uffee", "*"]
DAYS = ["dt=2026-03-01", "dt=2026-03-02"]
BREAKABLE = {
    "run": ["airflow", "airflowState", "errorMessage", "nominalTime", "parent", "runfold_inventory", "runfold_journal"],
    "job": ["documentation", "jobType", "ownership", "sourceCodeLocation"],
    "dataset": ["schema", "symlinks"],
}


def name(namespace, text):
    return {"namespace": namespace, "name": text}


def link(run_id, job, root=None):
    """A parent facet; `root` is another."""
    return {"run": {"runId": run_id}, "job": job} | ({"root": root} if root else {})


def saying(change, **more):
    return {"lifecycleStateChange": {"lifecycleStateChange": change, **more}}


def partitions(side, ids):
    return {"subset": {side: {"type": "partition", "partitions": [{"identifier": each} for each in ids]}}}


class Script(random.Random):
    def __new__(cls, *_):
        return super().__new__(cls)

    def __init__(self, seed, prefix, ties):
        super().__init__(seed)
        self.prefix, self.ties, self.events, self.used, self.run_count = prefix, ties, [], set(), 0
        self.opening = AT - timedelta(hours=self.randint(5, 36))
        self.now = self.opening
        self.jobs = [name(f"{prefix}-jobs", text) for text in ("j0", "j1", "j2", "j3", self.choice(ODD_NAMES) + "!")]
        self.datasets = [name(f"{prefix}-lake", f"t{number}") for number in range(4)] + [
            name(f"s3://{prefix}", "daily/x"),
            name(f"abfss://box@{prefix}", self.choice(ODD_NAMES) + "."),
            name(f"postgres://{prefix}:5432", "orders"),
        ]
        self.cast = []
        """(run id, job) of the runs that may be named as a parent."""
        self.richness = self.choice([0.05, 0.15, 0.3])
        self.link_rate = self.choice([0, 0, 0.04, 0.1])
        self.partition_rate = self.choice([0, 0.2, 0.7])

    def chance(self, odds):
        return self.random() < odds

    def some(self, items, most):
        return self.sample(items, self.randint(0, min(most, len(items))))

    def table(self):
        """One of a few datasets, so that stories meet."""
        return self.choice(self.datasets[1:4])

    def period(self, day):
        start = f"2026-03-{day:02}"
        return {"nominalTime": {"nominalStartTime": self.choice([start, start + "T00:00:00Z"])}}

    def run_id(self):
        self.run_count += 1
        text = f"{self.prefix}/{self.choice('rz:é')}{self.run_count}"
        return str(uuid.uuid5(uuid.NAMESPACE_URL, text)) if self.chance(0.15) else text

    def rewind(self):
        """Starts a story anywhere in the history, so that stories overlap."""
        self.now = self.opening + timedelta(minutes=self.randint(0, 3 if self.ties else 120))

    def tick(self):
        if self.ties:
            self.now += timedelta(minutes=self.choice([0, 0, 0, 1]))
            return self.now
        self.now = self.now.replace(microsecond=0) + timedelta(seconds=self.randint(-60, 300))
        self.now += timedelta(microseconds=self.choice([0, 0, 250_000, 123_456, 999_999]))
        while self.now in self.used:
            self.now += timedelta(microseconds=1)
        self.used.add(self.now)
        return self.now

    def later_by_hours(self, *options):
        """The next instant or so much after it, yet before AT. The clock stays behind."""
        at = self.tick()
        return at + timedelta(hours=self.choice([each for each in options if at + timedelta(hours=each) < AT] or [0]))

    def spell(self, at):
        plain = at.replace(tzinfo=None).isoformat(timespec="microseconds")
        if self.chance(0.7):
            return plain + "Z"
        spellings = [plain, plain + "999Z", plain.replace("T", " ") + "+00:00", plain + "Z[Europe/London]"]
        spellings.append(at.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat())
        if at.microsecond % 1000 == 0:
            spellings.append((at - EPOCH) // timedelta(milliseconds=1 if at.microsecond else 1000))
        return self.choice(spellings)

    def emit(self, at=None, **event):
        self.events.append({"eventTime": self.spell(at or self.tick()), **event})

    def run_event(self, kind, run_id, job, run=None, facets=None, inputs=(), outputs=(), at=None):
        if self.prefix not in run_id and self.chance(0.3):
            run_id = run_id.upper()
        self.emit(
            at,
            eventType=None if kind == "OTHER" and self.chance(0.5) else kind.lower() if self.chance(0.1) else kind,
            run={"runId": run_id, "facets": run or {}},
            job=job | {"facets": facets or None},
            inputs=list(inputs),
            outputs=list(outputs),
        )

    def lifetime(self):
        """The event types of one run."""
        ordinary = [["START", "COMPLETE"]] * 8 + [["COMPLETE"], ["START"], ["START", "FAIL"], ["START", "ABORT"]]
        heartbeats = ["START", "RUNNING", "RUNNING", "OTHER", "COMPLETE"]
        anything = self.choices(["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"], k=self.randint(1, 4))
        return self.choice([*ordinary, heartbeats, ["START", "COMPLETE", "FAIL"], anything, anything, anything])

    def pick(self, odds, where=None, **makers):
        """Each facet with the given odds; sometimes deleted or of the wrong shape instead."""
        facets = {facet: make() for facet, make in makers.items() if self.chance(odds)}
        if where in ("job", "dataset"):
            facets |= {facet: {"_deleted": True} for facet in facets if self.chance(0.12)}
        if where and self.chance(0.02):
            facet = self.choice(BREAKABLE[where])
            facets[facet] = self.choice(["text", [1], {SHAPES[facet][0]: True}])
        return facets

    def ownership(self):
        return {"owners": [{"name": owner} for owner in self.some(["ann", "bo", "team:data"], 2)]}

    def documentation(self):
        return {"description": self.choice(["Orders", "<b>bold</b>", "Zahlen 🦆"])}

    def code(self):
        if self.chance(0.8):
            return self.pick(
                0.6, "job", sourceCodeLocation=lambda: {"type": "git", "version": self.choice(["v1", "v2"])}
            )
        return {"sourceCode": {"language": "python", "sourceCode": self.choice(["print(1)", "print(2)"])}}

    def job_facets(self):
        return self.pick(self.richness, "job", ownership=self.ownership, documentation=self.documentation)

    def run_facets(self):
        def user():
            return self.choice(["ann", "bo", "svc"])

        return self.pick(
            self.richness / 2,
            "run",
            errorMessage=lambda: {
                "message": self.choice(["boom", "no pg://u:pw@db?token=abc", "é" * 2100]),
                "stackTrace": "Traceback (most recent call last):\n  connect(password='pw')\nValueError: boom",
            },
            tags=lambda: {"tags": [{"key": self.choice(["run_as", "team"]), "value": user()}]},
            spark_applicationDetails=lambda: {"userName": user()},
            hive_session=lambda: {"username": user()},
            nominalTime=lambda: {
                "nominalStartTime": f"2026-03-0{self.randint(1, 3)}T00:00:00Z",
                "nominalEndTime": self.choice([None, "2026-03-04T01:00:00+01:00"]),
            },
            extractionError=lambda: {"totalTasks": 2, "failedTasks": 1, "errors": [{"errorMessage": "no parser"}]},
            unlisted=lambda: {"secret": "hunter2"},
        )

    def assertions(self):
        def assertion(text):
            return {
                "name": text,
                "assertion": "not_null",
                "column": self.choice(["id", None]),
                "severity": self.choice(["warn", "error", None]),
                "success": self.chance(0.5),
                "expected": self.choice(["0", None]),
                "actual": self.choice(["1", "9" * 210, None, None]),
            }

        return {"assertions": [assertion(text) for text in self.some(["has_id", "unique", None], 2)]}

    def expectations(self):
        return {"assertions": [{"expectationType": "expect_rows", "column": "id", "success": self.chance(0.5)}]}

    def schema(self):
        fields = [{"name": text, "type": self.choice(["int", None])} for text in self.some("cba", 3)]
        return {"fields": fields + self.some([{"name": "home", "type": "struct", "fields": fields}], 1)}

    def symlinks(self):
        spare = [name(f"hive://{self.prefix}", f"db.t{number}") for number in range(3)]
        targets = self.sample(spare * 2 + self.datasets, self.randint(1, 2))
        return {"identifiers": [target | {"type": self.choice(["TABLE", "LOCATION", "VIEW"])} for target in targets]}

    def dataset_facets(self):
        kinds = [{"datasetType": "VIEW"}, {"datasetType": "VIEW", "subType": "MATERIALIZED"}, {"datasetType": "TABLE"}]
        rare = self.pick(self.link_rate, "dataset", symlinks=self.symlinks) | self.pick(
            self.richness / 4, datasetType=lambda: self.choice(kinds), greatExpectations_assertions=self.expectations
        )
        return rare | self.pick(
            self.richness,
            "dataset",
            schema=self.schema,
            ownership=self.ownership,
            documentation=self.documentation,
            dataQualityAssertions=self.assertions,
        )

    def write_facets(self, odds):
        change = self.choice(["DROP", "OVERWRITE", "OVERWRITE", "CREATE", "ALTER", "TRUNCATE"])
        version = self.pick(odds, version=lambda: {"datasetVersion": self.choice("12")})
        return version | (saying(change) if self.chance(odds / 2) else {})

    def subset(self, field):
        if not self.chance(self.partition_rate):
            return {}
        if self.chance(0.1):
            return {"subset": {field: {"type": "location", "locations": ["/tmp/x"]}}}
        choices = [{"identifier": DAYS[0], "dimensions": {}}, {"identifier": DAYS[1]}]
        choices.append({"dimensions": {"y": 2026, "m": "03"}})
        return {"subset": {field: {"type": "partition", "partitions": self.sample(choices, self.randint(1, 2))}}}

    def dress(self, inputs, outputs):
        """One event's datasets. Any two may be aliases, so they never disagree: the winner would be unspecified."""
        read = {"facets": self.write_facets(0.25), "inputFacets": self.subset("inputCondition")}
        read["facets"].pop("lifecycleStateChange", None)
        statistics = self.pick(0.4, outputStatistics=lambda: {"rowCount": self.choice([0, 1, 2, 3.0, "3"])})
        wrote = {"facets": self.write_facets(0.25), "outputFacets": self.subset("outputCondition") | statistics}
        inputs, outputs = [each | read for each in inputs], [each | wrote for each in outputs]
        for each in inputs + outputs:
            each["namespace"] = each["namespace"].replace(
                "postgres://", self.choice(["postgres://", "postgres://u:pw@"])
            )
        if inputs or outputs:
            described = self.choice(inputs + outputs)
            described["facets"] = described["facets"] | self.dataset_facets()
        return {"inputs": inputs, "outputs": outputs}

    def wiring(self):
        """(inputs, outputs) that mostly flow one way through the datasets, and sometimes close a cycle."""
        if self.chance(0.25):
            return self.some(self.datasets, 2), self.some(self.datasets, 2)
        cut = self.randint(1, len(self.datasets) - 1)
        return self.sample(self.datasets[max(0, cut - 2) : cut], 1) + self.some(self.datasets[:cut], 1), [
            self.datasets[cut]
        ]


def untied(events):
    """Less those of a photo finish, where the winner between two facets would be unspecified."""
    return [event for event in events if not event.get("job", {}).get("name", "").startswith("tie")]
