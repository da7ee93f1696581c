"""What an upgrade does to stores that the released code has filled."""

import json
from datetime import UTC, datetime, timedelta

from runfold.interfaces.alerts.config import Rule
from runfold.interfaces.alerts.selection import alert_for
from runfold.maintenance.migrations import upgrade
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from runfold.settings import Settings
from runfold.storage.redis import feed, rejects, subscribers
from runfold.storage.redis.store import Store
from tests.maintenance.migrations.stores import changes_in, contents
from tests.support.folding import NAMESPACE, deliver, named, run_event

HOURLY = '[[dataset]]\nmax_age = "1h"\n'


def ring_alarms(store):
    for _ in range(3):
        settle(store, wall_clock.now())


def checked(name, success):
    return named(name, facets={"dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": success}]}})


def test_secrets_go_from_the_store_and_its_file(release, tmp_path):
    settings = Settings(data_dir=tmp_path)
    first, second = (f"jdbc:db://host/shop?password=hunter{number}" for number in (1, 2))
    partition = {"type": "partition", "partitions": [{"identifier": "https://host/day?sig=hunter3"}]}
    link = {"symlinks": {"identifiers": [{"namespace": second, "name": "alias", "type": "LOCATION"}]}}
    about = {"documentation": {"description": first}, "ownership": {"owners": [{"name": first}]}}
    described = link | about | {"version": {"datasetVersion": first}}
    plan = named("plan", facets=about | {"sourceCodeLocation": {"version": first}})
    orders = {"name": "orders", "facets": described, "outputFacets": {"subset": {"outputCondition": partition}}}
    facets = {
        "errorMessage": {"message": "cannot reach postgres://app:hunter4@db/shop"},
        "airflow": {"taskInstance": {"log_url": "https://airflow/log?token=hunter5"}},
    }
    events = [
        run_event("one", "COMPLETE", 0, "load?token=hunter6", outputs=[orders | {"namespace": first}]),
        run_event("two", "COMPLETE", 1, "load?token=hunter7", outputs=[orders | {"namespace": second}]),
        run_event("bad", "FAIL", 2, inputs=[{"namespace": one, "name": "orders"} for one in (first, second)]),
        run_event("bad", "FAIL", 2, facets=facets),
        {"eventTime": "2026-03-01T00:00:00Z", "job": plan, "inputs": [{"namespace": first, "name": "orders"}]},
    ]
    refused = [json.dumps(events[0] | {"eventTime": "soon"}), '{"url": "https://app:hunter8@host']
    policy = f'[[dataset]]\nnamespace = "{first}"\nmax_age = "1h"\n'
    release.fill(settings, events + refused, policy)
    cursors = release.run(
        settings,
        "from runfold.store import feed; print(*(cursor for cursor, _ in feed.read(store, None, 1_000).changes))",
    ).split()

    def files_with_secrets():
        return [path for path in (tmp_path / "store").rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]

    assert files_with_secrets()
    fresh = settings.model_copy(update={"redis_prefix": "fresh"})
    with Store.open(settings, upgrade) as store, Store.open(fresh) as clean:
        assert "hunter" not in repr(contents(store.client))
        assert [change["cursor"] for change in changes_in(store)] == cursors
        assert [change["cursor"] for change in changes_in(store, cursors[1])] == cursors[2:]
        kept = [rejects.payload_of(store, record) for record in rejects.newest(store, 2)]
        assert (kept[0], json.loads(kept[1])["job"]["name"]) == (b'{"url": "https://host', "load?token=***")

        clean.save_policies(store.policy_text())
        deliver(clean, *events)
        settle(store)
        at = datetime.now(UTC)
        assert list(Queries(store, at).export()) == list(Queries(clean, at).export())
        assert [dataset.late.level for dataset in Queries(store).datasets().items] == ["critical"]
    assert not files_with_secrets()


def test_a_run_from_the_future_no_longer_hides_later_failures(release, settings):
    started = datetime.now(UTC)
    near = started + timedelta(minutes=4)
    events = [run_event("ahead", "COMPLETE", started + timedelta(hours=20), outputs=["orders"])]
    release.fill(settings, [*events, run_event("near", "COMPLETE", near, "other")])
    with Store.open(settings, upgrade) as store:
        assert started < Queries(store).dataset(NAMESPACE, "orders").last_write.at < datetime.now(UTC)
        assert Queries(store).run("near").ended_at == near
        deliver(store, run_event("later", "FAIL", datetime.now(UTC)))
        assert Queries(store).job(NAMESPACE, "job").open_failure.run_id == "later"


def test_nothing_is_announced_again(release, settings):
    events = [
        run_event("quiet", "START", 0, "stuck"),
        run_event("wrote", "COMPLETE", 0, "load", outputs=[checked("orders", False)]),
        run_event("broke", "FAIL", 0, "report"),
    ]
    release.fill(settings, events, HOURLY)
    with Store.open(settings, upgrade) as store:
        head, told = feed.head(store), {change["type"] for change in changes_in(store)}
        assert told >= {"run.silent", "dataset.late", "dataset.quality", "workflow.snapshot"}
        assert not told & {"run.outcome", "job.failure"}
        ring_alarms(store)
        assert feed.head(store) == head

        deliver(store, run_event("again", "COMPLETE", datetime.now(UTC), "load", outputs=[checked("orders", True)]))
        news = {change["type"]: (change["from"], change["to"]) for change in changes_in(store, head)}
        assert (news["dataset.late"], news["dataset.quality"]) == (("critical", "ok"), (["unique"], []))


