"""With RUNFOLD_URL or --url, a command gives what it gives on the server's own store."""

import json

import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.interfaces.demo.estate import LAKE, WAREHOUSE
from runfold.interfaces.http.server import serving
from runfold.queries.corrections.models import Corrections
from runfold.queries.corrections.queries import event_of
from runfold.services.queries import Queries
from runfold.settings import Settings
from tests.interfaces.cli.conftest import Cli
from tests.interfaces.cli.events import json_lines, run_event
from tests.interfaces.cli.test_processes import run_ids
from tests.interfaces.cli.test_views import SHOWN
from tests.support import free_port

TOKENS = {"read_token": SecretStr("read"), "write_token": SecretStr("write")}
AT = ("--at", "2999-01-01T00:00:00Z")


def through(url, folder):
    commands = Cli(None, None, folder)
    commands.env = {"RUNFOLD_URL": url, "RUNFOLD_READ_TOKEN": "read", "RUNFOLD_WRITE_TOKEN": "write"}
    commands.env["XDG_DATA_HOME"] = str(folder / "home")
    return commands


@pytest.fixture(scope="module")
def served_shop(shop, tmp_path_factory):
    settings = Settings(
        redis_url=shop.env["RUNFOLD_REDIS_URL"], redis_prefix=shop.env["RUNFOLD_REDIS_PREFIX"], **TOKENS
    )
    with serving(settings) as url:
        yield through(url, tmp_path_factory.mktemp("remote"))


@pytest.fixture
def remote(settings, tmp_path):
    with serving(settings.model_copy(update=TOKENS)) as url:
        yield through(url, tmp_path)
    assert not (tmp_path / "home").exists()


SAME = {
    **{command: 0 for command in SHOWN if command[0] not in ("policies", "status") and "retry" not in command},
    ("export", *AT): 0,
    ("runs", "--csv"): 0,
    ("runs", "--state", "failed", "--limit", "2", "--json"): 0,
    ("datasets", "--late", "any", *AT): 0,
    ("inventory", "airflow", "catalog_crawler", "tables", "--csv"): 0,
    ("inventory", "airflow", "catalog_crawler", "views", "--csv"): 3,
    ("dataset", LAKE, "tables/session"): 3,
    ("lineage", "job", "airflow", "fx_rates.lod"): 3,
    ("workflow", "airflow", "x" * 5_000): 3,
    ("plan", WAREHOUSE, "nothing like it"): 3,
    ("run", "none"): 3,
    ("runs", "--cursor", "nonsense"): 2,
    ("runs", "--limit", "0"): 2,
    ("watch", "--no-follow", "--after", "2-1"): 5,
    ("watch", "--no-follow", "--from-start", "--type", "run.state", "--state", "failed", "--state", "aborted"): 0,
    ("watch", "--subscriber", "nobody", "--forget"): 3,
}


@pytest.mark.parametrize("command", SAME, ids=lambda command: " ".join(command)[:60])
def test_the_output_and_exit_code_are_the_same(shop, served_shop, command):
    here, there = (commands(*command, code=SAME[command]) for commands in (shop, served_shop))
    assert here.stdout or here.stderr
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)


def test_muting_needs_the_write_token_and_listing_does_not(remote):
    reader = {"RUNFOLD_WRITE_TOKEN": "read"}
    assert "RUNFOLD_WRITE_TOKEN" in remote("mute", "etl", "n*", code=2, env=reader).stderr
    assert "until 2100-01-01T00:00:00Z" in remote("mute", "etl", "n*", "--until", "2100-01-01T00:00:00Z").stdout
    assert "matches no job" in remote("mute", "etl", "m*", "--reason", "Moving\x1b[2J").stderr
    remote("unmute", "etl", "n*", code=2, env=reader)
    remote("unmute", "etl", "n*")
    [_, row] = remote("mutes", env=reader).stdout.splitlines()
    assert (row.split()[1], row.split()[-1]) == ("m*", "Moving\\x1b[2J")


def test_status_is_the_servers(shop, served_shop):
    assert served_shop.json("status")["runs"] == shop.json("status")["runs"]


def test_publish_names_each_reject_by_file_and_line(remote, cli):
    pretty = json.dumps(run_event("pretty"), indent=2).encode()
    path = remote.file(json_lines([run_event("a"), {"eventTime": "never"}]) + pretty + b'\n{"cut\n')
    there, here = (commands("publish", path, code=1) for commands in (remote, cli))
    assert there.stdout == "Published 2 events, rejected 2.\n"
    assert there.stderr == here.stderr
    assert f"{path}:2: " in there.stderr
    assert {run["id"] for run in remote.json("runs")["items"]} == {"a", "pretty"}


def test_a_watcher_follows_a_server_and_resumes(remote, runfold):
    watch = ("watch", "--json", "--type", "run.state", "--subscriber", "me")
    remote.publish(run_event("history"))
    first = runfold.spawn(
        *watch, "--url", remote.env["RUNFOLD_URL"], env=remote.env | {"RUNFOLD_REDIS_PREFIX": "other"}
    )
    first.wait_until(lambda: remote.json("status")["feed"]["subscribers"])
    remote.publish(run_event("live"))
    first.wait_until(lambda: run_ids(first.log) == ["live"])
    assert first.stop() == 0
    remote.publish(run_event("missed"))
    assert run_ids(remote(*watch, "--no-follow").stdout) == ["missed"]
    remote(*watch, "--forget")
    assert remote.json("status")["feed"]["subscribers"] == []


