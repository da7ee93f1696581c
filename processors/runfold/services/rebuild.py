"""Folding the archive and the topic again, beside the live views.

The switch happens with the workers paused and both generations at the same offsets. Only so is no change announced
twice and none skipped.
"""

import os
import time
from collections.abc import Callable
from typing import Any

from runfold.engine.merging import Latest, latest, unite, widen
from runfold.engine.tables import Table
from runfold.errors import InvalidInput, Unavailable
from runfold.kafka.cluster import Cluster
from runfold.kafka.replay import log_of
from runfold.maintenance.ageing.passes import make_room
from runfold.maintenance.replay.announced import remembered_by, remind
from runfold.maintenance.replay.archive import replay_archive, standing
from runfold.maintenance.replay.replaying import OnProgress, advance, replay_log
from runfold.pipeline.derive import derive, settle
from runfold.pipeline.fold import fold
from runfold.pipeline.waiting_facts import merge_waiting
from runfold.services.cold_tier import recover
from runfold.services.refill import fill_from_archive
from runfold.services.upkeep import heal
from runfold.stages.names.dataset_facts import DATASET_FACTS, DatasetFact
from runfold.stages.names.job_facts import JOB_FACTS, JobFact
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.table import RUNS
from runfold.storage.redis import generations, offsets, relay, waiting
from runfold.storage.redis.committing import commit_facts
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive, topics
from runfold.storage.sql.database import Database

_NEAR_ENOUGH = 5_000
_MOST_PROCESSES = 4
"""More would wait for Redis."""
_WORKERS_PATIENCE_SECONDS = 60


# These compare times alone, since a rebuild is for when the rules that make the rest of a fact have changed.
def _run_is_covered(live: RunFact, rebuilt: RunFact) -> bool:
    has_its_events = unite(live.history, rebuilt.history, widen) == rebuilt.history
    return rebuilt.expired or (has_its_events and _has_correction(live.discarding, rebuilt.discarding))


def _job_is_covered(live: JobFact, rebuilt: JobFact) -> bool:
    has_its_events = (live.last_event_at or 0) <= (rebuilt.last_event_at or 0) and live.declared <= rebuilt.declared
    return has_its_events and _has_correction(live.retirement, rebuilt.retirement)


def _dataset_is_covered(live: DatasetFact, rebuilt: DatasetFact) -> bool:
    has_its_events = not live.claims or (bool(rebuilt.claims) and live.claims[0][0] <= rebuilt.claims[0][0])
    return has_its_events and _has_correction(live.retirement, rebuilt.retirement)


def _has_correction(live: Latest[bool], rebuilt: Latest[bool]) -> bool:
    return latest(live, rebuilt) == rebuilt


_COVERED: dict[Table[Any], Callable[[Any, Any], bool]] = {
    RUNS: _run_is_covered,
    JOB_FACTS: _job_is_covered,
    DATASET_FACTS: _dataset_is_covered,
}


def rebuild(store: Store, progress: OnProgress, forget_older_runs: bool = False, processes: int | None = None) -> int:
    """Return how many events were folded. By default, a process for each core folds the archive."""
    processes = processes or min(os.cpu_count() or 1, _MOST_PROCESSES)
    with open_archive(store.settings) as database:
        if not store.settings.kafka_bootstrap_servers and (database is None or relay.has_workers(store)):
            raise InvalidInput(
                "A rebuild reads the events topic, or else the archive of a store that no worker uses: "
                "set RUNFOLD_KAFKA_BOOTSTRAP_SERVERS or RUNFOLD_ARCHIVE_URL"
            )
        recover(store, forget_older_runs)
        heal(store)
        with generations.NewGeneration(store) as generation:
            return _Rebuild(store, generation, database, progress, processes).run()


