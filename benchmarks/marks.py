"""How a contender tells the benchmark when it began and ended: a line in its log, with the time and its CPU so far."""

import os
import re
import time
from typing import NamedTuple


class Mark(NamedTuple):
    at: float
    cpu: float


def mark(name):
    # Not `print`: Faust takes over sys.stdout.
    os.write(1, f"\nmark {name} {time.time()} {time.process_time()}\n".encode())


def read_mark(process, name):
    found = re.search(rf"^mark {name} (\S+) (\S+)\n", process.log, re.MULTILINE)
    return found and Mark(*map(float, found.groups()))
