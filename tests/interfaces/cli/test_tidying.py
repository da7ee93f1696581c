"""`retire`, `discard`, `doctor` and `[[same]]`, as a person uses them."""

import shlex
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from runfold import Client, InvalidInput
from runfold.interfaces.http.server import serving
from runfold.pipeline.derive import derive
from runfold.services.queries import Queries
from tests.interfaces.cli.test_against_a_server import TOKENS
from tests.support.folding import deliver, named, run_event, under

HOURLY = '[[dataset]]\nname = "orders"\nmax_age = "1h"\n'
EXPORTS = '[[same]]\njob = { name = "export_*" }\nas = { name = "export" }\n'
REPLICA = '[[same]]\ndataset = { namespace = "replica" }\nas = { namespace = "shop", name = "orders" }\n'
FLOW = [
    run_event("flow", "FAIL", 3, job="daily"),
    run_event("task", "FAIL", 2, job="daily.load", facets=under("flow", "daily"), outputs=["orders"]),
    run_event("query", "START", 1, job="query", facets=under("task", "daily.load")),
    run_event("other", "COMPLETE", 0, job="other", outputs=["orders"]),
]


def apply(cli, text, *options):
    return cli("policies", "apply", cli.file(text.encode(), "policies.toml"), *options)


def names(cli, *command):
    return [one["name"] for one in cli.json(*command)["items"]]


def test_a_workflow_is_retired_with_its_tasks_until_that_is_undone(cli, store):
    cli.publish(*FLOW)
    assert "would retire 3 jobs" in cli("retire", "job", "shop", "dai*y", "--dry-run").stderr
    assert len(names(cli, "jobs")) == 4

    assert cli("retire", "job", "shop", "dai*y").stdout == "shop daily\nshop daily.load\nshop query\n"
    assert names(cli, "jobs") == names(cli, "workflows") == ["other"]
    assert "daily  retired" in cli("workflows", "--retired").stdout
    totals = Queries(store).overview().totals
    assert (totals.failed_workflows, totals.failed_jobs, totals.silent_runs) == (0, 0, 0)

    cli("retire", "job", "shop", "daily", "--undo")
    assert len(names(cli, "jobs")) == 4
    assert "none to undo" in cli("retire", "job", "shop", "daily", "--undo", code=2).stderr


def test_a_dataset_is_retired_until_any_of_its_names_is_read(cli):
    def read(at):
        return run_event(f"r{at}", "START", at, inputs=[{"namespace": "replica", "name": "o"}])

    ahead = datetime.now(UTC) + timedelta(minutes=2)
    cli.publish(FLOW[-1], read(ahead))
    apply(cli, HOURLY + REPLICA)
    cli("retire", "dataset", "replica", "o")
    assert names(cli, "datasets") == names(cli, "datasets", "--late", "any", "--retired") == []
    assert names(cli, "datasets", "--retired") == ["orders"]

    cli.publish(read(ahead + timedelta(seconds=1)))
    assert names(cli, "datasets", "--late", "any") == ["orders"]


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        (("postgresql://DB", "shop.orders"), ("postgres://db:5432", "shop.*")),
        (("snowflake://acme", "SHOP.ORDERS"), ("snowflake://acme", "shop.ord*")),
        (("s3://lake", "raw/orders"), ("s3a://lake", "/raw/*")),
    ],
)
def test_a_policy_and_a_wildcard_find_a_dataset_in_any_spelling(cli, sent, written):
    cli.publish(run_event("r", "COMPLETE", 0, outputs=[named(sent[1], namespace=sent[0])]))
    assert not apply(cli, '[[dataset]]\nnamespace = "{}"\nname = "{}"\nmax_age = "1h"'.format(*written)).stderr
    assert names(cli, "datasets", "--late", "any") == [sent[1]]
    cli("retire", "dataset", *written)
    assert names(cli, "datasets") == []


def test_a_run_is_discarded_alone_or_with_its_tasks(cli):
    def discarded():
        return sorted(one["id"] for one in cli.json("runs", "--outcome", "discarded")["items"])

    cli.publish(*FLOW)
    before = cli("export").stdout
    cli("discard", "flow")
    assert discarded() == ["flow"]
    cli("discard", "flow", "--tasks")
    assert discarded() == ["flow", "query", "task"]
    assert [one["id"] for one in cli.json("runs")["items"]] == ["other"]
    assert "discarded" in cli("run", "task").stdout
    cli("discard", "flow", "--tasks", "--undo")
    assert cli("export").stdout == before


