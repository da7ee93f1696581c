"""What may break if a column goes. A reader that does not say which columns it uses is not known to be safe."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from itertools import chain, compress

from runfold.engine.reading import Reader, together
from runfold.events.literals import CUT, MAYBE_A_NAME
from runfold.names import SEPARATOR, escape, join, split
from runfold.queries.impact.models import Grounds
from runfold.queries.impact.walk import Reached
from runfold.stages.contents import read_text
from runfold.stages.datasets.column_graph import Column, ColumnGraph, Edge, Mapping, Overlap
from runfold.stages.jobs.evidence import NO_MAP
from runfold.stages.jobs.status import JobStatus
from runfold.stages.names.exposures import exposures_of

_SUREST_FIRST = ("lineage", "sql", "unknown")
_NAMED = 5
_USES_UNNAMED = re.compile(
    r"\bnatural\s++(?:join|inner|left|right|full)\b|(?:\b(?:select|distinct|all)|[,.])\s*+\*", re.IGNORECASE
)
_CHANGES_ROWS = re.compile(r"\b(?:(?:insert|merge)\s++(?:into|overwrite)|delete\s++from|update\s++\S++)\s")


async def column_dependents(graph: ColumnGraph, start: Column) -> AsyncIterator[Reached]:
    """Yield what depends on a column, nearest first. A job is yielded again if surer grounds turn up further on."""
    seen, frontier, distance = {start}, [start], 0
    listed: dict[tuple[str, str], int] = {}
    while frontier:
        distance += 1
        columns = defaultdict[str, list[Column]](list)
        for key in sorted(frontier):
            columns[key.dataset].append(key)
        pages = await together(_layer(graph, dataset, keys, distance) for dataset, keys in columns.items())
        frontier = []
        for one, column in sorted(chain(*pages), key=lambda found: (found[0][:3], _doubt(found[0]), found[0].via)):
            if column in seen or listed.get(one.node, len(_SUREST_FIRST)) <= _doubt(one):
                continue
            listed[one.node] = _doubt(one)
            if column is not None:
                seen.add(column)
                frontier.append(column)
            yield one


def _doubt(one: Reached) -> int:
    return _SUREST_FIRST.index(one.grounds or "")


def _grounds_of(edge: Edge) -> Grounds:
    return "sql" if edge.is_inferred else "lineage"


def _why_stopped(job: JobStatus, dataset: str, mappings: list[Mapping], is_traced: bool) -> str | None:
    """Name the outputs of a job into which the column cannot be followed, or return None if there are none."""
    followed = {one.dataset for one in mappings} if is_traced else set()
    if not (lost := [split(name)[1] for name in job.outputs_of({dataset}) if name not in followed]):
        return None
    more = f" and {len(lost) - _NAMED:,} more" if len(lost) > _NAMED else ""
    return f"no column lineage follows it into {', '.join(lost[:_NAMED])}{more}, so what reads that may break too"


async def _layer(
    graph: ColumnGraph, dataset: str, keys: list[Column], distance: int
) -> list[tuple[Reached, Column | None]]:
    read, via = graph.jobs.read, ("dataset", dataset)
    columns = Overlap(dataset, (key.name for key in keys))
    edges = await graph.needing(columns)
    found: list[tuple[Reached, Column | None]] = []
    for edge in edges:
        node = "column", edge.target.dataset + SEPARATOR + escape(edge.target.name)
        through = ("job", edge.job) if edge.job else via
        found.append((Reached(distance, 1, node, through, None, _grounds_of(edge)), edge.target.key))

    [jobs] = await graph.jobs.neighbours([dataset], downstream=True)
    traced = {edge.job: _grounds_of(edge) for edge in sorted(edges, key=lambda edge: not edge.is_inferred)}
    mappings = defaultdict[str | None, list[Mapping]](list)
    for one in await graph.mappings(dataset, downstream=True):
        mappings[one.job].append(one)
        if one.job is None and dataset in one.named and (one.has_gaps or dataset not in one.traced):
            found.append((Reached(distance, 1, ("dataset", one.dataset), via, None, "unknown"), None))
    names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(columns.with_parents)))})(?!\w)")

    async def grounds(job: str, status: JobStatus) -> Grounds | None:
        return traced.get(job) or await _suspicion(read, status, names, dataset, mappings[job])

    statuses = await graph.jobs.statuses(jobs)
    for job, its in zip(statuses, await together(grounds(*one) for one in statuses.items()), strict=True):
        if its is not None:
            stopped = _why_stopped(statuses[job], dataset, mappings[job], is_traced=job in traced)
            found.append((Reached(distance, 0, ("job", job), via, None, its, stopped), None))
    if distance == 1:  # Only the column that goes can break a statement that writes it.
        found += [
            (Reached(distance, 0, ("job", job), via, None, "sql"), None)
            for job in await _writers_naming(graph, dataset, names)
        ]
    for project, exposure in await exposures_of(read, dataset):
        node = "exposure", join(project, exposure.name, exposure.id)
        found.append((Reached(distance, 0, node, via, exposure, "unknown"), None))
    return found


async def _writers_naming(graph: ColumnGraph, dataset: str, names: re.Pattern[str]) -> list[str]:
    """Find the jobs that change a table's rows with SQL that names the columns.

    A job that creates the table is left out, since a change to that job is how the column goes.
    """

    async def has_such_sql(job: JobStatus) -> bool:
        texts = filter(None, await together(read_text(graph.jobs.read, id_) for id_ in job.sql))
        return any(_CHANGES_ROWS.search(text) and names.search(text) for text in map(str.casefold, texts))

    [jobs] = await graph.jobs.neighbours([dataset], downstream=False)
    statuses = await graph.jobs.statuses(jobs)
    return list(compress(statuses, await together(map(has_such_sql, statuses.values()))))


async def _suspicion(
    read: Reader, job: JobStatus, names: re.Pattern[str], dataset: str, mappings: list[Mapping]
) -> Grounds | None:
    """Find the grounds for thinking that a job uses the columns, or return None if it is known not to.

    Column lineage that is parsed from SQL leaves out filters, joins and `*`, so the SQL is searched too.
    """
    texts = await together(read_text(read, id_) for id_ in job.sql)
    if any(text and names.search(text.casefold()) for text in texts):
        return "sql"
    if any(text is None or text.endswith(CUT) or MAYBE_A_NAME in text or _USES_UNNAMED.search(text) for text in texts):
        return "unknown"
    is_traced = (
        any(dataset in one.traced and (texts or one.tells_filters) for one in mappings)
        and not any(one.has_gaps or dataset in one.named - one.traced for one in mappings)
        and {one.dataset for one in mappings}.issuperset(job.outputs)
        and all(id_ != NO_MAP for _, id_ in job.column_maps)
    )
    return None if is_traced else "unknown"
