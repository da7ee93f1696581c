"""What draining a backlog takes from Redis and from the worker's memory."""

from statistics import median

from benchmarks.drain import drains
from benchmarks.report import Row, ratios

_MB = 1_000_000


def redis_share(lab):
    runs = drains(lab, lab.large_backlog())
    redis, worker = [run.redis_cpu for run in runs], [run.worker_cpu for run in runs]
    database = [run.database_cpu for run in runs]
    yield Row(
        "redis_cpu",
        "Redis CPU an event",
        f"{1e6 * median(redis):.1f} µs",
        f"The worker's: {1e6 * median(worker):.1f} µs",
        ratios(redis, worker),
        at_most=1 / 4,
        samples={"redis": redis, "worker": worker, "database": database},
        note=f"PostgreSQL took {1e6 * median(database):.1f} µs. With a core to itself, Redis would saturate at "
        f"{1 / median(redis):,.0f} events a second, and each core of the database at {1 / median(database):,.0f}.",
    )


def memory(lab):
    short, long = lab.small_backlog(), lab.large_backlog()
    after_short, after_long = drains(lab, short), drains(lab, long)
    few, many = (median(run.redis_bytes for run in runs) for runs in (after_short, after_long))
    each = (many - few) / (long.runs - short.runs)
    yield Row(
        "redis_memory",
        "Redis memory for each further run, the feed aside",
        f"{each:,.0f} bytes",
        value=each,
        unit="bytes",
        at_most=1500,
        samples={"runs": (short.runs, long.runs), "bytes": (few, many)},
        note=f"{few / _MB:,.1f} MB with {short.runs:,} runs and {many / _MB:,.1f} MB with {long.runs:,}. "
        f"With the {long.jobs:,} jobs and their datasets counted in, that is {many / long.runs:,.0f} bytes a run. "
        f"The feed took {median(run.feed_bytes for run in after_long) / _MB:,.1f} MB more.",
    )
    low, high = (max(run.peak_rss for run in runs) / _MB for runs in (after_short, after_long))
    yield Row(
        "worker_memory",
        f"A worker's peak memory under a backlog of {long.bytes / _MB:,.0f} MB",
        f"{high:.0f} MB",
        f"{low:.0f} MB under one of {short.bytes / _MB:,.0f} MB",
        max(low, high),
        unit="MB",
        at_most=250,
        samples={"small": [run.peak_rss for run in after_short], "large": [run.peak_rss for run in after_long]},
        note=f"{long.events / short.events:.0f} times the backlog took {high / low:.2f} times the memory.",
    )
