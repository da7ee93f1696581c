"""Walking columns, and what breaks when one goes."""

import json

import pytest

from runfold.errors import NotFound
from runfold.events import repeated
from runfold.services.queries import Queries
from runfold.stages.datasets.column_graph import Edge
from runfold.stages.names import column_maps as maps
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under
from tests.support.tracing import field, made, table


def edges(store, name, column, **options):
    found = Queries(store).columns(NAMESPACE, name, column, **options).edges
    return [f"{e.from_.name}.{e.from_.column} {'>' if e.direct else '~'} {e.to.name}.{e.to.column}" for e in found]


def breaking(store, name, column, **options):
    found = Queries(store).impact("dataset", NAMESPACE, name, column=column, **options).items
    return [(".".join(filter(None, [one.name, one.column])), one.grounds) for one in found]


CHAIN = [
    made("p", 1, ["a"], table("b", "Total:int extra:int", wide=["a.keep"], Total=["a.price"])),
    made("q", 2, ["b"], table("c", total=[field("b.TOTAL", ("INDIRECT", "JOIN")), "tmp.x", ".y"])),
]


def test_a_dataset_wide_input_feeds_every_column_and_the_writer_spells_it(store):
    deliver(store, *CHAIN)
    assert edges(store, "a", "KEEP") == ["a.keep ~ b.Total", "a.keep ~ b.extra", "b.Total ~ c.total"]
    assert edges(store, "c", "total") == ["a.keep ~ b.Total", "a.price > b.Total", "b.Total ~ c.total"]
    assert edges(store, "c", "total", depth=1) == ["b.Total ~ c.total"]
    assert [one.name for one in Queries(store).datasets().items] == ["a", "b", "c"]
    assert not Queries(store).columns(NAMESPACE, "b", "misspelt").known


def test_an_unfinished_run_counts_only_while_there_is_no_other_evidence(store):
    deliver(store, made("p", 1, ["a"], table("b", x=["a.first"]), end="START"))
    assert edges(store, "b", "x") == ["a.first > b.x"]
    deliver(store, made("p", 0, ["a"], table("b", x=["a.older"])))
    assert edges(store, "b", "x") == ["a.older > b.x"]


def test_siblings_with_the_same_datasets_each_count(store):
    deliver(store, *(made("p", n, ["a"], table("b", x=[f"a.c{n}"]), facets=under("app", "app")) for n in range(6)))
    assert len(edges(store, "b", "x")) == 6


def test_the_lineage_facet_gives_edges_on_a_job_event_and_on_a_dataset_event(store):
    def of(text, *steps):
        return field(text, *steps, type="DATASET")

    entry = {"inputs": [of("a.day", ("INDIRECT", "FILTER"))], "fields": {"x": {"inputs": [of("a.x"), {"type": "JOB"}]}}}
    job = named("p", facets={"lineage": {"entries": [named("b", type="DATASET") | entry]}})
    catalog = named("c", facets={"lineage": {"fields": {"y": {"inputs": [of("b.x")]}}}})
    deliver(
        store,
        {"eventTime": minute(1).isoformat(), "job": job},
        {"eventTime": minute(2).isoformat(), "dataset": catalog},
    )
    assert edges(store, "c", "y") == ["a.day ~ b.x", "a.x > b.x", "b.x > c.y"]
    assert edges(store, "a", "x", as_of=minute(1)) == ["a.x > b.x"]
    assert [edge.job for edge in Queries(store).columns(NAMESPACE, "b", "x", direction="downstream").edges] == [None]
    deliver(store, {"eventTime": minute(3).isoformat(), "dataset": named("c", facets={"lineage": {"_deleted": True}})})
    assert edges(store, "a", "x") == ["a.x > b.x"]


def test_a_transformation_keeps_no_literal(store):
    source = field("a.x") | {"transformations": [{"type": "DIRECT", "description": "x || 'salt'", "masking": True}]}
    deliver(store, made("p", 1, ["a"], table("b", x=[source])))
    [step] = Queries(store).columns(NAMESPACE, "b", "x").edges[0].transformations
    assert (step.description, step.masking) == ("x || '***'", True)


def test_a_facet_of_the_wrong_shape_is_a_warning_each_time_and_costs_nothing_else(store):
    broken = named("b", facets={"columnLineage": {"fields": 1}, "schema": {"fields": [{"name": "\ud800"}]}})
    assert deliver(store, made("p", 1, [], broken), made("p", 2, [], broken)) == []
    for run in Queries(store).runs().items:
        assert run.warnings == ["the dataset facet columnLineage was ignored: it has the wrong shape"]
    assert [one.name for one in Queries(store).dataset(NAMESPACE, "b").fields] == ["\ufffd"]


