"""A job: its current datasets, its versions, and whether it is still in use."""

import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tests.oracle.compare import Opaque
from tests.oracle.events import DELETED, dig, is_streaming, latest, named, named_all, read_name
from tests.oracle.failures import open_failure
from tests.oracle.names import led_to
from tests.oracle.pairs import pairs_of
from tests.oracle.runs import code_version, newest


class Evidence(NamedTuple):
    at: object
    run: object
    inputs: frozenset
    outputs: frozenset
    code_version: object


class Job:
    def __init__(self, world, name):
        self.world, self.name, self.runs = world, name, world.runs_of[name]
        self.events = [event for event in world.events if event.job == name]
        self.job_events = [event for event in self.events if event.run_id is None]
        self.drawn = [run for run in self.runs if not run.is_echo]
        self.evidence = self.find_evidence()
        self.inputs, self.outputs = self.find_datasets()
        self.code_at, _, self.code_version = self.find_code_version()
        self.renamed_to = self.find_rename()

    def find_evidence(self):
        found = []
        for event in self.job_events:
            inputs, outputs = (
                frozenset(self.world.canonical[mention.name] for mention in event.mentions if mention.side == side)
                for side in ("inputs", "outputs")
            )
            found.append(Evidence(event.at, None, inputs, outputs, code_version([event])))
        for run in self.drawn:
            if run.streaming or run.completed:
                at = run.first_seen_at if run.streaming else run.end
                found.append(Evidence(at, run, frozenset(run.inputs), frozenset(run.outputs), run.code_version))
        found = [each for each in found if each.inputs or each.outputs]
        return sorted(found, key=lambda each: (each.at, each.run.id if each.run else ""))

    @cached_property
    def defining_runs(self):
        if not (defining := self.evidence and self.evidence[-1].run):
            return []
        siblings = [run for run in self.drawn if run in defining.siblings and run.completed and not run.streaming]
        return [defining] if defining.streaming else [defining, *siblings]

    @cached_property
    def unfinished(self):
        return newest(
            run for run in self.drawn if not run.streaming and not run.completed and (run.inputs or run.outputs)
        )

    def find_datasets(self):
        sources, other = self.evidence[-1:] + self.defining_runs, self.unfinished
        if other and (not self.evidence or other.first_seen_at > self.evidence[-1].at):
            sources.append(other)
        return {name for each in sources for name in each.inputs}, {name for each in sources for name in each.outputs}

    @cached_property
    def sources(self):
        """Output -> the inputs that feed it."""
        if not self.evidence:
            wirings = [(run.inputs, run.outputs, run.pairs) for run in filter(None, [self.unfinished])]
        elif self.evidence[-1].run:
            wirings = [(run.inputs, run.outputs, run.pairs_by_children() | run.pairs) for run in self.defining_runs]
        else:
            [event] = [event for event in self.job_events if event.at == self.evidence[-1].at]
            wirings = [(self.evidence[-1].inputs, self.evidence[-1].outputs, pairs_of(self.world, [event]))]
        for_all = self.inputs.difference(*(inputs for inputs, outputs, _ in wirings if outputs))
        for_all |= {name for inputs, outputs, _ in wirings if not outputs for name in inputs}
        found = {}
        for output in self.outputs:
            given = [pairs.get(output) for _, outputs, pairs in wirings if output in outputs]
            found[output] = self.inputs if None in given or not given else for_all.union(*given) & self.inputs
        return found

    @cached_property
    def inferred(self):
        runs = self.defining_runs if self.evidence else filter(None, [self.unfinished])
        sides = [side for run in runs for side in (run.inputs, run.outputs)]
        return {
            name
            for side in sides
            for name, mentions in side.items()
            if any("inferred" in one.facets for one in mentions)
        }

    def find_code_version(self):
        given = []
        if run := newest(run for run in self.runs if run.code_version):
            since = [event for event in self.job_events if event.at > run.first_seen_at]
            gone = {name for event in since for name in event.facets if latest(since, name) is None}
            kept = [
                replace(event, facets={name: facet for name, facet in event.facets.items() if name not in gone})
                for event in run.events
            ]
            given.append((run.first_seen_at, run.id, code_version(kept)))
        deciding = "sourceCodeLocation" if latest(self.job_events, "sourceCodeLocation") else "sourceCode"
        given += [
            (event.at, "", code_version(self.job_events)) for event in self.job_events if deciding in event.facets
        ]
        return max((each for each in given if each[2]), key=lambda each: each[:2], default=[None] * 3)

    def find_rename(self):
        renames = [
            event
            for event in self.world.events
            if event.run_id is None
            and (old := dig(event.facets, "runfold_rename", "from"))
            and led_to("job", read_name(old)) == self.name != event.job
        ]
        if not renames:
            return None
        undoing = self.events + [
            event
            for event in self.world.events
            if event.run_id is None and event.job == renames[-1].job and event.facets.get("runfold_rename") is DELETED
        ]
        return None if any(event.at > renames[-1].at for event in undoing) else renames[-1].job

    @cached_property
    def retired(self):
        at = self.world.corrected_at("job", [self.name])
        named_at = [event.at for event in self.events] + [run.first_seen_at for run in self.runs]
        return bool(at and at >= max(named_at)) or self.left_its_dag

    @property
    def left_its_dag(self):
        task = newest(self.runs)
        dag = task and task.task_id and task.caller and task.caller.job
        dag_runs = [run for run in self.world.readable if run.job == dag]
        listings = [
            (event.at, run.first_seen_at, list(tasks), run.discarded)
            for run in dag_runs
            for event in run.events
            if (tasks := dig(event.facets, "airflow_dag", "tasks")) is not None
        ]
        if not listings:
            return False
        _, first_seen_at, task_ids, discarded = max(listings)
        return not discarded and task.task_id not in task_ids and all(event.at < first_seen_at for event in self.events)

    @property
    def current(self):
        return not self.renamed_to and not self.retired

    @property
    def present_name(self):
        return self.world.jobs[self.renamed_to].present_name if self.renamed_to else self.name

    @cached_property
    def open_failure(self):
        return open_failure(self.runs)

    @property
    def not_run(self):
        """Its workflow's open failure never finished it."""
        run = newest(self.runs)
        failure = run and run.task_id and run.caller and self.world.jobs[run.caller.job].open_failure
        if not failure:
            return False
        failed = self.world.runs[failure["run_id"]]
        said = failed.facet("airflowState", "tasksState", run.task_id)
        done_since = run.completed and run.first_seen_at > failed.first_seen_at
        is_undone = not done_since and (said == "upstream_failed" or (said == "skipped" and not run.ended_at))
        return is_undone and failed

    def view(self):
        times, ran = {}, {}
        for each in self.evidence:
            times.setdefault((each.inputs, each.outputs, each.code_version), []).append(each.at)
            events = each.run.events if each.run else [event for event in self.job_events if event.at == each.at]
            ran.setdefault((each.inputs, each.outputs, each.code_version), []).extend(events)
        latest_run, last_runs = newest(self.runs), sorted(self.runs, key=lambda run: (run.first_seen_at, run.id))[-10:]
        return named(self.name) | {
            "type": "STREAMING" if is_streaming(self.events) else "BATCH",
            **self.world.labels.of_job(self.name),
            "description": dig(latest(self.events, "documentation"), "description"),
            "latest_run": latest_run and latest_run.view,
            "open_failure": self.open_failure,
            "retired": self.retired,
            **version(self.inputs, self.outputs, self.code_version),
            "inferred": named_all(self.inferred),
            "made_current_at": self.evidence[-1].at if self.evidence else None,
            "renamed_to": named(self.renamed_to),
            "versions": [
                version(*shape) | {"first_at": at[0], "last_at": at[-1], "sql": sql(ran[shape])}
                for shape, at in times.items()
            ],
            "sql": sql([*self.job_events, *(event for run in last_runs for event in run.events)]),
        }


def sql(events):
    text = dig(latest(sorted(events, key=lambda event: event.at), "sql"), "query")
    return text and re.sub("'[^']*'", "'***'", text)


def version(inputs, outputs, code):
    return {
        "version": Opaque(("job", tuple(sorted(inputs)), tuple(sorted(outputs)), code)),
        "inputs": named_all(inputs),
        "outputs": named_all(outputs),
        "code_version": code,
    }
