"""The rule that derives what a dataset holds, from its ledger and the runs that have changed."""

from collections.abc import Collection
from functools import partial
from typing import Any

from msgspec.structs import replace

from runfold.engine.reading import Reader, Rule, together
from runfold.engine.rounds import Round
from runfold.names import digest
from runfold.stages.datasets import mapped_writes
from runfold.stages.datasets.contents import contents_of
from runfold.stages.datasets.history import History
from runfold.stages.datasets.keys import HOLDINGS
from runfold.stages.datasets.lateness import judge_lateness
from runfold.stages.datasets.ledger import MappedTasks, as_kept
from runfold.stages.datasets.many_names import count_resets, names_digest, status_fact
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.datasets.status import DatasetStatus
from runfold.stages.names.dataset_facts import LISTED
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs.claims import Claim
from runfold.stages.runs.footprints import footprint_of
from runfold.stages.runs.signals import NEW_WRITER


async def derive_holdings(
    round_: Round, name: str, old: DatasetStatus | None, changed_runs: Collection[str] | None, has_new_facets: bool
) -> DatasetStatus | None:
    """Derive a dataset's standing writes, and a table's lateness.

    If `changed_runs` is given, only those runs are read, and the ledger stands in for the rest. If it is None, the
    claims are read afresh.
    """
    if old is None:
        return None
    read, resumes = round_.read, changed_runs is not None and old.ledger is not None
    history = History(read, round_.policies, name, summed_up=True)
    history.start_from(old if resumes else None, old.partitioned)
    if resumes and changed_runs and not await history.take_in(changed_runs) and not has_new_facets:
        read.reads.update(old.reads.get(HOLDINGS, ()) if old.reads else ())
        return old

    standing, dropped, truncated_at = await contents_of(history)
    kept = tuple([as_kept(write, name, stands=True) for write in standing])
    mapped = (old.ledger and old.ledger.mapped) or {}
    # The history of a partition needs every sibling, so a partitioned dataset keeps them all.
    if old.partitioned:
        mapped = {}
    elif mapped or len(kept) >= mapped_writes.MANY_WRITES:
        kept, mapped, is_sound = await mapped_writes.thinned(read, kept, mapped, is_complete=not resumes)
        if not is_sound:
            return await derive_holdings(round_, name, _with_mapped(old, mapped), None, has_new_facets)
    new = replace(old, standing=tuple(standing), dropped=dropped, truncated_at=truncated_at)
    new.is_view = old.said_to_be_view and not (standing and await _is_too_wide_for_a_view(read, name, standing[0]))
    new.common_part = None
    if old.partitioned:
        lookups: list[Rule[Any]] = [history.loaders(), count_resets(read, name)]
        loaders, resets = await together(lookups)
        new.loaders = tuple(loaders)
        new.common_part = await _common_part(history, new, resets)
    if not new.is_view:
        await judge_lateness(round_, name, new, history)
    new.ledger = history.ledger(standing)
    if old.ledger is None or old.ledger.unread.keys() != new.ledger.unread.keys():
        round_.send(NEW_WRITER, [name])
    new.standing, new.ledger.mapped = kept, mapped or None
    for write in new.standing:
        if write.footprint is not None and write.footprint.unlisted:
            LISTED.watch_each(read, write.footprint.unlisted)
        if write.footprint is not None and round_.is_backlog:
            # A rename finds the readers of a dataset by their staleness, which may have to wait for a later turn.
            RENAMED.watch_each(read, write.footprint.inputs)
    round_.send(WRITTEN, [name])
    return new


def _with_mapped(status: DatasetStatus, mapped: MappedTasks) -> DatasetStatus:
    return replace(status, ledger=status.ledger and replace(status.ledger, mapped=mapped))


async def _is_too_wide_for_a_view(read: Reader, name: str, write: Claim) -> bool:
    if write.footprint is None or not write.footprint.has_too_many_pairs:
        return False
    footprint = await footprint_of(read, write.footprint.run_id)
    return footprint is not None and name not in (footprint.given_sources or ())


async def _common_part(history: History, status: DatasetStatus, resets: int) -> str:
    """Make a digest of what a dataset's partitions share. Every partition is judged again when it changes."""
    read, name = history.read, history.dataset
    whole = (await contents_of(history.without_partitions())).standing
    runs = await together(read.once(("digest", one.run_id), partial(_digest_of_run, read, one.run_id)) for one in whole)
    shared = await names_digest(read, name), (await status_fact(read, name)).claims, history.policies.upkeep_digest
    return digest(repr((shared, status.is_view, status.loaders, resets, [write.order for write in whole], runs)))


async def _digest_of_run(read: Reader, run_id: str | None) -> str:
    return "" if run_id is None else digest(repr(await footprint_of(read, run_id)))
