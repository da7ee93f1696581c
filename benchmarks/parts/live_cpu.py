"""CPU an event in live traffic, beside the first release, which has far fewer rules and no archive."""

import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import workload
from benchmarks.lab import check_views, running, say, wait_for
from benchmarks.report import Row, ratios
from tests.maintenance.migrations.stores import FORMAT_1_RELEASE as RELEASE
from tests.maintenance.migrations.stores import Release

_BATCH = 50


def _cpu(folder, settings, **options):
    """Of the process, and of Redis."""
    with running("-m", "benchmarks.contenders.small_batches", folder, _BATCH, settings=settings, **options) as process:
        wait_for(lambda: process.poll() == 0, [process], interval=0.2)
        return json.loads(process.log.splitlines()[-1])


def live_cpu(lab):
    # The store already knows every job, as it would in service.
    known, timed = 3 * lab.jobs, lab.sized(10_000, least=500)
    steps = list(workload.steps(known + timed, lab.seed, jobs=lab.jobs))
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        release = Release(Path(folder))
        Path(folder, "policies.toml").write_text(workload.POLICIES)
        for name, some in (("history", steps[:known]), ("live", steps[known:])):
            Path(folder, f"{name}.jsonl").write_bytes(b"\n".join(step.message()[1] for step in some))
        for _ in range(lab.repeats):
            with lab.archived_store() as store:
                ours.append(_cpu(folder, store.settings))
                check_views(store, workload.count_states(steps))
            with lab.redis() as redis:
                theirs.append(_cpu(folder, [("redis_url", redis.url)], env=release.env))
            say(f"{1e6 * sum(ours[-1]):,.0f} µs an event, and {1e6 * sum(theirs[-1]):,.0f} at {RELEASE}")
    now, then = ([sum(pair) for pair in runs] for runs in (ours, theirs))
    yield Row(
        "live_cpu",
        f"CPU an event, Redis's too, deriving after each batch of {_BATCH}",
        f"{1e6 * median(now):,.0f} µs",
        f"{RELEASE}: {1e6 * median(then):,.0f} µs",
        ratios(now, then),
        at_most=0.6,
        samples={"process and redis": ours, f"the same at {RELEASE}": theirs},
        note=f"{timed:,} events, after {known:,}. Redis's part is {1e6 * median(redis for _, redis in ours):,.0f} µs, "
        f"and {1e6 * median(redis for _, redis in theirs):,.0f} at {RELEASE}.",
    )
