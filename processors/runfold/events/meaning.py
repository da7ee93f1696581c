"""What a producer's own facets and habits come to, in neutral terms."""

from msgspec import Struct

from runfold.engine.merging import Latest, Stored
from runfold.events.limits import Tally

ORDINARY, WORKFLOW, HIDDEN, ECHO, SCAN = range(5)
"""A run's role. An ordinary run is a task of its parent, if it has one; a workflow's run is nobody's. A hidden one is
left out of lists. So is an echo of another run unless it fails, and a scan that writes nothing but its inputs."""


class Manner(Stored):
    """What the `jobType` facet says, and what follows from the producer that it names."""

    streaming: bool = False
    role: int = ORDINARY
    window: int | None = None
    single_attempt: bool = False
    """No later event undoes its failure, and it has then written nothing."""
    is_query: bool = False
    """It cannot outlive its parent."""
    selective: bool = False
    """Its parent may succeed without running it."""
    upkeep: bool = False


class Report(Stored):
    """What one producer's facet says about a run, in neutral terms."""

    external_id: str | None = None
    run_as: str | None = None
    attempt: int | None = None
    map_index: int | None = None
    retries: int | None = None
    task_id: str | None = None
    log_url: str | None = None
    execution: str | None = None
    """Runs of one job with the same execution share their tasks."""
    skipped_tasks: tuple[str, ...] | None = None
    unstarted_tasks: tuple[str, ...] | None = None
    succeeded_tasks: tuple[str, ...] | None = None
    failed_tasks: tuple[str, ...] | None = None
    cleared: bool | None = None
    backfill: bool | None = None
    never_ran: bool | None = None
    tests_follow: bool | None = None
    """Its parent goes on to report every test of its outputs."""
    error: str | None = None


class Exposure(Stored):
    """A dashboard or some other reader that sends no events."""

    id: str
    name: str
    type: str | None = None
    url: str | None = None


class Meaning(Struct, gc=False):
    """What one event means beyond its standard facets."""

    at: int
    reports: dict[int, tuple[int, Report]]
    """Under a number that is the facet's own for good: it is stored, and the lower wins where two give one field."""
    manner: Manner
    """It counts only if the event has a `jobType`."""
    tally: Tally
    warnings: tuple[str, ...] = ()
    has_refined_name: bool = False
    task_ids: tuple[str, ...] | None = None
    """All the tasks that this workflow has, sorted."""
    owns_every_test: bool = False
    """An assertion is known by its name alone, and lapses when a build no longer reports it."""
    query_hash: Latest[str | None] = None
    query_varies: bool = False
    views: dict[tuple[str, str], bool] | None = None
    """Whether each (namespace, name) is a view."""
    project: str = ""
    exposures: dict[tuple[str, str], tuple[Exposure, ...]] | None = None
    """For some (namespace, name), all the project's exposures that read it."""
