"""What a script of SQL statements does to tables."""

import re
from dataclasses import dataclass, field

from sqlglot import exp

from runfold.events.sql.parsing import name_of, parsed, renaming
from runfold.events.sql.tables import Name

_MOST_TABLES = 1_000
_CATALOG_SCHEMA = re.compile(
    r"information_schema|pg_catalog|pg_temp\w*|performance_schema|mysql|sys|system|tempdb|global_temp|_session"
    r"|account_usage|organization_usage",
    re.IGNORECASE,
)
_CATALOG_OR_TEMPORARY_TABLE = re.compile(
    r"#.*|.*\$[a-z_]+|__TABLES\w*|INFORMATION_SCHEMA\..*|.*__dbt_(?:backup|tmp\d+)", re.IGNORECASE
)
_WRITES = exp.Insert, exp.Merge, exp.Update, exp.Delete
_NOT_A_READ = exp.Reference, exp.LikeProperty, exp.Lock, exp.Into


@dataclass
class Script:
    """The tables of a script, without its temporary tables, its CTEs and the database's own catalog."""

    verb: str = ""
    """What the last statement that changes a table does, such as `insert`."""
    reads: set[Name] = field(default_factory=set)
    writes: dict[Name, set[Name]] = field(default_factory=dict)
    """Each table that is written, with all the tables that its rows come from."""
    is_view: dict[Name, bool] = field(default_factory=dict)
    """For each name that the script creates, whether it is a view."""
    renamed: dict[Name, Name] = field(default_factory=dict)
    """The new name of each table that no longer has its old name."""
    dropped: set[Name] = field(default_factory=set)
    swapped: set[Name] = field(default_factory=set)

    @property
    def names(self) -> set[Name]:
        return {*self.reads, *self.writes, *self.dropped}


def _is_dataset(name: Name) -> bool:
    return not (any(map(_CATALOG_SCHEMA.fullmatch, name[:-1])) or _CATALOG_OR_TEMPORARY_TABLE.fullmatch(name[-1]))


def _schema_and_table(name: Name) -> Name:
    return tuple(part.lower() for part in name[-2:])


