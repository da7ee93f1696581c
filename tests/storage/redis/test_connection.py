import socket
import traceback

import pytest
import redis

from runfold.errors import InvalidInput, Unavailable
from runfold.settings import Settings
from runfold.storage.redis.address import parse_address
from runfold.storage.redis.connection import check_server, connect, describe, translated_errors
from tests.support import free_port
from tests.support.redis_server import RedisServer

SECRET = "hunter2"


def failure_of(url, action=lambda client: client.get("key")):
    """The message of the `Unavailable` that this raises, checked to be fit for a log."""
    settings = Settings(redis_url=url)
    with pytest.raises(Unavailable) as caught, connect(settings) as client, translated_errors(settings):
        action(client)
    message = str(caught.value)
    assert "RUNFOLD_REDIS_URL" in message
    assert "\n" not in message
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return message


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://cache", "redis://cache:6379"),
        (" REDIS://me:hunter2@[::1]:7000/3\n", "redis://[::1]:7000/3"),
        ("rediss://:p@ss@cache/?ssl_password=hunter2&db=2", "rediss://cache:6379/2"),
        ("unix://me:hunter2@/run/redis.sock?db=1", "unix:///run/redis.sock?db=1"),
        ("redis+sentinel://:hunter2@a,b:1/main/2?sentinel_password=hunter2", "redis+sentinel://a:26379,b:1/main/2"),
        ("rediss+cluster://me:hunter2@a:7000,b:7001", "rediss+cluster://a:7000,b:7001"),
    ],
)
def test_a_store_is_described_without_its_secrets(url, shown):
    assert describe(Settings(redis_url=url)) == shown
    assert SECRET not in repr(parse_address(url))


def test_passwords_are_percent_decoded_and_keep_their_plus_signs():
    address = parse_address("redis+sentinel://me:a%2Fb+c@host/main?sentinel_password=d%26e+f=")
    assert address.login == {"username": "me", "password": "a/b+c"}
    assert address.sentinel_login == {"password": "d&e+f="}


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "cache:6379",
        "http://:hunter2@cache",
        "redis://",
        "redis://cache:hunter2",
        "redis://cache:99999",
        "redis://a..b",
        "redis://a,b",
        "redis://cache/hunter2",
        "redis://me:12/hunter2@cache",
        "redis://me:12#hunter2@cache",
        "redis://me:12?hunter2@cache",
        "redis://me:[hunter2@cache",
        "redis://cache?retry_on_timeout=true",
        "redis://cache?ssl_ca_certs=/",  # It would look encrypted, and not be.
        "redis://cache?socket_timeout=hunter2",
        "rediss://cache?ssl_ca_certs=/no/such/hunter2",
        "rediss://cache?ssl_check_hostname=hunter2",
        "redis+sentinel://:hunter2@cache",
        "redis+sentinel://me:12/hunter2@cache",
        "redis+cluster://cache/1",
        "unix://relative.sock",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput, match="RUNFOLD_REDIS_URL is not valid") as caught:
        describe(Settings(redis_url=url))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("scheme", "path", "trouble"),
    [
        ("redis", "", "Connection refused"),
        ("rediss", "", "Connection refused"),
        ("redis+cluster", "", "cannot be reached"),
        ("redis+sentinel", "/main", "no master"),
    ],
)
def test_an_unreachable_redis_gives_one_line(scheme, path, trouble):
    assert trouble in failure_of(f"{scheme}://me:{SECRET}@127.0.0.1:{free_port()}{path}")


def test_a_command_whose_reply_never_comes_is_not_sent_again():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "did not answer in time" in failure_of(f"redis://127.0.0.1:{silent.getsockname()[1]}?socket_timeout=0.1")
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_wrong_or_missing_password_is_named(server):
    server.client().config_set("requirepass", "right")
    assert "password" in failure_of(server.url.replace("//", f"//:{SECRET}@"))
    assert "password" in failure_of(server.url)


def test_a_unix_socket_and_its_database_are_used():
    with RedisServer("--unixsocket", "r.sock") as server:
        with connect(Settings(redis_url=f"unix://{server.folder}/r.sock?db=2")) as client:
            client.set("key", "value")
        assert server.client(db=2).get("key") == b"value"


WRITES = {
    "command": lambda client: client.set("key", SECRET),
    "pipeline": lambda client: client.pipeline(transaction=False).set("key", SECRET).execute(),
    "script": lambda client: client.eval("#!lua\nreturn redis.call('SET', KEYS[1], 1)", 1, "key"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_redis_that_refuses_writes_is_unavailable(server, write):
    admin = server.client()
    admin.config_set("maxmemory", 1)
    assert "is full" in failure_of(server.url, write)
    admin.config_set("maxmemory", 0)
    admin.config_set("min-replicas-to-write", 1)
    assert "too few replicas" in failure_of(server.url, write)
    admin.config_set("min-replicas-to-write", 0)
    admin.execute_command("ACL SETUSER default -set")
    assert "denied this user" in failure_of(server.url, write)
    admin.execute_command("ACL SETUSER default +set")
    admin.replicaof("127.0.0.1", free_port())
    assert "read-only" in failure_of(server.url, write)


def test_a_redis_stuck_in_a_script_is_unavailable(server):
    admin = server.client()
    admin.config_set("busy-reply-threshold", 1)
    spin = "local began = redis.call('TIME')[1] while redis.call('TIME')[1] - began < 20 do end"
    admin.connection_pool.get_connection().send_command("EVAL", spin, 0)
    assert "busy" in failure_of(server.url)


def test_an_error_in_the_command_itself_passes_through(settings):
    with connect(settings) as client, pytest.raises(redis.ResponseError, match="NOSUCH"), translated_errors(settings):
        client.eval("return redis.error_reply('NOSUCH thing')", 0)


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_a_redis_that_evicts_is_refused_even_where_config_is_blocked(policy):
    with (
        RedisServer("--maxmemory", "50mb", "--maxmemory-policy", policy, config='rename-command CONFIG ""') as server,
        connect(Settings(redis_url=server.url)) as client,
        pytest.raises(InvalidInput, match=f"{policy}.*noeviction"),
    ):
        check_server(client, "key")


def test_the_version_must_be_seven_or_later(settings, monkeypatch):
    with connect(settings) as client:
        check_server(client, "key")
        info = client.info()
        monkeypatch.setattr(client, "info", lambda: info | {"redis_version": "10.0.0"})
        check_server(client, "key")
        monkeypatch.setattr(client, "info", lambda: info | {"redis_version": "6.2.14"})
        with pytest.raises(InvalidInput, match=r"6\.2\.14 is too old"):
            check_server(client, "key")
