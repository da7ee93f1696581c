"""The command line. Its modules import the rest of Runfold inside each command, so that it starts quickly."""

import gc
import os
import sys
from pathlib import Path


def main() -> None:
    from runfold.interfaces.cli.app import app

    # Some supervisors start a program with a standard stream closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    # A long answer is a great many objects with no cycles. By default, collecting takes most of its time.
    gc.set_threshold(100_000)
    app(prog_name="runfold")
