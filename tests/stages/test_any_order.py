"""The promise: the views depend on the set of events alone, and are what the rules say."""

import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, derive, settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store
from tests.oracle import AT, POLICIES, compare, differences, expected, history, walk
from tests.oracle.features import features
from tests.oracle.feed import feed_problems, statement_runs
from tests.oracle.incident_feed import announcement_problems, exported_incidents
from tests.oracle.policies import JOINS
from tests.oracle.views import World, views_of
from tests.support.folding import announced_incidents

CROSSED_JOINS = """
[[same]]
job = { name = "*@2026*" }
as = { name = "stamped" }

[[same]]
job = { name = "j*" }
as = { name = "j0@20260301" }

[[same]]
dataset = { name = "ro.*" }
as = { name = "copies" }
"""


@contextmanager
def empty_store(settings):
    with Store.open(settings.model_copy(update={"redis_prefix": f"order-{uuid.uuid4().hex}"})) as store:
        store.save_policies(POLICIES)
        yield store


def deliver(store, events):
    folded = fold(store, [Incoming(json.dumps(event).encode(), "test") for event in events])
    assert not folded.rejects


def deliver_at_once(store, events):
    deliver(store, events)
    finish(store)


def deliver_chaotically(store, events, seed):
    scatter(store, events, seed)
    finish(store)


def scatter(store, events, seed):
    """Shuffled or reversed, with repeats, in uneven batches, and with derivation rounds of any size between them."""
    rng = random.Random(seed)
    queue = events + rng.choices(events, k=len(events) // 4)
    if rng.random() < 0.8:
        rng.shuffle(queue)
    largest_batch, eagerness = rng.choice([1, 3, 12]), rng.random()
    while queue:
        deliver(store, [queue.pop() for _ in range(min(len(queue), rng.randint(1, largest_batch)))])
        if rng.random() < eagerness:
            derive(store, rng.choice([None, wall_clock.now()]), most=rng.choice([1, 3, 1000, 1000]))
    for _ in range(rng.randint(0, 20)):
        derive(store, most=2)


def finish(store):
    settle(store, patience=30)
    # An overdue alarm waits for a watermark later than the round that found it.
    settle(store, wall_clock.now(), patience=30)
    assert backlog(store) == (0, 0)


def export(store, at=AT):
    return list(Queries(store, at).export())


def changes(store):
    return [json.loads(text) for _, text in feed.read(store, None, 100_000).changes]


def incident_problems(store):
    return announcement_problems(announced_incidents(store), exported_incidents(export(store, at=None)))


def lineage_problems(store, events, seed):
    rng, problems, world = random.Random(seed), [], World(events)
    views = views_of(world)
    starts = sorted(key for key in views if key[0] in ("job", "dataset"))
    for start in rng.choices(starts, k=6):
        direction, depth = rng.choice(["upstream", "downstream", "both"]), rng.choice([0, 1, 2, 20])
        found = Queries(store, AT).lineage(*start, direction=direction, depth=depth).model_dump(mode="json")
        problems += differences(found, walk(world, views, start, direction, depth), f"{start} {direction} {depth} ")
    return problems


@pytest.mark.parametrize("seed", range(24))
def test_views_and_lineage_are_the_oracles(settings, seed):
    events = history(seed)
    with empty_store(settings) as store:
        deliver_chaotically(store, events, seed)
        assert compare(export(store), expected(events)) == []
        assert lineage_problems(store, events, seed) == []
        assert incident_problems(store) == []


@pytest.mark.parametrize("seed", range(500, 504))
def test_rules_that_come_and_go_leave_no_trace(settings, seed):
    """Each change comes while events arrive, and before the last has had its whole effect."""
    rng, events = random.Random(seed), history(seed, retold=True)
    unjoined = POLICIES.removesuffix(JOINS)
    choices = [POLICIES, unjoined, unjoined + CROSSED_JOINS]
    with empty_store(settings) as store, empty_store(settings) as never_joined:
        for share in range(4):
            store.save_policies(rng.choice(choices))
            scatter(store, events[share::4], seed + share)
        store.save_policies(POLICIES)
        finish(store)
        assert compare(export(store), expected(events)) == []

        for each in (store, never_joined):
            each.save_policies(unjoined)
        deliver_at_once(never_joined, events)
        finish(store)
        assert export(store) == export(never_joined)
        assert feed_problems(changes(store), export(store, at=None), statement_runs(events)) == []
        assert incident_problems(store) == []


def test_histories_in_one_store_leave_each_other_alone(settings):
    histories = [history(seed) for seed in range(100, 125)]
    views = {key: view for events in histories for key, view in expected(events).items()}
    with empty_store(settings) as store:
        deliver_at_once(store, [event for events in histories for event in events])
        assert compare(export(store), views) == []


def test_workers_that_race_reach_the_oracles_views(settings):
    histories = [history(seed) for seed in range(250, 260)]
    with empty_store(settings) as store, ThreadPoolExecutor(3) as pool:
        for events in histories:
            list(pool.map(scatter, [store] * 3, [events[share::3] for share in range(3)], range(3)))
        finish(store)
        assert compare(export(store), {key: view for each in histories for key, view in expected(each).items()}) == []
        statements = statement_runs(event for events in histories for event in events)
        assert feed_problems(changes(store), export(store, at=None), statements) == []
        assert incident_problems(store) == []


def test_an_event_that_both_gives_and_deletes_a_symlink_withdraws_it(settings):
    def table(name, **groups):
        return {"namespace": "n", "name": name} | {group: {"symlinks": facet} for group, facet in groups.items()}

    def link(name):
        return {"identifiers": [table(name) | {"type": "TABLE"}]}

    gone = {"_deleted": True}
    inputs = [table("a", facets=gone), table("b", facets=link("b2"))]
    outputs = [table("a", facets=link("a2")), table("b", facets=gone), table("c", facets=gone, outputFacets=link("c2"))]
    run = {"eventType": "COMPLETE", "eventTime": "2026-03-01T00:00:00Z", "run": {"runId": "r"}, "job": table("j")}
    events = [run | {"inputs": inputs, "outputs": outputs}]
    with empty_store(settings) as store:
        deliver_at_once(store, events)
        assert [one.name for one in Queries(store).job("n", "j").outputs] == ["a", "b", "c"]
        assert compare(export(store), expected(events)) == []


def test_a_workflows_run_is_not_skipped_by_its_caller_in_either_order(settings):
    def event(run_id, facets, job_type, **rest):
        job = {"namespace": "n", "name": run_id, "facets": {"jobType": {"integration": "AIRFLOW", "jobType": job_type}}}
        run = {"runId": run_id, "facets": facets}
        return {"eventType": "COMPLETE", "eventTime": "2026-03-01T00:00:00Z", "run": run, "job": job, **rest}

    parent = {"run": {"runId": "caller"}, "job": {"namespace": "n", "name": "caller"}}
    facets = {"parent": parent, "airflow": {"task": {"task_id": "t"}}}
    events = [
        event("callee", facets, "DAG", outputs=[{"namespace": "n", "name": "table"}]),
        event("caller", {"airflowState": {"tasksState": {"t": "skipped"}}}, "DAG"),
    ]
    for order in (events, events[::-1]):
        with empty_store(settings) as store:
            for each in order:
                deliver_at_once(store, [each])
            assert compare(export(store), expected(events)) == []


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(300, 307))
def test_any_delivery_gives_the_same_bytes(settings, seed, ties):
    events = history(seed, ties=ties)
    with empty_store(settings) as clean, empty_store(settings) as chaotic:
        deliver_at_once(clean, events)
        deliver_chaotically(chaotic, events, seed)
        assert export(chaotic) == export(clean)


