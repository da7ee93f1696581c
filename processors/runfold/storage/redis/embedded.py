"""The private redis-server that commands share when no RUNFOLD_REDIS_URL is set. `supervisor` explains the locks."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runfold.errors import InvalidInput, Unavailable
from runfold.storage.folders import store_folder
from runfold.storage.redis import supervisor
from runfold.storage.redis.program import server_program

_LONGEST_SOCKET_PATH = 103  # Linux holds 107 bytes, macOS 103.
_START_SECONDS = 30
_SUPERVISOR_CHECK_SECONDS = 0.5
_FULL_BELOW_BYTES = 1024 * 1024
_WRITE_FAILED = re.compile(rb"Can't (recover from AOF write error|persist AOF)")


def disk_trouble(folder: Path) -> str | None:
    """Describe the problem if the store's disk is full, or Redis has logged a failed write.

    Redis exits when it cannot write, so a client sees only that it has gone. A full disk takes no log either.
    """
    with suppress(OSError):
        free = shutil.disk_usage(folder).free
        if free < _FULL_BELOW_BYTES or _WRITE_FAILED.search(
            (folder / supervisor.LOG).read_bytes().rpartition(b"Server initialized")[2]
        ):
            disk = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.is_mount())
            return (
                f"cannot write to the disk mounted at {disk}, which has {free / 1e6:,.1f} MB free: "
                "make room, or raise the quota or file size limit"
            )
    return None


@contextmanager
def embedded_server(data_dir: Path) -> Iterator[Path]:
    """Yield the socket of the server for this folder, which runs until every such block, in any process, has ended."""
    try:
        program = server_program()
    except Unavailable as error:
        raise Unavailable(f"{error}. Or set RUNFOLD_REDIS_URL") from None
    folder = store_folder(data_dir)
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            users = supervisor.open_lock(folder / supervisor.USERS_LOCK)
            stack.callback(os.close, users)
            fcntl.flock(users, fcntl.LOCK_SH)
            path = stack.enter_context(_short_path(folder / supervisor.SOCKET))
            _wait_until_ready(program, folder, path)
        except OSError as error:
            raise InvalidInput(f"Cannot keep the store in {folder} ({error.strerror}): set RUNFOLD_DATA_DIR") from None
        stack.enter_context(_replacing_lost_supervisors(program, folder))
        yield path


@contextmanager
def _short_path(path: Path) -> Iterator[Path]:
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="runfold-", dir="/tmp") as private:  # TMPDIR may be long as well.
        link = Path(private, path.name)
        link.symlink_to(path)
        yield link


def _start_supervisor_if_missing(program: Path, folder: Path) -> bool:
    lock = supervisor.open_lock(folder / supervisor.SUPERVISOR_LOCK)
    try:
        if not supervisor.try_lock(lock):
            return False
        # A session of its own shields the supervisor from Ctrl-C. It must not hold this command's pipes open either.
        subprocess.run(
            [sys.executable, "-I", "-S", supervisor.__file__, program, str(lock)],
            cwd=folder,
            pass_fds=[lock],
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return True
    finally:
        os.close(lock)


def _wait_until_ready(program: Path, folder: Path, path: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    supervisors_started = int(_start_supervisor_if_missing(program, folder))
    while not (reply := _ping(path)).startswith(b"+PONG"):
        if reply.startswith(b"-LOADING"):  # A large store may take any length of time to load.
            deadline = time.monotonic() + _START_SECONDS
        if supervisors_started > 1 or time.monotonic() > deadline:
            if trouble := disk_trouble(folder):
                raise Unavailable(f"The store in {folder} (RUNFOLD_DATA_DIR) {trouble}")
            raise Unavailable(
                f"The store did not start: see {folder / supervisor.LOG}, or set another RUNFOLD_DATA_DIR"
            )
        time.sleep(0.002)
        supervisors_started += _start_supervisor_if_missing(program, folder)


def _ping(path: Path) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_START_SECONDS)
        try:
            connection.connect(str(path))
            connection.sendall(b"PING\r\n")
            return connection.recv(256)
        except OSError:
            return b""


@contextmanager
def _replacing_lost_supervisors(program: Path, folder: Path) -> Iterator[None]:
    """Start a new supervisor whenever the current one disappears during the block.

    A service manager that stops the command which started the supervisor stops the supervisor too.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_SUPERVISOR_CHECK_SECONDS):
            with suppress(OSError):  # The command's next request reports that the store is away.
                _start_supervisor_if_missing(program, folder)

    watcher = threading.Thread(target=watch, name="store-supervisor-watch", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