def test_too_many_links_are_a_warning(store, monkeypatch):
    monkeypatch.setattr(maps, "_MOST_LINKS", 1)
    deliver(store, made("p", 1, ["a"], table("b", too=["a.many", "a.links"])))
    assert "was not kept" in Queries(store).run("p@1").warnings[0]


def test_what_repeats_is_decoded_once_and_stored_once(store, monkeypatch):
    decoded, as_strict_json = [], repeated.as_strict_json
    monkeypatch.setattr(repeated, "as_strict_json", lambda raw: decoded.append(raw) or as_strict_json(raw))
    columns = {f"once{number}": [f"a.c{number}"] for number in range(200)}
    for at in range(5):
        deliver(store, made(f"p{at}", at, ["a"], table("b", " ".join(columns), **columns), sql=f"select '{at}'"))
    assert (len(decoded), store.command("HLEN", store.key("0:t:content"))) == (2, 3)
    assert len(store.command("HGET", store.key("0:t:run"), "p0@0")) < 300


def test_what_breaks_is_followed_and_a_reader_that_does_not_say_is_not_taken_for_safe(store):
    deliver(
        store,
        made("load", 0, [], table("a", "price:int keep:int day:date spare:int")),
        *CHAIN,
        made("filters", 3, ["a"], table("d", x=["a.price"]), sql="select price x from a where DAY > 'spare'"),
    )
    assert breaking(store, "a", "spare") == []
    assert breaking(store, "a", "day") == [("filters", "sql")]
    through = [name for name, _ in breaking(store, "a", "price")]
    assert through == ["filters", "p", "b.Total", "d.x", "q", "c.total"]
    deliver(store, run_event("r", "COMPLETE", 4, "script", ["a"]))
    assert breaking(store, "a", "spare") == [("script", "unknown")]
    assert breaking(store, "a", "spare", known_only=True) == []
    with pytest.raises(NotFound, match="'prize'"):
        breaking(store, "a", "prize")


def test_a_reader_whose_lineage_goes_through_a_temporary_table_is_unknown(store):
    deliver(store, made("load", 0, [], table("a", "x:int")), made("p", 1, ["a"], table("b", x=["tmp.x"])))
    assert breaking(store, "a", "x") == [("p", "unknown")]


def test_a_sibling_with_no_lineage_makes_its_job_unknown(store):
    traced = table("b", x=[field("a.x", ("DIRECT", "IDENTITY"))])
    deliver(
        store, made("load", 0, [], table("a", "x:int y:int")), made("p", 1, ["a"], traced, facets=under("app", "app"))
    )
    assert breaking(store, "a", "y") == []
    deliver(store, made("p", 2, ["a"], "b", facets=under("app", "app")))
    assert breaking(store, "a", "y") == [("p", "unknown")]


def test_real_spark_names_no_new_dataset_and_rewriting_a_partition_removes_no_column(store, shared_events):
    for name in ("01_ingest", "02_etl", "09"):
        [path] = shared_events.glob(f"spark3_{name}*.jsonl")
        deliver(store, *map(json.loads, path.read_text().splitlines()))
    queries = Queries(store)
    found = queries.columns("file:/srv/wh", "shop.revenue", "total", direction="upstream")
    assert ("/srv/lake/orders", "amount") in [(node.name, node.column) for node in found.nodes]
    assert [one.name for one in queries.dataset("file", "/srv/lake/orders").fields] == ["id", "cust", "amount", "dt"]
    assert queries.changes(type=["dataset.schema"], limit=10_000).items == []


def copied(text, **more):
    return field(text, ("DIRECT", "IDENTITY"), **more)


@pytest.mark.parametrize(
    ("output", "sql", "grounds"),
    [
        (table("b", x=[copied("a.x")]), None, None),
        (table("b", x=["a.x"]), "select x, count(*), 2 * x from a", None),
        (table("b", x=["a.x"]), None, "unknown"),
        (table("b", x=["a.x"]), "select a.*, x from a", "unknown"),
        (table("b", x=["a.x"]), "select x from a natural join days", "unknown"),
        (table("b", x=["a.x"]), 'select x from a where "day" > 1', "unknown"),
        (table("b", x=[copied("a.x")], y=[copied("tmp.y")]), None, "unknown"),
        (table("b", x=[copied("a.x")], y=[copied("a.*")]), None, "lineage"),
    ],
)
def test_a_reader_is_safe_only_if_nothing_could_hide_a_use(store, output, sql, grounds):
    deliver(store, made("load", 0, [], table("a", "x:int day:date")), made("p", 1, ["a"], output, sql=sql))
    assert dict(breaking(store, "a", "day")).get("p") == grounds


