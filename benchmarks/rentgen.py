"""Data.Rentgen's consumer on a throwaway PostgreSQL, both on loopback."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.checking import WrongResult, expect
from benchmarks.lab import PATIENCE_SECONDS, running, say, wait_for
from tests.support.ports import free_port
from tests.support.processes import Process, temporary_folder

VERSION = "0.7.2"
STORES_MORE = (
    "It also stores column lineage, SQL text, every version of a schema, tags, users, and byte and file counts. "
    "It derives no freshness, workflow snapshots or feed of changes."
)
# Like the benchmark's Redis, it does not wait for the disk.
_POSTGRES = ("fsync=off", "synchronous_commit=off", "shared_buffers=512MB", "max_wal_size=4GB")
_LOGGED = re.compile(r"^\S*?(\d{4}-\S+ [\d:.]+).*?(?:Got (\d+) messages|Saved successfully)", re.MULTILINE)


class Unobtainable(Exception):
    pass


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed: {(done.stdout + done.stderr).strip()[-1500:]}")
    return done.stdout.strip()


def _python_312():
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in filter(None, [shutil.which("python3.12"), *pyenv.glob("versions/3.12*/bin/python")]):
        with suppress(RuntimeError):  # A pyenv shim is on PATH even when it cannot run.
            _run(python, "-c", "import ensurepip")
            return python
    raise Unobtainable("it needs Python 3.12 with venv, on PATH or in pyenv")


def _installed_python():
    venv = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "runfold" / f"data-rentgen-{VERSION}"
    python, finished = venv / "bin" / "python", venv / "installed"
    if not finished.exists():
        say(f"Installing Data.Rentgen {VERSION} in {venv}")
        try:
            _run(_python_312(), "-m", "venv", "--clear", venv)
            _run(python, "-m", "pip", "install", "--quiet", f"data-rentgen[consumer,postgres,server]=={VERSION}")
        except RuntimeError as error:
            raise Unobtainable(f"it could not be installed: {str(error).splitlines()[-1]}") from error
        finished.touch()
    return python


def _postgres_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    for initdb in filter(None, [*debian, shutil.which("initdb")]):
        return Path(initdb).resolve().parent
    raise Unobtainable("it needs PostgreSQL's server programs (the postgresql package)")


class Rentgen(ExitStack):
    def __init__(self, lab):
        super().__init__()
        self._lab = lab
        self._programs = _postgres_programs()
        self._python = _installed_python()
        self._port, self._password = free_port(), secrets.token_hex(8)
        self.postgres_version = _run(self._programs / "postgres", "--version").split()[2]
        self._folder = temporary_folder("rentgen")
        self.callback(shutil.rmtree, self._folder, ignore_errors=True)

    def start(self):
        say("Starting PostgreSQL and making Data.Rentgen's tables")
        data, password = self._folder / "data", self._folder / "password"
        password.write_text(self._password)
        account = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account["user"] = "nobody"
            for path in (self._folder, password):
                shutil.chown(path, "nobody")
        access = "--username=bench", f"--pwfile={password}", "--auth=scram-sha-256"
        _run(self._programs / "initdb", data, *access, "--encoding=UTF8", "--no-locale", "--no-sync", **account)
        settings = (*_POSTGRES, "listen_addresses=127.0.0.1", f"port={self._port}", "unix_socket_directories=")
        server = Process([self._programs / "postgres", "-D", data, *(f"--{one}" for one in settings)], **account)
        self.callback(server.wait, 60)
        self.callback(server.send_signal, signal.SIGINT)
        server.wait_until(lambda: "ready to accept connections" in server.log)

        self._sql("postgres", "create database blank")
        self._configure(database=self._database("blank"))
        since = (datetime.now(UTC) - timedelta(days=32)).strftime("%Y-%m-01T00:00:00Z")
        _run(self._python, "-m", "data_rentgen.db.migrations", "upgrade", "head", cwd=self._folder)
        _run(self._python, "-m", "data_rentgen.db.scripts.create_partitions", "--start", since, cwd=self._folder)
        return self

    def drain(self, backlog):
        """Events a second, from the first batch that it logs to the last. Then its rows are counted."""
        database = f"run_{secrets.token_hex(4)}"
        self._sql("postgres", f"create database {database} template blank")
        self._configure(
            database=self._database(database),
            kafka={"bootstrap_servers": [self._lab.kafka]},
            consumer={"topics_list": [backlog.topic], "group_id": database, "auto_offset_reset": "earliest"},
        )
        command = "-m", "data_rentgen.consumer", "--host", "127.0.0.1", "--port", free_port()
        place = {"python": self._python, "cwd": self._folder, "env": {"TZ": "UTC", "PYTHONUNBUFFERED": "1"}}
        with running(*command, **place) as consumer:
            seconds = wait_for(lambda: _seconds_taken(consumer.log, backlog.events), [consumer], interval=0.5)
        rows = self._sql(database, "select count(*) from (select id from run union select id from operation) as ids")
        expect("Data.Rentgen's runs and operations", int(rows), backlog.runs)
        self._sql("postgres", f"drop database {database} with (force)")
        return backlog.events / seconds

    def _database(self, name):
        return {"url": f"postgresql+asyncpg://bench:{self._password}@127.0.0.1:{self._port}/{name}"}

    def _configure(self, **settings):
        (self._folder / "config.yml").write_text(json.dumps(settings))

    def _sql(self, database, statement):
        url = self._database(database)["url"].replace("+asyncpg", "")
        return _run(self._programs / "psql", "--no-psqlrc", "--tuples-only", "--command", statement, url)


def _seconds_taken(log, events):
    if "Failed to parse message" in log:
        raise WrongResult(f"Data.Rentgen refused an event:\n{log[log.index('Failed to parse message') :][:2000]}")
    lines = _LOGGED.findall(log)
    if sum(int(count or 0) for _, count in lines) < events or lines[-1][1]:
        return None
    return (datetime.fromisoformat(lines[-1][0]) - datetime.fromisoformat(lines[0][0])).total_seconds()
