"""How a contender tells the benchmark when it began and ended: a line in its log, with the time and its CPU so far."""

import re
import time
from typing import NamedTuple


class Mark(NamedTuple):
    at: float
    cpu: float


def mark(name):
    print(f"\nmark {name} {time.time()} {time.process_time()}", flush=True)


def read_mark(process, name):
    found = re.search(rf"^mark {name} (\S+) (\S+)\n", process.log, re.MULTILINE)
    return found and Mark(*map(float, found.groups()))
