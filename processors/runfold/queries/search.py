"""Finding things by part of a name, and finding what is wrong."""

from heapq import nsmallest
from typing import Annotated, Any

from rapidfuzz import fuzz, process

from runfold.events.identifiers import MAX_NAME_LENGTH, normal_run_id
from runfold.queries.context import EVERYTHING, Context, name_fields, names_of
from runfold.queries.datasets import DatasetFilter, dataset_brief, matching_datasets
from runfold.queries.declaring import query
from runfold.queries.jobs import job_view
from runfold.queries.parameters import Judged, Limit, Parameters, about
from runfold.queries.runs import RunFilter, matching_runs, run_fields
from runfold.queries.workflows import workflow_brief
from runfold.rules import indexes
from runfold.rules.aliases import all_names
from runfold.rules.failures import failed_task_ids
from runfold.rules.family import load_run, load_runs, task_group
from runfold.rules.job_status import JOB_STATUS
from runfold.rules.names import SEPARATOR, split
from runfold.rules.policies import Pattern, Policies
from runfold.rules.reading import Reader, together
from runfold.rules.runs import STATES, RunFact
from runfold.views.common import Name, Page
from runfold.views.runs import Run
from runfold.views.search import HiddenFailure, Match, Overview, Totals

_LISTS = {"workflow": indexes.WORKFLOWS, "job": indexes.JOBS, "dataset": indexes.DATASETS}


class FirstFew(Parameters, kw_only=True):
    limit: Limit = 20


class Search(FirstFew):
    q: Annotated[str, about("Words of a name, or a run's id.")]


@query("search", Search)
async def search(context: Context, asked: Search) -> Page[Match]:
    """Names that hold every word, those that are or start with the text first; or the run with exactly this id."""
    read, text, limit = context.read, asked.q.strip()[:MAX_NAME_LENGTH], asked.limit
    words, folded = text.casefold().split(), text.casefold()
    if not words:
        return Page[Match](items=[], next=None)
    kinds: dict[tuple[bool, str], str] = {}
    for kind, refs in zip(_LISTS, await read.members_of_each(_LISTS.values()), strict=True):
        for ref in refs:
            if all(word in ref.casefold() for word in words):
                kinds.setdefault((kind == "dataset", ref), kind)

    def closeness(key: tuple[bool, str]) -> tuple[Any, ...]:
        name = key[1].partition(SEPARATOR)[2].casefold()
        return name != folded, not name.startswith(folded), len(name), key

    matches = [
        Match.model_validate({"type": kinds[key], **name_fields(key[1])}) for key in nsmallest(limit, kinds, closeness)
    ]
    if (run := await load_run(read, normal_run_id(text))) is not None:
        matches.insert(0, Match(type="run", run_id=normal_run_id(text), **name_fields(run.job_ref)))
    return Page[Match](items=matches[:limit], next=None)


async def near_matches(read: Reader, kind: str, ref: str) -> list[Name]:
    """What someone who asked for an unknown job, workflow or dataset may have meant."""
    by_name: dict[str, list[str]] = {}
    for known in await read.members(_LISTS[kind]):
        by_name.setdefault(split(known)[1], []).append(known)
    wanted = split(ref)[1][:200]
    alike = process.extract(wanted, list(by_name), scorer=fuzz.ratio, score_cutoff=70, limit=3)
    close = [name for name, _, _ in alike] or [name for name in by_name if wanted in name][:3]
    return names_of(known for name in close for known in by_name[name])[:5]


async def unmatched_patterns(read: Reader, policies: Policies) -> list[str]:
    """The policies that apply to nothing now: nothing matches them, or an earlier policy takes all that does."""
    datasets = await read.members(indexes.DATASETS)
    unused = []
    for kind, patterns, refs in (
        ("dataset", policies.dataset, datasets),
        ("job", policies.job, await read.members(indexes.JOBS)),
    ):
        names = await together(all_names(read, ref) for ref in refs) if kind == "dataset" else [(ref,) for ref in refs]
        left = names
        for number, pattern in enumerate(patterns, 1):
            remaining = [group for group in left if not any(map(pattern.matches, group))]
            if len(remaining) == len(left):
                unused.append(f"{kind}[{number}] {_why_unused(kind, pattern, names)}")
            left = remaining
    return unused


def _why_unused(kind: str, pattern: Pattern, names: list[Any]) -> str:
    shadowed = any(pattern.matches(name) for group in names for name in group)
    cause = f"matches only {kind}s that an earlier policy takes" if shadowed else f"matches no {kind} yet"
    return f"(namespace {pattern.namespace!r}, name {pattern.name!r}) {cause}"


async def _task_hidden_by(read: Reader, job: str) -> tuple[str, tuple[str, RunFact]] | None:
    """The workflow and its newest failed task, if its open failure is a run that completed."""
    status = await read.get(JOB_STATUS, job)
    run_id = status.open_failure.run_id if status and status.open_failure else None
    if run_id is None or (run := await load_run(read, run_id)) is None or run.completed is None:
        return None
    tasks = await load_runs(read, await failed_task_ids(read, task_group(run_id, run)))
    return (job, max(tasks.items(), key=lambda task: (task[1].first_seen_at, task[0]))) if tasks else None


class OverviewAt(FirstFew, Judged): ...


@query("overview", OverviewAt)
async def overview(context: Context, asked: OverviewAt) -> Overview:
    """Totals, and the first few of each kind of trouble."""
    read, limit = context.read, asked.limit
    silent = await matching_runs(context, RunFilter(silent=True), None, EVERYTHING)
    late = await matching_datasets(context, DatasetFilter(late="any"), "", EVERYTHING)
    failing = await matching_datasets(context, DatasetFilter(failing=True), "", limit)
    failed = [job for _, job in await read.newest(indexes.FAILED_WORKFLOWS, -1)]
    failed_jobs = [job for _, job in await read.newest(indexes.FAILED_JOBS, -1)]
    hidden = list(filter(None, await together(_task_hidden_by(read, job) for job in failed)))
    runs = await read.counts(indexes.RUNS_IN_STATE + state for state in STATES)
    workflows, jobs, datasets, failing_count = await read.counts([*_LISTS.values(), indexes.DATASETS_FAILING])
    return Overview(
        totals=Totals(
            runs=dict(zip(STATES, runs, strict=True)),
            workflows=workflows,
            jobs=jobs,
            datasets=datasets,
            failed_workflows=len(failed),
            hidden_failures=len(hidden),
            failed_jobs=len(failed_jobs),
            silent_runs=len(silent),
            late_datasets=len(late),
            failing_datasets=failing_count,
        ),
        failed_workflows=await together(workflow_brief(context, job) for job in failed[:limit]),
        hidden_failures=[
            HiddenFailure(**name_fields(job), task=Run(**await run_fields(context, *task)))
            for job, task in hidden[:limit]
        ],
        failed_jobs=await together(job_view(context, job) for job in failed_jobs[:limit]),
        silent_runs=[
            Run(**one) for one in await together(run_fields(context, at[1], run) for at, run in silent[:limit])
        ],
        late_datasets=await together(dataset_brief(context, *item) for item in late[:limit]),
        failing_datasets=await together(dataset_brief(context, *item) for item in failing[:limit]),
    )
