"""A durable workflow that crashes, is deployed anew with one more activity, and replays.

With `runfold serve` running:

    python examples/journal.py order-17 --attempt 1 --version v1 --crash
    python examples/journal.py order-17 --attempt 2 --version v2             # replays cleanly
    python examples/journal.py order-17 --attempt 3 --version v2 --no-guard  # diverges
"""

import argparse
import os
import random
import sys

from runfold import Client
from runfold.emit import Diverged, JournalRecorder


def fulfil_order(journal, guarded, crash):
    # v2 checks for fraud first. The guard leaves that out of executions that v1 began.
    if journal.version == "v2" and not (guarded and journal.next_version == "v1"):
        journal.requested("check_fraud")
        journal.completed("check_fraud")

    # These two race. A replay must see them finish in the order they did before.
    running = ["charge_card", "reserve_stock"]
    for activity in running:
        journal.requested(activity)
    while running:
        finished = journal.next_completion or random.choice(running)
        print("replayed" if journal.replaying else "ran", finished, flush=True)
        journal.completed(finished)
        running.remove(finished)

    if crash:
        os._exit(9)
    journal.requested("ship")
    journal.completed("ship")
    print("ran ship")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("execution")
    parser.add_argument("--attempt", type=int, required=True)
    parser.add_argument("--version", choices=["v1", "v2"], required=True)
    parser.add_argument("--crash", action="store_true", help="die before shipping")
    parser.add_argument("--no-guard", action="store_true", help="change the workflow without a version guard")
    parser.add_argument("--url", help="where `runfold serve` listens (default: RUNFOLD_URL, or this host)")
    options = parser.parse_args()
    attempt = {"execution": options.execution, "attempt": options.attempt, "version": options.version}
    try:
        with Client(options.url) as client, JournalRecorder(client, "shop", "fulfil_order", **attempt) as journal:
            fulfil_order(journal, guarded=not options.no_guard, crash=options.crash)
    except Diverged as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
