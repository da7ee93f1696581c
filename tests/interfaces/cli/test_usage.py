import re
import shlex
import subprocess
import sys
from codecs import BOM_UTF8
from pathlib import Path

import pytest
from typer.main import get_command

from runfold.interfaces.cli.app import app
from runfold.interfaces.cli.flags import variable_of
from runfold.interfaces.cli.framework import ExitCode
from tests.interfaces.cli.events import run_event
from tests.support import free_port

MANUAL = (Path(__file__).parents[3] / "docs/reference/commands.md").read_text()


def commands(group, path=()):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join((*path, name)), command
        yield from commands(command, (*path, name))


COMMANDS = dict(commands(get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_options_exist(cli, name):
    assert "Example:" in cli(*name.split(), "--help").stdout
    example = shlex.split(COMMANDS[name].help.partition("Example:")[2].partition(" > ")[0])
    words = example[example.index("runfold") + 1 :]
    assert words[: len(name.split())] == name.split()
    cli(*words, "--help")


def test_the_manual_has_each_exit_code():
    assert set(ExitCode) <= set(map(int, re.findall(r"^\| (\d+) \|", MANUAL, re.MULTILINE)))


def test_a_flag_works_before_and_after_the_command_and_beats_its_variable(cli):
    env = {"RUNFOLD_GROUP_ID": "from-variable", "RUNFOLD_CHANGES_TOPIC": "kept", "RUNFOLD_READ_TOKEN": "hunter2"}
    before, after = ["--group-id", "before", "-X", "sasl.password=hunter2"], ["--events-topic=after", "-X", "a=b=c"]
    shown = cli(*before, "settings", *after, env=env).stdout
    for pattern in ("--group-id +flag +before", "--events-topic +flag +after", "variable +kept", "a, sasl.password"):
        assert re.search(pattern, shown)
    assert "hunter2" not in shown


def test_a_flag_reaches_a_command_in_a_group(cli):
    other = ["--redis-prefix", cli.env["RUNFOLD_REDIS_PREFIX"] + "-other"]
    cli("policies", *other, "apply", cli.file(b"# other"))
    assert cli("policies", "show", *other).stdout == "# other\n"
    assert "no store" in cli("policies", "show", code=2).stderr


@pytest.mark.parametrize("name", ["redis_url", "feed_length", "retention", "log_format", "kafka_properties"])
def test_a_wrong_setting_is_named_without_its_value(cli, name):
    [line] = cli("runs", env={variable_of(name): "hunter2"}, code=2).stderr.splitlines()
    assert variable_of(name) in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("workflos", "Did you mean 'workflows'"),
        ("runs --state done", "COMPLETED"),
        ("runs --at yesterday", "RFC 3339"),
        ("datasets --late any --at 2026", "--at: expected an RFC 3339"),
        ("runs --limit 0", "limit"),
        ("runs --cursor nonsense", "cursor"),
        ("run caf\udce9", "not UTF-8"),
        ("runs --namespace caf\udce9", "not UTF-8"),
        ("policies apply /dev/zero", "limit of 1 MiB"),
        ("notify /dev/zero", "limit of 1 MiB"),
        ("runs -X secret", "-X takes"),
        ("datasets --change late", "code_changed"),
        ("watch --type run", "run.state"),
        ("watch --after nonsense", "cursor"),
        ("worker", "RUNFOLD_KAFKA_BOOTSTRAP_SERVERS"),
        ("rebuild", "RUNFOLD_KAFKA_BOOTSTRAP_SERVERS"),
        ("serve --host 0.0.0.0", "RUNFOLD_READ_TOKEN"),
        ("notify missing.toml", "missing.toml"),
        ("demo missing.jsonl", "missing.jsonl"),
    ],
)
def test_a_mistake_is_explained(cli, store, monkeypatch, words, said):
    monkeypatch.setattr("runfold.services.logs.configure_logging", lambda _: None)  # It would outlive the test.
    assert said in cli(*words.split(), code=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="macOS refuses such a file name")
def test_a_files_name_need_not_be_utf8(cli):
    assert cli("policies", "apply", cli.file(b"# none", "caf\udce9.toml")).stdout.startswith("Applied")


def test_an_unreachable_store_is_one_line(cli):
    address = f"redis://:hunter2@127.0.0.1:{free_port()}"
    [by_flag] = cli("runs", "--redis-url", address, code=4).stderr.splitlines()
    [by_variable] = cli("runs", env={"RUNFOLD_REDIS_URL": address}, code=4).stderr.splitlines()
    assert "(RUNFOLD_REDIS_URL)" in by_variable
    assert by_flag == by_variable.replace("RUNFOLD_REDIS_URL", "--redis-url")
    assert "hunter2" not in by_flag


def test_policies_are_applied_whole_or_not_at_all(cli):
    cli.publish(run_event("a"))
    text = '[[job]]\nname = "job"\nsilent_after = "1h"\n[[dataset]]\nname = "typo"\nmax_age = "1h"\n'
    applied = cli("policies", "apply", cli.file(BOM_UTF8 + text.replace("\n", "\r\n").encode()))
    [note] = applied.stderr.splitlines()
    assert "'typo'" in note
    assert (
        "max_ag: unknown key" in cli("policies", "apply", cli.file(text.replace("age", "ag").encode()), code=2).stderr
    )
    assert "UTF-8" in cli("policies", "apply", cli.file(text.encode("utf-16")), code=2).stderr
    assert "is empty" in cli("policies", "apply", cli.file(b"\n"), code=2).stderr
    assert cli("policies", "show").stdout == text


def test_completion_offers_commands_and_names(shop):
    def offered(line):
        env = {"_RUNFOLD_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return shop(env=env).stdout.split()

    assert offered("runfold work") == ["worker", "workflows", "workflow"]
    assert offered("runfold workflow ") == ["airflow", "cdn", "dbt", "flink", "ml", "orders", "shipping", "spark"]
    assert offered("runfold lineage job airflow fx_rates.") == ["fx_rates.fetch", "fx_rates.load"]


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_imports_nothing_heavy(option):
    command = [sys.executable, "-X", "importtime", "-m", "runfold", option]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))
    assert "runfold" in result.stdout
    assert "typer" in imported
    assert imported.isdisjoint({"redis", "pydantic", "msgspec", "confluent_kafka", "fastapi", "rich"})


def test_only_a_repeatable_option_may_have_two_values(shop):
    assert "--owner: it takes one value" in shop("incidents", "--owner", "a", "--owner=b", code=2).stderr
    shop("watch", "--no-follow", "--type", "run.state", "--type", "run.outcome", "--json", "--json")
