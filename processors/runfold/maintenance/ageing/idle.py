"""Deciding which records are idle, and so may leave Redis unless `kept.py` keeps them. No answer depends on this.

The rules read only Redis, so a record that has already left looks missing to them. Tables are aged in the order of
`RULES`, where each comes after the tables that it follows.
"""

from collections.abc import Callable
from typing import Any

from runfold.engine.dependencies import DEPENDENTS
from runfold.engine.reading import Reader, Rule
from runfold.engine.tables import Table
from runfold.maintenance.ageing.kept import run_time
from runfold.stages.actions.facts import ACTIONS, HANDLING, Handling
from runfold.stages.contents import CONTENTS
from runfold.stages.datasets.many_names import MEMBERS, SUMMARIES
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.datasets.status import DATASET_STATUS, PARTITION_STATUS, DatasetStatus, is_shared_sources
from runfold.stages.incidents.failed_tests import FAILED_TESTS, PASSED_TESTS
from runfold.stages.inventories.facts import PARTS
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.journals import keys as journal_keys
from runfold.stages.journals.facts import JOURNAL_PAGES, JournalPage
from runfold.stages.journals.replay import VERDICTS
from runfold.stages.names.aliases import ALIASES
from runfold.stages.names.column_maps import DECLARED_MAPS
from runfold.stages.names.dataset_facts import (
    DATASET_FACTS,
    PARTITION_FACTS,
    PARTITION_TESTS,
    DatasetFact,
    split_partition_key,
)
from runfold.stages.names.exposures import EXPOSURES
from runfold.stages.names.job_facts import DECLARATIONS, JOB_EVENTS, JOB_FACTS, JobFact, job_event_time
from runfold.stages.names.joins import JOINS
from runfold.stages.names.regrouping import LIKENESSES
from runfold.stages.names.schema_facts import SIGHTINGS
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import ANY_PARTITION, ONE_PARTITION, WHOLE, scope
from runfold.stages.runs.own_labels import OWN_LABELS
from runfold.stages.runs.rejections import REJECTIONS
from runfold.stages.runs.status import RUN_STATUS
from runfold.stages.runs.streams import EARLIER_USES
from runfold.stages.runs.table import RUNS

IsIdle = Callable[[Reader, str, Any, int], Rule[bool]]
"""Says whether a record is idle, given its key, the record, and the time before which an event is old."""


def _last_named(time_of: Callable[[Any], int]) -> IsIdle:
    async def is_idle(read: Reader, key: str, record: Any, cutoff: int) -> bool:
        return time_of(record) < cutoff

    return is_idle


def _follows(*leaders: Table[Any], index: str | None = None) -> IsIdle:
    """Make a rule by which a record is idle once these tables, and the index, have nothing in Redis under its key."""

    async def is_idle(read: Reader, key: str, record: Any, cutoff: int) -> bool:
        for leader in leaders:
            if await read.get(leader, key) is not None:
                return False
        return index is None or not any(await read.counts([index + key]))

    return is_idle


def _page_time(page: JournalPage) -> int:
    return max([page.version[0] if page.version else 0, *(at for at, _ in page.entries.values())])


def _job_time(job: JobFact) -> int:
    return max(job.last_event_at or 0, job.rename[0] if job.rename else 0)


async def _job_event(read: Reader, key: str, record: Any, cutoff: int) -> bool:
    return job_event_time(key) < cutoff


async def _handling(read: Reader, incident: str, handling: Handling, cutoff: int) -> bool:
    """Let an incident go if it was only sent or noted. The others are looked up for each new incident of a subject."""
    return handling.last.at < cutoff and not (handling.taken_at or handling.resolution)


async def _is_claimed(read: Reader, name: str, parts: tuple[str, ...], cutoff: int) -> bool:
    tops = await read.tops(run_keys.CLAIMANTS + scope(name, part) for part in parts)
    return any(top and top[0] >= cutoff for top in tops)


async def _is_in_use(read: Reader, name: str, cutoff: int) -> bool:
    has_jobs = any(await read.counts(index + name for index in (job_keys.CONSUMERS, job_keys.PRODUCERS)))
    return has_jobs or await _is_claimed(read, name, (WHOLE, ANY_PARTITION), cutoff)


async def _dataset(read: Reader, name: str, fact: DatasetFact, cutoff: int) -> bool:
    return (fact.named_at or 0) < cutoff and not await _is_in_use(read, name, cutoff)


async def _dataset_status(read: Reader, name: str, status: DatasetStatus, cutoff: int) -> bool:
    if is_shared_sources(name):
        return not any(await read.counts([DEPENDENTS + WRITTEN.prefix + name]))
    return await read.get(DATASET_FACTS, name) is None and not await _is_in_use(read, name, cutoff)


async def _partition(read: Reader, key: str, record: Any, cutoff: int) -> bool:
    name, partition = split_partition_key(key)
    return not await _is_claimed(read, name, (ONE_PARTITION + partition,), cutoff)


RULES: dict[Table[Any], IsIdle] = {
    RUNS: _last_named(run_time),  # An expired run has no time, and leaves at once.
    RUN_STATUS: _follows(RUNS),
    EARLIER_USES: _last_named(lambda use: use.at),
    PARTS: _last_named(lambda part: part.at),
    JOURNAL_PAGES: _last_named(_page_time),
    VERDICTS: _follows(index=journal_keys.JOURNAL_PAGES),
    JOB_FACTS: _last_named(_job_time),
    DECLARATIONS: _last_named(lambda declaration: declaration.seen[1]),
    JOB_EVENTS: _job_event,
    JOB_STATUS: _follows(JOB_FACTS, index=run_keys.RUNS_OF_JOB),
    OWN_LABELS: _follows(JOB_FACTS, JOB_STATUS),
    JOINS: _follows(JOB_FACTS, JOB_STATUS),
    DATASET_FACTS: _dataset,
    DATASET_STATUS: _dataset_status,
    ACTIONS: _last_named(lambda action: action.at),
    HANDLING: _handling,
    FAILED_TESTS: _last_named(lambda at: at),
    REJECTIONS: _last_named(lambda rejection: rejection.at),
    PASSED_TESTS: _follows(DATASET_FACTS),
    CONTENTS: _last_named(lambda content: content[0]),
    SIGHTINGS: _last_named(lambda sightings: sightings.seen[1]),
    DECLARED_MAPS: _follows(DATASET_FACTS),
    EXPOSURES: _follows(DATASET_FACTS),
    ALIASES: _follows(DATASET_FACTS, DATASET_STATUS),
    LIKENESSES: _follows(DATASET_FACTS, DATASET_STATUS),
    MEMBERS: _follows(ALIASES),
    SUMMARIES: _follows(ALIASES),
    PARTITION_FACTS: _partition,
    PARTITION_TESTS: _partition,
    PARTITION_STATUS: _partition,
}
"""The rule for each table. A table that is not listed stays in Redis."""
