"""Each kind of fact merges commutatively, associatively and idempotently, and survives storage."""

import json
from collections import defaultdict
from functools import cache, reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from runfold.events.facts import facts_of
from runfold.pipeline import wall_clock
from runfold.rules.datasets import DATASET_FACTS, PARTITION_FACTS
from runfold.rules.inventories import PARTS
from runfold.rules.jobs import DECLARATIONS, JOB_FACTS
from runfold.rules.journals import JOURNAL_PAGES
from runfold.rules.run_table import RUNS
from runfold.rules.runs import EXPIRED
from tests.oracle import history
from tests.support.folding import run_event

TABLES = [RUNS, JOB_FACTS, DECLARATIONS, DATASET_FACTS, PARTITION_FACTS, PARTS, JOURNAL_PAGES]
every_table = pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def facts_in(event):
    return facts_of(json.dumps(event).encode(), wall_clock.now())


@cache
def pools():
    """For each table, groups of facts that may meet: those of one key, and those of one history with its ties."""
    groups = defaultdict(lambda: defaultdict(list))
    for seed in range(120):
        for event in history(seed, ties=True):
            for table, key, fact in facts_in(event):
                groups[table][key].append(fact)
                if table is not DECLARATIONS:  # Its key is a digest of its content.
                    groups[table][seed].append(fact)
    groups[RUNS][0].append(EXPIRED)
    return {table: list(by_key.values()) for table, by_key in groups.items()}


def three_facts(data, table):
    pool = data.draw(st.sampled_from(pools()[table]))
    return [reduce(table.merge, data.draw(st.lists(st.sampled_from(pool), min_size=1, max_size=4))) for _ in range(3)]


def test_every_table_of_facts_is_covered():
    assert set(pools()) == set(TABLES)


@every_table
@seeded
@given(data=st.data())
def test_merge_is_commutative_associative_and_idempotent(table, data):
    a, b, c = three_facts(data, table)
    merge, untouched = table.merge, msgpack.encode([a, b, c])
    assert merge(a, b) == merge(b, a)
    assert merge(merge(a, b), c) == merge(a, merge(b, c))
    assert merge(a, a) == a
    assert merge(merge(a, b), b) == merge(a, b)
    assert msgpack.encode([a, b, c]) == untouched
    assert msgpack.decode(msgpack.encode(a), type=table.type) == a


def test_heartbeats_do_not_grow_a_run():
    def size_after(count):
        beats = (run_event("r", "RUNNING", at, inputs=["a"], outputs=["b"]) for at in range(count))
        return len(msgpack.encode(reduce(RUNS.merge, (facts_in(beat)[-1][2] for beat in beats))))

    assert size_after(2_000) == size_after(2)
