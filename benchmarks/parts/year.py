"""A year with each kind of archive, beside a store that has none. Each lives in a process of its own."""

import json
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.checking import expect
from benchmarks.releases import ROOT
from benchmarks.report import Row
from benchmarks.year import DAYS, MONTH_TWO

_ARCHIVES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
_MOST_BYTES_AN_EVENT = {"sqlite": 1_450, "postgresql": 1_850}


def year(lab):
    with ExitStack() as stack:
        processes = {}
        for archive in ("none", *_ARCHIVES):
            command = [sys.executable, "-m", "benchmarks.year", archive, str(lab.scale), str(lab.seed)]
            processes[archive] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT))
            stack.callback(processes[archive].terminate)
        found = {archive: json.loads(process.communicate()[0]) for archive, process in processes.items()}
    for archive, title in _ARCHIVES.items():
        yield from _rows(archive, title, found[archive], found["none"])


def _rows(archive, title, found, plain):
    expect(f"the export with {title}", found["export"], plain["export"])
    early, late = (found["memory"][str(day)] for day in (MONTH_TWO, DAYS))
    for what, size in (("", lambda used: used["all"]), (", the feed aside", lambda used: used["all"] - used["feed"])):
        yield Row(
            f"year_memory_{archive}",
            f"Redis after twelve months{what} ({title})",
            f"{size(late) / 1e6:.0f} MB",
            f"{size(early) / 1e6:.0f} MB after two; {size(plain['memory'][str(DAYS)]) / 1e6:,.0f} MB with no archive",
            size(late) / size(early),
            at_most=1.2,
        )
    stored = found["archive"]
    yield Row(
        f"year_size_{archive}",
        f"The archive for each event ({title})",
        f"{stored['bytes'] / 1e6:,.0f} MB for {stored['events']:,}",
        f"{stored['aged'] / 1e6:,.0f} MB of it is aged records, and {stored['history'] / 1e6:,.0f} MB the SQL views",
        stored["bytes"] / stored["events"],
        unit="bytes",
        at_most=_MOST_BYTES_AN_EVENT[archive],
        samples=found,
        note=f"{found['runs']:,} runs are left, and {found['expired']:.0%} of the first days' have expired. "
        f"The export's {found['export']['lines']:,} lines are those of the store with no archive.",
    )
    for name, taken in found["reads"].items():
        yield Row(
            f"year_read_{archive}",
            f"Reading {name}, months old ({title})",
            f"{1000 * taken['old']:.2f} ms",
            f"{1000 * taken['recent']:.2f} ms if recent",
            taken["old"] / taken["recent"],
            at_most=3,
        )
