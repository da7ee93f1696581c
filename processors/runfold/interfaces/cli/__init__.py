"""The command line. Its modules import the rest of Runfold inside each command, so that it starts quickly."""

import os
import sys
from pathlib import Path

from runfold.interpreter import tune_interpreter


def main() -> None:
    tune_interpreter()
    _skip_needless_work()
    from runfold.interfaces.cli.app import app

    # Some supervisors start a program with a standard stream closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    app(prog_name="runfold")


def _skip_needless_work() -> None:
    # httpx would load its own command line, with click, rich and pygments. It does without one that will not import.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    # pydantic would read every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
