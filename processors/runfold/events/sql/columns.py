"""Traces the columns that a script writes back to the columns of the tables that it reads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from runfold.events.sql.parsing import name_of, parsed, renaming
from runfold.events.sql.tables import Name

STEPS = ("IDENTITY", "TRANSFORMATION", "AGGREGATION", "FILTER", "JOIN", "GROUP_BY", "SORT")
"""How a column is used. The first three give a value, and of several in a row the greatest counts."""
IDENTITY, TRANSFORMATION, AGGREGATION, FILTER, JOIN, GROUP_BY, SORT = range(len(STEPS))

_CLAUSES = {"where": FILTER, "having": FILTER, "qualify": FILTER, "group": GROUP_BY, "order": SORT}
_MOST_ORIGINS = 200_000


class Origin(NamedTuple):
    table: Name
    column: str
    step: int


@dataclass
class Relation:
    """The result of a query, or a table. Column names are in lower case."""

    columns: dict[str, set[Origin]] = field(default_factory=dict)
    stars: tuple[Name, ...] = ()
    """The tables whose other columns it has too. A table's known schema may be only a part of the real one."""
    shaped_by: set[Origin] = field(default_factory=set)
    """The columns that decide which rows it has."""

    def origins(self, column: str) -> set[Origin]:
        if column in self.columns:
            return self.columns[column]
        return {Origin(table, column, IDENTITY) for table in self.stars}

    def renamed(self, names: Sequence[str]) -> "Relation":
        """Give the columns these names, by position. Positions mean nothing if some columns are unknown."""
        if not names:
            return self
        if len(names) != len(self.columns):
            return Relation({name: self.origins(name) for name in map(str.lower, names)}, (), self.shaped_by)
        return Relation(dict(zip(map(str.lower, names), self.columns.values(), strict=True)), (), self.shaped_by)

    def add(self, other: "Relation") -> None:
        for name, origins in other.columns.items():
            self.columns[name] = self.columns.get(name, set()) | origins
        self.stars, self.shaped_by = tuple(dict.fromkeys(self.stars + other.stars)), self.shaped_by | other.shaped_by


Scope = Mapping[str, Relation]
"""Relations by their alias."""


class _TooLarge(Exception):
    pass


