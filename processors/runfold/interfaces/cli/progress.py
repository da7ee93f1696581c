"""A progress bar on standard error, drawn only on a terminal."""

import sys

from rich.console import Console
from rich.progress import Progress


def progress_bar() -> Progress:
    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