@pytest.mark.parametrize("seed", range(400, 410))
def test_the_feed_ends_at_the_views_and_duplicates_add_nothing(settings, seed):
    events = history(seed, ties=seed % 2 == 1)
    with empty_store(settings) as store:
        deliver_chaotically(store, events, seed)
        announced = changes(store)
        assert feed_problems(announced, export(store, at=None), statement_runs(events)) == []
        assert incident_problems(store) == []
        deliver_chaotically(store, events, seed + 1)
        assert changes(store) == announced


def test_the_generator_produces_every_feature():
    """A step that is only `not_run` is rare, and has a seed of its own."""
    found = [features(world, views_of(world)) for world in map(World, map(history, [*range(150), 326]))]
    assert [feature for feature in found[0] if not any(each[feature] for each in found)] == []


def test_histories_have_ties_only_on_request():
    def share_of_ties(ties):
        times = [(seed, event.at) for seed in range(20) for event in World(history(seed, ties=ties)).events]
        return 1 - len(set(times)) / len(times)

    assert share_of_ties(False) < 0.2 < 0.6 < share_of_ties(True)


def test_the_checks_notice_a_lost_event_and_a_lost_change(settings):
    events = history(0)
    with empty_store(settings) as store:
        ending = next(event for event in events if event.get("eventType") == "COMPLETE")
        deliver_at_once(store, [event for event in events if event is not ending])
        assert compare(export(store), expected(events))
        announced, lines, statements = changes(store), export(store, at=None), statement_runs(events)
        assert feed_problems(announced, lines, statements) == []
        for lost in ("run.state", "run.outcome", "job.failure", "workflow.snapshot", "incident.opened"):
            assert feed_problems([each for each in announced if each["type"] != lost], lines, statements)
