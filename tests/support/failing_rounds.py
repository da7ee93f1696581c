"""Derives until nothing waits, with short leases, and with a fault in one dirty key of any job named "poison".

python -m tests.support.failing_rounds FAULT
"""

import os
import resource
import signal
import sys
import time

from runfold.pipeline import derive
from runfold.pipeline.derive import run_stages
from runfold.settings import Settings
from runfold.storage.redis.store import Store

LEASE_MS = 100


def exhaust_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    hoard = []
    while True:
        hoard.append(bytes(1 << 20))


def compute_for_three_leases():
    end = time.monotonic() + 3 * LEASE_MS / 1000
    while time.monotonic() < end:
        pass


FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "memory": exhaust_memory,
    "slow": compute_for_three_leases,
}


def poisoned(fault):
    """A stand-in for `run_stages`."""

    async def derive_with_fault(round_, dirty_keys):
        if any(dirty_key.startswith("job-seen:") and "poison" in dirty_key for dirty_key in dirty_keys):
            fault()
        await run_stages(round_, dirty_keys)

    return derive_with_fault


if __name__ == "__main__":
    derive._LEASE_MS = LEASE_MS
    derive.run_stages = poisoned(FAULTS[sys.argv[1]])
    with Store.open(Settings()) as store:
        derive.settle(store, patience=30)
