"""A real PostgreSQL on a loopback port: in a container if Docker answers, else the one that is installed."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.kafka_runtimes import docker_answers
from tests.support.ports import free_port
from tests.support.processes import Process, temporary_folder
from tests.support.server import Server
from tests.support.waiting import eventually

IMAGE = "postgres:17"
_PASSWORD = "only-for-tests"


class PostgresServer(Server):
    """`with PostgresServer() as server:` starts it at `server.url`. A restart keeps the port and the data."""

    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://postgres:{_PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._runtime = (_Container if docker_answers() else _Installed)(self.port)
        self.stop, self.kill, self.close = self._runtime.stop, self._runtime.kill, self._runtime.close

    def start(self):
        self._runtime.start()
        eventually(self._answers, 60)
        return self

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True
        return False


class _Installed:
    def __init__(self, port):
        self.port, self.process, self.folder = port, None, temporary_folder("postgres")
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb") or "initdb"]
        self._programs = Path(found[-1]).parent
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": self.folder} | ({"user": "nobody", "extra_groups": []} if os.getuid() == 0 else {})

    def start(self):
        if not (self.folder / "data").exists():
            (self.folder / "password").write_text(_PASSWORD)
            for path in (self.folder, self.folder / "password") if "user" in self._options else ():
                shutil.chown(path, self._options["user"])
            options = ["-U", "postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
            command = [self._programs / "initdb", "-D", "data", "-E", "UTF8", *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self.process = Process(command, **self._options)

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # SIGTERM would wait for every client to leave.
        self.process.wait(30)

    def kill(self):
        if self.process.poll() is None:
            children = psutil.Process(self.process.pid).children()
            self.process.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()

    def close(self):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class _Container:
    def __init__(self, port):
        from testcontainers.core.container import DockerContainer

        self._definition = DockerContainer(IMAGE).with_env("POSTGRES_PASSWORD", _PASSWORD)
        self._definition.with_bind_ports(5432, ("127.0.0.1", port))
        self._container = None

    def start(self):
        if self._container is None:
            self._container = self._definition.start().get_wrapped_container()
        else:
            self._container.start()

    def stop(self):
        self._container.stop()

    def kill(self):
        self._container.kill()

    def close(self):
        if self._container:
            self._definition.stop()
