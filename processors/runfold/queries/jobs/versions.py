"""The versions that a job has had: each distinct set of inputs, outputs and code, with its SQL."""

from collections import defaultdict
from collections.abc import AsyncIterator

from runfold.engine.context import names_of
from runfold.engine.merging import Latest, Span, latest, value_of, widen
from runfold.engine.reading import Reader, Scored, together
from runfold.queries.jobs.models import JobVersion
from runfold.stages.contents import read_text
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.code import code_version
from runfold.stages.names.dataset_facts import listed_inputs
from runfold.stages.names.job_facts import DECLARATIONS, Edges, version_of
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_runs
from runfold.stages.runs.keys import DEFINING_SUCCESSES, STREAMS
from runfold.stages.runs.version_marks import marked_spans, version_digest
from runfold.times import moment

_Versions = dict[tuple[Edges, str | None], tuple[Span, Latest[int | None]]]
_Dated = tuple[int, RunFact]


def _note(versions: _Versions, edges: Edges, code: str | None, seen: Span, sql: Latest[int | None]) -> None:
    seen_before, sql_before = versions.get((edges, code), (seen, None))
    versions[edges, code] = widen(seen_before, seen), latest(sql_before, sql)


async def versions_of(read: Reader, job: str) -> list[JobVersion]:
    """List the versions that job events declared and that runs showed, oldest first."""
    given: _Versions = {}
    names = [job, *await read.members(dataset_keys.JOINED_NAMES + job)]
    pages = await read.members_of_each(dataset_keys.DECLARATIONS + name for name in names)
    for declared in (await read.many(DECLARATIONS, (key for keys in pages for key in keys))).values():
        _note(given, declared.edges, declared.code_version, declared.seen, declared.sql)
    streams = await _dated(read, await read.newest(STREAMS + job, -1))
    for at, run in (*await _first_and_last_successes(read, job), *streams):
        listed, _ = await listed_inputs(read, run.current(run.inputs))
        edges = tuple(sorted(listed)), tuple(sorted(run.current(run.outputs)))
        _note(given, edges, code_version(run.code), (at, at), run.sql_text)

    distinct: _Versions = {}
    await canonical_names(read, {name for edges, _ in given for side in edges for name in side})  # In one round trip.
    for ((inputs, outputs), code), (seen, sql) in given.items():
        _note(distinct, (await canonical_names(read, inputs), await canonical_names(read, outputs)), code, seen, sql)
    texts = await together(read_text(read, value_of(sql)) for _, sql in distinct.values())
    versions = [
        JobVersion(
            version=version_of(*edges, code),
            inputs=names_of(edges[0]),
            outputs=names_of(edges[1]),
            code_version=code,
            first_at=moment(first),
            last_at=moment(last),
            sql=text,
        )
        for ((edges, code), ((first, last), _)), text in zip(distinct.items(), texts, strict=True)
    ]
    return sorted(versions, key=lambda version: (version.first_at, version.last_at, version.version))


async def _first_and_last_successes(read: Reader, job: str) -> list[_Dated]:
    """Find, for each digest of a version, the successes that completed first and those that completed last."""
    spans = await marked_spans(read, job)
    marked_times = {at for span in spans.values() for at in span}
    found = defaultdict[str, list[_Dated]](list)

    async def gather(earliest: int, last: int) -> None:
        entries = [entry async for entry in _between(read, DEFINING_SUCCESSES + job, earliest, last)]
        for at, run in await _dated(read, entries):
            found[version_digest(run)].append((at, run))

    def span_found(digest: str) -> Span | None:
        times = [at for at, _ in found.get(digest, ())]
        return (min(times), max(times)) if times else None

    await together(gather(at, at) for at in marked_times)
    # If a mark's run no longer has that version, the mark still bounds where the version's other runs are.
    if unconfirmed := [span for digest, span in spans.items() if span_found(digest) != span]:
        await gather(min(span[0] for span in unconfirmed), max(span[1] for span in unconfirmed))
    ends = {digest: span_found(digest) or () for digest in found}
    return [(at, run) for digest, runs in found.items() for at, run in runs if at in ends[digest]]


async def _between(read: Reader, index: str, earliest: int, last: int) -> AsyncIterator[Scored]:
    async for entry in read.descending(index, (last + 1, ""), 2):
        if entry[0] < earliest:
            return
        yield entry


async def _dated(read: Reader, entries: list[Scored]) -> list[_Dated]:
    runs = await load_runs(read, [run_id for _, run_id in entries])
    return [(at, runs[run_id]) for at, run_id in entries if run_id in runs]
