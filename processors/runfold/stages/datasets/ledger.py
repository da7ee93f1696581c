"""A dataset's ledger: the few claims that decide what it holds, kept so that a round need not read back for them.

A *lane* is one claimant's claims on one part of a dataset, newest first. Rules read down a lane until they have their
answer. The ledger keeps what they read, less each claim that a newer one of the same sort makes irrelevant. So after a
thousand backfills or a thousand vacuums, the last real delivery is still one of a handful of claims.

A new claim is simply added to its lane. If a kept claim changes its sort, the claims that it hid may matter again, so
its lane is read afresh from the index.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import TypeAlias

from msgspec.structs import replace

from runfold.engine.merging import Stored
from runfold.engine.reading import Scored
from runfold.stages.names.dataset_facts import Use
from runfold.stages.runs.claims import WRAPPER, WRITE, Claim

WRAPPERS_THAT_SUPERSEDE = 10
"""A job's write stops standing once this many of its later runs have left the writing to their tasks."""
TOP: Scored = (2**62, "")
"""A position that sorts above every entry of an index."""

by_order = attrgetter("order")

LaneKey: TypeAlias = str
"""The letter of a part, followed by a claimant."""


class Omitted(Stored):
    """The bounds of a mapped task's standing writes that a status leaves out; see mapped_writes.py."""

    likeness: str
    count: int
    """Roughly how many there are. A run that changes after it was omitted is counted again."""
    newest: Scored
    first_read_at: int
    last_read_at: int
    first_readers: tuple[tuple[str, int], ...]
    """The id and map index of the kept runs that read first. No omitted write has replaced their rows."""


MappedTasks: TypeAlias = dict[str, Omitted | int]
"""By claimant and group of siblings: what is omitted, or else how many writes must stand before any may be."""


class Ledger(Stored):
    unread: dict[LaneKey, Scored | None]
    """For each lane, the newest index entry that has not been read, or None if all have."""
    claims: tuple[Claim, ...] = ()
    """The kept claims, other than the standing writes, which the status holds."""
    siblings: dict[str, str] | None = None
    """For each claimant, the digest of the group of sibling runs whose writes are all kept or in `mapped`."""
    horizon: int | None = None
    """A claimant whose claims are all older than this time may have no lane here. None if every claimant has a lane."""
    assumes: tuple[str, ...] = ()
    """The dirty keys of anything else that decided the sort of a claim that was read, such as a job's labels."""
    mapped: MappedTasks | None = None


class Lane:
    __slots__ = ("claims", "page_size", "unread")

    def __init__(self, unread: Scored | None, claims: Iterable[Claim] = ()) -> None:
        self.unread, self.page_size = unread, 1
        self.claims = list(claims)
        """The claims that have been read, newest first. All of them are newer than `unread`."""

    def has_read(self, claim: Claim) -> bool:
        return self.unread is None or claim.order > self.unread

    def add(self, claims: list[Claim]) -> None:
        """Add claims that have just arrived. A claim older than `unread` is skipped, since the index will supply it."""
        self.claims = sorted([*self.claims, *filter(self.has_read, claims)], key=by_order, reverse=True)

    def forget(self) -> None:
        self.unread, self.claims = TOP, []


def sort_of(claim: Claim) -> tuple[object, ...]:
    """Give a claim's sort: the traits that rules search by. Of two claims of one sort, a search finds the newer."""
    kind = WRITE if claim.may_be_upkeep else claim.kind
    only_deletes = claim.use.only_deletes
    return kind, claim.may_be_upkeep, claim.reads_others, claim.reads_itself, claim.period is None, only_deletes


def hides_the_same(old: Claim, new: Claim) -> bool:
    """Tell whether a run's changed claim makes the same other claims irrelevant as its earlier one did."""
    assert old.footprint is not None and new.footprint is not None
    before, after = ((one.at, one.period, one.partitioned, sort_of(one)) for one in (old, new))
    return before == after and old.footprint.siblings == new.footprint.siblings


def deciding(claims: list[Claim], siblings: str | None) -> list[Claim]:
    """Choose the claims of a lane that can still decide an answer.

    `siblings` identifies the group of sibling runs that made the job's last write. All of that group's writes are kept.
    """
    if len(claims) < 2:
        return claims
    sorts: dict[tuple[object, ...], list[Claim]] = {}
    for claim in claims:
        sorts.setdefault(sort_of(claim), []).append(claim)
    kept: list[Claim] = []
    for (kind, *_), alike in sorts.items():
        chosen = {0}
        if kind == WRAPPER:
            chosen.update(range(min(len(alike), WRAPPERS_THAT_SUPERSEDE)))
        elif kind == WRITE:
            periods = [claim.period or 0 for claim in alike]
            # The write for the latest period is kept because it shows which later writes are backfills.
            chosen.add(periods.index(max(periods)))
            if alike[0].is_set_up:
                chosen.add(len(alike) - 1)  # The oldest may be the only one that wrote.
            if siblings is not None:
                chosen.update(
                    at for at, one in enumerate(alike) if one.footprint and one.footprint.siblings == siblings
                )
        kept += [alike[position] for position in sorted(chosen)]
    return kept


def as_kept(claim: Claim, dataset: str, stands: bool) -> Claim:
    """Trim a claim to what a status needs. Only a standing write keeps its sources."""
    footprint, use = claim.footprint, claim.use
    if footprint is None or (not use.at and (footprint.lacks_sources or stands)):
        return claim
    partitions = use.named_partitions
    trimmed = Use(0, use.rows, use.version, use.lifecycle, (0, partitions) if partitions else None)
    trimmed.only_deletes = use.only_deletes
    return replace(claim, use=trimmed, footprint=footprint.narrowed(dataset, stands and claim.has_sources))
