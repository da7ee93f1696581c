"""Merging a batch's facts into the store: read those that it touches, merge, and compare-and-set."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

from runfold.engine.tables import FactTable
from runfold.errors import RunfoldError
from runfold.storage.redis.commits import Commit, Receipt
from runfold.storage.redis.reads import decoder, fetch_stored
from runfold.storage.redis.store import Store

_LARGEST_COMMIT = 2_500
"""Redis serves nobody else during a script. This keeps one to about ten milliseconds."""

Merged: TypeAlias = Mapping[Any, Mapping[str, Any]]
"""Facts by table and key."""


class RuleCrashed(Exception):
    """Some event of the batch caused the error that is this one's only argument."""


@contextmanager
def blaming_the_events() -> Iterator[None]:
    try:
        yield
    except (RunfoldError, MemoryError):
        raise
    except Exception as error:
        raise RuleCrashed(error) from error


class Prepared(NamedTuple):
    commits: list[Commit]
    shed: Merged
    """What the facts in `commits` no longer hold. It goes first, so that a crash in between loses nothing."""


def commit_facts(store: Store, facts: Merged, receipt: Receipt | None = None) -> int:
    """Return the number of conflicts."""
    return send_commits(store, facts, prepare_commits(store, facts), receipt)


def prepare_commits(store: Store, facts: Merged) -> Prepared:
    """Every rule runs here, before the first write, so an event that crashes one is not partly applied."""
    wanted = {table: list(of_table) for table, of_table in facts.items() if of_table}
    found = fetch_stored(store, wanted)[0] if wanted else []
    rows = (zip(repeat(table), keys, page) for (table, keys), page in zip(wanted.items(), found, strict=True))
    return _merge(facts, [row for of_table in rows for row in of_table])


def send_commits(store: Store, facts: Merged, prepared: Prepared, receipt: Receipt | None) -> int:
    """Merge again whatever another writer changed first, until all is in. Return the number of conflicts."""
    count = 0
    while prepared.commits or prepared.shed:
        count += commit_facts(store, prepared.shed, receipt)
        conflicts = [conflict for commit in prepared.commits for conflict in commit.send(store, receipt)]
        prepared = _merge(facts, conflicts)
        count += len(conflicts)
    return count


def _merge(facts: Merged, rows: Iterable[tuple[Any, str, bytes | None]]) -> Prepared:
    """A row is a table, a key, and the fact as last seen in the store."""
    commits = [commit := Commit()]
    shed: dict[Any, dict[str, Any]] = {}
    table: FactTable[Any]
    with blaming_the_events():
        for table, key, stored in rows:
            old, new = None, facts[table][key]
            if stored:
                old = decoder(table)(stored)
                new = table.merge(old, new)
            if table.shed is not None:
                new, parts = table.shed(key, new)
                for other_table, other_key, part in parts:
                    shed.setdefault(other_table, {})[other_key] = part
            if new == old:
                continue
            if commit.size > _LARGEST_COMMIT:
                commits.append(commit := Commit())
            commit.write(table, key, old, new, stored or b"")
            commit.dirty_keys.update(table.dirty_keys(key, old, new))
            if (change := table.change(key, old, new)) is not None:
                commit.announce(change)
    return Prepared(commits if commit.size else [], shed)