@pytest.mark.parametrize(
    ("sql", "breaks"),
    [
        ("UPDATE t SET k = Amount * 2", True),
        ("DELETE FROM t WHERE amount < 0", True),
        ("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND t.amount <> s.amt THEN UPDATE SET k = s.k", True),
        ("INSERT INTO t (id, amount) SELECT id, amt FROM s", True),
        ("INSERT INTO t (id, k) SELECT id, k FROM s", False),
        ("CREATE TABLE t AS SELECT id, amt AS amount, k FROM s", False),
    ],
)
def test_a_writer_breaks_if_it_names_the_column_and_does_not_create_it(store, sql, breaks):
    deliver(store, made("p", 1, ["s"] if " s" in sql else [], table("t", "id:int amount:int k:int"), sql=sql))
    assert breaking(store, "t", "amount") == [("p", "sql")] * breaks


def test_a_nested_field_and_its_parent_count_as_each_other(store):
    output = table("b", city=[copied("a.x") | {"field": "home.city"}], all=[copied("a.work")])
    deliver(
        store, made("load", 0, [], table("a", "home home.city home.zip work work.zip")), made("p", 1, ["a"], output)
    )
    assert breaking(store, "a", "home") == [("p", "lineage"), ("b.city", "lineage")]
    assert breaking(store, "a", "work.zip") == [("p", "lineage"), ("b.all", "lineage")]
    assert breaking(store, "a", "home.zip") == []


def test_an_input_that_the_lineage_facet_names_without_columns_is_not_safe(store):
    entry = {"inputs": [named("a", type="DATASET")], "fields": {"y": {"inputs": [copied("z.y", type="DATASET")]}}}
    job = named("p", facets={"lineage": {"entries": [named("b", type="DATASET") | entry]}})
    view = named("view", facets={"lineage": {"inputs": entry["inputs"]}})
    events = ({"eventTime": minute(1).isoformat()} | one for one in ({"job": job}, {"dataset": view}))
    deliver(store, made("load", 0, [], table("a", "x:int")), *events)
    assert breaking(store, "a", "x") == [("p", "unknown"), ("view", "unknown")]


def test_the_sources_of_a_datasets_lineage_facet_are_datasets(store):
    facets = {"lineage": {"fields": {"y": {"inputs": [copied("a.x", type="DATASET")]}}}}
    deliver(store, {"eventTime": minute(1).isoformat(), "dataset": named("view", facets=facets)})
    assert edges(store, "view", "y") == ["a.x > view.y"]
    deliver(store, made("p", 2, [], named("b", facets={"lineage": {"inputs": [named("c", type="DATASET")]}})))
    assert [one.name for one in Queries(store).job(NAMESPACE, "p").inputs] == ["c"]


def test_dataset_wide_inputs_are_not_multiplied_by_columns_beyond_what_is_shown(store, monkeypatch):
    names, built, replace = [f"c{number}" for number in range(300)], [], Edge._replace
    for at, (source, target) in enumerate(["ab", "bc"]):
        wide = [f"{source}.{name}" for name in names]
        deliver(store, made(target, at, [source], table(target, " ".join(names), wide=wide)))
    monkeypatch.setattr(Edge, "_replace", lambda edge, **changes: built.append(1) or replace(edge, **changes))
    monkeypatch.setattr("runfold.queries.columns.queries._EDGE_LIMIT", 1_000)
    assert Queries(store).columns(NAMESPACE, "c", "c0").truncated
    assert len(breaking(store, "a", "c0", limit=1_000)) == 602
    assert len(built) < 5_000


def test_a_job_that_names_itself_in_its_lineage_facet_reads_that_entrys_inputs(store):
    entries = [named(job, type="JOB", inputs=[named(source, type="DATASET")]) for job, source in ["pa", "qb"]]
    deliver(store, {"eventTime": minute(1).isoformat(), "job": named("p", facets={"lineage": {"entries": entries}})})
    assert [one.name for one in Queries(store).job(NAMESPACE, "p").inputs] == ["a"]
    assert breaking(store, "a", "x") == [("p", "unknown")]
