"""Run views and lists."""

from dataclasses import dataclass
from typing import Any

from runfold.errors import NotFound
from runfold.queries.context import Context, cut_page, name_of, read_cursor
from runfold.rules import indexes
from runfold.rules.aliases import canonical_names, canonical_uses
from runfold.rules.code import code_version
from runfold.rules.family import is_skipped, load_run, load_runs
from runfold.rules.merging import value_of
from runfold.rules.names import SEPARATOR, escape, join, split
from runfold.rules.reading import Reader, Scored, pages_newest_first, together
from runfold.rules.run_table import RUNS
from runfold.rules.runs import COMPLETE, EVENT_TYPES, HIDDEN, STATES, RunFact
from runfold.rules.silence import silent_from
from runfold.rules.times import moment, optional_moment
from runfold.views.common import Page
from runfold.views.runs import Run, RunBrief


def _duration_ms(run: RunFact) -> int | None:
    start, end = run.started_at, run.ended_at
    return None if start is None or end is None or end < start else (end - start) // 1_000


async def is_silent(context: Context, run_id: str, run: RunFact) -> bool:
    deadline = await silent_from(context.read, run_id, run, context.policies, context.at)
    return deadline is not None and deadline <= context.at


async def run_fields(context: Context, run_id: str, run: RunFact) -> dict[str, Any]:
    read = context.read
    attempt, retries = run.reported("attempt"), run.reported("retries")
    nominal = value_of(run.nominal) or (None, None)
    return {
        "id": run_id,
        "state": run.state,
        "conflict": sum(kind >= COMPLETE for kind in run.history) > 1,
        "job": name_of(run.job_ref),
        "parent_id": run.parent_id,
        "started_at": optional_moment(run.started_at),
        "ended_at": optional_moment(run.ended_at),
        "duration_ms": _duration_ms(run),
        "first_seen_at": moment(run.first_seen_at),
        "updated_at": moment(run.updated_at),
        "history": [
            {"event_type": EVENT_TYPES[kind], "first_at": moment(first), "last_at": moment(last)}
            for first, kind, last in sorted((first, kind, last) for kind, (first, last) in run.history.items())
        ],
        "inputs": [name_of(name) for name in await canonical_names(read, run.current(run.inputs))],
        "outputs": [
            {"namespace": split(name)[0], "name": split(name)[1], "row_count": value_of(use.rows)}
            for name, use in await canonical_uses(read, run.current(run.outputs))
        ],
        "error": value_of(run.error),
        "attempt": attempt,
        "map_index": run.reported("map_index"),
        "run_as": run.reported("run_as"),
        "nominal_start": optional_moment(nominal[0]),
        "nominal_end": optional_moment(nominal[1]),
        "silent": await is_silent(context, run_id, run),
        "skipped": await is_skipped(read, run),
        "will_retry": run.state == "FAILED" and attempt is not None and retries is not None and attempt <= retries,
        "log_url": run.reported("log_url"),
        "external_id": run.reported("external_id"),
        "code_version": code_version(run.code),
        "journals": run.journals,
        "warnings": run.warnings,
    }


async def optional_run(context: Context, run_id: str | None) -> Run | None:
    run = await load_run(context.read, run_id)
    return None if run is None or run_id is None else Run(**await run_fields(context, run_id, run))


async def run_view(context: Context, run_id: str) -> Run:
    if (view := await optional_run(context, run_id)) is None:
        expired = await context.read.get(RUNS, run_id) is not None
        raise NotFound(f"The run {run_id!r} has expired" if expired else f"No run has the id {run_id!r}")
    return view


def run_brief(run_id: str, run: RunFact) -> RunBrief:
    fields = {"id": run_id, "state": run.state, "first_seen_at": moment(run.first_seen_at)}
    return RunBrief.model_validate(fields | {"duration_ms": _duration_ms(run)})


@dataclass(frozen=True)
class RunFilter:
    namespace: str | None = None
    name: str | None = None
    state: str | None = None
    external_id: str | None = None
    top_level: bool = False
    """Only workflows' runs."""
    silent: bool | None = None

    async def indexes(self, read: Reader) -> list[str]:
        """The smallest set of indexes that holds every run that matches."""
        states = [self.state] if self.state else ["RUNNING"] if self.silent else STATES
        choices = [[indexes.RUNS_IN_STATE + state for state in states]]
        of_job = indexes.WORKFLOW_RUNS if self.top_level else indexes.RUNS_OF_JOB
        if self.namespace is not None and self.name is not None:
            choices.append([of_job + join(self.namespace, self.name)])
        elif self.namespace is not None:
            choices.append([indexes.RUNS_IN_NAMESPACE + escape(self.namespace)])
        elif self.name is not None:
            suffix = SEPARATOR + escape(self.name)
            choices.append([of_job + job async for job in read.ascending(indexes.JOBS) if job.endswith(suffix)])
        if self.external_id is not None:
            choices.append([indexes.RUNS_WITH_EXTERNAL_ID + self.external_id])
        if len(choices) == 1:
            return choices[0]
        sizes = [sum(counts) for counts in await together(read.counts(choice) for choice in choices)]
        return choices[sizes.index(min(sizes))]

    async def matches(self, context: Context, run_id: str, run: RunFact) -> bool:
        namespace, name = split(run.job_ref)
        return (
            run.traits.role != HIDDEN
            and self.namespace in (None, namespace)
            and self.name in (None, name)
            and self.state in (None, run.state)
            and self.external_id in (None, run.reported("external_id"))
            and not (self.top_level and run.task_of is not None)
            and (self.silent is None or self.silent == await is_silent(context, run_id, run))
        )


async def matching_runs(
    context: Context, wanted: RunFilter, below: Scored | None, limit: int
) -> list[tuple[Scored, RunFact]]:
    read = context.read
    found: list[tuple[Scored, RunFact]] = []
    async for page in pages_newest_first(read, await wanted.indexes(read), below, min(limit, 1_000)):
        runs = await load_runs(read, [run_id for _, run_id in page])
        candidates = [(entry, runs[entry[1]]) for entry in page if entry[1] in runs]
        verdicts = await together(wanted.matches(context, entry[1], run) for entry, run in candidates)
        found += [candidate for candidate, matches in zip(candidates, verdicts, strict=True) if matches]
        if len(found) >= limit:
            break
        read.forget(RUNS)
    return found


async def run_list(context: Context, wanted: RunFilter, limit: int, cursor: str | None) -> Page[Run]:
    found = await matching_runs(context, wanted, read_cursor(cursor, tuple[int, str]), limit + 1)
    page, following = cut_page(found, limit, lambda item: item[0])
    fields = await together(run_fields(context, entry[1], run) for entry, run in page)
    return Page[Run](items=[Run(**one) for one in fields], next=following)
