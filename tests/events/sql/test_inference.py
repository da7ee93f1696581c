"""What SQL adds to an event's lists, and what it must not."""

import subprocess
import sys

import pytest

from runfold.events.sql import inference
from runfold.events.sql.scripts import read_script
from runfold.names import split
from runfold.services.queries import Queries
from runfold.stages.names.dataset_facts import DATASET_FACTS
from tests.events.test_dialects import DAY, DB, arrival, at, impact, kind, subjects, told
from tests.support.folding import NAMESPACE, deliver, run_event, under

TRINO = "trino://trino:8080"


def ran(sql, inputs=(), outputs=(), type_="COMPLETE", job="job", facets=None, run_id=None, minutes=0, parent=None):
    inputs, outputs = ([at(DB, one) if isinstance(one, str) else one for one in side] for side in (inputs, outputs))
    job_facets = (facets or {}) | ({"sql": {"query": sql}} if sql else {})
    return run_event(run_id or f"{job}{minutes}", type_, minutes, job, inputs, outputs, parent, job_facets)


def test_a_script_that_rolls_back_writes_nothing():
    script = "BEGIN; INSERT INTO a.m SELECT * FROM raw.a; "
    assert added(ran(script + "COMMIT", ["wh.raw.a"])) == [">wh.a.m"]
    assert added(ran(script + "ROLLBACK", ["wh.raw.a"])) == []


def added(event):
    """What was inferred: `<` for an input, `?` for one that counts only if it is known to exist, `>` for an output."""
    found = arrival(event)
    marked = [("?" if use.implied else "<", name, use) for name, use in found.inputs.items()]
    marked += [(">", name, use) for name, use in found.outputs.items()]
    made = {name for table, name, _ in found.facts if table is DATASET_FACTS}
    assert all((name in made) != use.implied for _, name, use in marked)
    return sorted(mark + split(name)[1] for mark, name, use in marked if use.inferred)


@pytest.mark.parametrize(
    ("sql", "inputs", "expected"),
    [
        ("with __dbt__cte__e as (select * from wh.raw.fx) select * from __dbt__cte__e", ["wh.a.e"], ["<wh.raw.fx"]),
        (
            'select * from "wh"."snap"."Cust" s, wh.SEEDS.codes c where s.id = c.id',
            [],
            ["<wh.seeds.codes", "<wh.snap.Cust"],
        ),
        ("select * from raw.a where at > (select max(at) from wh.a.m)", ["wh.raw.a"], []),
        ("select * from information_schema.tables, pg_catalog.pg_class, pg_class, generate_series(1, 3)", [], []),
        ("select 'from wh.raw.secret' -- join wh.raw.old", [], []),
        ("select * frm wh.raw.a join wh.raw.b", [], []),
        ("select * from wh.raw.a where " + "(" * 50 + "1" + ")" * 50, [], []),
        ("select * from wh.raw.a where x in (" + "1, " * 50_000 + "1)", [], []),
    ],
    ids=range(8),
)
def test_a_dbt_models_sql_names_the_parents_that_its_event_leaves_out(sql, inputs, expected):
    assert added(ran(sql, inputs, ["wh.a.m"], facets=kind("DBT", "MODEL"))) == expected


