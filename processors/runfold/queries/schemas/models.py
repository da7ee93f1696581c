"""Schemas."""

from datetime import datetime

from runfold.engine.models import ColumnName, Name, View


class SchemaField(View):
    name: str
    type: str | None


class RetypedField(View):
    name: str
    before: str
    after: str


class SchemaDifference(View):
    added: list[SchemaField]
    removed: list[SchemaField]
    retyped: list[RetypedField]

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in ("added", "removed", "retyped") if getattr(self, kind)]

    def in_words(self) -> list[str]:
        return [
            *(f"removed {one.name}" for one in self.removed),
            *(f"retyped {one.name} from {one.before} to {one.after}" for one in self.retyped),
            *(f"added {one.name}" + (f" {one.type}" if one.type else "") for one in self.added),
        ]


class SchemaChange(SchemaDifference):
    id: str
    """The new schema's."""
    used_by: list[ColumnName]
    """The columns that a removed one fed."""
    truncated: bool
    """A list was cut at 100."""


class SchemaVersion(View):
    id: str
    first_at: datetime
    last_at: datetime
    by_writer: bool
    """A writer or a dataset event gave it, and not only readers."""
    current: bool
    """It is the dataset's `fields`."""
    fields: list[SchemaField]
    changes: SchemaDifference | None
    """For a writer's typed schema, how it differs from the one that was first given before it."""


class DatasetSchemas(Name):
    """A line of an export."""

    schemas: list[SchemaVersion]
