"""Inventory and journal facets to facts."""

from typing import Any

from msgspec import json

from runfold.errors import InvalidEvent
from runfold.events.identifiers import normal_run_id, within_limit
from runfold.events.limits import Tally
from runfold.events.own_facets import InventoryFacet, JournalFacet
from runfold.rules.inventories import PARTS, Part
from runfold.rules.journals import JOURNAL_PAGES, PAGE_SIZE, JournalPage, page_key
from runfold.rules.merging import later
from runfold.rules.names import join
from runfold.rules.tables import Facts

MAX_RECORD_DEPTH = 64

_canonical = json.Encoder(order="sorted").encode


def add_inventory(facts: Facts, run_id: str, facet: InventoryFacet, at: int, tally: Tally) -> tuple[str, ...]:
    """Return the kinds that it reports."""
    tally.add_details(len(facet.captures), 0)
    for capture in facet.captures:
        kind = within_limit(capture.kind, "an inventory's kind")
        snapshot_id = within_limit(str(capture.snapshotId), "a snapshotId")
        records = {
            (within_limit(str(record.id), "a record's id"), _data(record.data)) for record in capture.records or ()
        }
        part = Part(at, capture.parts or 1, tuple(sorted(records)))
        facts.append((PARTS, join(run_id, kind, snapshot_id, str(capture.part or 1)), part))
    return tuple(sorted({capture.kind for capture in facet.captures}))


def _data(data: Any) -> str:
    text = _canonical(data).decode()
    if text.count("[") + text.count("{") > MAX_RECORD_DEPTH:
        level = [data]
        for _ in range(MAX_RECORD_DEPTH):
            containers = (item.values() if isinstance(item, dict) else item for item in level)
            level = [inner for items in containers for inner in items if isinstance(inner, dict | list)]
        if level:
            raise InvalidEvent(f"an inventory record is nested deeper than the limit of {MAX_RECORD_DEPTH} levels")
    return text


def add_journal(facts: Facts, run_id: str, facet: JournalFacet, at: int, tally: Tally) -> str:
    """Return its execution."""
    execution = normal_run_id(within_limit(facet.execution, "an execution")) if facet.execution else run_id
    version = None if facet.version is None else (at, facet.version)
    page_count = len({entry.seq // PAGE_SIZE for entry in facet.entries or ()})
    tally.add_details(page_count, page_count * (len(execution) + len(facet.version or "")))
    pages = {} if facet.entries else {0: JournalPage({}, version)}
    for entry in facet.entries or ():
        page = pages.setdefault(entry.seq - entry.seq % PAGE_SIZE, JournalPage({}, version))
        step = (at, (entry.step, entry.activity))
        page.entries[entry.seq] = later(page.entries.get(entry.seq, step), step)
    attempt = 1 if facet.attempt is None else facet.attempt
    facts += [(JOURNAL_PAGES, page_key(execution, attempt, seq), page) for seq, page in pages.items()]
    return execution