@pytest.mark.parametrize(
    ("sql", "inputs", "outputs", "expected"),
    [
        ("create view mart.v as select * from raw.a", ["wh.raw.a"], [], [">wh.mart.v"]),
        ("create view mart.v as select * from raw.a", [], ["wh.mart.v"], ["<wh.raw.a"]),
        ("merge into mart.t using raw.a a on t.id = a.id when matched then delete", ["wh.raw.a"], [], [">wh.mart.t"]),
        ("update mart.t set x = %s from raw.a where a.id = %(id)s", ["wh.mart.t"], [], ["<wh.raw.a", ">wh.mart.t"]),
        ("insert into t select * from a", [], ["wh.mart.t"], ["?wh.mart.a"]),
        ("insert into mart.t select * from a", [], ["wh.mart.t"], []),
        ("create temp table s as select * from raw.a; insert into t select * from s", [], ["wh.mart.t"], ["<wh.raw.a"]),
        ("create table x.s as select 1; insert into mart.t select * from x.s; drop table x.s", [], ["wh.mart.t"], []),
        ("create table mart.t (id int references raw.a (id), like raw.b)", [], ["wh.mart.t"], []),
        ("insert into mart.t select * from raw.a; call more()", [], ["wh.mart.t"], []),
        ("create temp table wh.x.s as select 1; insert into mart.t select * from X.S", [], ["wh.mart.t"], []),
        ("drop table if exists x.scratch; create table mart.t as select 1", [], ["wh.mart.t"], []),
        ("select * from shop.orders", [], ["wh.mart.t"], []),
        ("insert into mart.t select * from raw.a", ["wh.raw.a"], [at("s3://lake", "t.parquet")], []),
        (
            "alter table mart.t rename to old; alter table mart.new rename to t; drop table mart.old",
            [],
            ["wh.mart.t"],
            ["<wh.mart.new"],
        ),
        ("rename table s.t to s.old, s.new to s.t", [], [at("mysql://db", "s.t")], ["<s.new", ">s.old"]),
        ("insert into `p.d.t` select * from `p.d.e_*`", [], [at("bigquery", "p.d.t")], ["<p.d.e_*"]),
        (
            "select * into #s from dbo.a; insert into t select * from #s",
            [],
            [at("mssql://db", "wh.dbo.t")],
            ["<wh.dbo.a"],
        ),
    ],
)
def test_statements_add_their_tables(sql, inputs, outputs, expected):
    assert added(ran(sql, inputs, outputs)) == expected


@pytest.mark.parametrize(
    ("namespace", "sql", "expected"),
    [
        ("bigquery", "insert into p.d.t select * from p.d.s, `region-us`.INFORMATION_SCHEMA.JOBS", [">p.d.t"]),
        ("bigquery", "insert into p.d.t select * from p.d.s, `p.d.INFORMATION_SCHEMA.TABLES`", [">p.d.t"]),
        ("mssql://db", "with x as (select * from s) delete from x where n > 1", [">p.d.s"]),
        ("mssql://db", "with x as (select * from s), y as (select * from x) update y set n = 1", [">p.d.s"]),
        ("mssql://db", "with x as (select s.n from s join d.t on s.id = t.id) update x set n = 1", ["<p.d.t"]),
        ("mssql://db", "update x set n = s.n from t x join s on x.id = s.id", [">p.d.t"]),
        ("mssql://db", "update x set n = (select max(n) from s x)", [">p.d.x"]),
        (DB, "with x as (select * from s) update x set n = 1", [">p.d.x"]),
    ],
)
def test_catalogs_ctes_and_aliases_are_not_datasets(namespace, sql, expected):
    assert added(ran(sql, [at(namespace, "p.d.s")])) == expected


def test_a_statement_that_failed_makes_no_dataset():
    sql = "insert into mart.typo select * from raw.a join raw.typo using (id)"
    assert added(ran(sql, ["wh.raw.a"], type_="FAIL")) == ["?wh.raw.typo"]


def test_spark_commands_gain_a_target_or_a_source_and_their_scans_do_not():
    stock = at("hdfs://nn", "/wh/stock", symlinks={"identifiers": [{"namespace": "hive://ms", "name": "shop.stock"}]})

    def merge(node, source, outputs):
        sql = f"MERGE INTO ice.shop.stock t USING {source} s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
        return added(ran(sql, [stock], outputs, job=f"app.{node}", facets=kind("SPARK", "SQL_JOB")))

    assert merge("write_delta", "temp_view", []) == [">/wh/stock"]
    assert merge("adaptive_spark_plan", "ice.shop.moves", []) == merge("command_result", "ice.shop.moves", []) == []
    assert merge("execute_merge_into_command.stock", "ice.shop.moves", [stock]) == ["<shop.moves"]
    assert merge("execute_merge_into_command.stock", "other.shop.moves", [stock]) == []
    assert merge("execute_merge_into_command.stock", "delta.`s3://lake/in/moves`", [stock]) == ["<in/moves"]


