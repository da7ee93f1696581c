"""Audit Runfold against many simulated warehouses, on a Redis of its own."""

import argparse
import sys

from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests.simulator.audit import Audit, Tally
from tests.support.redis_server import RedisServer

parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--seeds", type=int, default=100, help="how many warehouses")
arguments = parser.parse_args()

tally = Tally()
with RedisServer() as server:
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        with Store.open(Settings(redis_url=server.url, redis_prefix=f"seed-{seed}")) as store:
            Audit(store, seed, tally).run()
print(*tally.faults, tally, sep="\n")
sys.exit(bool(tally.faults))
