"""Reading format 1. Its records are frozen here; its processes are kept out by `lua/fence_format_1.lua`."""

from runfold.maintenance.migrations.format_1 import facts, statuses
from runfold.maintenance.migrations.format_1.texts import remove_secrets
from runfold.maintenance.migrations.refill import FormerFormat, FormerTable

FORMAT_1 = FormerFormat(
    {
        "t:job": FormerTable(facts.read_job),
        "t:declaration": FormerTable(facts.read_declaration),
        "t:dataset": FormerTable(facts.read_dataset),
        "t:partition": FormerTable(facts.read_partition),
        "t:run": FormerTable(facts.read_run, page=500),
        "t:journal-page": FormerTable(facts.read_journal_page, page=100),
        "t:inventory-part": FormerTable(facts.read_part, page=10),
    },
    statuses.KEYS,
    statuses.alarms,
    statuses.overtaken,
    remove_secrets,
)
