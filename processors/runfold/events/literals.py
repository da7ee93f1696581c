"""Masks the string literals in SQL. Dialects disagree on where one ends, so whatever any of them takes for one goes."""

import re
from collections.abc import Iterator

from runfold.events.secrets import HIDDEN, without_secrets
from runfold.events.statements import MAX_SQL_LENGTH

CUT = "\n-- The rest was cut."

_STANDARD = re.compile(
    r"""(?P<comment> --[^\n]*+ | /\*.*?(?:\*/|\Z) ) | `[^`]*+`
    | (?<![\w$]) (?: \$(?P<tag>(?:[^\W\d]\w*+)?)\$ .*? (?:\$(?P=tag)\$|\Z)
                   | [nN]?[qQ]'(?: \[.*?(?:\]'|\Z) | \{.*?(?:\}'|\Z) | \(.*?(?:\)'|\Z) | !.*?(?:!'|\Z) ) )
    | '(?:[^']++|'')*+'? | "(?:[^"]++|"")*+"?""",
    re.VERBOSE | re.DOTALL,
)
_WITH_BACKSLASHES = re.compile(
    r"""(?P<comment> (?:--|\#|//)[^\n]*+ | /\*.*?(?:\*/|\Z) ) | `[^`]*+`
    | (?P<triple> '{3} | "{3} ) (?:\\.|.)*? (?:(?P=triple)|\Z)
    | '(?:[^'\\]++|\\.?|'')*+'? | "(?:[^"\\]++|\\.?|"")*+"?""",
    re.VERBOSE | re.DOTALL,
)
_MAY_READ_OTHERWISE = re.compile(r"""[\\#]|//|'''|\"\"\"""")
_QUOTED_IN_COMMENT = re.compile(r"(?<!\w)'[^'\n]*+'")
_QUOTES_NAMES = ("postgres", "redshift", "snowflake", "duckdb", "trino", "presto", "oracle", "awsathena", "teradata")


def quotes_names(dialect_or_namespace: str) -> bool:
    """Whether double quotes are known to enclose a name there, and never a string."""
    return dialect_or_namespace.lower().startswith(_QUOTES_NAMES)


def masked_sql(sql: str, double_quotes_are_names: bool = False) -> str:
    sql = without_secrets(sql)  # First, as in the archive, so that a rebuild gives the same text.
    text, parts, position = sql[:MAX_SQL_LENGTH], list[str](), 0
    readings = (_STANDARD, _WITH_BACKSLASHES) if _MAY_READ_OTHERWISE.search(text) else (_STANDARD,)
    for start, end in sorted(span for one in readings for span in _literals(one, text, double_quotes_are_names)):
        if start >= position:
            parts += text[position:start], f"'{HIDDEN}'"
        position = max(position, end)
    return "".join([*parts, text[position:]]) + (CUT if len(sql) > len(text) else "")


def _literals(reading: re.Pattern[str], text: str, double_quotes_are_names: bool) -> Iterator[tuple[int, int]]:
    for found in reading.finditer(text):
        start, end = found.span()
        is_dotted = "." in (text[start - 1 : start], text[end : end + 1])
        if found["comment"]:
            yield from (inner.span() for inner in _QUOTED_IN_COMMENT.finditer(text, start, end))
        elif text[start] != "`" and not (text[start] == '"' and (double_quotes_are_names or is_dotted)):
            yield start, end
