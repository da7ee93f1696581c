"""Running reads so that, however many there are, they cannot starve intake, the probes or one another.

Python runs one thread at a time, so each further busy thread slows all the others. Three rules bound that:

1. Each route runs only a few reads at once. The rest wait in line, and hold no thread.
2. Reads take turns to compute, changing over at each round trip to Redis.
3. A read whose client has gone leaves the line, or stops at its next round trip.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect, Request

_READS_A_ROUTE = 2
_WAITING_READS_A_ROUTE = 64
"""For checks, which spend their time waiting for workers."""
_LONGEST_WAIT_FOR_A_TURN_SECONDS = 0.5
"""After this a read goes ahead anyway, since the one whose turn it is may be waiting for something."""

Result = TypeVar("Result")


class Read:
    """One request's reading. Its thread calls `pause` around each wait."""

    def __init__(self, turn: threading.Lock) -> None:
        self._turn = turn
        self._has_turn = False
        self.is_abandoned = False

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Let another read compute during the block. Raises `ClientDisconnect` if the answer is no longer wanted."""
        self.end_turn()
        if self.is_abandoned:
            raise ClientDisconnect
        yield
        self._has_turn = self._turn.acquire(timeout=_LONGEST_WAIT_FOR_A_TURN_SECONDS)

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turn.release()


class Readers:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._lines: defaultdict[str, CapacityLimiter] = defaultdict(lambda: CapacityLimiter(_READS_A_ROUTE))
        self._line_of_checks = CapacityLimiter(_WAITING_READS_A_ROUTE)

    async def run(self, request: Request, work: Callable[[Read], Result], mostly_waits: bool = False) -> Result:
        """Run `work` on a thread, for as long as the request's client is there."""
        read = Read(self._turn)
        watch = asyncio.create_task(_abandon_on_disconnect(request, read))
        try:
            return await self._step(request, read, lambda: work(read), mostly_waits)
        finally:
            watch.cancel()

    async def stream(self, request: Request, start: Callable[[Read], Iterator[bytes]]) -> AsyncIterator[bytes]:
        """Run `start` now, so that its failure can set the status. Each of its pieces then waits in line afresh."""
        read, pieces = await self.run(request, lambda read: (read, start(read)))

        async def each_piece() -> AsyncIterator[bytes]:
            while (piece := await self._step(request, read, lambda: next(pieces, None))) is not None:
                yield piece

        return each_piece()

    async def _step(
        self, request: Request, read: Read, work: Callable[[], Result], mostly_waits: bool = False
    ) -> Result:
        def run() -> Result:
            if read.is_abandoned:
                raise ClientDisconnect
            try:
                return work()
            finally:
                read.end_turn()

        line = self._line_of_checks if mostly_waits else self._lines[request.scope["path"]]
        return await to_thread.run_sync(run, limiter=line)


async def _abandon_on_disconnect(request: Request, read: Read) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    read.is_abandoned = True
