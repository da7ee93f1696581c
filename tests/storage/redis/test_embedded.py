import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from runfold.errors import InvalidInput, Unavailable
from runfold.settings import Settings
from runfold.storage.folders import store_folder
from runfold.storage.redis import supervisor
from runfold.storage.redis.connection import connect, server_info, translated_errors
from runfold.storage.redis.program import server_program
from tests.support import Process, environment, eventually

# A command that counts itself in the store, says which server it got, and stays until its input ends.
COMMAND = """
import signal, sys
from runfold.settings import Settings
from runfold.storage.redis.connection import connect
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
with connect(Settings()) as client:
    client.incr("commands")
    print(client.info()["process_id"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def embedded(tmp_path):
    return Settings(data_dir=tmp_path / "data")


@pytest.fixture
def start_command(embedded):
    with ExitStack() as stack:

        def start():
            options = {"env": environment(embedded), "stdin": subprocess.PIPE, "start_new_session": True}
            command = Process([sys.executable, "-c", COMMAND], **options)
            stack.callback(command.kill)
            return command

        yield start


def server_of(command):
    return int(command.wait_until(lambda: command.log.endswith("\n") and command.log))


def server_pid(client):
    return server_info(client, "any")["process_id"]


def ps(field, pid):
    return subprocess.run(["ps", "-o", f"{field}=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()


def supervisor_of(server):
    """Checked, because the tests send it signals."""
    parent = int(ps("ppid", server))
    assert supervisor.__file__ in subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(parent)], text=True)
    return parent


def have_ended(*pids):
    return all(ps("stat", pid)[:1] in ("", "Z") for pid in pids)


def read(settings, client, key):
    def attempt():
        with translated_errors(settings):
            return client.get(key)

    return eventually(attempt, ignoring=(Unavailable,))


def test_five_commands_started_at_once_share_one_store_and_leave_no_process(embedded, start_command):
    commands = [start_command() for _ in range(5)]
    (server,) = {server_of(command) for command in commands}
    helpers = (server, supervisor_of(server))
    for command in commands:
        command.stdin.close()
    assert [command.wait(30) for command in commands] == [0] * 5
    eventually(lambda: have_ended(*helpers))
    with connect(embedded) as client:
        assert client.get("commands") == b"5"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_the_store_outlives_the_process_group_that_started_it_but_not_its_last_command(embedded, start_command, ending):
    first = start_command()
    server = server_of(first)
    helpers = (server, supervisor_of(server))
    with connect(embedded) as client:
        os.killpg(first.pid, ending)
        first.wait(30)
        last = start_command()
        assert server_of(last) == server_pid(client) == server
    last.kill()
    eventually(lambda: have_ended(*helpers))


def test_a_killed_server_comes_back_with_every_acknowledged_write(embedded):
    with connect(embedded) as client:
        assert client.config_get("appendfsync") == {"appendfsync": "always"}
        for round_number in (1, 2, 3):
            server = server_pid(client)
            for _ in range(20):
                client.incr("writes")
            os.kill(server, signal.SIGKILL)
            eventually(lambda server=server: have_ended(server))
            assert int(read(embedded, client, "writes")) == 20 * round_number
            assert server_pid(client) != server


def test_a_killed_supervisor_is_replaced_and_its_server_still_stops(embedded):
    with connect(embedded) as client:
        server = server_pid(client)
        lost = supervisor_of(server)
        os.kill(lost, signal.SIGKILL)
        eventually(lambda: have_ended(lost))
        with connect(embedded) as later:
            assert server_pid(later) == server
    eventually(lambda: have_ended(server))


def test_a_command_gets_its_store_back_when_server_and_supervisor_are_both_killed(embedded):
    with connect(embedded) as client:
        client.set("kept", "yes")
        server = server_pid(client)
        lost = (supervisor_of(server), server)
        for pid in lost:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: have_ended(*lost))
        assert read(embedded, client, "kept") == b"yes"


def test_a_command_that_arrives_during_shutdown_waits_and_gets_the_data(embedded):
    def arrive():
        with connect(embedded) as client:
            return client.get("kept"), server_pid(client)

    def is_shutting_down():
        with (store_folder(embedded.data_dir) / supervisor.USERS_LOCK).open() as users:
            return not supervisor.try_lock(users.fileno())

    with connect(embedded) as client:
        client.set("kept", "yes")
        server = server_pid(client)
        os.kill(server, signal.SIGSTOP)  # Holds the shutdown open.
    with ThreadPoolExecutor() as pool:
        try:
            eventually(is_shutting_down)
            arrival = pool.submit(arrive)
            with pytest.raises(TimeoutError):
                arrival.result(0.2)
        finally:
            os.kill(server, signal.SIGCONT)
        value, new_server = arrival.result(30)
    assert value == b"yes"
    assert new_server != server


def test_the_store_does_not_hold_the_pipes_of_the_command_that_started_it(embedded):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", COMMAND], env=environment(embedded), **pipes) as first:
        server = int(first.stdout.readline())
        with connect(embedded) as client:
            assert first.communicate(timeout=30) == (b"", b"")
            assert server_pid(client) == server


def test_a_long_folder_name_with_spaces_works_and_only_its_owner_can_connect(tmp_path):
    settings = Settings(data_dir=tmp_path / ("é long 'name' " * 12))
    folder = store_folder(settings.data_dir)
    with connect(settings) as one, connect(settings) as other:
        one.set("shared", "yes")
        assert other.get("shared") == b"yes"
        assert server_info(one, "any")["tcp_port"] == 0
        assert [path for path in (folder, *folder.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_removing_the_folder_as_the_last_command_ends_leaves_no_process(embedded):
    with connect(embedded) as client:
        server = server_pid(client)
        helpers = (server, supervisor_of(server))
        subprocess.run(["rm", "-r", embedded.data_dir], check=True)
    eventually(lambda: have_ended(*helpers))


def test_a_damaged_store_is_reported_and_left_as_it_is(embedded):
    with connect(embedded) as client:
        client.set("a", "b")
        server = server_pid(client)
    eventually(lambda: have_ended(server))
    (log,) = store_folder(embedded.data_dir).rglob("*.incr.aof")
    damaged = b"not a command\r\n" + log.read_bytes()
    log.write_bytes(damaged)
    with pytest.raises(Unavailable, match=r"did not start: see .*redis\.log.*RUNFOLD_DATA_DIR"), connect(embedded):
        pass
    assert log.read_bytes() == damaged
    assert "Bad file format" in (store_folder(embedded.data_dir) / supervisor.LOG).read_text()


def test_a_missing_server_says_how_to_install_it(embedded, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=r"^redis-server is not installed: run `.* install redis"), connect(embedded):
        pass


def test_a_server_that_is_too_old_is_named_and_passed_over(embedded, monkeypatch, tmp_path):
    real, old = server_program(), tmp_path / "redis-server"
    old.write_text("#!/bin/sh\necho 'Redis server v=6.0.16 sha=00000000:0 malloc=jemalloc-5.2.1 bits=64'")
    old.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=r"redis-server is 6\.0\.16, .* run `.* install "), connect(embedded):
        pass
    assert not embedded.data_dir.exists()
    (tmp_path / "valkey-server").symlink_to(real)
    with connect(embedded) as client:
        assert client.ping()


def test_a_data_folder_that_cannot_be_made_names_the_setting(embedded):
    embedded.data_dir.write_text("a file is in the way")
    with pytest.raises(InvalidInput, match=r"Not a directory.*RUNFOLD_DATA_DIR"), connect(embedded):
        pass
