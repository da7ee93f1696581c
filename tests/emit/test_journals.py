import subprocess
import sys
from pathlib import Path

import pytest

from runfold import Client
from runfold.emit import Diverged, JournalRecorder
from runfold.errors import InvalidInput
from runfold.services.queries import Queries
from runfold.storage.redis.store import Store
from tests.support import environment, eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "journal.py"


def test_the_example_crashes_replays_under_a_guard_and_diverges_without(settings, runfold):
    url = runfold.serve().url

    def attempt(number, version, *flags):
        command = [sys.executable, EXAMPLE, "order-17", "--url", url, "--attempt", str(number), "--version", version]
        return subprocess.run([*command, *flags], env=environment(settings), capture_output=True, text=True, timeout=60)

    with Store.open(settings) as store:
        queries = Queries(store)

        def verdicts():
            return [change.to for change in queries.changes(type=["journal.verdict"]).items]

        crashed = attempt(1, "v1", "--crash")
        assert crashed.returncode == 9, crashed.stderr

        guarded = attempt(2, "v2")
        assert guarded.returncode == 0, guarded.stderr
        assert guarded.stdout == crashed.stdout.replace("ran", "replayed") + "ran ship\n"
        journal = queries.journal("order-17")
        assert (journal.verdict, [entry.version for entry in journal.entries]) == (
            "consistent",
            4 * ["v1"] + 2 * ["v2"],
        )
        eventually(lambda: verdicts() == ["consistent"])

        unguarded = attempt(3, "v2", "--no-guard")
        message = (
            "Execution order-17 diverged at step 0: "
            "attempt 1 (version v1) requested charge_card, but attempt 3 (version v2) requested check_fraud"
        )
        assert (unguarded.returncode, unguarded.stderr.strip()) == (1, message)
        assert queries.journal("order-17").divergence.message == message
        eventually(lambda: verdicts() == ["consistent", "diverged"])
        assert [run.state for run in queries.runs().items] == ["FAILED", "COMPLETED", "RUNNING"]


def test_completions_must_keep_their_order_and_attempts_their_numbers(runfold):
    with Client(runfold.serve().url) as client:

        def recorder(attempt):
            return JournalRecorder(client, "shop", "order", execution="e", attempt=attempt, version=f"v{attempt}")

        with recorder(1) as first:
            assert (first.replaying, first.next_version, first.next_completion) == (False, "v1", None)
            first.requested("doA")
            first.requested("doB")
            first.completed("doB")
        with pytest.raises(InvalidInput, match="already had attempt 1"):
            recorder(1)

        with recorder(2) as second:
            assert (second.replaying, second.next_version, second.next_completion) == (True, "v1", "doB")
            second.requested("doA")
            second.requested("doB")
            with pytest.raises(Diverged) as refusal:
                second.completed("doA")
            with pytest.raises(Diverged):  # Catching the error must not overwrite the evidence.
                second.completed("doB")

        assert (refusal.value.expected.activity, refusal.value.found.activity) == ("doB", "doA")
        assert client.journal("e").divergence.kind == "completion_order"
        assert client.run(second.run_id).state == "FAILED"
