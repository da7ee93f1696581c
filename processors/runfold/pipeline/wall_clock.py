"""The one place that reads the wall clock, in microseconds since the epoch."""

import time


def now() -> int:
    return time.time_ns() // 1_000
