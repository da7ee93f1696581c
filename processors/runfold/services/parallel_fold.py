"""Folding most of the archive into a new generation with several processes, since facts merge in any order.

Each child folds a span of ids on a receipt, and the position passes the spans in order. So whatever becomes of a
child, the parent can go on alone from the position. A child asks leave after each page: it waits while the parent
makes room in Redis, and ends if the parent has.
"""

import logging
import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import cast

from runfold.errors import RunfoldError
from runfold.interpreter import tune_interpreter
from runfold.maintenance.ageing.passes import make_room
from runfold.pipeline.batch import Incoming
from runfold.pipeline.long_batch import LongBatch
from runfold.services.refill import OnProgress, advance, standing
from runfold.storage.redis import offsets
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.committing import RuleCrashed
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from runfold.storage.sql.database import Database

log = logging.getLogger(__name__)

_SHORTEST_SPAN = 5_000
"""Fewer events are folded in about the time that a child takes to start."""
_LONGEST_SPAN = 50_000


@dataclass
class _Span:
    after: int
    up_to: int
    receipt: Receipt = field(default_factory=Receipt)
    folded: int = 0
    is_done: bool = False


def fold_in_parallel(staged: Store, database: Database, processes: int, progress: OnProgress) -> int:
    """Return how many events the position has passed. `fold_archive` must follow, for the rest."""
    source, start, head, _ = standing(staged, database)
    if (processes := min(processes, (head - start) // _SHORTEST_SPAN)) < 2:
        return 0
    count = processes * math.ceil((head - start) / (processes * _LONGEST_SPAN))
    spans = [_Span(*ids) for ids in pairwise(start + (head - start) * number // count for number in range(count + 1))]
    passed = 0
    try:
        with ExitStack() as stack:
            children = [stack.enter_context(_child(staged)) for _ in range(processes)]
            for _ in _share_out(staged, spans, children):
                progress(sum(span.folded for span in spans), head - start)
                make_room(staged)
                while passed < count and (span := spans[passed]).is_done:
                    advance(staged, span.receipt, source, span.after, span.up_to)
                    passed += 1
    except (EOFError, OSError):
        log.warning("A process that was folding the archive has ended, so this one goes on alone")
    return sum(span.folded for span in spans[:passed])


def _share_out(staged: Store, spans: list[_Span], children: list[Connection]) -> Iterator[None]:
    """Yield at each report of a child, which goes on only when this does."""
    waiting, busy = iter(spans), dict[Connection, _Span]()

    def give_next(child: Connection) -> None:
        if span := next(waiting, None):
            busy[child] = span
            child.send((span.after, span.up_to, offsets.open_receipt(staged)))

    for child in children:
        give_next(child)
    while busy:
        for child in cast(list[Connection], wait(busy)):
            span, report = busy[child], child.recv()
            if isinstance(report, Receipt):
                span.receipt, span.is_done = report, True
                del busy[child]
                yield
                give_next(child)
            else:
                span.folded += report
                yield
                child.send(None)


@contextmanager
def _child(staged: Store) -> Iterator[Connection]:
    ours, theirs = Pipe()
    with theirs:
        command = sys.executable, "-P", "-m", __name__, str(theirs.fileno())
        # A session of its own keeps Ctrl-C from it.
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
    with ours, process:
        try:
            ours.send((staged.settings, staged.generation))
            yield ours
        finally:
            process.kill()


def _work_for(parent: Connection) -> None:
    def ask_leave(folded: int) -> None:
        parent.send(folded)
        parent.recv()

    settings, generation = parent.recv()
    with Store.open(settings, create=False) as live, open_archive(settings) as database:
        assert database is not None
        staged = live.in_generation(generation)
        while True:
            after, up_to, receipt = parent.recv()
            _fold_span(staged, events.pages(database, after, up_to=up_to), receipt, ask_leave)
            parent.send(receipt)


def _fold_span(
    staged: Store, pages: Iterator[tuple[int, list[Incoming]]], receipt: Receipt, after_a_page: Callable[[int], None]
) -> None:
    for first in pages:
        with LongBatch(staged, receipt, math.inf) as batch:
            for _, page in chain([first], pages):
                batch.add(page, sum(len(event.payload or b"") for event in page))
                after_a_page(len(page))
                if not batch.has_room:
                    break
            batch.finish()


if __name__ == "__main__":
    tune_interpreter()
    # The parent has gone, or will meet the same trouble when it goes on alone.
    with suppress(EOFError, OSError, RunfoldError, RuleCrashed):
        _work_for(Connection(int(sys.argv[1])))
