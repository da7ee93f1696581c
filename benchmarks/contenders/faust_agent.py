"""What one would write with Faust: pydantic for the event, and one Lua call to move its run's state forward."""

import os
from datetime import datetime

import faust
from pydantic import BaseModel
from redis.asyncio import Redis

from benchmarks.marks import mark
from benchmarks.workload import STATE_AFTER, STATES

ADVANCE = """
local rank = tonumber(redis.call('HGET', KEYS[1], 'rank') or -1)
if tonumber(ARGV[1]) > rank then
  redis.call('HSET', KEYS[1], 'rank', ARGV[1], 'state', ARGV[2], 'at', ARGV[3], 'namespace', ARGV[4], 'name', ARGV[5])
end
redis.call('INCR', KEYS[2])
"""


class Run(BaseModel):
    runId: str


class Job(BaseModel):
    namespace: str
    name: str


class Event(BaseModel):
    eventType: str
    eventTime: datetime
    run: Run
    job: Job


app = faust.App(
    os.environ["GROUP"],
    broker=f"kafka://{os.environ['KAFKA']}",
    datadir=os.environ["FOLDER"],
    web_bind="127.0.0.1",  # `faust worker` ignores web_enabled; --without-web is what turns the server off.
    topic_disable_leader=True,
    topic_allow_declare=False,
)


@app.agent(app.topic(os.environ["TOPIC"], key_serializer="raw", value_serializer="raw"))
async def keep_run_states(payloads):
    advance = Redis.from_url(os.environ["REDIS"]).register_script(ADVANCE)
    async for number, payload in payloads.enumerate():
        if number == 0:
            mark("first")
        event = Event.model_validate_json(payload)
        state = STATE_AFTER[event.eventType]
        arguments = STATES.index(state), state, event.eventTime.isoformat(), event.job.namespace, event.job.name
        await advance([f"run:{event.run.runId}", "events"], arguments)


if __name__ == "__main__":
    app.main()
