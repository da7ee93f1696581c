"""What a producer's module provides, and the neutral terms that it answers in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from runfold.events.meaning import Meaning
from runfold.events.wire import Event


@dataclass(frozen=True)
class Dialect:
    interpret: Callable[[Event, Meaning], None] | None = None
    """Called for every event. It fills in the meaning, and may rewrite the event into what it should have said."""
    run_facets: Mapping[str, type] = field(default_factory=dict)
    job_facets: Mapping[str, type] = field(default_factory=dict)
    dataset_facets: Mapping[str, type] = field(default_factory=dict)
    """A facet of the type `Assertions` is read as the standard facet of that type is."""
    private_facets: tuple[str, ...] = ()
    """Facets that hold the producer's settings, with secrets under any name. They are never kept."""
