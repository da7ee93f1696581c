"""One, two and four workers on one backlog. With few cores only their CPU time says anything, not their rate."""

from statistics import median

from benchmarks.drain import drain
from benchmarks.report import Row, ratios

_SIZES = (1, 2, 4)


def group(lab):
    runs = {size: [] for size in _SIZES}
    for _ in range(lab.repeats):
        for size in _SIZES:
            runs[size].append(drain(lab, lab.small_backlog(), size))
    alone = [run.worker_cpu for run in runs[1]]
    for size, drained in runs.items():
        cpu = [run.worker_cpu for run in drained]
        redis = median(run.redis_cpu for run in drained)
        conflicts = median(run.conflicts for run in drained)
        fewest = min(run.workers_with_events for run in drained)
        caveat = f" In one run, only {fewest} joined in time to get events." if fewest < size else ""
        yield Row(
            f"group_{size}",
            f"Workers' CPU an event, group of {size}",
            f"{1e6 * median(cpu):.1f} µs",
            "" if size == 1 else f"{1e6 * median(alone):.1f} µs for one worker",
            None if size == 1 else ratios(cpu, alone),
            samples={"drains": [run._asdict() for run in drained]},
            note=f"{median(run.rate for run in drained):,.0f} events a second, {1000 * conflicts:.2f} conflicts in "
            f"1,000 events. Redis took {1e6 * redis:.1f} µs an event, so one Redis would saturate at "
            f"{1 / redis:,.0f} events a second, or {median(cpu) / redis:.1f} busy workers.{caveat}",
        )
