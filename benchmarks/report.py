"""Rows of results, and how they are printed."""

import os
import platform
import subprocess
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

import confluent_kafka
import psutil

from benchmarks.releases import PREVIOUS, ROOT
from runfold.storage.redis.program import server_program
from tests.support.kafka_runtimes import KAFKA_VERSION


@dataclass
class Row:
    """`value` is what the target judges. Without one, the row was skipped or failed, and `measured` says why.

    Given one for each run, it keeps their median and their spread.
    """

    name: str
    measure: str
    measured: str
    beside: str = ""
    value: float | list[float] | None = None
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    samples: dict = field(default_factory=dict)
    note: str = ""
    spread: tuple[float, float] | None = None

    def __post_init__(self):
        if isinstance(self.value, list):
            self.spread = (min(self.value), max(self.value)) if len(self.value) > 1 else None
            self.value = median(self.value)

    @property
    def met(self):
        if self.value is None or (self.at_least is None and self.at_most is None):
            return None
        return self.value >= self.at_least if self.at_most is None else self.value <= self.at_most

    def as_json(self):
        return asdict(self) | {"met": self.met}

    def cells(self):
        target = ""
        if self.at_least is not None:
            target = f"{self._amount(self.at_least)} or more"
        elif self.at_most is not None:
            target = f"{self._amount(self.at_most)} or less"
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        spread = f" ({self.spread[0]:.3g} to {self.spread[1]:.3g})" if self.spread else ""
        return self.measure, self.measured, self.beside, self._amount(self.value) + spread, target, verdict

    def _amount(self, value):
        if value is None:
            return ""
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return number + (self.unit if self.unit in ("x", "%") else f" {self.unit}")


def ratios(these, those):
    """Each figure is divided by the one that was measured next to it, so that a drifting machine cancels out."""
    return [this / that for this, that in zip(these, those, strict=True)]


def compared(both, figure, measure, unit, **more):
    """Make the row of one figure that a trial gave in both releases. A figure that was nothing before has no ratio."""
    ours, theirs = ([result[figure] for result in results] for results in both)
    now, before = (f"{median(figures):,.0f} {unit}" for figures in (ours, theirs))
    value = ratios(ours, theirs) if round(min(theirs)) else None
    samples = {"current": ours, PREVIOUS: theirs}
    return Row(figure, measure, now, f"{PREVIOUS}: {before}", value, samples=samples, **more)


def table(rows):
    lines = [("Measure", "Runfold", "Beside", "Result", "Target", ""), ("---",) * 6, *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def notes(rows):
    return "\n".join(f"- {row.measure}: {row.note}" for row in rows if row.note)


def machine(own_kafka):
    with_redis = _output(server_program(), "--version")
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "load before the run": round(os.getloadavg()[0], 2),
        "commit": _output("git", "-C", ROOT, "describe", "--always", "--dirty"),
        "python": platform.python_version(),
        "kafka": KAFKA_VERSION if own_kafka else "given by --kafka",
        "redis": with_redis.partition(" sha=")[0],
        "librdkafka": confluent_kafka.libversion()[0],
        **{name: version(name) for name in ("msgspec", "orjson", "pydantic", "faust-streaming")},
    }


def _processor():
    if platform.system() == "Darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string")
    lines = _output("lscpu").splitlines() or Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.lower().startswith("model name")), "unknown")


def _output(*command):
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        return ""
