"""A year in one store, by a clock that moves five days at a time. It prints its figures as JSON.

Usage: python -m benchmarks.year none|sqlite|postgresql SCALE SEED
"""

import gc
import hashlib
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks import workload
from benchmarks.checking import batches, expect
from benchmarks.lab import say
from benchmarks.odd_jobs import OddJobs
from benchmarks.templates import job_name
from runfold.engine.context import write_cursor
from runfold.errors import NotFound
from runfold.maintenance.ageing.passes import age_if_due
from runfold.maintenance.history.writer import write_history
from runfold.maintenance.retention.expiry import expire_page
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.upkeep import heal
from runfold.settings import Settings
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive, tiers
from runfold.times import SECOND, moment
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer

JOBS, ODD_JOBS_A_SHAPE, RUNS_A_DAY = 560, 60, 4
DAYS, MONTH_TWO, RETENTION_DAYS = 365, 60, 355
_START, _DAY, _DAYS_A_TURN = 1_735_689_600, 86_400, 5
_SAMPLES = 150


class Year:
    def __init__(self, store, scale, seed):
        self.store, self.now, self.draw = store, _START, random.Random(seed)
        self.steps = workload.steps_from(_START, _DAY // RUNS_A_DAY, seed, max(20, round(JOBS * scale)))
        self.odd_jobs = OddJobs(max(2, round(ODD_JOBS_A_SHAPE * scale)))
        self.tasks, self.seconds = [], Counter()
        wall_clock.now = lambda: self.now * SECOND
        tiers.UNDO_SECONDS = -1  # The log of moves goes by the real clock.

    @contextmanager
    def timing(self, activity):
        began = time.process_time()
        yield
        self.seconds[activity] += time.process_time() - began

    def _payloads(self, start, end):
        for midnight in range(start, end, _DAY):
            yield from self.odd_jobs.payloads(midnight, self.draw)
        for step in self.steps:
            yield step.message()[1]
            if step.run.task and self.draw.random() < 0.02:
                self.tasks.append(step.run)
            if step.at >= end:
                return

    def take_a_turn(self, intake, database):
        payloads = self._payloads(self.now, self.now + _DAYS_A_TURN * _DAY)
        self.now += _DAYS_A_TURN * _DAY + 3_600  # The last step is past midnight.
        with self.timing("folding and archiving"):
            for batch in batches(payloads, 2_000):
                expect("rejects", set(intake.submit([Incoming(payload, "year") for payload in batch])), {None})
        with self.timing("deriving"):
            settle(self.store)
            settle(self.store, wall_clock.now())
        with self.timing("writing the SQL views"):
            if database:
                write_history(self.store, database)
        feed.trim(self.store, None)
        with self.timing("retention"):
            place = None
            while (place := expire_page(self.store, (self.now - RETENTION_DAYS * _DAY) * SECOND, place)) is not None:
                pass
            settle(self.store)
        with self.timing("ageing"):
            age_if_due(self.store)
        self.now -= 3_600

    def memory(self):
        stream = self.store.client.memory_usage(self.store.key("feed"), samples=0)
        return {"all": self.store.client.info("memory")["used_memory"], "feed": stream}

    def read_seconds(self):
        """Old and recent take turns."""
        queries = Queries(self.store)
        reads = {
            "a run": lambda run: queries.run(run.id),
            "a page of runs": lambda run: queries.runs(cursor=_cursor(run)),
            "a page of a job's runs": lambda run: queries.runs(*_job(run), limit=20, cursor=_cursor(run)),
        }
        old, recent = (
            self.draw.choices([run for run in self.tasks if low < (self.now - run.started) / _DAY < high], k=_SAMPLES)
            for low, high in ((40, 330), (0, 20))
        )
        found = {}
        for name, read in reads.items():
            taken = [[_seconds(read, run) for run in pair] for pair in zip(old, recent, strict=True)]
            found[name] = dict(zip(("old", "recent"), map(median, zip(*taken, strict=True)), strict=True))
        return found

    def expired_share(self):
        first = [run for run in self.tasks if run.started < _START + (DAYS - RETENTION_DAYS - 1) * _DAY]
        return sum(not _exists(self.store, run) for run in first) / len(first)

    def export(self):
        digest, lines = hashlib.sha256(), 0
        for line in Queries(self.store, moment(wall_clock.now())).export():
            digest.update(line)
            lines += 1
        return {"lines": lines, "sha256": digest.hexdigest()}


def _job(run):
    return run.workflow.producer, job_name(run.workflow, run.task)


def _cursor(run):
    return write_cursor((int(run.started * SECOND), ""))


def _seconds(read, run):
    began = time.perf_counter()
    read(run)
    return time.perf_counter() - began


def _exists(store, run):
    try:
        return bool(Queries(store).run(run.id))
    except NotFound:
        return False


def _archive_size(settings):
    """As the database has it, with its indexes and its free space."""
    with open_archive(settings) as database:
        if database is None:
            return None
        with database.reading() as session:
            if session.is_postgres:
                sizes = session.run("SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables")
                total = sum(size for _, size in sizes)
            else:
                sizes = session.run(
                    "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1"
                )
                [(total,)] = session.run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        parts = {part: sum(size for name, size in sizes if name.startswith(part)) for part in ("aged", "history")}
        return {"bytes": total, "events": events.count(database, 0), **parts}


def _settings(archive, stack):
    if archive == "sqlite":
        return Settings(data_dir=stack.enter_context(tempfile.TemporaryDirectory()))
    database = stack.enter_context(PostgresServer()).url if archive == "postgresql" else None
    return Settings(redis_url=stack.enter_context(RedisServer()).url, archive_url=database)


def main(archive, scale, seed):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(200_000, 20, 20)
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(_settings(archive, stack)))
        store.save_policies(workload.POLICIES)
        year, memory = Year(store, float(scale), int(seed)), {}
        heal(store)
        intake = stack.enter_context(open_intake(store.settings, store))
        database = stack.enter_context(open_archive(store.settings))
        for day in range(_DAYS_A_TURN, DAYS + 1, _DAYS_A_TURN):
            year.take_a_turn(intake, database)
            if day == DAYS or day % 30 == 0:
                memory[day] = year.memory()
                say(f"{archive}, day {day}: {memory[day]}, { ({name: round(s) for name, s in year.seconds.items()}) }")
        expect("dirty keys left or set aside", backlog(store), (0, 0))
        figures = {"memory": memory, "reads": year.read_seconds(), "archive": _archive_size(store.settings)}
        figures |= {"runs": sum(Queries(store).overview().totals.runs.values()), "expired": year.expired_share()}
        say(f"{archive}: {figures}")
        print(json.dumps(figures | {"export": year.export(), "seconds": year.seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