def test_discarding_a_workflow_that_has_ended_leaves_its_task_failed(cli):
    first_try = {"airflow": {"task": {"task_id": "load", "retries": 2}, "taskInstance": {"try_number": 1}}}
    task = run_event("task", "FAIL", 2, job="daily.load", facets=under("flow", "daily") | first_try)
    cli.publish(task)
    assert cli.json("run", "task")["outcome"] == "retrying"
    cli.publish(FLOW[0])
    cli("discard", "flow")
    assert cli.json("job", "shop", "daily.load")["open_failure"]["run_id"] == "task"


def test_a_wrong_name_publishes_nothing(cli):
    cli.publish(*FLOW, run_event("p", "COMPLETE", 0, outputs=[{"namespace": "file", "name": "/t/dt=1"}]))
    before = cli("export").stdout
    assert "Did you mean: shop daily" in cli("retire", "job", "shop", "dailly", code=3).stderr
    assert "No current dataset" in cli("retire", "dataset", "shop", "x*", code=3).stderr
    assert "is a partition of '/t'" in cli("retire", "dataset", "file", "/t/dt=1", code=2).stderr
    cli("discard", "nothing", code=3)
    assert cli("export").stdout == before


def test_a_rule_leads_no_wildcard_and_no_typing_error_to_what_it_joins(cli):
    kept_apart = '[[same]]\njob = { name = "export_users" }\nas = { name = "export_users" }\n'
    copy = named("o", namespace="replica")
    cli.publish(
        run_event("a", "FAIL", 0, job="export_1", outputs=[copy]),
        run_event("b", "FAIL", 0, job="export_users", facets=under("c", "export_2")),
    )
    apply(cli, kept_apart + EXPORTS + REPLICA)
    assert cli("retire", "job", "shop", "export_u*").stdout == "shop export_users\n"
    cli("retire", "job", "shop", "export_usres", code=3)
    cli("retire", "dataset", "replica", "tmp_*", code=3)
    assert (names(cli, "jobs"), names(cli, "datasets")) == (["export"], ["orders"])
    for known in ("export", "export_1", "export_2"):
        assert cli("retire", "job", "shop", known, "--dry-run").stdout.startswith("shop export\n")


def test_a_correction_needs_the_write_token(settings, store):
    deliver(store, *FLOW)
    with serving(settings.model_copy(update=TOKENS)) as url:
        with Client(url, read_token="read", write_token="read") as reader:
            for correct in (lambda: reader.discard("other"), lambda: reader.retire("job", "shop", "other")):
                with pytest.raises(InvalidInput, match="RUNFOLD_WRITE_TOKEN"):
                    correct()
        with Client(url, read_token="read", write_token="write") as writer:
            assert writer.dataset("shop", "orders").last_write is not None
            assert writer.discard("other").published
            assert writer.dataset("shop", "orders").last_write is None


def test_a_rebuild_keeps_corrections_and_joins(cli, tmp_path):
    cli.env = {"RUNFOLD_DATA_DIR": str(tmp_path / "private")}
    cli.publish(*FLOW, run_event("e", "COMPLETE", 0, job="export_1"))
    apply(cli, EXPORTS)
    for command in (
        ("retire", "job", "shop", "export_1"),
        ("retire", "dataset", "shop", "orders"),
        ("discard", "task"),
    ):
        cli(*command)
    before = cli("export").stdout
    cli("rebuild")
    assert cli("export").stdout == before
    assert cli.json("job", "shop", "export")["retired"]


def test_a_dry_run_says_what_would_be_joined_parted_and_watched(cli):
    copy = {"namespace": "replica", "name": "o"}
    cli.publish(*(run_event(f"r{day}", "COMPLETE", day, job=f"export_{day}", outputs=[copy]) for day in range(2)))
    assert apply(cli, HOURLY + EXPORTS + REPLICA, "--dry-run").stdout.splitlines() == [
        "join 2 jobs as shop export: shop export_0, shop export_1",
        "join 1 dataset as shop orders: replica o",
        "dataset shop orders gains a policy",
    ]
    assert names(cli, "jobs") == ["export_0", "export_1"]

    unused = EXPORTS.replace("export", "import")
    assert "note: same[3] applies to no job yet" in apply(cli, HOURLY + EXPORTS + REPLICA + unused).stderr
    assert len(cli.json("runs", "--namespace", "shop", "--name", "export_0")["items"]) == 2
    lines = apply(cli, HOURLY, "--dry-run").stdout.splitlines()
    assert lines[0] == "part the job shop export into 2: shop export_0, shop export_1"
    assert lines[-1] == "dataset replica o loses its policy"