class _Rebuild:
    def __init__(
        self,
        live: Store,
        generation: generations.NewGeneration,
        database: Database | None,
        progress: OnProgress,
        processes: int,
    ) -> None:
        self._live, self._generation, self._database, self._progress = live, generation, database, progress
        self._staged = generation.begin()
        self._processes, self._folded = processes, 0
        self._topic_id = ""
        if live.settings.kafka_bootstrap_servers:
            self._cluster = Cluster(live.settings)
            self._topic = self._cluster.topic(live.settings.events_topic)
            self._topic_id, self._starts = self._topic.id, self._cluster.starts(self._topic)

    def run(self) -> int:
        if self._database is None:
            self._refuse_if_records_expired()
        elif not offsets.is_filled(self._live, self._topic_id):
            # Only the live views announce, and a new archive must adopt them and not the empty ones.
            fill_from_archive(self._live, self._database, None, self._progress)
        else:
            standing(self._live, self._database)
        self._keep_expired_runs_expired()
        if self._database and self._topic_id:
            self._start_from_the_archive(self._database)
        while self._catch_up() > _NEAR_ENOUGH:
            pass
        suspects = {
            table: [key for page in generations.scan(self._live, table) for key in self._uncovered(table, page)]
            for table in _COVERED
        }
        self._catch_up()
        self._derive()

        merge_waiting(self._live)
        self._generation.pause_folding()
        if waiting.count(self._live):
            raise Unavailable("The archive was away meanwhile, so nothing was switched: run the rebuild again")
        self._catch_up()
        if self._database and not self._topic_id:
            self._fold_what_the_live_views_lack(self._database)
        for table, keys in suspects.items():
            read = reader(self._live)
            if missing := self._uncovered(table, read.run(read.many(table, keys))):
                raise self._refusal(f"up to the live views, it lacks events of {len(missing):,} {table.name}s")
        settle(self._live)  # Whatever it had yet to announce would never be.
        self._generation.pause_derivation()
        self._derive()
        self._keep_alarms_as_announced()
        self._derive()
        if not self._generation.switch(self._staged, self._topic_id):
            raise Unavailable("The workers did not stay paused, so nothing was switched: run the rebuild again")
        return self._folded

    def _refusal(self, cause: str) -> InvalidInput:
        source = "archive" if self._database else "topic"
        return InvalidInput(f"The {source} no longer holds all that the store does, so nothing was changed: {cause}")

    def _refuse_if_records_expired(self) -> None:
        """Those that expired before anyone read them do not count."""
        first_read = dict.fromkeys(self._starts, 0)
        for gap in reversed(offsets.gaps(self._live)[0]):
            if first_read.get(gap.partition) == gap.start:
                first_read[gap.partition] = gap.end
        stored = offsets.stored(self._live, self._topic.id)
        for partition, start in self._starts.items():
            if first_read[partition] < min(start, stored[partition]):
                raise self._refusal(f"{self._topic.name}[{partition}] now starts at offset {start:,}")

    def _keep_expired_runs_expired(self) -> None:
        for page in generations.scan(self._live, RUNS):
            commit_facts(self._staged, {RUNS: {run_id: run for run_id, run in page.items() if run.expired}})
            make_room(self._staged)
            self._generation.check()

    def _start_from_the_archive(self, database: Database) -> None:
        """The topic is then read from where the archive ended. The live views must announce all of that first."""
        covered = topics.positions(database, self._topic_id)
        self._fold_archive(database)
        moves = {number: (0, offset) for number, offset in covered.items()}
        offsets.advance(self._staged, offsets.open_receipt(self._staged), self._topic_id, moves)
        reached, give_up_at = topics.positions(database, self._topic_id), time.monotonic() + _WORKERS_PATIENCE_SECONDS
        while any(offsets.stored(self._live, self._topic_id)[number] < offset for number, offset in reached.items()):
            if time.monotonic() > give_up_at:
                raise Unavailable("The live views are behind the archive, so nothing was switched: start a worker")
            time.sleep(0.1)

    def _fold_what_the_live_views_lack(self, database: Database) -> None:
        """A writer may have crashed after archiving, and only the live views announce."""
        for _, page in events.pages(database, standing(self._live, database).position):
            fold(self._live, page)
            self._generation.check()

    def _fold_archive(self, database: Database) -> int:
        folded = replay_archive(self._staged, database, self._topic_id, self._report, self._processes)
        self._folded += folded
        return folded

    def _catch_up(self) -> int:
        """Fold as far as the live views have. Return how many events that was."""
        if self._database and not self._topic_id:
            return self._fold_archive(self._database)
        done, wanted = offsets.stored(self._staged, self._topic_id), offsets.stored(self._live, self._topic_id)
        spans = {
            number: (min(max(done[number], self._starts.get(number, 0)), end), end) for number, end in wanted.items()
        }
        expired = {number: (done[number], start) for number, (start, _) in spans.items()}
        advance(self._staged, self._topic_id, expired, offsets.open_receipt(self._staged))
        folded = replay_log(
            self._staged, log_of(self._live.settings, self._topic), spans, self._report, self._processes
        )
        self._folded += folded
        return folded

    def _report(self, done: int, total: int) -> None:
        self._progress(self._folded + done, self._folded + total)
        self._generation.check()

    def _uncovered(self, table: Table[Any], live: dict[str, Any]) -> list[str]:
        read = reader(self._staged)
        rebuilt = read.run(read.many(table, live))
        self._generation.check()
        return [
            key
            for key, fact in live.items()
            if not (_COVERED[table](fact, rebuilt[key]) if key in rebuilt else getattr(fact, "expired", False))
        ]

    def _keep_alarms_as_announced(self) -> None:
        """No alarm rings during a rebuild, so each would otherwise ring again after it."""
        receipt = offsets.open_receipt(self._staged)
        for heard in remembered_by(self._live):
            remind(self._staged, heard, receipt)
        advance(self._staged, "", {}, receipt)

    def _derive(self) -> None:
        while derive(self._staged) != 0:
            self._generation.check()
