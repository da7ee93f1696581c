"""Finding the last write of a dataset or of one partition."""

from collections.abc import Collection, Sequence

from runfold.rules import indexes
from runfold.rules.aliases import all_names, canonical_uses
from runfold.rules.code import code_version
from runfold.rules.datasets import combined_fact
from runfold.rules.family import is_skipped, load_run
from runfold.rules.merging import Stored, value_of
from runfold.rules.names import SEPARATOR
from runfold.rules.reading import Reader
from runfold.rules.runs import RunFact


class Input(Stored):
    name: str
    version: str | None = None
    partitions: tuple[str, ...] = ()
    also_output: bool = False


class Write(Stored):
    """All that freshness needs of a write, so that judging it does not read the run again."""

    at: int
    run_id: str | None = None
    job: str | None = None
    since: int = 0
    """When the run started, or ended if its start is unknown."""
    inputs: tuple[Input, ...] = ()
    code_version: str | None = None
    row_count: int | None = None
    version: str | None = None
    dropped: bool = False
    partitioned: bool = False
    still_streaming: bool = False
    has_children: bool = False


async def last_write(
    read: Reader, dataset: str, partitions: Sequence[str] = (), ignoring: Collection[str] = ()
) -> Write | None:
    """The last write of any of `partitions`, or of any part of the dataset, by none of the runs in `ignoring`."""
    names = await all_names(read, dataset)
    fact = await combined_fact(read, names)
    searched = [(indexes.WHOLE_WRITES + name, False) for name in names]
    if partitions:
        prefixes = [f"{indexes.WRITES_OF_PARTITION}{name}{SEPARATOR}" for name in names]
        searched += [(prefix + partition, True) for prefix in prefixes for partition in partitions]
    elif fact.partitioned:
        searched += [(indexes.PARTITIONED_WRITES + name, True) for name in names]

    tops = await read.tops([index for index, _ in searched])
    candidates = [(top, partitioned, index) for top, (index, partitioned) in zip(tops, searched, strict=True) if top]
    while candidates:
        candidates.sort()
        (at, run_id), partitioned, index = candidates.pop()
        if fact.write is not None and fact.write[0] > at:
            break
        run = None if run_id in ignoring else await load_run(read, run_id)
        if run is not None and not await is_skipped(read, run):
            return await _write_by(read, dataset, at, run_id, run, partitioned)
        async for following in read.descending(index, below=(at, run_id), size=2):
            candidates.append((following, partitioned, index))
            break
    if fact.write is None:
        return None
    return Write(fact.write[0], version=fact.write[1][0], dropped=fact.write[1][1])


async def _write_by(read: Reader, dataset: str, at: int, run_id: str, run: RunFact, partitioned: bool) -> Write:
    outputs = dict(await canonical_uses(read, run.current(run.outputs)))
    inputs = tuple(
        Input(name, value_of(use.version), value_of(use.partitions) or (), name in outputs)
        for name, use in await canonical_uses(read, run.current(run.inputs))
    )
    started_at = run.started_at
    write = Write(at, run_id, run.job_ref, at if started_at is None else started_at, inputs, code_version(run.code))
    if (output := outputs.get(dataset)) is not None:
        write.row_count, write.version = value_of(output.rows), value_of(output.version)
        write.dropped = bool(value_of(output.dropped))
    write.partitioned = partitioned
    write.still_streaming = run.state == "RUNNING"
    write.has_children = run.named is not None
    return write


async def partition_ids(read: Reader, dataset: str, start: str = "", limit: int = -1) -> list[str]:
    found: set[str] = set()
    for name in await all_names(read, dataset):
        found.update(await read.members(indexes.PARTITIONS + name, start=start, limit=limit))
    return sorted(found)[: None if limit < 0 else limit]