def test_a_statement_is_parsed_once_and_only_if_it_can_add_something(monkeypatch):
    parsed = []
    monkeypatch.setattr("runfold.events.sql.scripts.parsed", lambda sql, _: parsed.append(sql) or [])
    for day in range(3):
        sql = f"/* run {day} */ insert into once.t select o.id from once.a o where day = '{day}' and n > {day}"
        arrival(ran(sql, ["wh.once.a"], ["wh.once.t"]))
    assert parsed == []
    for day in range(3):
        arrival(
            ran(
                f"/* {day} */ insert into once.t select 1 from once.b where day = '{day}' and n > {day}",
                [],
                ["wh.once.t"],
            )
        )
    assert parsed == [inference.without_values("  insert into once.t select 1 from once.b where day = '***' and n > 1")]


def test_the_parser_is_not_imported_before_it_is_needed():
    code = "import sys, runfold.stages.event_facts, runfold.queries.registry; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_sql_that_makes_the_parser_backtrack_is_given_up():
    def nested(depth):
        return read_script(
            f"select {'array[' * depth}x{']' * depth}, {'struct(' * depth}x{')' * depth} from a.b", "spark"
        )

    assert nested(2).reads == {("a", "b")}
    assert nested(19).reads == set()


def query(number, sql, inputs=(), outputs=(), ending="COMPLETE"):
    job, facets = f"20260301_010000_{number:05}_k7m2p", kind("TRINO", "QUERY")
    sides = [[at(TRINO, name) for name in side] for side in (inputs, outputs)]
    events = [
        ran(sql, type_="START", job=job, facets=facets, run_id=job, minutes=2 * number),
        ran(sql, *sides, type_=ending, job=job, facets=facets, run_id=job, minutes=2 * number + 1),
    ]
    return [event | {"job": event["job"] | {"namespace": TRINO}} for event in events]


def test_trino_queries_are_jobs_by_what_they_do(store):
    def load(number, source, ending="COMPLETE"):
        sql = f"INSERT INTO l.mart.sales SELECT {number}, '{number}' FROM l.raw.{source}"
        return query(number, sql, [f"l.raw.{source}"], ["l.mart.sales"], ending)

    events = [
        *load(1, "us", "FAIL"),
        *load(2, "eu", "FAIL"),
        *load(3, "us"),
        *query(4, 'create view "l"."mart"."v" security definer as select * from l.mart.sales'),
        *query(5, "create table l.mart.k__dbt_tmp as select * from l.mart.v", ["l.mart.v"], ["l.mart.k__dbt_tmp"]),
        *query(6, 'alter table "l"."mart"."k" rename to "l"."mart"."k__dbt_backup"'),
        *query(7, 'alter table "l"."mart"."k__dbt_tmp" rename to "l"."mart"."k"'),
        *query(8, 'drop table if exists "l"."mart"."k__dbt_backup"'),
        *query(9, "drop table l.raw.old"),
        *load(10, "us"),
        *(event for number in (11, 12, 13) for event in query(number, "select 1")),
    ]
    queries = told(store, events, DAY)
    assert subjects(queries) == [("failed", "insert.l.mart.sales.from.l.raw.eu")]
    datasets = {one.name: queries.dataset(TRINO, one.name) for one in queries.datasets().items}
    assert [name for name, one in datasets.items() if one.dropped] == ["l.mart.k__dbt_tmp", "l.raw.old"]
    assert "l.mart.k__dbt_backup" not in datasets
    assert [datasets[name].changes for name in ("l.mart.v", "l.mart.k")] == [[], ["upstream_behind"]]
    assert impact(queries, "dataset", "l.raw.us", TRINO)[-1] == "l.mart.k"
    view = queries.job(TRINO, "create.l.mart.v.from.l.mart.sales")
    assert [one.name for one in view.inferred] == ["l.mart.sales", "l.mart.v"]
    assert [
        edge.inferred for edge in queries.lineage("dataset", TRINO, "l.mart.sales", depth=1, direction="upstream").edges
    ] == [False] * 4
    assert len(queries.runs(external_id="20260301_010000_00003_k7m2p").items) == 1
    assert [one for one in queries.doctor().findings if one.kind == "stamped_jobs"] == []


