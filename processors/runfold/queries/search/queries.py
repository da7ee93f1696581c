"""Finding things by part of a name."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Annotated, Any

from rapidfuzz import fuzz, process

from runfold.engine.context import Context, cut_page, name_fields, names_of, read_cursor
from runfold.engine.models import Name
from runfold.engine.queries import query
from runfold.engine.reading import Reader, first, together
from runfold.events.identifiers import MAX_NAME_LENGTH, normal_run_id
from runfold.names import SEPARATOR, split
from runfold.queries.parameters import Limit, Parameters, about
from runfold.queries.search.models import Match, Matches
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import canonical_names
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import STATES
from runfold.stages.runs.family import readable_runs

LISTS = {"workflow": job_keys.WORKFLOWS, "job": job_keys.JOBS, "dataset": freshness_keys.DATASETS}

_SHORTEST_ID_PART, _IDS_READ, _MOST_SHARING_AN_ID = 4, 50_000, 10_000
_PART_OF_A_UUID = re.compile("[0-9a-f-]+", re.IGNORECASE)


class FirstFew(Parameters, kw_only=True):
    limit: Limit = 20


class Search(FirstFew):
    q: Annotated[str, about("Words of a name; a run's id, or its start or end; or a run's external id.")]
    _: KW_ONLY
    cursor: Annotated[str | None, about("Continue from the page before, which gave this.")] = None


@query("search", Search)
async def search(context: Context, asked: Search) -> Matches:
    """Runs with exactly this id or external id; names that hold every word; then runs with a part of it."""
    read, text = context.read, asked.q.strip()[:MAX_NAME_LENGTH]
    if not text:
        return Matches(items=[], next=None, total=0, older_runs_unsearched=False)
    exact, is_cut = await _runs_called(read, text)
    names, partial = await _names_with(context, text), list[str]()
    if not exact and len(text) >= _SHORTEST_ID_PART and (not names or _PART_OF_A_UUID.fullmatch(text)):
        partial, is_cut = await _runs_with_part(read, text)
    found: list[str | tuple[str, str]] = [*exact, *names, *partial]
    offset = max(read_cursor(asked.cursor, int) or 0, 0)
    page, following = cut_page(found[offset:], asked.limit, lambda _: offset + asked.limit)
    runs = await readable_runs(read, (one for one in page if isinstance(one, str)))
    items = [
        Match(type="run", run_id=one, **name_fields(runs[one].job_ref))
        if isinstance(one, str)
        else Match(type=one[0], **name_fields(one[1]))
        for one in page
        if one in runs or not isinstance(one, str)
    ]
    return Matches(items=items, next=following, total=len(found), older_runs_unsearched=is_cut)


async def _runs_called(read: Reader, text: str) -> tuple[list[str], bool]:
    """Find the runs with exactly this id or external id, and whether the search was cut short.

    A workflow's tasks share its external id. They are left out, since they would bury the workflow's run.
    """
    entries = await read.newest(run_keys.RUNS_WITH_EXTERNAL_ID + text, _MOST_SHARING_AN_ID)
    runs = await readable_runs(read, [normal_run_id(text), *(run_id for _, run_id in entries)])
    tops = [run_id for run_id, run in runs.items() if run.task_of not in runs or run_id == normal_run_id(text)]
    return tops, len(entries) == _MOST_SHARING_AN_ID


async def _runs_with_part(read: Reader, text: str) -> tuple[list[str], bool]:
    """Find the runs whose id starts or ends with the text, and whether the search was cut short.

    No index is ordered by id, so only the newest ids of each state are searched.
    """
    pages = await together(
        first(_IDS_READ, read.descending(run_keys.RUNS_IN_STATE + state, size=1_000)) for state in STATES
    )
    parts = text, text.lower()
    found = (entry for page in pages for entry in page if entry[1].startswith(parts) or entry[1].endswith(parts))
    return [run_id for _, run_id in sorted(found, reverse=True)], any(len(page) == _IDS_READ for page in pages)


async def _names_with(context: Context, text: str) -> list[tuple[str, str]]:
    """List (kind, ref) for each name that holds every word of the text. Exact matches and prefixes come first."""
    read, words, folded = context.read, text.casefold().split(), text.casefold()
    kinds: dict[tuple[bool, str], str] = {}

    def has_words(ref: str) -> bool:
        return all(word in ref.casefold() for word in words)

    jobs, datasets = await _joined_from(context, has_words)
    for kind, refs in zip(LISTS, await read.members_of_each(LISTS.values()), strict=True):
        for ref in refs:
            if has_words(ref) or ref in (datasets if kind == "dataset" else jobs):
                kinds.setdefault((kind == "dataset", ref), kind)

    def closeness(key: tuple[bool, str]) -> tuple[Any, ...]:
        name = key[1].partition(SEPARATOR)[2].casefold()
        return name != folded, not name.startswith(folded), len(name), key

    return [(kinds[key], key[1]) for key in sorted(kinds, key=closeness)]


async def _joined_from(context: Context, is_wanted: Callable[[str], bool]) -> tuple[set[str], set[str]]:
    """Find the jobs and the datasets that `[[same]]` rules join the wanted names into."""
    read, joins = context.read, context.policies.job_joins
    jobs = await read.members(dataset_keys.JOB_NAMES) if joins.rules else []
    datasets = await canonical_names(read, filter(is_wanted, await read.members(dataset_keys.JOINED_DATASETS)))
    return set(map(joins.name_for, filter(is_wanted, jobs))), set(datasets)


async def near_matches(read: Reader, kind: str, ref: str) -> list[Name]:
    """Suggest the names that someone who asked for an unknown job, workflow or dataset may have meant."""
    by_name: dict[str, list[str]] = {}
    for known in await read.members(LISTS[kind]):
        by_name.setdefault(split(known)[1], []).append(known)
    wanted = split(ref)[1][:200]
    alike = process.extract(wanted, list(by_name), scorer=fuzz.ratio, score_cutoff=70, limit=3)
    close = [name for name, _, _ in alike] or [name for name in by_name if wanted in name][:3]
    return names_of(known for name in close for known in by_name[name])[:5]


class SearchQueries:
    search = search
