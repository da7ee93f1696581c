"""`runfold rebuild` from the archive, beside one worker on a backlog of the same size."""

import time
from statistics import median

from benchmarks import workload
from benchmarks.checking import batches, expect
from benchmarks.drain import drains
from benchmarks.lab import PATIENCE_SECONDS, check_views, say
from benchmarks.report import Row, ratios
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import settle
from runfold.services.intake import open_intake
from runfold.services.upkeep import heal
from runfold.storage.sql import events, open_archive
from tests.support.processes import Runfold


def _fill(store, steps):
    """Return how many events the archive holds, which is each only once."""
    heal(store)
    with open_intake(store.settings, store) as intake:
        for batch in batches(steps, 5_000):
            expect("rejects", set(intake.submit([Incoming(step.message()[1], "benchmark") for step in batch])), {None})
    with open_archive(store.settings) as database:
        return events.count(database)


def _seconds_to_rebuild(store, states):
    settle(store)
    before = store.meta("generation")
    with Runfold(store.settings) as runfold:
        began = time.perf_counter()
        finished = runfold.run("rebuild", timeout=PATIENCE_SECONDS)
        seconds = time.perf_counter() - began
    expect("warnings", finished.stderr, "")
    expect("a new generation", store.meta("generation") != before, True)
    check_views(store, states)
    return seconds


def rebuild(lab):
    source = lab.large_backlog()
    steps = list(workload.steps(source.events, lab.seed, jobs=source.jobs))
    with lab.archived_store() as store:
        say(f"Archiving {len(steps):,} events")
        archived, ours = _fill(store, steps), []
        for _ in range(lab.repeats):
            ours.append(archived / _seconds_to_rebuild(store, workload.count_states(steps)))
            say(f"rebuild: {ours[-1]:,.0f} events a second")
    workers = [run.rate for run in drains(lab, source)]
    yield Row(
        "rebuild",
        "Events a second, `runfold rebuild` from the archive",
        f"{median(ours):,.0f} ({min(ours):,.0f} to {max(ours):,.0f})",
        f"One worker on a backlog: {median(workers):,.0f}",
        ratios(ours, workers),
        at_least=1.5,
        samples={"rebuild": ours, "worker": workers},
        note=f"The whole command, start to exit, over the {archived:,} distinct events of {source.events:,}.",
    )
