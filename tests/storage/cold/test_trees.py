"""A tree answers as a sorted list does."""

import random

import pytest

from runfold.engine.reading import Reader
from runfold.storage.cold import trees


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_is_a_sorted_set(seed, monkeypatch):
    rng, held = random.Random(seed), set()
    monkeypatch.setattr(trees, "NODE_BYTES", rng.choice([20, 100, 400]))
    read = Reader(lambda wanted, _: ([[None] * len(keys) for keys in wanted.values()], []))

    def entry():
        return rng.randint(-3, rng.choice([0, 50])), "".join(rng.choices("ab\0é", k=rng.choice([0, 2, 6, 90])))

    for _ in range(40):
        removed = rng.sample(sorted(held), rng.choice([0, len(held) // 9, len(held) // 2, len(held)]))
        added = list({entry() for _ in range(rng.choice([0, 1, 30, 300]))})
        read.run(trees.change(read, "index", removed, added))
        held = held.difference(removed).union(added)
        assert read.run(trees.count(read, "index")) == len(held)
        for _ in range(15):
            low, high = (rng.choice([None, entry()]) for _ in range(2))
            limit, descending = rng.choice([-1, 1, 2, 40]), rng.random() < 0.5
            wanted = sorted(
                (one for one in held if (low or one) <= one and (not high or one < high)), reverse=descending
            )
            found = read.run(trees.between(read, "index", low, high, limit, descending))
            assert found == (wanted if limit < 0 else wanted[:limit])
    read.run(trees.change(read, "index", list(held), []))
    assert not any((*read.known(trees.ROOTS).values(), *read.known(trees.BRANCHES).values()))
