import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from runfold.interfaces.cli.app import app
from runfold.interfaces.demo import day
from tests.interfaces.cli.events import json_lines


class Cli:
    """Runs commands in this process, on one store."""

    def __init__(self, redis_url, prefix, folder):
        self.env = {"RUNFOLD_REDIS_URL": redis_url, "RUNFOLD_REDIS_PREFIX": prefix}
        self.folder = folder

    def __call__(self, *arguments, code=0, env=None):
        words, env = list(map(str, arguments)), self.env | (env or {})
        result = CliRunner().invoke(app, words, env=env, catch_exceptions=False, prog_name="runfold")
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def file(self, content, name="events.jsonl"):
        path = self.folder / name
        path.write_bytes(content)
        return path

    def publish(self, *events, code=0):
        return self("publish", self.file(json_lines(events)), code=code)


@pytest.fixture
def cli(settings, redis_url, tmp_path):
    return Cli(redis_url, settings.redis_prefix, tmp_path)


@pytest.fixture(scope="module")
def shop(redis_url, tmp_path_factory):
    """A store that holds the demo's day, for tests that only read."""
    folder = tmp_path_factory.mktemp("shop")
    commands = Cli(redis_url, folder.name, folder)
    commands.publish(*day.events(datetime.now(UTC)), code=1)
    commands("policies", "apply", commands.file(day.POLICIES.encode(), "policies.toml"))
    return commands
