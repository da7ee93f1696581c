"""Schemas."""

from datetime import datetime

from runfold.engine.models import Name, View
from runfold.stages.datasets.schema_models import SchemaDifference, SchemaField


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
