"""Where a producer runs: a scratch folder, its own installation, and no setting of the user's."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil

from tests.live import page
from tests.support import eventually

_PIPELINES = Path(__file__).parent / "pipelines"
_PATIENCE = 600


class Stage:
    """As a context manager, it ends all that it started, and their children."""

    def __init__(self, folder, installation, addresses, over_kafka):
        self.folder = folder
        self.installation = installation
        self.over_kafka = over_kafka
        self._addresses = addresses
        self._processes = []
        self.environment = {name: os.environ[name] for name in ("JAVA_HOME", "LANG") if name in os.environ} | {
            "PATH": f"{installation / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "DO_NOT_TRACK": "1",
        }

    def copy_pipeline(self, name):
        shutil.copytree(_PIPELINES / name, self.folder, dirs_exist_ok=True)

    def snippet(self, section, containing):
        return page.snippet(section, containing, self._addresses)

    def start(self, name, script):
        """Start a shell script, with its output in NAME.log."""
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                ["sh", "-ec", script],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append((name, process))
        return process

    def run(self, name, script, expected_code=0):
        if (code := self.start(name, script).wait(_PATIENCE)) != expected_code:
            raise RuntimeError(f"{name} ended with {code}: see {name}.log")
        self._processes.pop()

    def wait_until(self, condition, ignoring):
        """Like `eventually`, but fail at once if a script that should stay up ends."""

        def while_running():
            for name, process in self._processes:
                if process.poll() is not None:
                    raise RuntimeError(f"{name} ended with {process.returncode}: see {name}.log")
            return condition()

        eventually(while_running, _PATIENCE, interval=1, ignoring=ignoring)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for _, process in self._processes:
            # Airflow's tasks leave the process group, and the children of a dead script leave the tree.
            children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            process.wait()
