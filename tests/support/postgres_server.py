"""A real PostgreSQL on a loopback port: in a container if Docker answers, else the one that is installed."""

import os
import pwd
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.kafka_runtimes import docker_answers
from tests.support.ports import free_port
from tests.support.processes import Process, temporary_folder
from tests.support.server import Server
from tests.support.small_disk import SmallDisk
from tests.support.waiting import eventually

IMAGE = "postgres:17"
_PASSWORD = "only-for-tests"


class PostgresServer(Server):
    """`with PostgresServer() as server:` starts it at `server.url`. A restart keeps the port and the data.

    With `disk_mebibytes`, it keeps all its files on `server.disk`, if such a disk can be mounted.
    """

    def __init__(self, disk_mebibytes=None):
        self.port = free_port()
        self.url = f"postgresql://postgres:{_PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._runtime = runtime = _Container(self.port) if docker_answers() else _Installed(self.port, disk_mebibytes)
        self.stop, self.kill, self.frozen, self.close = runtime.stop, runtime.kill, runtime.frozen, runtime.close
        self.disk = runtime.disk

    def start(self):
        """Return once it answers. It may be running already."""
        eventually(lambda: self._runtime.start() or self._answers(), 60)
        return self

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True
        return False

    @contextmanager
    def read_only(self):
        """As a managed service makes it when its disk is nearly full."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("SET default_transaction_read_only = off")
            connection.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            connection.execute("SELECT pg_reload_conf()")
            yield
            connection.execute("ALTER SYSTEM RESET default_transaction_read_only")
            connection.execute("SELECT pg_reload_conf()")


class _Installed:
    def __init__(self, port, disk_mebibytes):
        self.port, self.process, self.folder = port, None, temporary_folder("postgres")
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb") or "initdb"]
        self._programs = Path(found[-1]).parent
        self._user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")  # It refuses to run as root.
        self.disk = disk_mebibytes and SmallDisk.mount(self.folder, disk_mebibytes)
        self._prefix, self._options = self.disk.enter(self._user) if self.disk else [], {"cwd": self.folder}
        if not (os.getuid() or self.disk):
            self._options |= {"user": self._user.pw_uid, "extra_groups": []}

    def start(self):
        if self.process is None:
            self._make_data()
        elif self.process.poll() is None:
            return
        options = ["-h", "127.0.0.1", "-p", self.port, "-k", "", "--min-wal-size=32MB", "--max-wal-size=64MB"]
        command = [*self._prefix, self._programs / "postgres", "-D", self.folder / "data", *options]
        self.process = Process(command, **self._options)

    def _make_data(self):
        folder = self.disk.path if self.disk else self.folder
        (folder / "password").write_text(_PASSWORD)
        for path in (folder, folder / "password"):
            os.chown(path, self._user.pw_uid, -1)
        options = ["-U", "postgres", "--pwfile", self.folder / "password", "--auth=scram-sha-256", "-E", "UTF8"]
        command = [self._programs / "initdb", "-D", self.folder / "data", "--no-sync", "--no-locale", *options]
        subprocess.run([*self._prefix, *command], check=True, stdout=subprocess.DEVNULL, **self._options)

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # SIGTERM would wait for every client to leave.
        self.process.wait(30)

    def _signal_all(self, number):
        """The parent is stopped meanwhile, so that it starts no other."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            for child in psutil.Process(self.process.pid).children():
                with suppress(psutil.NoSuchProcess):
                    child.send_signal(number)
            self.process.send_signal(number)

    def kill(self):
        self._signal_all(signal.SIGKILL)
        self.process.wait()

    @contextmanager
    def frozen(self):
        self._signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_all(signal.SIGCONT)

    def close(self):
        if self.process:
            self.stop()
        if self.disk:
            self.disk.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class _Container:
    disk = None

    def __init__(self, port):
        from testcontainers.core.container import DockerContainer

        self._definition = DockerContainer(IMAGE).with_env("POSTGRES_PASSWORD", _PASSWORD)
        self._definition.with_bind_ports(5432, ("127.0.0.1", port))
        self._container = None

    def start(self):
        if self._container is None:
            self._container = self._definition.start().get_wrapped_container()
        else:
            self._container.start()  # Docker leaves a running one alone.

    def stop(self):
        self._container.stop()

    def kill(self):
        self._container.kill()

    @contextmanager
    def frozen(self):
        self._container.pause()
        try:
            yield
        finally:
            self._container.unpause()

    def close(self):
        if self._container:
            self._definition.stop()