@pytest.mark.parametrize(("command", "token"), [("runs", "READ"), ("export", "READ"), ("publish", "WRITE")])
def test_a_wrong_token_or_address_fails(remote, command, token):
    files = [remote.file(json_lines([run_event("one")]))] if command == "publish" else []
    variable, words = f"RUNFOLD_{token}_TOKEN", [command, *files]
    refusal = remote(*words, env={variable: "wrong"}, code=2).stderr
    assert (variable in refusal, "RUNFOLD_TOKEN" in refusal) == (True, True)
    remote(*words, f"--{token.lower()}-token", token.lower(), env={variable: "wrong"})
    address = f"http://me:hunter2@127.0.0.1:{free_port()}"
    [line] = remote(*words, env={"RUNFOLD_URL": address}, code=4).stderr.splitlines()
    assert ("RUNFOLD_URL" in line, "hunter2" in line) == (True, False)
    assert remote(*words, "--url", address, code=4).stderr.splitlines() == [line.replace(" (RUNFOLD_URL)", "")]


def test_an_export_that_breaks_off_fails(remote, monkeypatch):
    def breaking(*_, **__):
        yield from [b"{}\n"] * 1_000
        raise Unavailable("Redis went away")

    monkeypatch.setattr(Queries, "export", breaking)
    assert "RUNFOLD_URL" in remote("export", code=4).stderr


def test_a_named_store_beats_the_variable_but_not_the_flag(remote, cli, tmp_path):
    remote.publish(run_event("served"))
    for store in (cli.env | {"RUNFOLD_REDIS_PREFIX": tmp_path.name}, {"RUNFOLD_DATA_DIR": str(tmp_path / "own")}):
        remote("publish", remote.file(json_lines([run_event("stored")])), env=store)
        for flag, found in (((), "stored"), (("--url", remote.env["RUNFOLD_URL"]), "served")):
            assert [run["id"] for run in json.loads(remote("runs", "--json", *flag, env=store).stdout)["items"]] == [
                found
            ]


def test_a_command_says_when_a_data_folder_keeps_it_from_the_server(remote, tmp_path):
    own = {"RUNFOLD_DATA_DIR": str(tmp_path / "own")}
    for words in (("publish", remote.file(json_lines([run_event("stored")]))), ("incidents",)):
        assert "not the server at RUNFOLD_URL" in remote(*words, env=own).stderr
    assert "RUNFOLD_URL" not in remote("incidents", env=own | {"RUNFOLD_URL": None}).stderr


@pytest.mark.parametrize(
    "command",
    ["rejects retry", "rebuild", "worker", "notify FILE", "notify FILE --test", "serve --url x"],
)
def test_a_command_that_needs_the_store_says_so(tmp_path, command):
    commands = through(f"http://127.0.0.1:{free_port()}", tmp_path)
    words = command.replace("FILE", str(commands.file(b"# none"))).split()
    assert "needs the store itself" in commands(*words, code=2).stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("command", ["datasets --late any", "status", "export", "rejects", "watch --no-follow"])
def test_a_reading_command_that_finds_no_store_fails_and_makes_none(cli, settings, tmp_path, command):
    private = {"RUNFOLD_REDIS_URL": None, "XDG_DATA_HOME": str(tmp_path / "home")}
    assert f"no store at {tmp_path / 'home' / 'runfold'}" in cli(*command.split(), env=private, code=2).stderr
    assert not (tmp_path / "home").exists()
    for _ in range(2):
        assert repr(settings.redis_prefix) in cli(*command.split(), code=2).stderr


def test_a_watch_for_a_misspelt_state_warns(cli):
    cli.publish(run_event("first"))
    assert "each state must be one of" in cli("watch", "--no-follow", "--state", "faild").stderr
    assert cli("watch", "--no-follow", "--state", "Failed").stderr == ""


def test_a_watch_may_come_before_the_first_event(cli, runfold):
    watcher = runfold.spawn("watch", "--from-start")
    watcher.wait_until(lambda: "a new, empty one" in watcher.log)
    cli.publish(run_event("first"))
    watcher.wait_until(lambda: "first" in watcher.log)
    assert watcher.stop() == 0


def test_serve_starts_a_store_although_the_variable_names_it(runfold, tmp_path):
    port, private = free_port(), dict.fromkeys(["RUNFOLD_REDIS_URL", "RUNFOLD_REDIS_PREFIX", "RUNFOLD_DATA_DIR"], "")
    commands = through(f"http://127.0.0.1:{port}", tmp_path)
    server = runfold.spawn("serve", "--port", str(port), env=commands.env | private)
    server.wait_until(lambda: "Serving on" in server.log)
    assert commands.json("runs")["items"] == commands("runs", env={"RUNFOLD_URL": None}).stdout.split() == []
    assert server.stop() == 0


def test_publish_does_not_call_a_refusal_an_outage(remote, cli):
    cli.publish(run_event("first"))
    token = {"RUNFOLD_TOKEN": cli.json("tokens", "create", "producer", "publish")["secret"]}
    correction = event_of(Corrections.model_validate(cli.json("discard", "first")).items[0], False)
    assert "but not corrections" in remote("publish", remote.file(correction), env=token, code=2).stderr


def test_an_empty_list_of_incidents_says_why_it_may_be_no_all_clear(remote, cli):
    cli.publish(run_event("fine"))
    assert "note:" not in cli("incidents").stderr
    cli.publish(run_event("lost") | {"eventTime": "yesterday"}, code=1)
    for commands in (cli, remote):
        notes = commands("incidents", "--owner", "finanse").stderr
        assert "No job or dataset fits this filter" in notes
        assert "a failure or a write may be missing" in notes
