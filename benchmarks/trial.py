"""Run one function of a benchmark in this process, with the release that it imports, and print its result as JSON.

`Lab.trial` starts it.
"""

import gc
import json
import os
import signal
import sys
from importlib import import_module

import runfold
from benchmarks.checking import expect
from benchmarks.lab import Lab


def main(module, function, options, arguments):
    expect("the release that was imported", runfold.__file__.startswith(os.environ["PYTHONPATH"]), True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops the servers that it started.
    gc.set_threshold(200_000, 20, 20)  # As in a worker.
    with Lab(**json.loads(options)) as lab:
        result = getattr(import_module(module), function)(lab, *json.loads(arguments))
    print("\nresult", json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