def test_what_was_folded_and_not_yet_announced_still_is(release, settings):
    release.fill(settings, [run_event("good", "COMPLETE", 0), run_event("known", "FAIL", 0, "other")])
    journal = {"runfold_journal": {"entries": [{"seq": 0, "step": "a", "activity": "b"}]}}
    events = [
        run_event("bad", "FAIL", 1, inputs=[checked("orders", False)], facets=journal),
        run_event("begun", "START", 1, "other"),
    ]
    script = "from runfold.store import feed; fold(store, incoming(given['events'])); print(feed.head(store))"
    head = release.run(settings, script, events=events).strip()
    with Store.open(settings, upgrade) as store:
        settle(store)
        assert {change["type"]: change["to"] for change in changes_in(store, head)} == {
            "workflow.snapshot": {"run_id": "bad", "state": "FAILED", "outcome": "failed"},
            "dataset.quality": ["unique"],
            "journal.verdict": "consistent",
        }
        assert len(changes_in(store, head)) == 3


def test_expired_runs_positions_and_a_trimmed_feed_are_kept(release, settings):
    release.fill(settings, [run_event(f"run-{number}", "COMPLETE", number) for number in range(3)])
    script = """
from runfold.ops.retention import expire_page
from runfold.store import feed, relay, subscribers
expire_page(store, wall_clock.now(), None)
relay.hold(store, "old", ("0", feed.head(store)))
subscribers.position(store, "reader")
store.settings.feed_length = 1
fold(store, incoming(given["events"]))
feed.trim(store)
print(store.meta("relayed"), store.meta("feed_trimmed"))
"""
    relayed, trimmed = release.run(settings, script, events=[run_event("new", "START", 9)]).split()
    with Store.open(settings, upgrade) as store:
        assert (store.meta("relayed"), store.meta("feed_trimmed")) == (relayed, trimmed)
        assert changes_in(store, subscribers.position(store, "reader"))[0]["subject"]["run_id"] == "new"
        deliver(store, run_event("run-0", "FAIL", 0))
        assert [run.id for run in Queries(store).runs().items] == ["new", "run-2"]


def test_a_later_event_replaces_a_schema(release, settings):
    def with_schema(column):
        return named("orders", facets={"schema": {"fields": [{"name": column, "type": "int"}]}})

    release.fill(settings, [run_event("one", "COMPLETE", 0, inputs=[with_schema("old")])])
    with Store.open(settings, upgrade) as store:
        assert [field.name for field in Queries(store).dataset(NAMESPACE, "orders").fields] == ["old"]
        deliver(store, run_event("two", "COMPLETE", 1, inputs=[with_schema("new")]))
        assert [field.name for field in Queries(store).dataset(NAMESPACE, "orders").fields] == ["new"]


def test_a_failure_that_had_no_alert_before_the_upgrade_gets_one_after(release, settings):
    release.fill(settings, [run_event("old", "FAIL", 1)], "")
    with Store.open(settings, upgrade) as store:
        deliver(store, run_event("new", "FAIL", 2))
        alerts = (alert_for(store, Rule(to=["hook"]), change) for change in Queries(store).changes().items)
        assert [alert.run.id for alert in alerts if alert] == ["old", "new"]


def test_long_descriptions_are_cleaned_and_cut(release, tmp_path):
    settings, lead = Settings(data_dir=tmp_path), "x " * 2_037
    about = {"documentation": {"description": lead + "postgres://app:hunter2hunter2@db/shop" + " y" * 5_000}}
    release.fill(settings, [run_event("run", "COMPLETE", 0, outputs=[named("table", facets=about)], job_facets=about)])
    with Store.open(settings, upgrade) as store:
        settle(store)
        for view in (Queries(store).dataset(NAMESPACE, "table"), Queries(store).job(NAMESPACE, "job")):
            assert (len(view.description), "hunter" in view.description) == (4_096, False)


def test_stamped_jobs_and_partition_paths_become_one_job_and_one_dataset(release, settings):
    days = [f"{day:03}" for day in range(120)]
    events = [
        run_event(day, "COMPLETE", int(day), f"export_{day}", outputs=[named(f"t/dt={day}", namespace="s3://lake")])
        for day in days
    ]
    release.fill(settings, events)
    fresh = settings.model_copy(update={"redis_prefix": f"{settings.redis_prefix}-fresh"})
    with Store.open(settings, upgrade) as store, Store.open(fresh) as clean:
        for each in (store, clean):
            each.save_policies('[[same]]\njob = { name = "export_*" }\nas = { name = "export" }')
        settle(store)
        deliver(clean, *events)
        queries = Queries(store)
        assert [one.name for one in (*queries.jobs().items, *queries.datasets().items)] == ["export", "t"]
        assert queries.job(NAMESPACE, "export_007").latest_run.id == days[-1]
        partitions = queries.dataset("s3a://lake", "t/dt=007", limit=len(days)).partitions
        assert [(one.id, one.last_write.run_id) for one in partitions] == [(f"dt={day}", day) for day in days]
        assert list(queries.export()) == list(Queries(clean).export())
