"""Quiet recovery: remembering what incidents held up, so that it has time to catch up once they are resolved."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from pydantic import BaseModel

from runfold.engine.reading import Reader
from runfold.interfaces.alerts.incidents.ledger import Ledger
from runfold.interfaces.alerts.incidents.waiting import Progress, Waiting
from runfold.names import digest
from runfold.stages.datasets.lateness import CALM_LEVELS
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.incidents.holdings import OpenIncident, all_held_up, holders_of
from runfold.times import MICROSECOND

_UNKNOWN = DatasetStatus()


class Hold(BaseModel):
    """Of a dataset that has a policy, until its next delivery."""

    dataset: str
    delivered_at: int
    by: list[str]
    """The key of each incident that has held it up."""
    released_at: int | None


@dataclass(frozen=True)
class Holds:
    records: Mapping[str, Hold]
    """By the dataset's digest."""
    released_by: int
    """A dataset that was released by this time has had its time."""

    def is_recovering(self, dataset: str) -> bool:
        hold = self.records.get(digest(dataset))
        return hold is not None and (hold.released_at is None or hold.released_at > self.released_by)

    @cached_property
    def by_incident(self) -> Mapping[str, set[str]]:
        datasets = defaultdict[str, set[str]](set)
        for hold in self.records.values():
            for key in hold.by:
                datasets[key].add(hold.dataset)
        return datasets

    def next_hold(self, dataset: str, status: DatasetStatus, holders: set[str], now: int) -> Hold | None:
        hold, is_late = self.records.get(digest(dataset)), status.level not in CALM_LEVELS
        if hold and ((status.delivered_at or 0) > hold.delivered_at or not (is_late or self.is_recovering(dataset))):
            hold = None
        if not (holders and status.watched):
            return hold and hold.model_copy(update={"released_at": hold.released_at or now})
        if hold is None:
            return Hold(dataset=dataset, delivered_at=status.delivered_at or 0, by=sorted(holders), released_at=None)
        # A late dataset's time runs on, or a job upstream that keeps failing and mending would hide it for ever.
        released_at = hold.released_at if is_late else None
        return hold.model_copy(update={"by": sorted(holders.union(hold.by)), "released_at": released_at})


class HoldKeeper:
    def __init__(self, ledger: Ledger[Hold], wait: timedelta, recovery: timedelta) -> None:
        self._ledger, self._recovery = ledger, recovery // MICROSECOND
        self.waiting = Waiting[tuple[str, bool]](wait)

    def follow(self, read: Reader, incidents: Mapping[str, OpenIncident], progress: Progress) -> Holds:
        holds = Holds(self._ledger.records, progress.now - self._recovery)
        datasets = {hold.dataset for hold in holds.records.values()}
        statuses = read.run(read.many(DATASET_STATUS, datasets | all_held_up(incidents.values())))
        datasets.update(name for name, status in statuses.items() if status.watched)
        keys = {incident: key for key, incident in incidents.items()}
        holding = holders_of(keys, datasets)
        holders = {name: {keys[one] for one in some if one.delays(name)} for name, some in holding.items()}
        changes = {}
        for dataset in datasets:
            hold = holds.next_hold(dataset, statuses.get(dataset, _UNKNOWN), holders[dataset], progress.now)
            if hold != holds.records.get(key := digest(dataset)):
                changes[key, bool(holders[dataset])] = hold
        self._ledger.update({key: changes[key, held] for key, held in self.waiting.ripe(changes, progress)})
        return Holds(dict(self._ledger.records), holds.released_by)
