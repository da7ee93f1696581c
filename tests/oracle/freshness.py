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


def in_order(writes):
    return sorted(writes, key=lambda write: (write.at, write.run.id if write.run else ""))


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
    for write in in_order(writes):
        grouped[write.dataset].append(write)
    return grouped


def last_write(world, dataset, partition=None, leaving_out=()):
    for write in reversed(world.writes[dataset]):
        covers = partition is None or write.whole or partition in write.partitions
        if covers and write.run not in leaving_out:
            return write
    return None


class Write:
    def __init__(self, world, dataset, at, run, mentions):
        self.world, self.dataset, self.at, self.run, self.mentions = world, dataset, at, run, mentions
        # A run may list the dataset under several aliases, each with a subset of its own.
        subsets = [partitions_of([each for each in mentions if each.name == alias.name]) for alias in mentions]
        self.partitions, self.whole = set().union(*subsets), not all(subsets)
        self.version = version_of(mentions)
        self.is_view = materialized(world.mentions_of[dataset]) == "view"
        self.drops = dig(latest(mentions, "lifecycleStateChange"), "lifecycleStateChange") == "DROP"
        self.inputs = run.inputs if run else {}

    def sources(self, name, leaving_out=()):
        """The last writes of what its run read of one input."""
        partitions = partitions_of(self.inputs[name]) or [None]
        return [write for each in partitions if (write := last_write(self.world, name, each, leaving_out))]

    def data_time(self, leaving_out=()):
        """When its data was written. A view has none of its own, unless nothing under it was written."""
        if not self.is_view:
            return self.at
        times = [write.at if write else EPOCH for write in self.under(leaving_out, {self.dataset})]
        return max(times, default=self.at)

    def under(self, leaving_out, through):
        """The writes that a view shows, with None for one that is left out."""
        written = [name for name in self.inputs if self.world.writes[name]]
        if not written:
            yield self
        for name in set(written) - through:
            if (write := last_write(self.world, name)).is_view:
                yield from write.under(leaving_out, through | {name})
            else:
                yield from self.sources(name, leaving_out) or [None]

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
            for write in in_order(self.sources(name, run.line))[-1:]
            if write.data_time(run.line) > (run.started_at or run.ended_at)
            and (write.version is None or write.version != version_of(mentions))
        }

    @cached_property
    def just_upstream(self):
        return [write for name in self.inputs if name != self.dataset for write in self.sources(name)]

    @cached_property
    def causes(self):
        # Each write goes with the dataset that its chain of named partitions began at, and may not return to.
        reached, queue = set(), [(self, self.dataset)]
        while queue:
            write, origin = queue.pop()
            fresh = {
                (source, origin if partitions_of(write.inputs[source.dataset]) else source.dataset)
                for source in write.just_upstream
                if source.dataset != origin
            } - reached
            reached |= fresh
            queue += fresh
        others = [write for write, _ in reached if write.dataset != self.dataset]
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
