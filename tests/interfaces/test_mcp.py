"""`runfold mcp`, through the SDK's own client."""

import json
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from runfold.errors import InvalidInput
from runfold.interfaces.http.server import serving
from runfold.interfaces.mcp import LONGEST_ANSWER, TOOLS, answer, create_server
from runfold.services.queries import Queries
from tests.support import environment
from tests.support.folding import deliver, run_event, under

ERROR = "Traceback: " + "frame " * 150 + "KeyError: 'amount'"


def failed(run_id, job, outputs=(), **facets):
    return run_event(run_id, "FAIL", 1, job, outputs=outputs, facets={"errorMessage": {"message": ERROR}, **facets})


@pytest.mark.parametrize("through_a_server", [False, True])
def test_two_calls_lead_from_what_is_wrong_to_the_failing_tasks_error(store, through_a_server):
    deliver(store, failed("task", "nightly.load", **under("flow", "nightly")), run_event("flow", "FAIL", 2, "nightly"))
    token, head = Queries(store).create_token("assistant", "read").secret, Queries(store).head()

    async def investigate(source):
        variables = source | {"OTEL_SDK_DISABLED": "true"}
        command = StdioServerParameters(command=sys.executable, args=["-m", "runfold", "mcp"], env=variables)
        async with Client(command) as client:
            [incident] = json.loads((await client.call_tool("incidents")).content[0].text)["items"]
            run = json.loads((await client.call_tool("run", {"id": incident["run_id"]})).content[0].text)
            assert (run["job"]["name"], run["error"]) == ("nightly.load", ERROR)

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {"incidents", "why", "impact", "held-up", "check", "lineage"} <= tools.keys()
            assert all(tool.description and tool.annotations.read_only_hint for tool in tools.values())
            assert tools["impact"].input_schema["required"] == ["type", "namespace", "name"]
            for name, given, why in (
                ("mute", {"namespace": "*", "name": "*"}, "no tool named"),
                ("tokens", {}, "no tool named"),
                ("job", {"namespace": "shop", "name": "nightly.laod"}, "Did you mean 'nightly.load'"),
            ):
                refused = await client.call_tool(name, given)
                assert (refused.is_error, why in refused.content[0].text) == (True, True)

    if through_a_server:
        with serving(store.settings) as url:
            anyio.run(investigate, {"RUNFOLD_URL": url, "RUNFOLD_TOKEN": token})
    else:
        anyio.run(investigate, environment(store.settings))
    assert Queries(store).head() == head


def test_answers_are_bounded_and_their_pages_skip_nothing(store):
    tables = [f"warehouse.analytics.table_{number:03}" for number in range(600)]
    deliver(store, *(failed(f"run-{number}", f"job-{number}") for number in range(30)), failed("wide", "wide", tables))
    queries = Queries(store)

    def call(name, **given):
        text = answer(lambda query, asked: query(queries, **vars(asked)), name, given)
        assert len(text) <= LONGEST_ANSWER
        return json.loads(text)

    pages = [call("runs", limit=10_000)]
    while pages[-1]["next"]:
        pages.append(call("runs", cursor=pages[-1]["next"]))
    assert [run["id"] for page in pages for run in page["items"]] == [run.id for run in queries.runs().items]
    assert pages[-1]["items"][-1]["error"].endswith("KeyError: 'amount'")
    assert call("run", id="wide")["outputs"][-1] == "… 580 more left out"
    assert call("incidents")["items"][0]["subject"]["name"] == "wide"
    with pytest.raises(InvalidInput, match="takes no team"):
        call("incidents", team="finance")
    assert {(query.method, query.role) for query in TOOLS.values()} == {("GET", "read")}


def test_an_empty_answer_comes_with_the_reasons_to_doubt_it(store):
    async def texts():
        async with Client(create_server(lambda query, asked: query(Queries(store), **vars(asked)))) as client:
            return [one.text for one in (await client.call_tool("incidents")).content]

    assert len(anyio.run(texts)) == 1
    deliver(store, failed("lost", "load") | {"eventTime": "yesterday"})
    listed, doubt = anyio.run(texts)
    assert (json.loads(listed)["items"], "a failure or a write may be missing" in doubt) == ([], True)