def from_column(name, source):
    return at(DB, name, columnLineage={"fields": {"id": {"inputFields": [at(DB, source) | {"field": "id"}]}}})


INPUTS, OUTPUTS = ["w.s.a", "w.s.b", "w.s.filter"], ["w.s.x", "w.s.y"]
SCRIPT = "create temp table t as select * from s.a; insert into s.x select * from t; insert into s.y select * from s.b"
EVIDENCE = {
    "sql": [ran(SCRIPT, INPUTS, [from_column(name, "w.s.b") for name in OUTPUTS], minutes=5)],
    "columns": [ran(None, INPUTS, [from_column("w.s.x", "w.s.a"), from_column("w.s.y", "w.s.b")], minutes=5)],
    "children": [
        ran(None, INPUTS, OUTPUTS, minutes=5),
        *(
            ran(
                None,
                [f"w.s.{source}"],
                [f"w.s.{target}"],
                job=f"to_{target}",
                minutes=minutes,
                parent=under("job5", "job"),
            )
            for minutes, (source, target) in enumerate(["at", "tx", "by"], 2)
        ),
    ],
}


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_an_input_reaches_only_the_outputs_that_it_feeds(store, evidence):
    loads = [
        ran(None, [], [name], type_, "load" + name[-1], minutes=9)
        for name, type_ in (("w.s.a", "FAIL"), ("w.s.b", "COMPLETE"))
    ]
    queries = told(store, [*EVIDENCE[evidence], *loads, ran(None, INPUTS, OUTPUTS, "START", minutes=10)], 11)
    reached = [sorted(set(OUTPUTS).intersection(impact(queries, "dataset", name, DB))) for name in INPUTS]
    assert reached == [["w.s.x"], ["w.s.y"], OUTPUTS]
    assert [queries.dataset(DB, name).changes for name in OUTPUTS] == [[], ["upstream_data_changed"]]
    [incident] = queries.incidents().items
    assert [one.name for one in incident.holds_up if one.name in OUTPUTS] == ["w.s.x"]
    upstream = {node.name for node in queries.lineage("dataset", DB, "w.s.y", direction="upstream").nodes}
    assert upstream & set(INPUTS) == {"w.s.b", "w.s.filter"}


def test_debezium_pairs_topics_with_tables_by_name(store):
    kafka, facets = "kafka://b:9092", kind("DEBEZIUM", "TASK", "STREAMING")
    tables = ["db.eu.orders", "db.us.orders", "db.eu.quiet", *(f"db.eu.t{number}" for number in range(101))]
    topics = [at(kafka, name.replace("db.", "cdc.")) for name in tables if "quiet" not in name]
    named = [([name], []) for name in tables] + [([], [topic]) for topic in [*topics, at(kafka, "routed")]] + [([], [])]
    events = [
        ran(None, *sides, "RUNNING", facets=facets, run_id="r", minutes=number) for number, sides in enumerate(named)
    ]
    queries = told(store, events, len(named))
    assert impact(queries, "dataset", "db.eu.orders", DB) == ["job", "cdc.eu.orders", "routed"]
    assert impact(queries, "dataset", "db.eu.quiet", DB) == ["job", "routed"]
    assert queries.dataset(kafka, "cdc.eu.t0").last_write.at == queries.job(NAMESPACE, "job").latest_run.updated_at


