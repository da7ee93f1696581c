"""The tables of aged entries answer each query as a sorted set does."""

import random

from runfold.engine.index_queries import Count, Members, Newest, Oldest
from runfold.storage.redis.aged_indexes import joined
from runfold.storage.sql.aged import AgedTables, Moving


def test_long_members_and_keys_keep_their_order_and_are_found(database):
    rng = random.Random(0)
    stems = ["", "a", "a\0", "é" * 199, "é" * 200, "é" * 200 + "b", "z" * 5_000]
    members = sorted(
        {rng.choice(stems) + "".join(rng.choices("ab\0\U0001f600", k=rng.randint(0, 3))) for _ in range(300)}
    )
    timed = sorted((rng.randint(-2, 2), member) for member in members)
    records = [Moving("t", one, one.encode(), [("by member", one, 0), ("by time", one, at)]) for at, one in timed]
    removed = rng.sample(records, 30)
    with database.writing("test") as session:
        (tables := AgedTables(session, "test")).create()
        tables.add(records)
        tables.remove(removed)
        gone = {record.key for record in removed}
        members, timed = [one for one in members if one not in gone], [one for one in timed if one[1] not in gone]
        expected = [(Count("by time"), len(timed)), (Oldest("by time", 7), timed[:7]), (Members("other"), [])]
        for limit in (1, 5, 40):
            for at_most in (-1, 0, 2):
                newest = [one for one in reversed(timed) if one[0] <= at_most]
                expected.append((Newest("by time", limit, at_most, 3), newest[3 : 3 + limit]))
            for prefix in stems:
                start = rng.choice(["", *members])
                found = [one for one in members if one.startswith(prefix) and one >= start]
                expected.append((Members("by member", prefix, start, limit), found[:limit]))
        queries = [query for query, _ in expected]
        for (query, answer), aged in zip(expected, tables.answers(queries), strict=True):
            assert joined(query, 0 if isinstance(query, Count) else [], aged) == answer

        assert tables.contents([("t", one) for one in (*members, *gone)]) == [*map(str.encode, members), *[None] * 30]
        paged = tables.page("t", None, 20)
        while page := tables.page("t", paged[-1][0], 20):
            paged += page
        assert sorted(key for key, _ in paged) == members
