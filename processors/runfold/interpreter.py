"""The interpreter's settings, for every process that Runfold starts. A program that imports Runfold keeps its own."""

import atexit
import gc
import sys


def tune_interpreter() -> None:
    # Imports, a batch and a long answer are each a great many objects with no cycles. Searching them finds nothing, at
    # exit either.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    # While one thread computes, another waits this long for the interpreter after each reply from Redis.
    sys.setswitchinterval(0.0002)
