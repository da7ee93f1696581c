import asyncio

import pytest

from runfold.errors import Unavailable
from runfold.interfaces.http import group_commit
from runfold.interfaces.http.group_commit import GroupCommit


def test_busy_senders_come_to_share_one_commit(monkeypatch):
    monkeypatch.setattr(group_commit, "_linger_after", lambda seconds: 3_600)
    groups, committed = [], set()

    async def commit(group):
        groups.append(len(group))
        for _ in range(50):
            await asyncio.sleep(0)
        committed.update(group)
        return [payload.decode() for payload in group]

    async def send(commits, name, count):
        for number in range(count):
            payload = f"{name} {number}"
            assert await commits.submit(payload.encode()) == payload
            assert payload.encode() in committed

    async def one_sender_and_then_eight():
        commits = GroupCommit(commit)
        first = asyncio.create_task(send(commits, "first", 4))
        while not groups:
            await asyncio.sleep(0)
        await asyncio.gather(first, *(send(commits, name, 3) for name in range(7)))

    asyncio.run(asyncio.wait_for(one_sender_and_then_eight(), 30))
    assert groups == [1, 8, 8, 8]


def test_a_failed_commit_fails_its_senders_and_the_next_waits_for_none_who_have_gone():
    async def commit(group):
        if b"fails" in group:
            raise Unavailable("away")
        return [None] * len(group)

    async def send():
        commits = GroupCommit(commit)
        for sent in [commits.submit(payload) for payload in (b"good", b"fails")]:
            with pytest.raises(Unavailable):
                await sent
        assert await commits.submit(b"alone") is None

    asyncio.run(asyncio.wait_for(send(), 30))
