from itertools import permutations

import pytest

from runfold.errors import InvalidInput, UnknownName
from runfold.services.queries import Queries
from runfold.storage.redis.store import Store
from tests.support.estate import built, chain, due_hourly, ran
from tests.support.folding import NAMESPACE, deliver, minute, named, under


def listed(store, kind, name, **options):
    queries = Queries(store)
    return list(queries.each(queries.impact, kind, NAMESPACE, name, **options))


def exposures(store):
    return [(one.namespace, one.name) for one in listed(store, "dataset", "t") if one.type == "exposure"]


def test_nearest_first_with_owners_deadlines_and_exposures(store):
    store.save_policies(due_hourly("revenue") + '[[job]]\nname = "report"\ncron = "0 6 * * *"\ngrace = "5m"\n')
    deliver(store, built("revenue", -2, ["board"]), built("orders", -2, ["board", "ops"]), *chain())
    found = listed(store, "job", "load", at=minute(90))
    assert [(one.distance, one.type, one.name, one.via.name) for one in found] == [
        (0, "dataset", "raw", "load"),
        (1, "job", "clean", "raw"),
        (1, "dataset", "orders", "clean"),
        (2, "exposure", "board", "orders"),
        (2, "exposure", "ops", "orders"),
        (2, "job", "report", "orders"),
        (2, "dataset", "revenue", "report"),
    ]
    *_, ops, report, revenue = found
    assert (revenue.owners, revenue.due_at, revenue.level) == (["finance"], minute(62), "critical")
    assert report.due_at == minute(365)
    assert (ops.exposure.id, ops.exposure.type) == ("exposure.shop.ops", "dashboard")
    assert ops.exposure.url.endswith("bi/ops") and "pw" not in ops.exposure.url
    for limit in (1, 2, 3):
        assert listed(store, "job", "load", at=minute(90), limit=limit) == found


def test_a_cycle_lists_each_once_and_a_retired_job_leads_nowhere(store):
    retired = {"eventTime": minute(9).isoformat(), "job": named("old", facets={"runfold_retired": {}})}
    deliver(store, ran("a", 0, ["x"], ["y"]), ran("b", 1, ["y"], ["x"]), ran("old", 2, ["x"], ["z"]), retired)
    assert [one.name for one in listed(store, "dataset", "x")] == ["a", "y", "b"]


def test_a_workflow_leads_to_what_its_tasks_write(store):
    task = ran("load", 1, [], ["raw"], facets=under("dag@2", "dag"))
    deliver(store, task, ran("dag", 2), ran("dag", 60, end="START"), ran("clean", 3, ["raw"]))
    assert [(one.distance, one.name) for one in listed(store, "job", "dag")] == [(0, "load"), (0, "raw"), (1, "clean")]


def test_each_projects_latest_exposures_count_in_any_order(settings):
    events = [built("t", 0, ["gone", "kept"]), built("t", 1, ["kept"]), built("t", 2, ["theirs"], project="other")]
    for number, order in enumerate(permutations(events)):
        with Store.open(settings.model_copy(update={"redis_prefix": f"{settings.redis_prefix}-{number}"})) as store:
            for event in (*order, order[0]):
                deliver(store, event)
            assert exposures(store) == [("other", "theirs"), ("shop", "kept")]


def test_the_last_exposure_goes_only_on_the_word_of_a_release_that_sends_them(store):
    failed = built("t", 2) | {"eventType": "FAIL"}
    deliver(store, built("t", 0, ["board"]), built("t", 1, release="1.51.0"), failed, ran("other", 3, [], ["t"]))
    assert exposures(store) == [("shop", "board")]
    deliver(store, built("t", 4))
    assert exposures(store) == []


def test_a_facet_of_the_wrong_shape_is_a_warning(store):
    deliver(store, ran("a", 0, [], [named("t", facets={"dbt_exposures": {"exposures": [{"name": 1}]}})]))
    assert "dbt_exposures" in Queries(store).run("a@0").warnings[0]


def test_mistakes_are_refused(store):
    deliver(store, *chain())
    with pytest.raises(UnknownName, match="orders"):
        listed(store, "dataset", "order")
    with pytest.raises(InvalidInput, match="cursor"):
        listed(store, "dataset", "orders", cursor="e30")
