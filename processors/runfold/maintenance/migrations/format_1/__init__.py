"""Reading format 1. Its records are frozen here; its processes are kept out by `lua/fence_format_1.lua`."""

from runfold.maintenance.migrations.format_1 import facts, statuses
from runfold.maintenance.migrations.news import note_heard_in_part
from runfold.maintenance.migrations.progress import Progress
from runfold.maintenance.migrations.steps import FormerFormat, FormerKey, of_facts, of_statuses
from runfold.storage.redis.upgrades import Turn


def _prepare(turn: Turn, progress: Progress) -> None:
    note_heard_in_part(turn)  # Format 1 had no outcomes or incidents, and old ones are not news.


FORMAT_1 = FormerFormat(
    {
        "dirty": FormerKey(statuses.read_dirty_keys),
        "claimed": FormerKey(statuses.read_dirty_keys),
        "t:run-status": of_statuses(statuses.read_run),
        statuses.DATASETS: of_statuses(statuses.read_dataset),
        "t:job": of_facts(facts.read_job),
        "t:declaration": of_facts(facts.read_declaration),
        "t:dataset": of_facts(facts.read_dataset),
        "t:partition": of_facts(facts.read_partition),
        "t:run": of_facts(facts.read_run, page=500),
        "t:journal-page": of_facts(facts.read_journal_page, page=100),
        "t:inventory-part": of_facts(facts.read_part, page=10),
    },
    other_keys=(statuses.JOBS, statuses.VERDICTS),
    prepare=_prepare,
)
