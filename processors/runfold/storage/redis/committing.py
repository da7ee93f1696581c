"""Merging a batch's facts into the store: read those that it touches, merge, and compare-and-set."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from runfold.engine.reading import UNAVAILABLE
from runfold.engine.tables import FactTable
from runfold.errors import RunfoldError
from runfold.storage.records import decoder
from runfold.storage.redis import waiting
from runfold.storage.redis.commits import Commit, Receipt
from runfold.storage.redis.reads import read_redis, read_stored, without_the_database
from runfold.storage.redis.store import Store
from runfold.storage.sql.tiers import ArchiveAway

_LARGEST_COMMIT = 2_500
"""Redis serves nobody else during a script. This limit keeps a commit to about ten milliseconds."""

Merged: TypeAlias = Mapping[Any, Mapping[str, Any]]
"""Facts by table and key."""


class RuleCrashed(Exception):
    """An event in the batch made a rule raise an error. That error is the only argument."""


@contextmanager
def blaming_the_events() -> Iterator[None]:
    try:
        yield
    except (RunfoldError, MemoryError):
        raise
    except Exception as error:
        raise RuleCrashed(error) from error


class WhenArchiveIsAway(Enum):
    WAIT = auto()
    """Facts that may be about an aged record wait in Redis."""
    WAIT_AT_ONCE = auto()
    FAIL = auto()


class Prepared(NamedTuple):
    commits: list[Commit]
    shed: Merged
    """The parts that were split off the facts in `commits`. They are committed first, so that a crash loses nothing."""
    waiting: Sequence[bytes] = ()


def commit_facts(
    store: Store, facts: Merged, receipt: Receipt | None = None, if_away: WhenArchiveIsAway = WhenArchiveIsAway.WAIT
) -> int:
    """Merge the facts into the store, and return the number of conflicts with other writers."""
    return send_commits(store, facts, prepare_commits(store, facts, if_away), receipt, if_away)


def prepare_commits(store: Store, facts: Merged, if_away: WhenArchiveIsAway = WhenArchiveIsAway.WAIT) -> Prepared:
    """Read the stored facts, merge the new ones into them, and build the commits without sending them.

    The rules run here, before the first write, so an event that crashes one is not partly applied.
    """
    if not (wanted := {table: list(of_table) for table, of_table in facts.items() if of_table}):
        return Prepared([], {})
    if if_away is WhenArchiveIsAway.WAIT_AT_ONCE:
        reading = without_the_database(read_redis(store, wanted))
    else:
        reading = read_stored(store, wanted, or_unavailable=_may_wait(store, if_away))
    suspects = {(table, wanted[table][at]): reading.records[table][at] for table, at in reading.suspect_records}
    unknown = {key for key, stored in suspects.items() if stored is UNAVAILABLE}
    any_cold = any(stored and stored is not UNAVAILABLE for stored in suspects.values())
    rows = chain.from_iterable(zip(repeat(table), keys, reading.records[table]) for table, keys in wanted.items())
    known = (row for row in rows if row[:2] not in unknown) if unknown else rows
    prepared = _merge(facts, known, "" if any_cold else reading.tier.last_out)
    return prepared._replace(waiting=[waiting.packed(table, key, facts[table][key]) for table, key in unknown])


def send_commits(
    store: Store,
    facts: Merged,
    prepared: Prepared,
    receipt: Receipt | None,
    if_away: WhenArchiveIsAway = WhenArchiveIsAway.WAIT,
) -> int:
    """Send the commits, merging again any fact that another writer changed first. Return the number of conflicts."""
    count = 0
    while prepared.commits or prepared.shed or prepared.waiting:
        count += commit_facts(store, prepared.shed, receipt, if_away)
        if prepared.waiting:
            waiting.add(store, prepared.waiting, receipt)
        conflicts = []
        for number, commit in enumerate(prepared.commits):
            try:
                conflicts += commit.send(store, receipt)
            except ArchiveAway:
                if not _may_wait(store, if_away):
                    raise
                unsent: defaultdict[Any, dict[str, Any]] = defaultdict(dict)
                for table, key in chain.from_iterable(one.keys for one in prepared.commits[number:]):
                    unsent[table][key] = facts[table][key]
                count += commit_facts(store, unsent, receipt, WhenArchiveIsAway.WAIT_AT_ONCE)
                break
        prepared = _merge(facts, conflicts)
        count += len(conflicts)
    return count


def _may_wait(store: Store, if_away: WhenArchiveIsAway) -> bool:
    """Return whether facts may wait for the archive. Only the live generation has anything that merges them later."""
    return if_away is not WhenArchiveIsAway.FAIL and not store.generation


def _merge(facts: Merged, rows: Iterable[tuple[Any, str, bytes | None]], none_cold_at: str = "") -> Prepared:
    """Merge the facts with the stored ones, and build commits. Each row is a table, a key, and the stored content."""
    commits = [commit := Commit(none_cold_at)]
    shed: dict[Any, dict[str, Any]] = {}
    table: FactTable[Any]
    with blaming_the_events():
        for table, its_rows in groupby(rows, itemgetter(0)):
            incoming, decode, merge, change_of = facts[table], decoder(table), table.merge, table.change
            for _, key, stored in its_rows:
                old = decode(stored) if stored else None
                new = incoming[key] if old is None else merge(old, incoming[key])
                if table.shed is not None:
                    new, parts = table.shed(key, new)
                    for other_table, other_key, part in parts:
                        shed.setdefault(other_table, {})[other_key] = part
                if new is old or new == old:
                    continue
                if commit.size > _LARGEST_COMMIT:
                    commits.append(commit := Commit(none_cold_at))
                commit.write(table, key, old, new, stored or b"")
                if table.watchers:
                    commit.dirty_keys.update(table.dirty_keys(key, old, new))
                if change_of is not None and (change := change_of(key, old, new)) is not None:
                    commit.announce(change)
    return Prepared(commits if commit.size else [], shed)