def test_a_join_that_retires_something_current_says_how_to_undo_that(cli):
    cli.publish(
        run_event("old", "COMPLETE", 0, job="export_1", outputs=[named("o", namespace="replica")]),
        run_event("new", "FAIL", 1, job="export_2", outputs=["orders"]),
    )
    assert "retired" not in apply(cli, EXPORTS + REPLICA, "--dry-run").stderr
    cli("retire", "job", "shop", "export_1")
    cli("retire", "dataset", "replica", "o")
    assert apply(cli, EXPORTS + REPLICA, "--dry-run").stderr.count("retires both") == 2
    notes = apply(cli, EXPORTS + REPLICA).stderr.splitlines()
    assert names(cli, "jobs") == names(cli, "datasets") == []
    for note in notes:
        cli(*shlex.split(note.partition("runfold ")[2]))
    assert (names(cli, "jobs"), names(cli, "datasets")) == (["export"], ["orders"])


def test_a_search_finds_what_an_old_name_is_joined_to(store):
    store.save_policies(EXPORTS + REPLICA)
    deliver(store, run_event("r", "COMPLETE", 0, job="export_0301", outputs=[named("o", namespace="replica")]))
    found = [[one.name for one in Queries(store).search(text).items] for text in ("0301", "replica", "0302")]
    assert found == [["export"], ["orders"], []]


def test_status_shows_a_join_until_every_view_has_it(store):
    deliver(store, *(run_event(f"r{day}", "FAIL", day, job=f"export_{day}") for day in range(5)))
    store.save_policies(EXPORTS)
    queries, rounds = Queries(store), 0
    while (status := queries.status()).derivation.joining:
        assert "[[same]]" in status.problems[0]
        rounds += 1
        assert derive(store, most=2)
    assert rounds > 3
    assert [(job.name, job.open_failure.run_id) for job in queries.jobs().items] == [("export", "r4")]


def test_what_the_doctor_prints_fixes_what_it_finds(cli):
    now = datetime.now(UTC)
    stamps = ["2026-03-01T06:00", "20260302", "0195a1c2-7b1e-7c3a-9f00-3d5e8a1b2c4d"]
    jobs = [*(f"export_{stamp}{tail}" for stamp in stamps for tail in ("", ".load")), "export_users"]
    cli.publish(
        *(run_event(job, "COMPLETE", now, job=job, outputs=["orders"]) for job in jobs),
        *(run_event(f"hung{day}", "START", now - timedelta(days=day), job="hangs") for day in (2, 3, 4)),
        run_event("old", "COMPLETE", now - timedelta(days=40), job="-it's old", outputs=["relic"]),
        run_event("fast", "COMPLETE", now + timedelta(hours=2), inputs=[named("orders", namespace="replica")]),
    )
    kinds = [finding["kind"] for finding in cli.json("doctor")["findings"]]
    assert kinds == [
        *["stamped_jobs"] * 2,
        "split_datasets",
        "idle_jobs",
        "idle_datasets",
        "fast_clock",
        "never_completes",
    ]

    lines = cli("doctor").stdout.splitlines()
    apply(cli, "\n".join(line for line in lines if not line.startswith("runfold ")))
    for line in lines:
        if line.startswith("runfold "):
            cli(*shlex.split(line)[1:])
    assert [finding["kind"] for finding in cli.json("doctor")["findings"]] == ["fast_clock"]
    assert names(cli, "jobs") == ["export", "export.load", "export_users", "job"]
    assert names(cli, "datasets") == ["orders"]


def test_the_doctor_retires_no_name_that_it_would_join_to_one_in_use(cli):
    now = datetime.now(UTC)
    cli.publish(
        run_event("old", "COMPLETE", 0, job="export", outputs=[named("orders", namespace="replica")]),
        *(run_event(f"r{day}", "FAIL", now, job=f"export_030{day}", outputs=["orders"]) for day in range(3)),
    )
    assert [finding["kind"] for finding in cli.json("doctor")["findings"]] == ["stamped_jobs", "split_datasets"]


def test_any_name_comes_through_the_doctors_toml_and_commands(cli):
    odd = "a'b\"c\\ $(echo d)\n\x85\u202e1é"
    cli.publish(
        run_event("old", "COMPLETE", 0, job=odd),
        *(run_event(f"r{day}", "COMPLETE", 0, job=f"{odd}x_030{day}") for day in range(3)),
    )
    lines = cli("doctor").stdout.splitlines()
    [command] = [line for line in lines if line.startswith("runfold ")]
    apply(cli, "\n".join(line for line in lines if line != command))
    echoed = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True).stdout
    cli(*echoed.decode().split("\0")[1:-1])
    assert names(cli, "jobs") == [odd + "x"]
