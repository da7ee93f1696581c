"""Column lineage that is read from SQL, where the producer sends none."""

import pytest

from runfold.events.sql.columns import STEPS, traced
from tests.events.sql.test_inference import from_column, ran
from tests.events.test_dialects import DB, at, kind, told

SCHEMAS = {"a": ["id", "x"], "b": ["id", "y"], "t": ["k", "v"]}


def lineage(sql):
    """Each column of the last table written, and `*` for those that shape its rows, as `table.column:STEP`."""
    *_, relation = traced(sql, "spark", lambda name: SCHEMAS.get(name[-1], ())).values()
    return {
        column: " ".join(sorted(f"{one.table[-1]}.{one.column}:{STEPS[one.step][0]}" for one in origins))
        for column, origins in (relation.columns | {"*": relation.shaped_by}).items()
        if origins
    }


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "select x, sum(y) s from a join b using (id) group by x",
            {"x": "a.x:I", "s": "b.y:A", "*": "a.id:J a.x:G b.id:J"},
        ),
        (
            "with c as (select * from a where z > 0), d(n) as (select w from c) select n + 1 m from d",
            {"m": "a.w:T", "*": "a.z:F"},
        ),
        ("select b.*, a.x from a, b", {"id": "b.id:I", "y": "b.y:I", "x": "a.x:I"}),
        ("select * except (x) from a", {"id": "a.id:I"}),
        ("select x from a union all select y from b", {"x": "a.x:I b.y:I"}),
        ("select (select max(y) from b where b.id = a.id) m from a", {"m": "a.id:F b.id:F b.y:A"}),
        ("select z from a, b", {"z": "a.z:I b.z:I"}),
        ("select s.city, e from a lateral view explode(x) q as e", {"city": "a.s:I", "e": "a.x:T"}),
        ("insert into t select id, x from a", {"k": "a.id:I", "v": "a.x:I"}),
        ("create temp view s as select y from b; insert into t (v) select * from s", {"v": "b.y:I"}),
        ("update t set v = a.x from a where a.id = k", {"v": "a.x:I", "*": "a.id:J t.k:J"}),
        (
            "merge into t using a on k = id when matched then update set v = x "
            "when not matched then insert (k, v) values (id, 0)",
            {"v": "a.x:I", "k": "a.id:I", "*": "a.id:J t.k:J"},
        ),
        ("alter table a rename to c", {"id": "a.id:I", "x": "a.x:I"}),
        ("alter table c swap with a", {"id": "a.id:I", "x": "a.x:I"}),
    ],
)
def test_columns_are_traced(sql, expected):
    assert lineage(sql) == expected


def test_impact_follows_a_column_through_an_ephemeral_model(store):
    sql = """with __dbt__cte__fx as (select ccy, max(rate) as rate from "wh"."raw"."fx" group by 1),
        o as (select * from "wh"."raw"."orders")
        select o.amount / fx.rate as id from o join __dbt__cte__fx fx on o.ccy = fx.ccy"""
    fx = at(DB, "wh.raw.fx", schema={"fields": [{"name": name} for name in ("ccy", "rate", "note")]})
    events = [
        ran(None, [], [fx], job="load"),
        ran(sql, ["wh.a.fx", "wh.raw.orders"], ["wh.a.fct"], job="fct", facets=kind("DBT", "MODEL"), minutes=1),
        ran("select id from wh.a.fct", ["wh.a.fct"], [from_column("wh.a.sum", "wh.a.fct")], job="sum", minutes=2),
    ]
    queries = told(store, events, 3)
    found = [
        (one.name, one.column, one.grounds) for one in queries.impact("dataset", DB, "wh.raw.fx", column="rate").items
    ]
    assert found == [
        ("fct", None, "sql"),
        ("wh.a.fct", "id", "sql"),
        ("sum", None, "lineage"),
        ("wh.a.sum", "id", "lineage"),
    ]
    edges = queries.columns(DB, "wh.a.sum", "id", direction="upstream").edges
    assert {(edge.from_.name, edge.from_.column, edge.inferred) for edge in edges if edge.direct} == {
        ("wh.a.fct", "id", False),
        ("wh.raw.fx", "rate", True),
        ("wh.raw.orders", "amount", True),
    }
