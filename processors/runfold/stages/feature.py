"""What a feature registers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from runfold.engine.tables import Facts, FactTable
from runfold.events.meaning import Meaning
from runfold.events.wire import Event
from runfold.stages.names.dataset_facts import Use
from runfold.stages.runs.facts import RunFact, Sources


class Arrival(Struct, gc=False):
    """One event on its way through the features. Each adds to `facts`, and leaves here what later ones build on."""

    event: Event
    meaning: Meaning
    facts: Facts
    job: str
    """Empty for a dataset event."""
    inputs: dict[str, Use]
    outputs: dict[str, Use]
    sources: tuple[int, Sources] | None = None
    sql: tuple[int, int | None] | None = None
    run_id: str = ""
    run: RunFact | None = None
    lead: int = 0
    """How far its stamp is ahead of the time that it was received; see ahead.py."""

    def run_facet(self, name: str) -> Any:
        run = self.event.run
        return None if run is None else getattr(run.facets, name, None)


@dataclass(frozen=True)
class Feature:
    tables: tuple[FactTable[Any], ...] = ()
    read_event: Callable[[Arrival], None] | None = None
    """Called for every event. It may raise `InvalidEvent`."""
    run_facets: Mapping[str, type] = field(default_factory=dict)
    """Its own facets. One of the wrong shape becomes a warning on the run."""
