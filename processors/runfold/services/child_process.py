"""Running work in a child process, so that it does not compete with its owner for the interpreter.

The owner and the child start, stop and die together.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, Self, TypeAlias, TypeVar

from runfold.errors import InvalidInput, RunfoldError, Unavailable

News = TypeVar("News")
Work: TypeAlias = Callable[[Callable[[], News]], AbstractContextManager[object]]
"""Work that runs in the background during its `with` block. Its argument returns the owner's latest news."""

_START, _STOP = "start", "stop"
_STOPPING_SECONDS = 15


class Died(RunfoldError):
    """The child has ended. The owner must not wait this out but end too, so that its supervisor restarts both."""


class ChildProcess(Generic[News]):
    """Runs work in a forked child, which shares the memory of everything imported before the fork.

    Enter it before any thread starts, because forking is unsafe after that. An owner that shares its process with other
    work passes `on_thread`, and gets a thread instead. A process with `niceness` gives way when the cores are full.
    """

    def __init__(self, name: str, work: Work[News], news: News, on_thread: bool = False, niceness: int = 0) -> None:
        self._name, self._work, self._niceness = name, work, niceness
        self._near, self._far = multiprocessing.Pipe()
        self._runner = (
            threading.Thread(target=self._serve, name=name, daemon=True)
            if on_thread
            else multiprocessing.get_context("fork").Process(target=self._serve_in_fork, name=name)
        )
        self._told = news

    def __enter__(self) -> Self:
        if isinstance(self._runner, threading.Thread):
            self._runner.start()
        else:
            gc.freeze()  # A collection would write to each imported object, and so copy the pages that the two share.
            self._runner.start()
            self._far.close()
        return self

    def __exit__(self, *_: object) -> None:
        with self._near:
            self._send(_STOP)
            self._runner.join(_STOPPING_SECONDS)
            if not isinstance(self._runner, threading.Thread):
                self._runner.kill()

    def start_work(self) -> None:
        self._send(_START)
        try:
            refusal = self._near.recv()
        except (EOFError, OSError):
            raise self._died() from None
        if refusal is not None:
            raise refusal

    def tell(self, news: News) -> None:
        """Send the news to the child if it has changed. Raise `Died` if the child has ended."""
        if not self._runner.is_alive():
            raise self._died()
        if news != self._told:
            self._told = news
            self._send(news)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # The child has died, and the next `tell` will report that.
            self._near.send(message)

    def _died(self) -> Died:
        self._runner.join(_STOPPING_SECONDS)
        was_killed = getattr(self._runner, "exitcode", None) == -signal.SIGKILL
        return Died(f"{self._name} {'was killed, perhaps for want of memory' if was_killed else 'ended'}")

    def _serve_in_fork(self) -> None:
        self._near.close()
        os.nice(self._niceness)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # The owner gets these signals too, and says when to stop.
        self._serve()

    def _serve(self) -> None:
        news = self._told
        with self._far as pipe, ExitStack() as stack:
            if _receive(pipe) == _STOP:
                return
            try:
                stack.enter_context(self._work(lambda: news))
            except RunfoldError as error:
                # The error is sent as a base class, because not every subclass can be pickled.
                pipe.send((InvalidInput if isinstance(error, InvalidInput) else Unavailable)(str(error)))
                return
            pipe.send(None)
            while (message := _receive(pipe)) != _STOP:
                news = message


def _receive(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        os._exit(1)  # The owner was killed. The child's work is as safe to cut short as the owner's was.
