"""Questions about the past have the same answers once the runs are in the archive."""

import pytest

from runfold.maintenance.ageing.passes import age
from runfold.pipeline import wall_clock
from runfold.services.queries import Queries
from runfold.stages.contents import CONTENTS
from tests.maintenance.ageing.test_same_answers import in_redis
from tests.queries.test_history import night
from tests.support.folding import NAMESPACE, deliver, minute
from tests.support.tracing import table

pytestmark = pytest.mark.usefixtures("nothing_is_kept")


def answers(store):
    queries = Queries(store)
    return [
        queries.columns(NAMESPACE, "t", "x", as_of=minute(15)),
        queries.diff("dag40"),
        queries.history("dataset", NAMESPACE, "t"),
        queries.history("job", NAMESPACE, "dag.build"),
        queries.lineage("dataset", NAMESPACE, "t", as_of=minute(15)),
        queries.schemas(NAMESPACE, "t"),
        queries.impact("dataset", NAMESPACE, "raw", column="c40"),
    ]


def test_columns_history_and_diffs_reach_into_the_archive(store):
    for at, rows in [(0, 9), (10, 9), (20, 9), (30, 9), (40, 0)]:
        written = table("t", f"x:int c{at}:int", rows=rows, x=[f"raw.c{at}"])
        deliver(store, *night(at, f"v{at}", table("raw", f"c{at}:int", rows=rows), f"select c{at}", written))
    before = columns, diff, writes, *_ = answers(store)
    assert [edge.from_.column for edge in columns.edges] == ["c10"]
    assert diff.upstream and diff.tasks[0].sql and diff.outputs[0].fields
    assert writes.items[0].oddities == ["zero_rows"]
    age(store, wall_clock.now())
    assert not in_redis(store) and not in_redis(store, CONTENTS)
    assert answers(store) == before
