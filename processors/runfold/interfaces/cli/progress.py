"""A progress bar on standard error, drawn only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


@contextmanager
def progress_of(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Yield what takes the amount done and the total. The bar appears at its first call."""
    bar = None

    def update(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = stack.enter_context(progress_bar())
            bar.add_task(activity)
        bar.update(bar.task_ids[0], completed=done, total=total)

    with ExitStack() as stack:
        yield update
