"""`mute`, `unmute` and `mutes`."""

from typing import TYPE_CHECKING

from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import shows

if TYPE_CHECKING:
    from runfold.views import Mute, Mutes


@shows("mutes.mute")
def mute(view: "Mute") -> None:
    """Send no alerts about a job, dataset or journal for a while.

    In a namespace or a name, * stands for any text. What is still wrong when the mute ends is sent then.

    Example: runfold mute airflow 'nightly*' --duration 4h --reason 'Moving the warehouse'
    """
    output.line(f"Muted {view.namespace} {view.name} until ", cells.time(view.until), ".")


@shows("mutes.unmute")
def unmute(view: "Mute") -> None:
    """End a mute now.

    Example: runfold unmute airflow 'nightly*'
    """
    output.line(f"Unmuted {view.namespace} {view.name}.")


@shows("mutes.mutes")
def mutes(view: "Mutes") -> None:
    """List the mutes in force.

    Example: runfold mutes
    """
    rows = [[one.namespace, one.name, cells.time(one.until), one.reason] for one in view.items]
    output.page(["namespace", "name", "until", "reason"], rows, None, "Nothing is muted.")
