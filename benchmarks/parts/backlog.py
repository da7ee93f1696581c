"""One worker on a backlog, and then `runfold rebuild` of the same store: their speed, and the memory that they take."""

from benchmarks.drain import drain
from benchmarks.lab import Backlog
from benchmarks.report import compared

_MB = 1_000_000


def _trial(lab, small, large):
    small, large = Backlog(*small), Backlog(*large)
    few, many = drain(lab, small), drain(lab, large, then_rebuild=True)
    return many._asdict() | {
        "peak_mb": max(few.peak_rss, many.peak_rss) / _MB,
        "bytes_a_run": (many.redis_bytes - few.redis_bytes) / (large.runs - small.runs),
    }


def backlog(lab):
    small, large = lab.small_backlog(), lab.large_backlog()
    both = lab.in_both_releases(_trial, small, large)
    size = f"{large.events:,} events of {large.bytes / large.events:,.0f} bytes from {large.jobs:,} jobs."
    yield compared(both, "rate", "One worker on a backlog", "a second", at_least=3, note=size)
    yield compared(both, "rate_before_history", "The same, before the SQL views have caught up", "a second")
    yield compared(both, "rebuild_rate", "`runfold rebuild`", "a second", at_least=3)
    yield compared(both, "peak_mb", "A worker's peak memory", "MB", at_most=1)
    between = f"The slope between {small.runs:,} runs and {large.runs:,}, the feed aside."
    yield compared(both, "bytes_a_run", "Redis's memory for each run", "bytes", at_most=1, note=between)
