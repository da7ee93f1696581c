"""`why`, `impact` and `check`, on a store and on a server."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from runfold.interfaces.http.server import serving
from tests.support import free_port
from tests.support.estate import built, chain, due_hourly, ran
from tests.support.folding import deliver

ERROR = {"errorMessage": {"message": "disk \x1b[2Jfull"}, "airflow": {"taskInstance": {"log_url": "https://af/log"}}}


@pytest.fixture
def url(settings, store):
    store.save_policies(due_hourly("revenue"))
    failure = ran("load", 60, end="FAIL", facets=ERROR)
    deliver(store, built("revenue", -1, ["board"]), *chain(), failure, ran("fine", 0, [], ["good"]))
    with serving(settings) as address:
        yield address


@pytest.fixture
def both(cli, url):
    def both(line, code=0):
        on_store, on_server = cli(*line.split(), code=code), cli("--url", url, *line.split(), code=code)
        assert (on_store.stdout, on_store.stderr) == (on_server.stdout, on_server.stderr)
        return on_store.stdout + on_store.stderr

    return both


def test_why_and_impact(both):
    assert (
        both("why shop revenue")
        == """\
shop revenue is late (critical)
  last write  2026-03-01T00:02:00Z
  due         2026-03-01T01:02:00Z
  owner       finance

Cause: job shop load failed
  shop revenue  late: critical
  └─ shop orders
     └─ shop raw
        └─ job shop load
  since  2026-03-01T01:00:00Z
  error  disk \\x1b[2Jfull
  log    https://af/log
  owner  ingest
  run    load@60
"""
    )
    assert "shop good has nothing wrong with it" in both("why shop good")
    assert "Did you mean: shop revenue" in both("why shop revenu", code=3)
    assert re.search(
        r"revenue +finance +2026-03-01T01:02:00Z +late: critical\n2 +exposure +shop +board",
        both("impact dataset shop orders"),
    )
    assert "Nothing is known" in both("impact dataset shop good")


def test_each_exit_code_of_check(both, cli):
    for line, code, said in [
        ("shop good", 0, "pass  shop good"),
        ("shop good --wait", 0, "pass"),
        ("shop good --wait --json", 0, '"passed":true'),
        ("shop revenue", 1, "held_up: it is held up: shop load failed"),
        ("shop revenue --json --wait 0.05s", 1, '"passed":false'),
        ("shop revenue --allow late --allow held_up", 0, "late (allowed)"),
        ("shop revenue --allow late --upstream", 1, "held_up: shop raw is held up"),
        ("shop good --partition 1", 3, "unknown_partition"),
        ("shop goo", 3, "Did you mean"),
        ("--run fine@0 --wait", 0, "succeeded"),
        ("--run load@60 --wait 30m", 1, "https://af/log"),
        ("--run nothing", 3, "No run"),
        ("shop good --wait 30", 2, "with a unit"),
        ("shop good --allow all", 2, "unwritten"),
        ("shop good --run fine@0", 2, "--run takes the place"),
        ("--run fine@0 --upstream", 2, "--run takes the place"),
        ("shop", 2, "NAMESPACE and NAME"),
        ("--wait shop good", 2, "put it last"),
    ]:
        assert said in both(f"check {line}", code), line
    for flag, scheme in (("--url", "http"), ("--redis-url", "redis")):
        cli("check", "shop", "good", flag, f"{scheme}://127.0.0.1:{free_port()}", code=4)


def test_the_ci_step_runs_and_loads_no_servers_library(url, store):
    example = (Path(__file__).parents[3] / "examples" / "ci_step.yml").read_text()
    words = shlex.split(re.search(r"run: (runfold check .*)", example)[1])
    deliver(store, ran("export", 0, [], [{"namespace": words[2], "name": words[3]}]))

    def imported_by(*words):
        command, env = [sys.executable, "-X", "importtime", "-m", *words], os.environ | {"RUNFOLD_URL": url}
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        return set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))

    assert "httpx" in (imported := imported_by(*words))
    assert imported.isdisjoint({"redis", "confluent_kafka", "fastapi", "psycopg", "sqlglot", "rich"})
    assert imported_by(*words[:4]).isdisjoint({"runfold.stages.registry", "runfold.queries.checks.faults"})