class _Tracer:
    def __init__(self, dialect: str, columns_of: Callable[[Name], Sequence[str]]) -> None:
        self._dialect, self._columns_of, self._origins = dialect, columns_of, 0
        self.written: dict[Name, Relation] = {}
        """What the statements so far wrote to each table. A bare query writes to the empty name."""
        self._created = set[Name]()

    def follow(self, statement: exp.Expr) -> None:
        target = name_of(statement.this, self._dialect) if isinstance(statement.this, exp.Expr) else None
        listed = [one.name for one in statement.this.expressions] if isinstance(statement.this, exp.Schema) else []
        if isinstance(statement, exp.Query):
            self.written[()] = self._query(statement, {}, {})
        elif names := renaming(statement, self._dialect):
            moves = [names, names[::-1]] if statement.find(exp.SwapTable) else [names]
            self.written |= {new: self._table(old) for old, new in moves}
        elif target and isinstance(statement, exp.Create):
            self._created.add(target)
            self.written[target] = self._query(statement.expression, self._ctes(statement, {}), {}).renamed(listed)
        elif target and isinstance(statement, exp.Insert):
            rows, schema = self._query(statement.expression, self._ctes(statement, {}), {}), self._columns_of(target)
            by_position = schema if len(schema) == len(rows.columns) and not statement.args.get("by_name") else ()
            self.written.setdefault(target, Relation()).add(rows.renamed(listed or by_position))
        elif target and isinstance(statement, exp.Merge | exp.Update):
            self.written.setdefault(target, Relation()).add(self._assignments(statement))

    def _table(self, name: Name) -> Relation:
        if name in self._created:
            return self.written.get(name, Relation())
        columns = map(str.lower, self._columns_of(name))
        return Relation({column: {Origin(name, column, IDENTITY)} for column in columns}, (name,))

    def _ctes(self, query: exp.Expr, ctes: Scope) -> Scope:
        found = dict(ctes)
        for cte in clause.expressions if (clause := query.args.get("with_")) else ():
            found[cte.alias.lower()] = self._query(cte.this, found, {}).renamed(cte.alias_column_names)
        return found

    def _query(self, query: exp.Expr | None, ctes: Scope, outer: Scope) -> Relation:
        result, pending = None, [] if query is None else [(query, ctes)]
        while pending:  # A long chain of UNIONs is too deep for recursion.
            part, visible = pending.pop()
            visible = self._ctes(part, visible)
            if isinstance(part, exp.SetOperation):
                pending += (part.expression, visible), (part.this, visible)
            elif isinstance(part, exp.Subquery | exp.Paren):
                pending.append((part.this, visible))
            elif isinstance(part, exp.Select) and result is not None:
                result.add(self._select(part, visible, outer).renamed(list(result.columns)))
            elif isinstance(part, exp.Select):
                result = self._select(part, visible, outer)
        return result or Relation()

    def _source(self, source: exp.Expr, ctes: Scope, before: Scope) -> Relation:
        if (name := name_of(source, self._dialect)) is not None:
            return ctes[name[0].lower()] if len(name) == 1 and name[0].lower() in ctes else self._table(name)
        if isinstance(source, exp.Subquery):
            return self._query(source, ctes, before).renamed(source.alias_column_names)
        # The columns of a function such as UNNEST all come from its arguments.
        origins = self._used(source, ctes, before, {}, TRANSFORMATION)
        return Relation({name.lower(): origins for name in source.alias_column_names or [source.alias]})

    def _sources(self, query: exp.Expr, first: Sequence[exp.Expr], ctes: Scope, outer: Scope) -> tuple[Scope, Relation]:
        """Read the tables that a query joins. Also start its result, with the columns that shape its rows."""
        scope, result, clause = dict[str, Relation](), Relation(), query.args.get("from_")
        sources = [*first, *([clause.this] if clause else ())]
        joins = [join for one in (query, *sources) for join in one.args.get("joins") or ()]
        for source in (*sources, *(join.this for join in joins), *(query.args.get("laterals") or ())):
            relation = scope[source.alias_or_name.lower()] = self._source(source, ctes, {**outer, **scope})
            result.shaped_by |= relation.shaped_by
        for join in joins:
            result.shaped_by |= self._used(join.args.get("on"), ctes, scope, outer, JOIN)
            for key in join.args.get("using") or ():
                both = (one for relation in scope.values() for one in relation.origins(key.name.lower()))
                result.shaped_by |= {one._replace(step=JOIN) for one in both}
        return scope, result

    def _select(self, query: exp.Select, ctes: Scope, outer: Scope) -> Relation:
        scope, result = self._sources(query, (), ctes, outer)
        for position, selected in enumerate(query.expressions):
            if not isinstance(star := selected.this if isinstance(selected, exp.Column) else selected, exp.Star):
                name = selected.alias_or_name.lower() if isinstance(selected, exp.Alias | exp.Column) else ""
                name = name if name and name not in result.columns else f"_col{position}"
                result.columns[name] = self._used(selected.unalias(), ctes, scope, outer)
                continue
            left_out = {one.name.lower() for one in star.args.get("except_") or ()}
            for alias, relation in scope.items():
                if selected.text("table").lower() in ("", alias):
                    columns = {name: origins for name, origins in relation.columns.items() if name not in left_out}
                    result.add(Relation(columns, relation.stars))
                    self._count(len(columns))
        named = {**scope, "": Relation(result.columns)}  # These clauses may also use the names of the results.
        for clause, step in _CLAUSES.items():
            result.shaped_by |= self._used(
                query.args.get(clause), ctes, scope if clause == "where" else named, outer, step
            )
        return result

    def _assignments(self, statement: exp.Merge | exp.Update) -> Relation:
        ctes, using = self._ctes(statement, {}), statement.args.get("using")
        scope, result = self._sources(statement, [statement.this, *([using] if using else ())], ctes, {})
        incoming = {using.alias_or_name.lower(): scope[using.alias_or_name.lower()]} if using else {}
        result.shaped_by |= self._used(statement.args.get("on") or statement.args.get("where"), ctes, scope, {}, JOIN)
        for action in statement.find_all(exp.Update, exp.Insert):
            if isinstance(action.this, exp.Tuple) and action.expression is not None:
                pairs = list(zip(action.this.expressions, action.expression.expressions, strict=False))
            else:
                pairs = [(one.this, one.expression) for one in action.expressions if isinstance(one, exp.EQ)]
            for column, value in pairs:
                visible = incoming if isinstance(action, exp.Insert) else scope
                result.add(Relation({column.name.lower(): self._used(value, ctes, visible, {})}))
            for relation in () if pairs else incoming.values():  # UPDATE SET *, or INSERT *
                result.add(relation)
        return result

    def _used(
        self, value: exp.Expr | None, ctes: Scope, scope: Scope, outer: Scope, step: int = IDENTITY
    ) -> set[Origin]:
        """Find the origins of the columns that an expression uses."""
        found = set[Origin]()
        if value is not None and not isinstance(value, exp.Column):
            step = max(step, AGGREGATION if value.find(exp.AggFunc) else TRANSFORMATION)
        for node in () if value is None else value.walk(prune=lambda node: isinstance(node, exp.Query)):
            if isinstance(node, exp.Query):
                inner = self._query(node, ctes, {**outer, **scope})
                found.update(inner.shaped_by, *inner.columns.values())
            elif isinstance(node, exp.Column) and not node.is_star:
                found.update(_looked_up(node, scope, outer))
        self._count(len(found))
        return {one._replace(step=max(step, one.step)) for one in found}

    def _count(self, origins: int) -> None:
        self._origins += origins
        if self._origins > _MOST_ORIGINS:
            raise _TooLarge


def _looked_up(column: exp.Column, scope: Scope, outer: Scope) -> Iterator[Origin]:
    """Find a column's origins. If neither the SQL nor a schema says which table has it, it may be in any of them."""
    name, table = column.name.lower(), column.table.lower()
    if table and (table in scope or table in outer):
        relations = [scope[table] if table in scope else outer[table]]
    else:
        name = column.parts[0].name.lower()  # A qualifier that is no table is a column with nested fields.
        relations = [one for one in scope.values() if name in one.columns] or list((scope or outer).values())
    return (origin for relation in relations for origin in relation.origins(name))


def traced(sql: str, dialect: str, columns_of: Callable[[Name], Sequence[str]]) -> dict[Name, Relation]:
    """Trace each table that a script writes. `columns_of` gives what is known of a table's schema."""
    tracer = _Tracer(dialect, columns_of)
    try:
        for statement in parsed(sql, dialect):
            tracer.follow(statement)
    except (_TooLarge, RecursionError):
        return {}
    return tracer.written
