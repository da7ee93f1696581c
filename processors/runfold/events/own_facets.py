"""Runfold's own three facets, as they are on the wire. The published JSON Schemas are generated from these."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

Position = Annotated[int, Meta(ge=0, le=2**53)]
PartNumber = Annotated[int, Meta(ge=1, le=2**53)]


class InventoryRecord(Struct):
    """One thing that was found. `data` is any JSON."""

    id: str | int
    data: Any = None


class InventoryCapture(Struct):
    """One part of a capture. `part` and `parts` default to 1."""

    kind: str
    snapshotId: str | int
    part: PartNumber | None = None
    parts: PartNumber | None = None
    records: list[InventoryRecord] | None = None

    def __post_init__(self) -> None:
        if (self.part or 1) > (self.parts or 1):
            raise ValueError("`part` is greater than `parts`")


class InventoryFacet(Struct):
    """The `runfold_inventory` run facet. Parts and captures add up over a run's events."""

    captures: list[InventoryCapture]


class JournalStep(Struct):
    """An activity was `requested` or `completed`."""

    seq: Position
    step: str
    activity: str


class JournalFacet(Struct):
    """The `runfold_journal` run facet. `execution` defaults to the run id and `attempt` to 1. Entries add up."""

    execution: str | None = None
    attempt: Position | None = None
    version: str | None = None
    entries: list[JournalStep] | None = None


class FormerName(Struct):
    """The job as it was called."""

    namespace: str
    name: str


class RenameFacet(Struct):
    """The `runfold_rename` job facet, on a job event."""

    former: FormerName | None = field(default=None, name="from")
    deleted: bool | None = field(default=None, name="_deleted")
