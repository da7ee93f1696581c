"""What a producer's module provides, and the neutral terms that it answers in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from runfold.events.limits import Tally
from runfold.events.wire import Event
from runfold.rules.merging import Latest
from runfold.rules.runs import Manner, Report


class Meaning(Struct, gc=False):
    """What one event means beyond its standard facets."""

    at: int
    reports: dict[int, tuple[int, Report]]
    """Under a number that is the facet's own for good: it is stored, and the lower wins where two give one field."""
    manner: Manner
    """It counts only if the event has a `jobType`."""
    tally: Tally
    has_refined_name: bool = False
    task_ids: tuple[str, ...] | None = None
    """All the tasks that this workflow has, sorted."""
    owns_every_test: bool = False
    """An assertion is known by its name alone, and lapses when a build no longer reports it."""
    query_hash: Latest[str | None] = None
    query_varies: bool = False
    views: dict[tuple[str, str], bool] | None = None
    """Whether each (namespace, name) is a view."""


@dataclass(frozen=True)
class Dialect:
    interpret: Callable[[Event, Meaning], None]
    """Called for every event. It fills in the meaning, and may rewrite the event into what it should have said."""
    run_facets: Mapping[str, type] = field(default_factory=dict)
    job_facets: Mapping[str, type] = field(default_factory=dict)
    dataset_facets: Mapping[str, type] = field(default_factory=dict)