def test_a_hooks_statements_count_together_as_their_tasks_work(store):
    def task(name, outlets, *statements):
        parent, query = under(f"{name}1", name), kind("AIRFLOW", "QUERY")
        return [
            ran(None, [], outlets, job=name, facets=kind("AIRFLOW", "TASK"), minutes=1),
            *(
                ran(*statement, job=f"{name}.query.{number}", facets=query, minutes=1 + number, parent=parent)
                for number, statement in enumerate(statements, 1)
            ),
        ]

    events = [
        ran(None, [], ["w.s.e"], job="earlier"),
        *task("reload", ["w.s.t"], ("TRUNCATE s.t", [], ["w.s.t"]), ("INSERT INTO s.t VALUES (%s)", [], [])),
        *task("empty", [], ("TRUNCATE s.e", [], ["w.s.e"]), ("ANALYZE s.e", [], [])),
        *task(
            "copy",
            [],
            *((f"INSERT INTO s.{x} SELECT * FROM s.{a}", [f"w.s.{a}"], [f"w.s.{x}"]) for a, x in ("ax", "by")),
        ),
    ]
    queries = told(store, events, 9)
    found = {name: queries.dataset(DB, f"w.s.{name}") for name in "tex"}
    assert {name: (one.last_write.job.name, one.truncated) for name, one in found.items()} == {
        "t": ("reload", False),
        "e": ("earlier", True),
        "x": ("copy", False),
    }
    assert impact(queries, "dataset", "w.s.a", DB) == ["copy", "w.s.x"]


def test_a_trino_load_that_cannot_be_planned_is_an_incident_and_a_typing_error_is_not(store):
    events = [
        *query(1, "insert into l.m.s select a from l.r.s", ["l.r.s"], ["l.m.s"]),
        *query(2, "insert into l.m.s select a from l.r.s", ending="FAIL"),
        *query(3, "insert into l.m.mine select nope from l.r.s", ending="FAIL"),
        *query(4, "insert into l.m.mine select nope2 from l.r.s", ending="FAIL"),
        *query(5, "select nope from l.r.s", ["l.r.s"], ending="FAIL"),
    ]
    assert subjects(told(store, events, 2 * DAY)) == [("failed", "insert.l.m.s.from.l.r.s")]


def faults_in(store, namespace, *names):
    return [[fault.kind for fault in Queries(store).check(namespace, name).faults] for name in names]


@pytest.mark.parametrize("listed", [(["wh.stage.t"], []), ([], ["wh.stage.t"]), ([], ["wh.mart.t"])])
@pytest.mark.parametrize(
    "sql",
    [
        "alter table stage.t set schema mart",
        'ALTER TABLE IF EXISTS "stage"."t" SET SCHEMA "mart";',
        "alter table mart.t swap with stage.t; drop table stage.t",
    ],
)
def test_a_table_that_is_moved_into_place_is_renamed(store, sql, listed):
    deliver(store, ran(None, ["wh.raw.a"], ["wh.stage.t"], job="build"), ran(sql, *listed, minutes=1))
    assert faults_in(store, DB, "wh.mart.t", "wh.stage.t") == [[], ["dropped"]]


@pytest.mark.parametrize("listed", [(["wh.stage.t"], []), ([], ["wh.stage.t"]), ([], ["wh.mart.t"])])
def test_a_swap_writes_both_tables_and_a_failed_build_holds_up_the_live_one(store, listed):
    def night(at):
        build = ran(None, ["wh.raw.a"], ["wh.stage.t"], job="build", minutes=at)
        return build, ran("alter table stage.t swap with mart.t", *listed, minutes=at + 1)

    deliver(store, *night(0), *night(10))
    assert faults_in(store, DB, "wh.mart.t", "wh.stage.t") == [[], []]
    deliver(store, ran(None, ["wh.raw.a"], ["wh.stage.t"], "FAIL", "build", minutes=20))
    assert faults_in(store, DB, "wh.mart.t") == [["held_up"]]
    assert Queries(store).plan(DB, "wh.mart.t").steps[0].job.name == "build"
    deliver(store, *night(30), ran(None, [], ["wh.raw.a"], job="feed", minutes=40))
    assert faults_in(store, DB, "wh.mart.t") == [["changes"]]
