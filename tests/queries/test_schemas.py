"""A dataset's distinct schemas, the changes that are announced, and a job's SQL."""

from itertools import permutations

from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, minute, named
from tests.support.tracing import made, table


def announced(store):
    return [change.to for change in Queries(store).changes(type=["dataset.schema"]).items]


def test_a_change_lists_its_columns_and_what_used_a_removed_one(store):
    deliver(store, made("p", 1, [], table("a", "id:int old:text n:int")), made("q", 2, ["a"], table("b", x=["a.OLD"])))
    deliver(store, made("p", 3, [], table("a", "ID:INT n:bigint new:text")))
    [change] = announced(store)
    assert change.in_words() == ["removed old", "retyped n from int to bigint", "added new text"]
    assert [(one.name, one.column) for one in change.used_by] == [("b", "x")]
    assert len(Queries(store).changes(state=["removed"]).items) == 1


def test_a_readers_an_untyped_a_reordered_or_an_older_schema_announces_nothing(store):
    for event in [
        made("p", 5, [], table("a", "id:int n:int")),
        made("q", 6, [table("a", "id:text")]),
        made("p", 7, [], table("a", "id")),
        made("p", 8, [], table("a", "n:int id:int")),
        made("p", 1, [], table("a", "long:int ago:int")),
    ]:
        deliver(store, event)
    assert announced(store) == []
    found = Queries(store).schemas(NAMESPACE, "a").items
    assert [(one.first_at.minute, one.by_writer, one.current, bool(one.changes)) for one in found] == [
        (8, True, True, False),
        (7, True, False, False),
        (6, False, False, False),
        (5, True, False, True),
        (1, True, False, False),
    ]


def test_a_schema_that_comes_back_under_another_name_is_announced_again(store):
    link = named("a", facets={"symlinks": {"identifiers": [named("path")]}})
    deliver(store, made("link", 0, [link]))
    for at, (name, schema) in enumerate([("a", "x:int"), ("path", "y:int"), ("a", "x:int")], 1):
        deliver(store, {"eventTime": minute(at).isoformat(), "dataset": table(name, schema)})
    assert [change.in_words() for change in announced(store)] == [
        ["removed x", "added y int"],
        ["removed y", "added x int"],
    ]
    assert [(one.first_at.minute, one.last_at.minute) for one in Queries(store).schemas(NAMESPACE, "a").items] == [
        (2, 2),
        (1, 3),
    ]


def test_each_version_has_its_sql_masked(store):
    runs = [(1, "v1", "select 'x'"), (2, "v2", "select 1"), (3, "v2", "select 2 where pw = 'hunter2'")]
    for order in permutations(runs):
        deliver(store, *(made("p", at, ["a"], sql=sql, code=code) for at, code, sql in order))
        view = Queries(store).job(NAMESPACE, "p", versions=True)
        assert [*(one.sql for one in view.versions), view.sql] == ["select '***'", *["select 2 where pw = '***'"] * 2]
    assert not any(b"hunter2" in line for line in Queries(store).export())


def test_lists_select_by_tag_and_owner_across_pages(store):
    labels = {"tags": {"tags": [{"key": "gold"}]}, "ownership": {"owners": [{"name": "ann"}]}}
    events = [made(f"j{at}", at, [], f"t{at}") for at in range(9)]
    for event in events[2::3]:
        event["job"]["facets"] = labels
    deliver(store, *events)
    queries = Queries(store)
    for listing, prefix in [(queries.jobs, "j"), (queries.workflows, "j"), (queries.datasets, "t")]:
        for label in ({"tag": "gold"}, {"owner": "ann"}):
            assert [one.name for one in queries.each(listing, limit=1, **label)] == [prefix + n for n in "258"]
        assert listing(tag="gold", owner="bo").items == []
