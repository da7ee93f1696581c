"""Parses SQL with sqlglot, within limits that depend on the text alone. So every process reads the same statements.

Importing sqlglot takes longer than most commands run. Import this module only once there is a statement to parse.
"""

import logging
import re
from functools import cache
from itertools import accumulate
from typing import Any

from sqlglot import Dialect, Parser, TokenType, exp

from runfold.events.identifiers import MAX_NAME_LENGTH
from runfold.events.secrets import HIDDEN
from runfold.events.sql.tables import Name

# The parser takes about 25 stack frames for each level of nesting.
_DEEPEST = 20
_NESTING = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_REREADS_PER_TOKEN = 10
_HARMLESS_COMMAND = re.compile(r"ANALY|CHECKPOINT|COMMENT|EXPLAIN|GRANT|LOCK|OPTIMIZE|RESET|REVOKE|SET|SHOW|VACUUM")
_RENAME_TABLES = re.compile(r"(?:^|(?<=;))\s*RENAME\s+TABLE\s([^;]*)", re.IGNORECASE)
_SET_SCHEMA = re.compile(
    r"""(ALTER \s+ (?:TABLE|VIEW) \s [^;]{0,300}? (?<![\w$]) ([\w$]{1,128}|"[^";]{1,128}"))
    \s+ SET \s+ SCHEMA \s+ ([\w$]+|"[^";]+")""",
    re.IGNORECASE | re.VERBOSE,
)
_TO = re.compile(r"\sTO\s", re.IGNORECASE)
_LOWER_CASE = ("athena", "databricks", "hive", "postgres", "redshift", "spark", "trino")
_UPPER_CASE = ("oracle", "snowflake")

logging.getLogger("sqlglot").disabled = True  # It would log parts of any SQL that it cannot read.


class _TooSlow(Exception):
    pass


@cache
def _parser_of(dialect: str) -> type[Parser]:
    base: Any = Dialect.get_or_raise(dialect).parser_class

    class Bounded(base):  # type: ignore[misc]
        """Gives up once it has gone back over too many tokens. That bounds its time, with no need for a clock."""

        rereads = 0

        def _retreat(self, index: int) -> None:
            self.rereads -= abs(self._index - index)
            if self.rereads < 0:
                raise _TooSlow
            super()._retreat(index)

    return Bounded


def _as_alters(renames: re.Match[str]) -> str:
    return ";".join(f"ALTER TABLE {_TO.sub(' RENAME TO ', pair)}" for pair in renames[1].split(","))


def parsed(sql: str, dialect: str) -> list[exp.Expr]:
    """Parse a script into its statements. Return none at all if any of them cannot be read."""
    rules, sql = Dialect.get_or_raise(dialect), _RENAME_TABLES.sub(_as_alters, sql)
    sql = _SET_SCHEMA.sub(r"\1 RENAME TO \3.\2", sql)  # sqlglot cannot parse this form of a rename.
    try:
        tokens = rules.tokenize(sql)
        if max(accumulate(_NESTING.get(token.token_type, 0) for token in tokens), default=0) > _DEEPEST:
            return []
        parser: Any = _parser_of(dialect)(dialect=rules)
        parser.rereads = _REREADS_PER_TOKEN * len(tokens) + 1_000
        statements = list(filter(None, parser.parse(tokens, sql)))
    except Exception:  # On odd input, sqlglot also raises errors that are not its own.
        return []
    commands = (one.name.upper() for one in statements if isinstance(one, exp.Command))
    return statements if all(map(_HARMLESS_COMMAND.match, commands)) else []


def name_of(table: exp.Expr | None, dialect: str) -> Name | None:
    """Return the parts of a table's name, in the case that its database gives them, or None if this is no table."""
    table = table.this if isinstance(table, exp.Schema) else table
    if not isinstance(table, exp.Table):
        return None
    parts = []
    for part in table.parts:
        if not isinstance(part, exp.Identifier) or HIDDEN in part.name:
            return None
        text = "#" + part.name if part.args.get("temporary") or part.args.get("global_") else part.name
        if not part.quoted:
            text = text.lower() if dialect in _LOWER_CASE else text.upper() if dialect in _UPPER_CASE else text
        parts.append(text)
    return tuple(parts) if 0 < sum(map(len, parts)) < MAX_NAME_LENGTH // 2 and all(parts) else None


def renaming(statement: exp.Expr, dialect: str) -> tuple[Name, Name] | None:
    """Return the old and the new name, if this statement renames or swaps a table. The schema defaults to the old."""
    action = statement.find(exp.AlterRename, exp.SwapTable) if isinstance(statement, exp.Alter) else None
    if action is None or not (old := name_of(statement.this, dialect)) or not (new := name_of(action.this, dialect)):
        return None
    return old, new if isinstance(action, exp.SwapTable) else (*old[: -len(new)], *new)
