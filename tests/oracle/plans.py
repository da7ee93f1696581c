"""Plans. A unit is what one step would rebuild: (dataset, partition), with None for the whole dataset."""

from tests.oracle.compare import Steps
from tests.oracle.datasets import partition_ids
from tests.oracle.events import named
from tests.oracle.freshness import last_write, partitions_of


def units_of(world, dataset, partitions=()):
    """Unit -> its last write, for the named partitions, or else for everything."""
    if not world.writes[dataset]:
        return {(dataset, None): None}
    units = {}
    for partition in partitions or partition_ids(world, dataset) or [None]:
        write = last_write(world, dataset, partition)
        if write:
            units[dataset, partition if partition in write.partitions else None] = write
    return units


def describe(world, dataset, write):
    """The job that rebuilds a unit, its own reasons, and the units that it reads."""
    if write:
        job = write.run and write.run.job
        while job and world.jobs[job].renamed_to:
            job = world.jobs[job].renamed_to
        reasons = [*write.causes, *(["partial"] if write.partial else [])]
        reads = {name: partitions_of(mentions) for name, mentions in write.inputs.items()}
    else:
        producers = [job for job in world.jobs.values() if dataset in job.outputs and not job.renamed_to]
        job = min((job.name for job in producers), default=None)
        reasons = ["never_written"] if producers else []
        reads = {name: () for producer in producers for name in producer.inputs}
    needs = {}
    for name, partitions in reads.items():
        if name != dataset:
            needs |= units_of(world, name, partitions)
    return job, sorted(reasons), needs


def plan_view(world, dataset):
    jobs, reasons, needs = {}, {}, {}
    waiting = units_of(world, dataset)
    while waiting:
        unit, write = waiting.popitem()
        if unit not in jobs:
            jobs[unit], reasons[unit], needs[unit] = describe(world, unit[0], write)
            waiting |= needs[unit]

    while dependent := [unit for unit in jobs if not reasons[unit] and any(reasons[need] for need in needs[unit])]:
        reasons |= {unit: ["upstream_planned"] for unit in dependent}

    planned = [unit for unit in jobs if reasons[unit]]
    steps = {
        unit: {"job": named(jobs[unit]), "dataset": named(unit[0]), "partition": unit[1], "reasons": reasons[unit]}
        for unit in planned
    }
    order = [
        (need, unit) for unit in planned for need in needs[unit] if need in steps and not reaches(needs, need, unit)
    ]
    return {"dataset": named(dataset), "steps": Steps(steps, order)}


def reaches(needs, start, goal):
    seen, queue = set(), [start]
    while queue:
        fresh = needs[queue.pop()].keys() - seen
        seen |= fresh
        queue += fresh
    return goal in seen
