"""The interface that each producer's module provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from runfold.events.meaning import Meaning
from runfold.events.wire import Event


@dataclass(frozen=True)
class Dialect:
    interpret: Callable[[Event, Meaning], None] | None = None
    """A function that is called for every event. It fills in the meaning, and may correct the event in place."""
    run_facets: Mapping[str, type] = field(default_factory=dict)
    job_facets: Mapping[str, type] = field(default_factory=dict)
    dataset_facets: Mapping[str, type] = field(default_factory=dict)
    """The producer's own dataset facets. Any of the type `Assertions` is read like `dataQualityAssertions`."""
    private_facets: tuple[str, ...] = ()
    """Facets that hold the producer's settings, with secrets under any name. They are never kept."""
