"""`runfold worker --role` runs one role."""

import os

import httpx
import pytest
from pydantic import SecretStr

from runfold.kafka.rounds import longest_deferral
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog
from runfold.pipeline.fold import fold
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from tests.kafka.deployment import Deployment, histories, run_event
from tests.support import eventually, free_port


def test_each_role_does_only_its_own_work_and_together_they_do_all(kafka_settings, runfold, postgres_url):
    settings, payloads = kafka_settings.model_copy(update={"archive_url": SecretStr(postgres_url)}), histories(range(2))
    with Store.open(settings) as store, open_archive(settings) as database:
        deployment = Deployment(store, runfold)
        deployment.produce(payloads)

        workers = [deployment.worker("--role", "fold")]
        eventually(lambda: deployment.lag() == 0, timeout=45)
        waiting = backlog(store).dirty_keys
        assert waiting > 0
        assert events.count(database) == 0

        workers += [deployment.worker("--role", "archive") for _ in range(2)]

        def shares():
            members = deployment.cluster.members(f"{settings.group_id}.archive")
            return [len(member.assignment.topic_partitions) for member in members]

        eventually(lambda: shares() == [deployment.topic().partitions // 2] * 2, timeout=45, interval=0.1)
        eventually(lambda: events.count(database) == len(set(payloads)), timeout=45, interval=0.1)
        assert backlog(store).dirty_keys == waiting
        assert deployment.is_shared_by(1)

        port = free_port()
        workers.append(deployment.worker("--role", "derive", "--port", str(port)))
        deployment.settle()
        assert deployment.export() == deployment.clean_export(payloads)
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz").status_code == 200)
        assert not any(worker.children() for worker in workers)
        assert [worker.stop(timeout=30) for worker in workers] == [0] * 4


def test_only_the_archive_gives_way_when_the_cores_are_full(kafka_settings, runfold, postgres_url):
    with Store.open(kafka_settings.model_copy(update={"archive_url": SecretStr(postgres_url)})) as store:
        [worker] = Deployment(store, runfold).workers(1)
    deriving, archiving = sorted(worker.children(), key=lambda child: child.pid)
    assert os.nice(0) == deriving.nice() < archiving.nice()


@pytest.mark.parametrize(("lag", "seconds"), [(2_001, 30), (120_000, 120), (10**9, 300)])
def test_jobs_and_datasets_wait_longer_for_a_long_backlog_but_not_for_ever(lag, seconds):
    assert longest_deferral(lag) == seconds


def test_the_archive_role_needs_an_archive(kafka_settings, runfold):
    result = runfold.run("worker", "--role", "archive", check=False)
    assert result.returncode == 2
    assert "set RUNFOLD_ARCHIVE_URL" in result.stderr


def test_a_failure_is_derived_while_the_group_is_far_behind(deployment):
    deployment.produce([b"{}"] * 3_000)
    deployment.worker("--role", "derive")
    fold(deployment.store, [Incoming(run_event("r", "FAIL"), "test")])
    eventually(lambda: deployment.changes("run.outcome"), timeout=45, interval=0.1)
    assert deployment.lag() == 3_000