class _Reader:
    """Follows a script's statements in order."""

    def __init__(self, dialect: str) -> None:
        self._dialect, self.script = dialect, Script()
        self._created, self._temporary = set[Name](), set[Name]()
        self._spellings: dict[Name, Name] = {}

    def follow(self, statement: exp.Expr) -> None:
        kind = str(statement.args.get("kind")).upper()
        if (names := renaming(statement, self._dialect)) is not None:
            (self._swap if statement.find(exp.SwapTable) else self._rename)(*names)
        elif isinstance(statement, exp.Create) and kind in ("TABLE", "VIEW"):
            is_view = kind == "VIEW" and statement.find(exp.MaterializedProperty) is None
            self._create(statement, statement.this, is_view, statement.find(exp.TemporaryProperty) is not None)
        elif isinstance(statement, exp.Query) and (into := statement.find(exp.Into)) is not None:
            self._create(statement, into.this, False, bool(into.args.get("temporary")))
        elif isinstance(statement, _WRITES):
            target = self._target(statement)
            sources = self._sources(statement, target)
            if target is not None:
                self._write(statement.key, target, sources)
        elif isinstance(statement, exp.Query):
            self._sources(statement, None)
        elif isinstance(statement, exp.TruncateTable):
            for table in statement.expressions:
                self._write("truncate", table, set())
        elif isinstance(statement, exp.Drop) and kind in ("TABLE", "VIEW"):
            for name in filter(None, (self._name(table) for table in statement.find_all(exp.Table))):
                self._remove(name)
                self.script.verb = self.script.verb or "drop"

    def _name(self, table: exp.Expr) -> Name | None:
        """Return a table's name. One that the script created is spelled as it was then, with or without a catalog."""
        name = name_of(table, self._dialect)
        created = self._spellings.get(_schema_and_table(name)) if name else None
        return name if name is None or created is None or len(name) == len(created) == 3 else created

    def _target(self, statement: exp.Expr) -> exp.Expr | None:
        """Find the table that a statement changes, or return None if that is unclear.

        SQL Server lets a statement name its target by an alias from its FROM clause, or by a CTE that selects from it.
        """
        target: exp.Expr = statement.this
        if (name := name_of(target, self._dialect)) is None or len(name) > 1:
            return target
        joined = (one for one in statement.find_all(exp.Table) if one.find_ancestor(exp.Select) is None)
        target = next((one for one in joined if one.alias.lower() == name[0].lower()), target)
        ctes = {cte.alias.lower(): cte for cte in statement.find_all(exp.CTE)} if self._dialect == "tsql" else {}
        while (name := name_of(target, self._dialect)) and len(name) == 1 and (cte := ctes.pop(name[0].lower(), None)):
            if len(tables := list(cte.find_all(exp.Table))) != 1:
                return None
            target = tables[0]
        return target

    def _sources(self, statement: exp.Expr, target: exp.Expr | None) -> set[Name]:
        """Note the tables that a statement reads. Return them, with whatever earlier statements put into them."""
        target, named_as = target.this if isinstance(target, exp.Schema) else target, statement.this
        ctes, script = {cte.alias.lower() for cte in statement.find_all(exp.CTE)}, self.script
        tables = (one for one in statement.find_all(exp.Table) if one is not target and one is not named_as)
        names = filter(None, (self._name(one) for one in tables if not one.find_ancestor(*_NOT_A_READ)))
        read = {name for name in names if len(name) > 1 or name[0].lower() not in ctes}
        script.reads |= read
        return read.union(*(script.writes.get(name, ()) for name in read))

    def _write(self, verb: str, table: exp.Expr, sources: set[Name]) -> None:
        if (name := self._name(table)) is not None:
            self.script.verb = verb
            self.script.writes.setdefault(name, set()).update(sources)

    def _create(self, statement: exp.Expr, table: exp.Expr, is_view: bool, is_temporary: bool) -> None:
        if (name := name_of(table, self._dialect)) is None:
            return
        (self._temporary if is_temporary else self._created).add(name)
        self._spellings[_schema_and_table(name)] = name
        self.script.dropped.discard(name)
        if statement.find(exp.Query, exp.Values, exp.Clone) is not None:
            self.script.is_view[name] = is_view
            self._write("create", table, self._sources(statement, table))

    def _rename(self, old: Name, new: Name) -> None:
        script = self.script
        script.verb, script.renamed[old] = "rename", new
        script.writes[new] = {old, *script.writes.get(old, ())}
        if old in script.is_view:
            script.is_view[new] = script.is_view[old]
        self._remove(old)
        self._created.add(new)
        script.dropped.discard(new)

    def _swap(self, first: Name, second: Name) -> None:
        """Give each table the other's rows. If the script goes on to drop one of them, that makes a plain rename."""
        script, pairs = self.script, ((first, second), (second, first))
        script.verb = "swap"
        script.writes |= {new: {old, *script.writes.get(old, ())} for old, new in pairs}
        script.renamed |= pairs
        script.swapped |= {first, second}

    def _remove(self, name: Name) -> None:
        self.script.writes.pop(name, None)
        self.script.dropped.add(name)

    def result(self) -> Script:
        script = self.script
        temporary = self._temporary | (self._created & script.dropped)
        kept = {name for name in script.names.union(script.renamed) - temporary if _is_dataset(name)}
        writes = {name: sources & kept for name, sources in script.writes.items() if name in kept}
        # A table that is renamed to a temporary name is about to be replaced, so it has not gone.
        renamed = {old: new for old, new in script.renamed.items() if {old, new} <= kept and old in script.dropped}
        return Script(
            verb=script.verb,
            reads=(script.reads & kept).union(*writes.values()),
            writes=writes,
            is_view={name: is_view for name, is_view in script.is_view.items() if name in kept - script.dropped},
            renamed=renamed,
            swapped=set() if script.swapped & script.dropped else script.swapped & kept,
            # A script that also writes drops its own scratch tables, which may never have existed.
            dropped=set() if writes else (script.dropped & kept).difference(script.renamed),
        )


def read_script(sql: str, dialect: str) -> Script:
    """Parse a script and sum it up. The result is empty if the script cannot be read, rolls back or is too large."""
    reader = _Reader(dialect)
    for statement in parsed(sql, dialect):
        if isinstance(statement, exp.Rollback):
            return Script()
        reader.follow(statement)
        if len(reader.script.reads) + len(reader.script.writes) + len(reader.script.dropped) > _MOST_TABLES:
            return Script()
    return reader.result()
