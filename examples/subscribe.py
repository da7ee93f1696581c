"""Print each run that fails, with its error. Stop it and start it again: it misses none.

runfold serve &
python examples/subscribe.py
"""

from contextlib import suppress

from runfold import Client

with Client() as client, suppress(KeyboardInterrupt):
    for change in client.subscribe(type="run.outcome", state=["failed", "partly_failed"], subscriber="print-failures"):
        run = client.run(change.subject.run_id)
        print(f"{run.job.name!r} {change.to}: {run.error!r}", flush=True)
