"""How a schema and a change to it are shown."""

from runfold.engine.models import ColumnName, View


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
