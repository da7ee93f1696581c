"""`runfold events`, on the embedded store and through a server."""

import asyncio
import json

import pytest
from pydantic import SecretStr

from runfold import AsyncClient, Client
from runfold.errors import InvalidInput
from tests.support import Runfold
from tests.support.folding import minute, run_event

EVENTS = [run_event("a", "START", 1, "x"), run_event("b", "START", 2, "y"), run_event("a", "COMPLETE", 3, "x")]
QUESTIONS = {
    (): [0, 1, 2],
    ("--run", "a"): [0, 2],
    ("--run", "c"): [],
    ("--namespace", "shop", "--job", "y"): [1],
    ("--since", minute(2).isoformat(), "--until", minute(3).isoformat()): [1],
}


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def test_published_events_come_back_by_run_job_and_time(settings, tmp_path):
    with Runfold(
        settings.model_copy(
            update={"redis_url": None, "read_token": SecretStr("read"), "write_token": SecretStr("write")}
        )
    ) as runfold:
        server = runfold.serve()
        runfold.run("publish", input=json.dumps(EVENTS[2], indent=2) + "\n{}", check=False)
        Client(server.url, write_token="write").publish(EVENTS[:2])
        for question, wanted in QUESTIONS.items():
            assert parsed(runfold.run("events", *question).stdout) == [EVENTS[at] for at in wanted]
        everything = runfold.run("events", "--url", server.url).stdout
        runfold.run("publish", input=everything)

        async def through_the_async_client():
            async with AsyncClient(server.url, read_token="read") as client:
                return b"".join([piece async for piece in client.events(since=minute(0))])

        assert parsed(everything) == parsed(asyncio.run(through_the_async_client())) == EVENTS
        with pytest.raises(InvalidInput, match="READ_TOKEN"):
            list(Client(server.url).events())
        with pytest.raises(InvalidInput, match="both"):
            list(Client(server.url, read_token="read").events(job="x"))
        assert ".sqlite" in runfold.run("status").stdout


def test_a_store_with_no_archive_says_so(runfold, store):
    refused = runfold.run("events", check=False)
    assert (refused.returncode, "RUNFOLD_ARCHIVE_URL" in refused.stderr) == (2, True)
    assert "cannot be healed" in runfold.run("status").stdout
