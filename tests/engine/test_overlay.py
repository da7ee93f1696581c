"""An index with an overlay answers as if the overlay had been stored."""

import itertools
import random

import pytest

from runfold.engine.index_queries import Count, Members, Newest, Oldest, Overlay


def answer(scores, query):
    ordered = sorted((score, member) for member, score in scores.items())
    if isinstance(query, Count):
        return len(ordered)
    if isinstance(query, Members):
        found = sorted(member for member in scores if member.startswith(query.prefix) and member >= query.start)
    elif isinstance(query, Newest):
        found = [entry for entry in ordered[::-1] if query.at_most is None or entry[0] <= query.at_most][query.offset :]
    else:
        found = ordered
    return found if query.limit < 0 else found[: query.limit]


@pytest.mark.parametrize("seed", range(50))
def test_an_overlay_answers_as_the_stored_index_would(seed):
    chance, overlay = random.Random(seed), Overlay()
    members = [first + second for first in "ab" for second in "vwxyz"]
    states = [{member: chance.randrange(4) for member in chance.sample(members, chance.randrange(10))} for _ in "123"]
    for before, after in itertools.pairwise(states):
        overlay.replace(*({("i", member): score for member, score in state.items()} for state in (before, after)))
    for limit in (-1, 1, 3):
        queries = [Count("i"), Members("i", "a", "aw", limit), Oldest("i", limit), Newest("i", limit)]
        for query in [*queries, Newest("i", abs(limit), 2, 1)]:
            assert overlay.apply(query, answer(states[0], overlay.widen(query))) == answer(states[-1], query)
