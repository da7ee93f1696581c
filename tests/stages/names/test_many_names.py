"""A table with a path for each run."""

import random

import pytest

from runfold.pipeline.derive import derive
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.stages.datasets.staleness import STALENESS
from tests.oracle import compare, expected
from tests.queries.test_cost_of_answers import calls
from tests.stages.test_any_order import deliver_chaotically, empty_store, export
from tests.support.folding import NAMESPACE, deliver, incoming, minute, named, run_event


def path(number, **facets):
    link = {"identifiers": [named("table", type="TABLE")]}
    return named(f"path{number}", facets={"symlinks": link} | facets)


@pytest.mark.parametrize("output", ["table", path(3), path("new")], ids=["table", "known path", "new path"])
def test_a_write_takes_no_more_work_as_a_table_has_more_paths(store, output):
    def cost(size):
        store.client.flushall()
        store.save_policies('[[dataset]]\nname = "path1"\nmax_age = "1h"\n')
        deliver(store, *(run_event(f"r{n}", "COMPLETE", n, "load", ["source"], [path(n)]) for n in range(size)))
        deliver(store, run_event("read", "COMPLETE", size, "report", ["table"], ["report"]))
        count, _ = calls(deliver, store, run_event("last", "COMPLETE", size + 1, "load", ["source"], [output]))
        table = Queries(store, minute(size + 2)).dataset(NAMESPACE, "path0")
        assert (table.name, table.last_write.run_id, table.late.level) == ("table", "last", "ok")
        assert Queries(store).dataset(NAMESPACE, "report").changes == ["upstream_data_changed"]
        return count

    assert cost(300) <= 1.2 * cost(30)


@pytest.mark.parametrize("seed", range(6))
def test_many_paths_give_the_oracles_views(settings, seed):
    chance, events = random.Random(seed), []
    for number, at in enumerate(chance.sample(range(200), 70)):
        change = {"lifecycleStateChange": chance.choice(["ALTER"] * 6 + ["CREATE", "OVERWRITE", "TRUNCATE"])}
        day = {"type": "partition", "partitions": [{"identifier": f"day={chance.randrange(3)}"}]}
        output = path(chance.randrange(40), **{"lifecycleStateChange": change} if chance.random() < 0.7 else {})
        if chance.random() < 0.1:
            output["facets"]["symlinks"] = {"_deleted": True}
        if chance.random() < 0.2:
            output["outputFacets"] = {"subset": {"outputCondition": day}}
        inputs = ["source"] if chance.random() < 0.4 else []
        events.append(run_event(f"r{number}", "COMPLETE", at, chance.choice("aab"), inputs, [output]))
    events.append(run_event("read", "COMPLETE", 180.5, "report", ["table"], ["report"]))
    with empty_store(settings) as store:
        deliver_chaotically(store, events, seed)
        assert compare(export(store), expected(events)) == []


def test_the_last_of_many_writes_at_one_instant_is_found_under_any_path(store):
    deliver(store, *(run_event(f"r{99 - n}", "COMPLETE", 0, "load", outputs=[path(n)]) for n in range(30)))
    assert Queries(store).dataset(NAMESPACE, "table").last_write.run_id == "r99"


def test_a_backlog_derives_a_new_table_once_for_all_its_names(store, monkeypatch):
    judged, judge = [], STALENESS.rule
    monkeypatch.setattr(STALENESS, "rule", lambda *given: judged.append(given[1]) or judge(*given))

    def write(number):
        link = {"identifiers": [named(f"table{number % 100}", type="TABLE")]}
        return run_event(f"r{number}", "COMPLETE", number, outputs=[named(f"path{number}", facets={"symlinks": link})])

    fold(store, incoming(map(write, range(200))))
    while derive(store, most=20):
        pass
    assert len(set(judged)) >= 100
    assert len(judged) < 170
    assert Queries(store).dataset(NAMESPACE, "path7").last_write.run_id == "r107"


@pytest.mark.parametrize("from_the_path", [True, False])
def test_tables_whose_folders_look_like_partitions_stay_apart(store, from_the_path):
    def write(table, at):
        ends = [{"namespace": "s3://lake", "name": f"raw/entity={table}"}, named(f"db.{table}")]
        sent, linked = ends if from_the_path else ends[::-1]
        links = {"symlinks": {"identifiers": [linked | {"type": "TABLE" if from_the_path else "LOCATION"}]}}
        return run_event(table, "COMPLETE", at, table, outputs=[sent | {"facets": links}])

    deliver(store, write("orders", 1), write("users", 2))
    last_writes = [Queries(store).dataset(NAMESPACE, f"db.{table}").last_write.at for table in ("orders", "users")]
    assert last_writes == [minute(1), minute(2)]
