"""How long a command takes from its start to its end."""

import subprocess
import sys
import tempfile
import time
from statistics import median
from typing import get_args

from benchmarks import workload
from benchmarks.any_release import fold_all
from benchmarks.report import Row, ratios
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from runfold.views import Allowance
from tests.support.processes import RUNFOLD, Runfold, environment

_STARTS_A_SAMPLE = 5


def _seconds(command, variables):
    began = time.perf_counter()
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def _in_turns(commands, starts):
    """Each command comes with its variables."""
    seconds = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed package has its bytecode, whatever this shell forbids. The first start writes it.
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        for _ in range(1 + starts):
            for name, (command, variables) in commands.items():
                seconds[name].append(_seconds(command, variables | compiled))
    return {name: times[1:] for name, times in seconds.items()}


def _spread(seconds):
    return f"{1000 * median(seconds):.0f} ms ({1000 * min(seconds):.0f} to {1000 * max(seconds):.0f})"


def start_up(lab):
    steps = list(workload.steps(100, lab.seed, jobs=50))
    with lab.store() as store, Runfold(store.settings) as runfold:
        fold_all(store, [step.message()[1] for step in steps])
        settle(store)
        [dataset] = Queries(store).datasets(limit=1).items
        # Every test is still made, and any exit but 0 then shows that the command broke.
        check = "check", dataset.namespace, dataset.name, *(f"--allow={fault}" for fault in get_args(Allowance))
        on_the_store, on_a_server = environment(store.settings), environment(()) | {"RUNFOLD_URL": runfold.serve().url}
        commands = {
            "python": ((sys.executable, "-c", "pass"), on_the_store),
            "help": ((*RUNFOLD, "--help"), on_the_store),
            "read": ((*RUNFOLD, "run", steps[0].run.id), on_the_store),
            "httpx": ((sys.executable, "-c", "import httpx"), on_a_server),
            "check": ((*RUNFOLD, *check), on_a_server),
        }
        seconds = _in_turns(commands, _STARTS_A_SAMPLE * lab.repeats)
    for name, measure in (("help", "`runfold --help`"), ("read", "`runfold run ID`")):
        yield Row(
            f"start_up_{name}",
            f"{measure}, start to end",
            _spread(seconds[name]),
            f"{_spread(seconds['python'])} for Python alone",
            samples={"runfold": seconds[name], "python": seconds["python"]},
        )
    yield Row(
        "start_up_check",
        "`runfold check` against a server, start to end",
        _spread(seconds["check"]),
        f'{_spread(seconds["httpx"])} for `python -c "import httpx"`',
        ratios(seconds["check"], seconds["httpx"]),
        at_most=2,
        samples={"runfold": seconds["check"], "httpx": seconds["httpx"]},
    )
