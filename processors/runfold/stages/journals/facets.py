"""The `runfold_journal` facet on the wire. Its published JSON Schema is generated from this."""

from typing import Annotated

from msgspec import Meta, Struct

Position = Annotated[int, Meta(ge=0, le=2**53)]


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
