"""The process that keeps the embedded redis-server alive for as long as any command uses it.

It runs as a script in the store's folder and imports only the standard library, to start in milliseconds.
Three files there are locked with flock, which the kernel releases however their holder ends:

    users.lock    shared by every command. The supervisor can take it alone only when the last has gone,
                  and holds it until Redis has stopped, so a command that arrives then waits its turn.
    keeper.lock   held by the supervisor. The command that starts one takes it first and hands it over.
    server.lock   held by redis-server, which would happily start twice on one folder. It holds the server's pid,
                  so that a new supervisor can take over from one that was killed.
"""

import contextlib
import fcntl
import os
import signal
import socket
import sys
import time

USERS_LOCK = "users.lock"
SUPERVISOR_LOCK = "keeper.lock"
SERVER_LOCK = "server.lock"
SOCKET = "redis.sock"
LOG = "redis.log"

_SERVER_OPTIONS = {
    "port": "0",
    "unixsocket": SOCKET,  # The path is relative, so that it fits however long the folder's path is.
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}
_WATCH_SECONDS = 0.02
_STOP_SECONDS = 10
_LONGEST_LOG = 1_000_000


def open_lock(path: str | os.PathLike[str]) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_free(lock: int) -> bool:
    free = try_lock(lock)
    fcntl.flock(lock, fcntl.LOCK_UN)
    return free


def _start(program: str) -> None:
    lock = open_lock(SERVER_LOCK)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if os.fork() == 0:
        os.ftruncate(lock, 0)
        os.write(lock, str(os.getpid()).encode())
        os.set_inheritable(lock, True)
        log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        if os.fstat(log).st_size > _LONGEST_LOG:
            os.ftruncate(log, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.execv(
            program, [program, *(word for name, value in _SERVER_OPTIONS.items() for word in (f"--{name}", value))]
        )
    os.close(lock)


def _gave_up() -> bool:
    """Reap a server that has ended, and say whether it ended with an error that a restart would only repeat."""
    try:
        _, status = os.wait()
    except ChildProcessError:
        return False
    return os.waitstatus_to_exitcode(status) > 0


def _stop(server: int) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    signalled = None
    # Redis acts on a signal only at its next tick, a tenth of a second away, and the next command waits for that.
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_WATCH_SECONDS)
        connection.connect(SOCKET)
        connection.sendall(b"SHUTDOWN\r\n")
        connection.recv(1)
    while not _is_free(server):
        wanted = signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL
        if wanted != signalled and (pid := os.pread(server, 20, 0)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), wanted)
            signalled = wanted
        time.sleep(0.002)


def _keep(program: str, supervisor: int) -> None:
    os.umask(0o077)
    os.set_inheritable(supervisor, False)
    users, server = open_lock(USERS_LOCK), open_lock(SERVER_LOCK)
    while not try_lock(users):
        if _is_free(server):
            if _gave_up():
                return
            os.ftruncate(server, 0)  # The old pid may soon be another process's.
            _start(program)
        time.sleep(_WATCH_SECONDS)
    _stop(server)
    _gave_up()
    # This lock goes before the users' lock, so that the next command finds no supervisor and starts one.
    os.close(supervisor)


if __name__ == "__main__" and os.fork() == 0:  # The fork leaves the calling command no child to reap.
    _keep(sys.argv[1], int(sys.argv[2]))
