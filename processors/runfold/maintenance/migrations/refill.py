"""Filling a new generation from a former format's facts.

Facts go through the ordinary commit and the ordinary rounds, so every index and every derived view of today is filled
with no code of its own here. Each step can be repeated, and no other process is let in until the last has ended.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from runfold.engine.tables import Facts, FactTable
from runfold.maintenance.migrations.progress import Progress
from runfold.pipeline.derive import backlog, derive
from runfold.storage.redis import offsets
from runfold.storage.redis.announced import Announced, keep_as_announced
from runfold.storage.redis.committing import commit_facts
from runfold.storage.redis.upgrades import Turn

"""Fewer than a worker's, so that the progress moves, and a busy machine ends each round in time."""
_BUSY_PAUSE_SECONDS = 0.05


class FormerTable(NamedTuple):
    read: Callable[[str, bytes, int], Facts]
    """A record's key, its content, and the time, to today's facts."""
    page: int = 1_000
    """How many records to hold in memory."""


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class FormerFormat:
    """How to read a store of some format. Keys are those of its live generation, without their prefix."""

    facts: Mapping[str, FormerTable]
    other_keys: tuple[str, ...] = ()
    """What `alarms` and `overtaken` read."""
    alarms: Callable[[Turn], Iterable[Announced]] = _nothing
    """What had rung, and must not ring again."""
    overtaken: Callable[[Turn], Iterable[Announced]] = _nothing
    """What was last announced of things that were still waiting to be derived. Their news is yet to be told."""
    convert_the_rest: Callable[[Turn, Progress], object] = _nothing
    """For what belongs to no generation."""


def refill(turn: Turn, former: FormerFormat, progress: Progress) -> None:
    try:
        with turn.lease.renewing():
            if not turn.is_filled():
                _fill(turn, former, progress)
            if turn.staged.settings.redis_url is None:
                progress.report("rewriting its file")
                turn.rewrite_append_only_file()
        turn.finish()
    except BaseException:
        turn.lease.give_up()
        raise


def _fill(turn: Turn, former: FormerFormat, progress: Progress) -> None:
    # First, so that what follows has their memory.
    for gone in accumulate(turn.clear(leaving=(*former.facts, *former.other_keys))):
        progress.report("deleting old indexes", gone)
    former.convert_the_rest(turn, progress)
    _move_facts(turn, former.facts, progress)
    _derive(turn, progress, "deriving views")
    for announced in former.alarms(turn):
        keep_as_announced(turn.staged, announced)
    _derive(turn, progress, "setting alarms")
    for announced in former.overtaken(turn):
        keep_as_announced(turn.staged, announced)
    turn.set_filled(former.facts, former.other_keys)


def _move_facts(turn: Turn, tables: Mapping[str, FormerTable], progress: Progress) -> None:
    """A page is deleted as soon as it is in the new generation, so Redis never holds the store twice."""
    staged = turn.staged
    done, total = 0, sum(staged.command("HLEN", turn.former_key(name)) for name in tables)
    for name, former in tables.items():
        for page in turn.scan("HSCAN", turn.former_key(name), former.page):
            progress.report("moving facts", done, total)
            merged: defaultdict[FactTable[Any], dict[str, Any]] = defaultdict(dict)
            for former_key, record in page.items():
                for table, key, fact in former.read(former_key.decode(), record, turn.began_at):
                    merged[table][key] = table.merge(merged[table][key], fact) if key in merged[table] else fact
            receipt = offsets.open_receipt(staged)
            commit_facts(staged, merged, receipt)
            turn.drop(name, page, receipt)
            done += len(page)


def _derive(turn: Turn, progress: Progress, step: str) -> None:
    done = 0
    while waiting := backlog(turn.staged).dirty_keys:
        progress.report(step, done, done + waiting)
        if taken := derive(turn.staged):
            done += taken
        else:  # A process that was killed still has the lease of its round.
            time.sleep(_BUSY_PAUSE_SECONDS)
