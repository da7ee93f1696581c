"""Owners, tags and a learnt rhythm, as a person sees them."""

from datetime import timedelta

from tests.interfaces.cli.test_tidying import apply
from tests.support.folding import MIDNIGHT, run_event

GOLD = {"tags": {"tags": [{"key": "tier", "value": "gold"}]}}
POLICIES = '[[job]]\ntag = "tier:*"\nowners = ["fin"]\n[[dataset]]\nowner = "fin"\nmax_age = "usual"\n'


def test_a_table_is_watched_through_its_loaders_tag_and_says_what_is_usual(cli):
    weekdays = [at for day in range(1, 20) if (at := MIDNIGHT + timedelta(day)).weekday() < 5]
    cli.publish(*(run_event(str(at), "COMPLETE", at, "load", outputs=["t"], job_facets=GOLD) for at in weekdays))
    assert apply(cli, POLICIES, "--dry-run").stdout.splitlines() == [
        "dataset shop t gains a policy",
        "job shop load goes to fin",
        "dataset shop t goes to fin",
    ]
    apply(cli, POLICIES)

    def shown(*command):
        return [" ".join(line.split()) for line in cli(*command).stdout.splitlines()]

    assert {"owners fin", "tags tier:gold"} <= set(shown("job", "shop", "load")) & set(shown("dataset", "shop", "t"))
    usually = "usually written at least every 24h00m, but now pauses for 72h00m (from 15 deliveries)"
    assert usually in shown("dataset", "shop", "t")
    assert "usually not known yet (from 1 delivery)" in shown("dataset", "shop", "t", "--at", "2026-03-02T12:00:00Z")
