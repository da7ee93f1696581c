"""How long a command takes from its start to its end."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks import workload
from benchmarks.lab import fold_payloads
from benchmarks.report import Row
from runfold.pipeline.derive import settle
from tests.support.processes import RUNFOLD, environment

_STARTS_A_SAMPLE = 3


def _seconds(command, variables):
    began = time.perf_counter()
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def start_up(lab):
    steps = list(workload.steps(100, lab.seed, jobs=50))
    commands = {
        "python": (sys.executable, "-c", "pass"),
        "help": (*RUNFOLD, "--help"),
        "read": (*RUNFOLD, "run", steps[0].run.id),
    }
    with lab.store() as store, tempfile.TemporaryDirectory() as bytecode:
        fold_payloads(store, [step.message()[1] for step in steps])
        settle(store)
        # An installed package has its bytecode, whatever this shell forbids. The first start writes it.
        variables = environment(store.settings) | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        for command in commands.values():
            _seconds(command, variables)
        seconds = {name: [] for name in commands}
        for _ in range(_STARTS_A_SAMPLE * lab.repeats):
            for name, command in commands.items():
                seconds[name].append(_seconds(command, variables))
    for name, measure in (("help", "`runfold --help`"), ("read", "`runfold run ID`")):
        yield Row(
            f"start_up_{name}",
            f"{measure}, start to end",
            f"{1000 * median(seconds[name]):.0f} ms",
            f"{1000 * median(seconds['python']):.0f} ms for Python alone",
            samples={"runfold": seconds[name], "python": seconds["python"]},
        )
