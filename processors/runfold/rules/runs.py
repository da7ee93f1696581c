"""The run fact: all that a run's events, and the events that name it, say about it."""

from typing import Any, Final

from msgspec.structs import replace

from runfold.rules.code import Code, merge_code
from runfold.rules.merging import Latest, Span, Stored, later, latest, union, unite, widen

EVENT_TYPES: Final = ("OTHER", "START", "RUNNING", "COMPLETE", "ABORT", "FAIL")
OTHER, START, HEARTBEAT, COMPLETE, ABORT, FAIL = range(6)
STATES: Final = ("NEW", "RUNNING", "COMPLETED", "ABORTED", "FAILED")
_STATE_AFTER: Final = ("NEW", "RUNNING", "RUNNING", "COMPLETED", "ABORTED", "FAILED")

# A run's role: a task of its parent if it has one; a workflow's run whoever started it; or left out of lists.
ORDINARY, WORKFLOW, HIDDEN = range(3)


class Manner(Stored):
    """What the `jobType` facet says."""

    streaming: bool = False
    role: int = ORDINARY
    window: int | None = None


class Use(Stored):
    """A run's use of one dataset name."""

    at: int
    rows: Latest[int | None] = None
    version: Latest[str | None] = None
    dropped: Latest[bool] = None
    partitions: Latest[tuple[str, ...]] = None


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


_BATCH = Manner()


class RunFact(Stored):
    job: tuple[bool, bool, int, str]
    """(has a real name, from its own event, time, ref): the greatest wins."""
    history: dict[int, Span]
    """By event type."""
    inputs: dict[str, Use]
    outputs: dict[str, Use]
    reports: dict[int, tuple[int, Report]]
    """By facet. Where two give the same field, the lower key wins."""
    parent: Latest[str] = None
    manner: Latest[Manner] = None
    code: Code | None = None
    nominal: Latest[tuple[int | None, int | None]] = None
    error: Latest[str | None] = None
    named: Span | None = None
    """The events that name it as parent or root."""
    child_at: int | None = None
    """The latest that names it as parent."""
    root: Latest[str] = None
    """The root that its children give."""
    snapshot_at: int | None = None
    warnings: tuple[str, ...] = ()
    inventory_kinds: tuple[str, ...] = ()
    journals: tuple[str, ...] = ()
    expired: bool = False

    @property
    def state(self) -> str:
        return _STATE_AFTER[max(self.history)] if self.history else "NEW"

    @property
    def job_ref(self) -> str:
        return self.job[3]

    @property
    def traits(self) -> Manner:
        return _BATCH if self.manner is None else self.manner[1]

    @property
    def started_at(self) -> int | None:
        return min((self.history[kind][0] for kind in (START, HEARTBEAT) if kind in self.history), default=None)

    @property
    def ended_at(self) -> int | None:
        highest = max(self.history) if self.history else OTHER
        return self.history[highest][1] if highest >= COMPLETE else None

    @property
    def first_seen_at(self) -> int:
        return min(self.history.values())[0] if self.history else (self.named or (0, 0))[0]

    @property
    def updated_at(self) -> int:
        return max(last for _, last in self.history.values()) if self.history else (self.named or (0, 0))[1]

    @property
    def parent_id(self) -> str | None:
        link = self.parent or self.root
        return None if link is None else link[1]

    @property
    def task_of(self) -> str | None:
        """Its parent, unless it is a workflow's run in its own right."""
        return None if self.traits.role == WORKFLOW else self.parent_id

    @property
    def written_at(self) -> int | None:
        """When it wrote its outputs, if it did. Whether it was skipped is for its parent to say."""
        state = self.state
        if not self.traits.streaming:
            return self.ended_at if state == "COMPLETED" else None
        if state == "NEW":
            return None
        return self.updated_at if state == "RUNNING" else self.ended_at

    def current(self, uses: dict[str, Use]) -> dict[str, Use]:
        """Its inputs or its outputs, less those that a complete snapshot dropped."""
        since = self.snapshot_at
        return uses if since is None else {name: use for name, use in uses.items() if use.at >= since}

    def reported(self, field: str) -> Any:
        """A field of `Report`, from the first facet that gives it."""
        for rank in sorted(self.reports):
            if (value := getattr(self.reports[rank][1], field)) is not None:
                return value
        return None


EXPIRED: Final = RunFact((False, False, 0, ""), {}, {}, {}, {}, expired=True)
"""What retention leaves of a run. It absorbs every later fact, so a late event cannot bring the run back."""


def merge_uses(a: Use, b: Use) -> Use:
    return Use(
        a.at if a.at > b.at else b.at,
        latest(a.rows, b.rows),
        (a.version or b.version) and latest(a.version, b.version),
        (a.dropped or b.dropped) and latest(a.dropped, b.dropped),
        (a.partitions or b.partitions) and latest(a.partitions, b.partitions),
    )


def _greatest(a: int | None, b: int | None) -> int | None:
    return b if a is None or (b is not None and b > a) else a


def merge_runs(a: RunFact, b: RunFact) -> RunFact:
    if a.expired or b.expired:
        return EXPIRED
    if not b.history:  # Only named, by a child: the commonest merge, and it has few fields.
        return replace(
            a,
            job=a.job if a.job > b.job else b.job,
            named=widen(a.named, b.named) if a.named and b.named else a.named or b.named,
            child_at=_greatest(a.child_at, b.child_at),
            root=(a.root or b.root) and latest(a.root, b.root),
        )
    return RunFact(
        a.job if a.job > b.job else b.job,
        unite(a.history, b.history, widen),
        unite(a.inputs, b.inputs, merge_uses),
        unite(a.outputs, b.outputs, merge_uses),
        unite(a.reports, b.reports, later),
        latest(a.parent, b.parent),
        latest(a.manner, b.manner),
        merge_code(a.code, b.code),
        latest(a.nominal, b.nominal),
        latest(a.error, b.error),
        widen(a.named, b.named) if a.named and b.named else a.named or b.named,
        _greatest(a.child_at, b.child_at),
        latest(a.root, b.root),
        _greatest(a.snapshot_at, b.snapshot_at),
        union(a.warnings, b.warnings),
        union(a.inventory_kinds, b.inventory_kinds),
        union(a.journals, b.journals),
    )
