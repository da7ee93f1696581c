"""Finding things by part of a name."""

from collections.abc import Callable
from heapq import nsmallest
from typing import Annotated, Any

from rapidfuzz import fuzz, process

from runfold.engine.context import Context, name_fields, names_of
from runfold.engine.models import Name, Page
from runfold.engine.queries import query
from runfold.engine.reading import Reader
from runfold.events.identifiers import MAX_NAME_LENGTH, normal_run_id
from runfold.features.datasets import keys as dataset_keys
from runfold.features.datasets.aliases import canonical_names
from runfold.features.freshness import keys as freshness_keys
from runfold.features.jobs import keys as job_keys
from runfold.features.parameters import Limit, Parameters, about
from runfold.features.runs.family import readable_run
from runfold.features.search.models import Match
from runfold.names import SEPARATOR, split

LISTS = {"workflow": job_keys.WORKFLOWS, "job": job_keys.JOBS, "dataset": freshness_keys.DATASETS}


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

    matches = [Match(type=kinds[key], **name_fields(key[1])) for key in nsmallest(limit, kinds, closeness)]
    if (run := await readable_run(read, normal_run_id(text))) is not None:
        matches.insert(0, Match(type="run", run_id=normal_run_id(text), **name_fields(run.job_ref)))
    return Page[Match](items=matches[:limit], next=None)


async def _joined_from(context: Context, is_wanted: Callable[[str], bool]) -> tuple[set[str], set[str]]:
    """The jobs and the datasets that rules lead such names to."""
    read, joins = context.read, context.policies.job_joins
    jobs = await read.members(job_keys.JOB_NAMES) if joins.rules else []
    datasets = await canonical_names(read, filter(is_wanted, await read.members(dataset_keys.JOINED_DATASETS)))
    return set(map(joins.name_for, filter(is_wanted, jobs))), set(datasets)


async def near_matches(read: Reader, kind: str, ref: str) -> list[Name]:
    """What someone who asked for an unknown job, workflow or dataset may have meant."""
    by_name: dict[str, list[str]] = {}
    for known in await read.members(LISTS[kind]):
        by_name.setdefault(split(known)[1], []).append(known)
    wanted = split(ref)[1][:200]
    alike = process.extract(wanted, list(by_name), scorer=fuzz.ratio, score_cutoff=70, limit=3)
    close = [name for name, _, _ in alike] or [name for name in by_name if wanted in name][:3]
    return names_of(known for name in close for known in by_name[name])[:5]


class SearchQueries:
    search = search
