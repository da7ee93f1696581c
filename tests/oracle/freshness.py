"""Writes, and what has changed since each."""

from functools import cached_property

from tests.oracle.events import EPOCH, dig, latest, materialized, named
from tests.oracle.runs import row_count


def partitions_of(mentions):
    """Those that the latest `subset` facet names; empty means the whole dataset."""
    subset = latest(mentions, "subset")
    condition = dig(subset, "outputCondition") or dig(subset, "inputCondition")
    return {
        each.get("identifier") or "/".join(f"{key}={value}" for key, value in sorted(each["dimensions"].items()))
        for each in dig(condition, "partitions") or []
    }


def version_of(mentions):
    return dig(latest(mentions, "version"), "datasetVersion")


def all_writes(world):
    """Canonical name -> its writes, oldest first."""
    writes = [
        Write(world, name, run.wrote_at, run, mentions)
        for run in world.runs.values()
        if run.wrote_at
        for name, mentions in run.outputs.items()
    ]
    for mention in world.mentions:
        if mention.side == "dataset" and (latest([mention], "version") or latest([mention], "lifecycleStateChange")):
            writes.append(Write(world, world.canonical[mention.name], mention.at, None, [mention]))
    grouped = {name: [] for name in world.canonical.values()}
    for write in sorted(writes, key=lambda write: (write.at, write.run.id if write.run else "")):
        grouped[write.dataset].append(write)
    return grouped


def last_write(world, dataset, partition=None, leaving_out=()):
    for write in reversed(world.writes[dataset]):
        covers = partition is None or not write.partitions or partition in write.partitions
        if covers and write.run not in leaving_out:
            return write
    return None


class Write:
    def __init__(self, world, dataset, at, run, mentions):
        self.world, self.dataset, self.at, self.run, self.mentions = world, dataset, at, run, mentions
        self.partitions, self.version = partitions_of(mentions), version_of(mentions)
        self.is_view = materialized(world.mentions_of[dataset]) == "view"
        self.drops = dig(latest(mentions, "lifecycleStateChange"), "lifecycleStateChange") == "DROP"
        self.inputs = run.inputs if run else {}

    def sources(self, name, leaving_out=()):
        """The last writes of what its run read of one input."""
        partitions = partitions_of(self.inputs[name]) or [None]
        return [write for each in partitions if (write := last_write(self.world, name, each, leaving_out))]

    def data_time(self, leaving_out=(), through=()):
        """When its data was written: a view has none of its own. EPOCH if all that it reads is left out or circular."""
        if not self.is_view:
            return self.at
        through = {*through, self.dataset}
        written = [name for name in self.inputs if self.world.writes[name]]
        below = [name not in through and last_write(self.world, name, None, leaving_out) for name in written]
        return max((write.data_time(leaving_out, through) if write else EPOCH for write in below), default=self.at)

    @cached_property
    def code_changed(self):
        if not self.run:
            return False
        current = self.world.jobs[self.run.job].code_version
        return None not in (current, self.run.code_version) and current != self.run.code_version

    @cached_property
    def moved_inputs(self):
        run = self.run
        if not run or self.is_view or (run.streaming and run.state == "RUNNING"):
            return set()
        return {
            name
            for name, mentions in run.inputs.items()
            if name not in run.outputs
            for write in self.sources(name, run.line)
            if write.data_time(run.line) > (run.started_at or run.ended_at)
            and (write.version is None or write.version != version_of(mentions))
        }

    @cached_property
    def just_upstream(self):
        return [write for name in self.inputs if name != self.dataset for write in self.sources(name)]

    @cached_property
    def causes(self):
        upstream, queue = set(), [self]
        while queue:
            fresh = set(queue.pop().just_upstream) - upstream
            upstream |= fresh
            queue += fresh
        others = [write for write in upstream if write.dataset != self.dataset]
        causes = {
            "code_changed": {self.run.job} if self.code_changed else set(),
            "upstream_behind": {write.dataset for write in others if write.moved_inputs},
            "upstream_code_changed": {write.dataset for write in others if write.code_changed},
            "upstream_data_changed": self.moved_inputs,
        }
        return {change: names for change, names in causes.items() if names}

    @property
    def partial(self):
        siblings = self.run.same_job_siblings if self.run else []
        return any(run.state == "FAILED" and not run.retried and self.dataset in run.outputs for run in siblings)

    def view(self):
        return {
            "at": self.at,
            "run_id": self.run and self.run.id,
            "job": self.run and named(self.run.job),
            "row_count": row_count(self.mentions),
            "version": self.version,
            "partial": self.partial,
        }
